"""A model that loads in milliseconds: one random layer in F32, over bytes and a few pairs."""

import random
import struct

WIDTH, CONTEXT = 32, 4096
UINT32, INT32, FLOAT32, BOOL, STRING, ARRAY = 4, 5, 6, 7, 8, 9
NORMAL, UNKNOWN, CONTROL, BYTE = 1, 2, 3, 6
LAYOUTS = {UINT32: "<I", INT32: "<i", FLOAT32: "<f", BOOL: "<?"}

TOKENS = [("<unk>", UNKNOWN), ("<|im_start|>", CONTROL), ("<|im_end|>", CONTROL)]
TOKENS += [(f"<0x{byte:02X}>", BYTE) for byte in range(256)] + [("xy", NORMAL)]
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def pack(kind, value):
    if kind == STRING:
        return struct.pack("<Q", len(value.encode())) + value.encode()
    return struct.pack(LAYOUTS[kind], value)


def pack_key(name, kind, value):
    if not isinstance(value, list):
        return pack(STRING, name) + pack(UINT32, kind) + pack(kind, value)
    head = pack(STRING, name) + struct.pack("<IIQ", ARRAY, kind, len(value))
    return head + b"".join(pack(kind, item) for item in value)


def write_toy(path, seed=0, more_tokens=()):
    tokens = TOKENS + [(text, NORMAL) for text in more_tokens]
    keys = [
        ("general.architecture", STRING, "llama"),
        ("llama.context_length", UINT32, CONTEXT),
        ("llama.embedding_length", UINT32, WIDTH),
        ("llama.feed_forward_length", UINT32, WIDTH),
        ("llama.block_count", UINT32, 1),
        ("llama.attention.head_count", UINT32, 1),
        ("llama.attention.layer_norm_rms_epsilon", FLOAT32, 1e-5),
        ("tokenizer.ggml.model", STRING, "llama"),
        ("tokenizer.ggml.tokens", STRING, [text for text, _ in tokens]),
        ("tokenizer.ggml.token_type", INT32, [kind for _, kind in tokens]),
        ("tokenizer.ggml.add_bos_token", BOOL, False),
        ("tokenizer.ggml.add_space_prefix", BOOL, False),
        ("tokenizer.chat_template", STRING, TEMPLATE),
    ]
    shapes = {name: [WIDTH, len(tokens)] for name in ["token_embd", "output"]}
    shapes |= {name: [WIDTH] for name in ["output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"]}
    for name in ["attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"]:
        shapes[f"blk.0.{name}"] = [WIDTH, WIDTH]

    stream, data = random.Random(seed), b""
    head = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(keys))
    head += b"".join(pack_key(*key) for key in keys)
    for name, shape in shapes.items():
        head += pack(STRING, f"{name}.weight")
        head += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, len(data))
        n_rows = shape[1] if shape[1:] else 0
        values = [stream.gauss(0, 0.25) for _ in range(WIDTH * n_rows)] or [1] * WIDTH
        data += struct.pack(f"<{len(values)}f", *values)
    path.write_bytes(head + bytes(-len(head) % 32) + data)
    return path
