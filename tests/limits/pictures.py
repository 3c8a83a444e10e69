"""Black pictures, and a projector for the toy model."""

import math
import struct
import zlib
from pathlib import Path

from toy import BOOL, FLOAT32, STRING, UINT32, WIDTH, pack, pack_key


def png(width=1, height=1, comment=b""):
    def chunk(data):
        return struct.pack(">I", len(data) - 4) + data + struct.pack(">I", zlib.crc32(data))

    head = b"IHDR" + struct.pack(">II5B", width, height, 1, 0, 0, 0, 0)  # a bit a pixel
    rows = b"IDAT" + zlib.compress(bytes((1 + (width + 7) // 8) * height), 1)
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, [head, b"teSt" + comment, rows, b"IEND"]))


def jpeg(n_scans):
    """One progressive block: a scan for each coefficient, and then for the first one's last bit."""

    def segment(marker, data):
        return struct.pack(">BBH", 0xFF, marker, len(data) + 2) + bytes(data)

    file = b"\xff\xd8" + segment(0xDB, [0] + [1] * 64)
    file += segment(0xC2, [8, 0, 8, 0, 8, 1, 1, 0x11, 0])
    for table in 0x00, 0x10:  # in both, the bit 0 is the only code and stands for "nothing"
        file += segment(0xC4, [table, 1] + [0] * 16)
    for i in range(n_scans):
        file += segment(0xDA, [1, 1, 0, i % 64, i % 64, {0: 0x01, 64: 0x10}.get(i, 0)]) + b"\x7f"
    return file + b"\xff\xd9"


def projector(side=2):
    """Gemma 3's kind with no layers and weights of zero. Any picture takes `side` squared rows."""
    hidden = 8
    counts = {"image_size": side, "patch_size": 1, "projector.scale_factor": 1, "block_count": 0}
    counts |= {"embedding_length": hidden, "feed_forward_length": hidden}
    counts |= {"projection_dim": WIDTH, "attention.head_count": 1}
    keys = [(f"clip.vision.{name}", UINT32, count) for name, count in counts.items()]
    keys += [
        ("general.architecture", STRING, "clip"),
        ("clip.projector_type", STRING, "gemma3"),
        ("clip.has_vision_encoder", BOOL, True),
        ("clip.vision.attention.layer_norm_epsilon", FLOAT32, 1e-6),
        ("clip.vision.image_mean", FLOAT32, [0.5] * 3),
        ("clip.vision.image_std", FLOAT32, [0.5] * 3),
    ]
    shapes = {
        "v.patch_embd": [1, 1, 3, hidden],
        "v.position_embd": [hidden, side * side],
        "mm.soft_emb_norm": [hidden],
        "mm.input_projection": [WIDTH, hidden],
    }
    head = b"GGUF" + struct.pack("<IQQ", 3, len(shapes), len(keys))
    head += b"".join(pack_key(*key) for key in keys)
    offset = 0
    for name, shape in shapes.items():
        head += pack(STRING, f"{name}.weight")
        head += struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape, 0, offset)
        offset += 4 * math.prod(shape)
    path = Path("eyes.gguf")
    path.write_bytes(head + bytes(-len(head) % 32 + offset))
    return path
