import json
import math
import struct

import pytest
from toy import write_toy
from variants import GGUF_ALIGNMENT, count_key, split_gguf, write_variant


@pytest.fixture(scope="session")
def make_model(tmp_path_factory):
    """Makes variants of the real model: with another context, or other bytes in the header.

    By default it has its first layer alone. That talks nonsense, but quickly, which counts under
    the sanitizers.
    """
    folder = tmp_path_factory.mktemp("models")

    def make(n_layers=1, n_context=8192, replace=None, quant="q8_0"):
        path = folder / f"{len(list(folder.iterdir()))}.gguf"
        return write_variant(path, n_layers, n_context, [replace] if replace else [], quant)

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
    """Writes a vocabulary map as safetensors."""

    def save(tokens):
        data = struct.pack(f"<{len(tokens)}i", *tokens)
        tensor = {"dtype": "I32", "shape": [len(tokens)], "data_offsets": [0, len(data)]}
        header = json.dumps({"vocab_map": tensor}).encode()
        path = tmp_path / f"map{len(list(tmp_path.iterdir()))}.safetensors"
        path.write_bytes(struct.pack("<Q", len(header)) + header + data)
        return path

    return save
