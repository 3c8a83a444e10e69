"""Variants of the real model's file."""

import functools
import io
import struct
from pathlib import Path

from program import REAL_MODEL, bough

GGUF_STRING, GGUF_ARRAY, GGUF_ALIGNMENT = 8, 9, 32
GGUF_SCALAR_BYTES = {0: 1, 1: 1, 2: 2, 3: 2, 4: 4, 5: 4, 6: 4, 7: 1, 10: 8, 11: 8, 12: 8}


def unpack(file, layout):
    return struct.unpack(layout, file.read(struct.calcsize(layout)))


def read_value(file, kind):
    if kind == GGUF_ARRAY:
        kind, count = unpack(file, "<IQ")
        return [read_value(file, kind) for _ in range(count)]
    return file.read(unpack(file, "<Q")[0] if kind == GGUF_STRING else GGUF_SCALAR_BYTES[kind])


def split_gguf(content):
    """The header up to the list of tensors, and each tensor's name, description and data."""
    file = io.BytesIO(content)
    n_tensors, n_keys = unpack(file, "<8xQQ")
    for _ in range(n_keys):
        read_value(file, GGUF_STRING)
        read_value(file, *unpack(file, "<I"))
    header, tensors, offsets = content[: file.tell()], [], []
    for _ in range(n_tensors):
        start, name = file.tell(), read_value(file, GGUF_STRING)
        file.read(8 * unpack(file, "<I")[0] + 4)  # the shape and the type
        tensors.append((name, content[start : file.tell()]))
        offsets += unpack(file, "<Q")
    data = memoryview(content)[file.tell() + -file.tell() % GGUF_ALIGNMENT :]
    spans = zip(tensors, offsets, [*offsets[1:], len(data)], strict=True)
    return header, [(*tensor, data[start:end]) for tensor, start, end in spans]


@functools.cache
def split_real_model(quant):
    return split_gguf(Path(bough("pull", f"{REAL_MODEL}:{quant}").stdout.strip()).read_bytes())


def count_key(name, value):
    return f"llama.{name}".encode() + struct.pack("<II", 4, value)  # 4 is the type uint32


def write_variant(path, n_layers=1, n_context=8192, edits=(), quant="q8_0"):
    """`edits` are pairs of old and new bytes in the header."""
    header, tensors = split_real_model(quant)
    edited = header
    for old, new in [
        (count_key("block_count", 30), count_key("block_count", n_layers)),
        (count_key("context_length", 8192), count_key("context_length", n_context)),
        *edits,
    ]:
        assert old in edited
        edited = edited.replace(old, new, 1)
    dropped = tuple(b"blk.%d." % layer for layer in range(n_layers, 30))
    kept = [tensor for tensor in tensors if not tensor[0].startswith(dropped)]
    offset = 0
    for _, description, data in kept:
        edited += description + struct.pack("<Q", offset)
        offset += len(data)
    with open(path, "wb") as file:
        file.write(edited[:8] + struct.pack("<Q", len(kept)) + edited[16:])
        file.write(bytes(-len(edited) % GGUF_ALIGNMENT))
        file.writelines(data for _, _, data in kept)
    return path
