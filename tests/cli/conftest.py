import functools
import io
import json
import math
import struct
from pathlib import Path

import pytest
from program import REAL_MODEL, bough
from toy import write_toy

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


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    """Makes variants of the real model: with another context, or other bytes in the header.

    By default it has its first layer alone. That talks nonsense, but quickly, which counts under
    the sanitizers.
    """
    folder = tmp_path_factory.mktemp("models")

    def make(n_layers=1, n_context=8192, replace=None, quant="q8_0"):
        header, tensors = split_real_model(quant)
        edited = header
        for old, new in [
            (count_key("block_count", 30), count_key("block_count", n_layers)),
            (count_key("context_length", 8192), count_key("context_length", n_context)),
            *([replace] if replace else []),
        ]:
            assert old in edited
            edited = edited.replace(old, new, 1)
        dropped = tuple(b"blk.%d." % layer for layer in range(n_layers, 30))
        kept = [tensor for tensor in tensors if not tensor[0].startswith(dropped)]
        offset = 0
        for _, description, data in kept:
            edited += description + struct.pack("<Q", offset)
            offset += len(data)
        path = folder / f"{len(list(folder.iterdir()))}.gguf"
        with open(path, "wb") as file:
            file.write(edited[:8] + struct.pack("<Q", len(kept)) + edited[16:])
            file.write(bytes(-len(edited) % GGUF_ALIGNMENT))
            file.writelines(data for _, _, data in kept)
        return path

    yield make
    for path in folder.iterdir():
        path.unlink()


@pytest.fixture(scope="session")
def quick_model(make_model):
    return make_model()


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """The flags that run the toy model."""
    return ["-m", write_toy(tmp_path_factory.mktemp("toy") / "toy.gguf"), "-t", 1]


@pytest.fixture(scope="session")
def recurrent_model(quick_model):
    """A one-layer Mamba with the real vocabulary, and weights of zero."""
    header, _ = split_gguf(quick_model.read_bytes())
    header = header.replace(count_key("embedding_length", 576), count_key("embedding_length", 32))
    sizes = {"conv_kernel": 4, "inner_size": 64, "state_size": 16, "time_step_rank": 8}
    for name, size in sizes.items():
        key = count_key(f"ssm.{name}", size)
        header += struct.pack("<Q", len(key) - 8) + key
    header = header.replace(b"llama", b"mamba")

    shapes = {"token_embd.weight": [32, 49152], "output_norm.weight": [32]}
    layer = {"attn_norm.weight": [32], "ssm_in.weight": [32, 128], "ssm_out.weight": [64, 32]}
    layer |= {"ssm_conv1d.weight": [4, 64], "ssm_conv1d.bias": [64], "ssm_x.weight": [64, 40]}
    layer |= {"ssm_dt.weight": [8, 64], "ssm_dt.bias": [64], "ssm_a": [16, 64], "ssm_d": [64]}
    shapes |= {f"blk.0.{name}": shape for name, shape in layer.items()}
    offset = 0
    for name, shape in shapes.items():
        layout = f"<Q{len(name)}sI{len(shape)}QIQ"
        header += struct.pack(layout, len(name), name.encode(), len(shape), *shape, 0, offset)
        offset += 4 * math.prod(shape)
    counts = struct.pack("<QQ", len(shapes), struct.unpack_from("<Q", header, 16)[0] + len(sizes))
    path = quick_model.with_name("mamba.gguf")
    path.write_bytes(
        header[:8] + counts + header[24:] + bytes(-len(header) % GGUF_ALIGNMENT + offset)
    )
    return path


@pytest.fixture
def save_map(tmp_path):
    """Writes a vocabulary map as safetensors. Keywords replace what the header says of it."""

    def save(tokens, **description):
        data = struct.pack(f"<{len(tokens)}i", *tokens)
        tensor = {"dtype": "I32", "shape": [len(tokens)], "data_offsets": [0, len(data)]}
        header = json.dumps({"vocab_map": tensor | description}).encode()
        path = tmp_path / f"map{len(list(tmp_path.iterdir()))}.safetensors"
        path.write_bytes(struct.pack("<Q", len(header)) + header + data)
        return path

    return save
