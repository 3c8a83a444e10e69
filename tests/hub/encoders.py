"""Tiny BERT and Idefics3 models as transformers saves them, and their encoders in numpy."""

import json
import string

import numpy as np

from .checkpoint import Checkpoint, added, random_tensors, safetensors

SPECIAL = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
LETTERS = list(string.ascii_lowercase)
PIECES = [
    *SPECIAL,
    *LETTERS,
    *("##" + c for c in LETTERS),
    "fern",
    "##ing",
    "cafe",
    ",",
    "#",
    "\u4e2d",
]
VISION = "model.vision_model."
IMAGE_TOKENS = ["<fake_token_around_image>", "<global-img>", "<row_1_col_1>", "<row_1_col_2>"]


def module(kind, path=""):
    return {"type": "sentence_transformers.models." + kind, "path": path}


MODULES = [
    module("Transformer"),
    module("Pooling", "1_Pooling"),
    module("Normalize", "2_Normalize"),
]


def template(*ids):
    kinds = ["SpecialToken", "Sequence"] * 3
    return [{kinds[i]: {"id": id, "type_id": int(i > 2)}} for i, id in enumerate(ids)]


def wordpiece_tokenizer():
    return {
        "added_tokens": [added(i, token) for i, token in enumerate(SPECIAL)],
        "normalizer": {"type": "BertNormalizer", "lowercase": True, "strip_accents": None},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": template("[CLS]", "A", "[SEP]"),
            "pair": template("[CLS]", "A", "[SEP]", "B", "[SEP]"),
        },
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "vocab": {piece: i for i, piece in enumerate(PIECES)},
        },
    }


def with_biases(modules):
    for name, shape in modules:
        yield name + ".weight", shape
        yield name + ".bias", shape[:1]


def as_files(descriptions):
    return {name: json.dumps(text, indent=1).encode() for name, text in descriptions.items()}


def linear(tensors, name, x):
    return x @ tensors[name + ".weight"].T + tensors.get(name + ".bias", 0)


def layer_norm(tensors, name, x, config):
    x = x - x.mean(-1, keepdims=True)
    x = x / np.sqrt(x.var(-1, keepdims=True) + config["layer_norm_eps"])
    return x * tensors[name + ".weight"] + tensors[name + ".bias"]


def gelu(x):
    return x / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (x + 0.044715 * x**3)))


def attend(tensors, names, x, config):
    shape = (len(x), config["num_attention_heads"], -1)
    q, k, v = (linear(tensors, name, x).reshape(shape) for name in names)
    weights = np.exp(np.einsum("ihd,jhd->hij", q, k) / np.sqrt(q.shape[-1]))
    return np.einsum("hij,jhd->ihd", weights / weights.sum(-1, keepdims=True), v).reshape(x.shape)


class Bert:
    """An encoder, or with `id2label` a classifier."""

    def __init__(self, **config):
        self.config = {
            "architectures": [
                "BertForSequenceClassification" if "id2label" in config else "BertModel"
            ],
            "vocab_size": len(PIECES) + 2,
            "hidden_size": 64,
            "intermediate_size": 96,
            "num_hidden_layers": 2,
            "num_attention_heads": 4,
            "max_position_embeddings": 48,
            "layer_norm_eps": 0.01,
        } | config
        self.tokenizer, self.settings, self.beside = wordpiece_tokenizer(), {}, {}
        self.prefix = "bert." if "id2label" in config else ""
        self.tensors = random_tensors(self.shapes())

    def pooled_by(self, **pooling):
        self.beside |= {"modules.json": MODULES, "1_Pooling/config.json": pooling}
        return self

    def shapes(self):
        config = self.config
        width, ffn = config["hidden_size"], config["intermediate_size"]
        yield "embeddings.word_embeddings.weight", (config["vocab_size"], width)
        yield "embeddings.position_embeddings.weight", (config["max_position_embeddings"], width)
        yield "embeddings.token_type_embeddings.weight", (2, width)
        modules = {"embeddings.LayerNorm": (width,), "pooler.dense": (width, width)}
        if "id2label" in config:
            modules["classifier"] = (len(config["id2label"]), width)
        for layer in range(config["num_hidden_layers"]):
            at = f"encoder.layer.{layer}."
            for name in ["self.query", "self.key", "self.value", "output.dense"]:
                modules[f"{at}attention.{name}"] = (width, width)
            modules[at + "attention.output.LayerNorm"] = modules[at + "output.LayerNorm"] = (width,)
            modules[at + "intermediate.dense"] = (ffn, width)
            modules[at + "output.dense"] = (width, ffn)
        yield from with_biases(modules.items())

    def files(self, dtype="F32"):
        own = {
            "config.json": self.config,
            "tokenizer.json": self.tokenizer,
            "tokenizer_config.json": self.settings,
        }
        tensors = {
            name if name.startswith("classifier") else self.prefix + name: tensor
            for name, tensor in self.tensors.items()
        }
        return as_files(own | self.beside) | {"model.safetensors": safetensors(tensors, dtype)}

    def states(self, tokens):
        """[position, width], with every token of type 0."""
        tensors, config = self.tensors, self.config
        x = tensors["embeddings.word_embeddings.weight"][tokens]
        x = x + tensors["embeddings.position_embeddings.weight"][: len(tokens)]
        x = x + tensors["embeddings.token_type_embeddings.weight"][0]
        x = layer_norm(tensors, "embeddings.LayerNorm", x, config)
        for layer in range(config["num_hidden_layers"]):
            at = f"encoder.layer.{layer}."
            names = [f"{at}attention.self.{name}" for name in ["query", "key", "value"]]
            x = x + linear(
                tensors, at + "attention.output.dense", attend(tensors, names, x, config)
            )
            x = layer_norm(tensors, at + "attention.output.LayerNorm", x, config)
            inner = gelu(linear(tensors, at + "intermediate.dense", x))
            x = x + linear(tensors, at + "output.dense", inner)
            x = layer_norm(tensors, at + "output.LayerNorm", x, config)
        return x

    def logits(self, tokens):
        pooled = np.tanh(linear(self.tensors, "pooler.dense", self.states(tokens)[0]))
        return linear(self.tensors, "classifier", pooled)


class Idefics3:
    """Tiles of 16 pixels, and four rows for each. `text` is the Llama inside."""

    def __init__(self, vision=None, **text):
        self.text = Checkpoint(**text)
        self.text.tokenizer["added_tokens"] += [
            added(265 + i, t) for i, t in enumerate(IMAGE_TOKENS)
        ]
        self.text.tokenizer["model"]["vocab"]["\u010a\u010a"] = 269  # two line feeds
        self.text.settings["eos_token"] = "</s>"
        self.vision = {
            "hidden_size": 32,
            "intermediate_size": 64,
            "num_hidden_layers": 2,
            "num_attention_heads": 2,
            "image_size": 16,
            "patch_size": 4,
            "layer_norm_eps": 0.01,
        } | (vision or {})
        self.config = {
            "architectures": ["Idefics3ForConditionalGeneration"],
            "scale_factor": 2,
            "text_config": self.text.config,
            "vision_config": self.vision,
        }
        self.preprocessor = {
            "image_mean": [0.3, 0.5, 0.6],
            "image_std": [0.2, 0.5, 0.4],
            "max_image_size": {"longest_edge": 16},
            "size": {"longest_edge": 32},
        }
        self.tensors = random_tensors(self.shapes())

    def shapes(self):
        width, ffn = self.vision["hidden_size"], self.vision["intermediate_size"]
        text_width = self.text.config["hidden_size"]
        yield "model.connector.modality_projection.proj.weight", (text_width, 4 * width)
        yield VISION + "embeddings.position_embedding.weight", (16, width)
        modules = {"embeddings.patch_embedding": (width, 3, 4, 4), "post_layernorm": (width,)}
        for layer in range(self.vision["num_hidden_layers"]):
            at = f"encoder.layers.{layer}."
            for name in ["q", "k", "v", "out"]:
                modules[f"{at}self_attn.{name}_proj"] = (width, width)
            modules[at + "layer_norm1"] = modules[at + "layer_norm2"] = (width,)
            modules |= {at + "mlp.fc1": (ffn, width), at + "mlp.fc2": (width, ffn)}
        yield from with_biases((VISION + name, shape) for name, shape in modules.items())

    def files(self, dtype="F32"):
        text = {k.replace("model.", "model.text_model."): v for k, v in self.text.tensors.items()}
        own = as_files({"config.json": self.config, "preprocessor_config.json": self.preprocessor})
        weights = safetensors(text | self.tensors, dtype)
        return self.text.files() | own | {"model.safetensors": weights}

    def rows(self, tile):
        """[4, the text's width] for the bytes [y, x, colour] of one tile."""
        config, settings = self.vision, self.preprocessor
        tensors = {name.removeprefix(VISION): tensor for name, tensor in self.tensors.items()}
        pixels = tile / 255
        if settings.get("do_normalize", True):
            pixels = (pixels - settings["image_mean"]) / settings["image_std"]
        kernels = tensors["embeddings.patch_embedding.weight"]
        x = np.einsum("iyjxc,wcyx->ijw", pixels.reshape(4, 4, 4, 4, 3), kernels).reshape(16, -1)
        x = x + tensors["embeddings.patch_embedding.bias"]
        x = x + tensors["embeddings.position_embedding.weight"]
        for layer in range(config["num_hidden_layers"]):
            at = f"encoder.layers.{layer}."
            names = [f"{at}self_attn.{name}_proj" for name in "qkv"]
            mixed = attend(
                tensors, names, layer_norm(tensors, at + "layer_norm1", x, config), config
            )
            x = x + linear(tensors, at + "self_attn.out_proj", mixed)
            inner = linear(
                tensors, at + "mlp.fc1", layer_norm(tensors, at + "layer_norm2", x, config)
            )
            x = x + linear(tensors, at + "mlp.fc2", gelu(inner))
        x = layer_norm(tensors, "post_layernorm", x, config)
        squares = x.reshape(2, 2, 2, 2, -1).transpose(0, 2, 1, 3, 4).reshape(4, -1)
        return linear(tensors, "model.connector.modality_projection.proj", squares)
