"""Tiny models as transformers saves them, and their forward pass in numpy."""

import json
import struct

import numpy as np

BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True}
MARK = "\u2581"


def byte_characters():
    """GPT-2's printable stand-in for each byte."""
    kept = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = iter(range(256, 512))
    return [chr(byte if byte in kept else next(spare)) for byte in range(256)]


def added(id, content, special=True):
    return {"id": id, "content": content, "special": special}


def byte_level_tokenizer():
    """Token i is byte i; then come "he", "ll", "hell", "12" and "123", and four added tokens."""
    merges = ["h e", "l l", "he ll", "1 2", "12 3"]
    tokens = byte_characters() + [merge.replace(" ", "") for merge in merges]
    return {
        "added_tokens": [
            added(261, "<s>"),
            added(262, "</s>"),
            added(263, "<stop>"),
            added(264, "<word>", special=False),
        ],
        "pre_tokenizer": BYTE_LEVEL,
        "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(tokens)}, "merges": merges},
    }


def sentencepiece_tokenizer():
    """The merges are ranked against the order of their ids: "b c" comes before "a b"."""
    tokens = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    tokens += [MARK, "a", "b", "c", "ab", "bc", MARK + "a"]
    steps = [
        {"type": "Prepend", "prepend": MARK},
        {"type": "Replace", "pattern": {"String": " "}, "content": MARK},
    ]
    return {
        "added_tokens": [added(i, token) for i, token in enumerate(tokens[:3])],
        "normalizer": {"type": "Sequence", "normalizers": steps},
        "model": {
            "type": "BPE",
            "byte_fallback": True,
            "vocab": {token: i for i, token in enumerate(tokens)},
            "merges": ["b c", "a b", MARK + " a"],
        },
    }


def encode(array, dtype):
    if dtype == "BF16":
        return (array.astype("<f4").view("<u4") >> 16).astype("<u2").tobytes()
    return array.astype({"F32": "<f4", "F16": "<f2"}[dtype]).tobytes()


def pack(header, data):
    text = json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def unpack(file):
    (length,) = struct.unpack_from("<Q", file)
    return json.loads(file[8 : 8 + length]), file[8 + length :]


def safetensors(tensors, dtype):
    header, data = {"__metadata__": {"format": "pt"}}, bytearray()
    for name, array in tensors.items():
        begin = len(data)
        data += encode(array, dtype)
        header[name] = {"dtype": dtype, "shape": array.shape, "data_offsets": [begin, len(data)]}
    return pack(header, bytes(data))


def random_tensors(shapes, seed=0):
    rng, tensors = np.random.default_rng(seed), {}
    for name, shape in shapes:
        values = rng.normal(size=shape) * (1.5 / np.sqrt(np.prod(shape[1:])) if shape[1:] else 0.3)
        values += "norm" in name.lower() and name.endswith("weight")
        # Multiples of 1/128 under 2, which all three float types hold exactly.
        tensors[name] = np.clip(np.round(values * 128), -255, 255) / 128
    return tensors


class Checkpoint:
    def __init__(self, family="Llama", seed=0, **config):
        self.family = family
        self.config = {
            "architectures": [family + "ForCausalLM"],
            "vocab_size": 272,
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "num_key_value_heads": 2,
            "max_position_embeddings": 256,
            "rms_norm_eps": 1e-5,
            "tie_word_embeddings": False,
            "bos_token_id": 261,
            "eos_token_id": 262,
        } | config
        self.tokenizer = byte_level_tokenizer()
        self.settings = {"model_max_length": 10**30}
        self.head = config.get("head_dim", self.config["hidden_size"] // 4)
        self.tensors = random_tensors(self.shapes(), seed)

    def shapes(self):
        config = self.config
        width, ffn = config["hidden_size"], config["intermediate_size"]
        q, kv = 4 * self.head, config["num_key_value_heads"] * self.head
        bias, mlp_bias = config.get("attention_bias"), config.get("mlp_bias")
        qkv_bias = bias or self.family == "Qwen2"
        yield "model.embed_tokens.weight", (config["vocab_size"], width)
        yield "model.norm.weight", (width,)
        if not config["tie_word_embeddings"]:
            yield "lm_head.weight", (config["vocab_size"], width)
        modules = [
            ("input_layernorm", (width,), False),
            ("post_attention_layernorm", (width,), False),
            ("self_attn.q_proj", (q, width), qkv_bias),
            ("self_attn.k_proj", (kv, width), qkv_bias),
            ("self_attn.v_proj", (kv, width), qkv_bias),
            ("self_attn.o_proj", (width, q), bias),
            ("mlp.gate_proj", (ffn, width), mlp_bias),
            ("mlp.up_proj", (ffn, width), mlp_bias),
            ("mlp.down_proj", (width, ffn), mlp_bias),
        ]
        if self.family == "Qwen3":
            modules += [(f"self_attn.{which}_norm", (self.head,), False) for which in "qk"]
        for layer in range(config["num_hidden_layers"]):
            for name, shape, has_bias in modules:
                yield f"model.layers.{layer}.{name}.weight", shape
                if has_bias:
                    yield f"model.layers.{layer}.{name}.bias", shape[:1]

    def files(self, dtype="F32", n_shards=1):
        files = {
            "config.json": json.dumps(self.config, indent=1).encode(),
            "tokenizer.json": json.dumps(self.tokenizer, indent=1).encode(),
            "tokenizer_config.json": json.dumps(self.settings, indent=1).encode(),
        }
        if n_shards == 1:
            return files | {"model.safetensors": safetensors(self.tensors, dtype)}
        weight_map = {}
        for i in range(n_shards):
            name = f"model-{i + 1:05}-of-{n_shards:05}.safetensors"
            tensors = dict(list(self.tensors.items())[i::n_shards])
            files[name] = safetensors(tensors, dtype)
            weight_map |= dict.fromkeys(tensors, name)
        files["model.safetensors.index.json"] = json.dumps({"weight_map": weight_map}).encode()
        return files

    def rope(self):
        """The angle a position for each pair of a head, and the length that pairs are scaled by."""
        rope = self.config.get("rope_parameters") or self.config.get("rope_scaling") or {}
        base = rope.get("rope_theta", self.config.get("rope_theta", 10000))
        pairs = np.arange(self.head // 2)
        speed = base ** (-2 * pairs / self.head)
        kind, factor = rope.get("rope_type", rope.get("type")), rope.get("factor")
        trained = rope.get("original_max_position_embeddings")
        if kind == "linear":
            return speed / factor, 1
        if kind == "llama3":
            ends = [rope["low_freq_factor"], rope["high_freq_factor"]]
            return speed * np.interp(trained * speed / (2 * np.pi), ends, [1 / factor, 1]), 1
        if kind == "yarn":
            turns = np.array([32, 1])
            low, high = self.head * np.log(trained / (turns * 2 * np.pi)) / (2 * np.log(base))
            ends = [max(np.floor(low), 0), min(np.ceil(high), self.head - 1)]
            return speed * np.interp(pairs, ends, [1, 1 / factor]), 1 + 0.1 * np.log(factor)
        return speed, 1

    def norm(self, x, name):
        scale = np.sqrt((x * x).mean(-1, keepdims=True) + self.config["rms_norm_eps"])
        return x / scale * self.tensors[name + ".weight"]

    def linear(self, x, name):
        return x @ self.tensors[name + ".weight"].T + self.tensors.get(name + ".bias", 0)

    def attend(self, x, name):
        n = len(x)
        speed, length = self.rope()
        turn = length * np.exp(1j * np.arange(n)[:, None, None] * speed)

        def heads(which):
            y = self.linear(x, f"{name}.{which}_proj").reshape(n, -1, self.head)
            if which != "v":
                y = self.norm(y, f"{name}.{which}_norm") if self.family == "Qwen3" else y
                first, second = np.split(y, 2, axis=-1)
                turned = (first + 1j * second) * turn
                y = np.concatenate([turned.real, turned.imag], axis=-1)
            return np.repeat(y, 4 // y.shape[1], axis=1)

        scores = np.einsum("ihd,jhd->hij", heads("q"), heads("k")) / np.sqrt(self.head)
        weights = np.tril(np.exp(scores))
        mixed = np.einsum("hij,jhd->ihd", weights / weights.sum(-1, keepdims=True), heads("v"))
        return self.linear(mixed.reshape(n, -1), name + ".o_proj")

    def logprobs(self, tokens):
        """[position, token]: the log-probability of each token after that position."""
        embeddings = self.tensors["model.embed_tokens.weight"]
        x = embeddings[tokens]
        for layer in range(self.config["num_hidden_layers"]):
            name = f"model.layers.{layer}."
            x = x + self.attend(self.norm(x, name + "input_layernorm"), name + "self_attn")
            y = self.norm(x, name + "post_attention_layernorm")
            gate = self.linear(y, name + "mlp.gate_proj")
            y = gate / (1 + np.exp(-gate)) * self.linear(y, name + "mlp.up_proj")
            x = x + self.linear(y, name + "mlp.down_proj")
        logits = self.norm(x, "model.norm") @ self.tensors.get("lm_head.weight", embeddings).T
        return logits - np.log(np.exp(logits).sum(-1, keepdims=True))


def gguf_metadata(path):
    """The key-value pairs of a GGUF file."""
    with open(path, "rb") as file:

        def number(code):
            return struct.unpack("<" + code, file.read(struct.calcsize(code)))[0]

        def value(kind):
            if kind == 8:
                return file.read(number("Q")).decode()
            if kind == 9:
                item = number("I")
                return [value(item) for _ in range(number("Q"))]
            return number("BbHhIif?..Qqd"[kind])

        file.seek(16)
        return {value(8): value(number("I")) for _ in range(number("Q"))}
