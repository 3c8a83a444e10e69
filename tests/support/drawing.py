"""Pictures for the tests."""

import struct
import zlib

RED, BLUE, WHITE = b"\xe0\x10\x10", b"\x10\x20\xe0", b"\xff\xff\xff"


def png(width, height, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    head = chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND", b"")


def circle_png(colour):
    span = range(-64, 64)
    rows = [b"".join(colour if x * x + y * y < 2000 else WHITE for x in span) for y in span]
    return png(128, 128, rows)
