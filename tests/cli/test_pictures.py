"""`run` with --image."""

import struct
import zlib

import pytest
from program import bough, refusal, strict_json

VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "What colour is the circle?"
RED, BLUE, WHITE = b"\xe0\x10\x10", b"\x10\x20\xe0", b"\xff\xff\xff"


def png(width, height, rows):
    def chunk(kind, data):
        return struct.pack(">I", len(data)) + kind + data + zlib.crc32(kind + data).to_bytes(4)

    head = chunk(b"IHDR", struct.pack(">2I5B", width, height, 8, 2, 0, 0, 0))
    pixels = chunk(b"IDAT", zlib.compress(b"".join(b"\0" + row for row in rows)))
    return b"\x89PNG\r\n\x1a\n" + head + pixels + chunk(b"IEND", b"")


@pytest.fixture
def circle(tmp_path):
    def draw(colour):
        span = range(-64, 64)
        rows = [b"".join(colour if x * x + y * y < 2000 else WHITE for x in span) for y in span]
        path = tmp_path / f"{colour.hex()}.png"
        path.write_bytes(png(128, 128, rows))
        return path

    return draw


def look(*args):
    result = bough("run", "-m", VISION_MODEL, "--temp", 0, "--json", *args)
    return strict_json(result.stdout)


def test_smolvlm_names_a_colour_in_a_saved_conversation(circle, tmp_path):
    """It has one picture, since encoding takes seconds."""
    path = tmp_path / "tree"
    look("Hi", "--regex", " Hello", "--save", path)
    picture = ["--image", circle(BLUE), "--image-edge", 512]
    grammar = ["--regex", " It is (red|green|blue|yellow|black)"]
    first = look(
        "--load", path, *picture, QUESTION, *grammar, "-n", 2, "--max-tokens", 1, "--save", path
    )
    rest = look("--load", path)
    texts = zip(first["branches"], rest["branches"], strict=True)
    assert [a["text"] + b["text"] for a, b in texts] == [" It is blue"] * 2

    root, _, turn, *_ = strict_json(bough("inspect", "--json", path).stdout)["branches"]
    assert root["text"] == "<|im_start|>User: Hi<end_of_utterance>\nAssistant:"
    marks = "<fake_token_around_image><global-img><fake_token_around_image>"
    assert turn["text"].endswith(f"{marks}{QUESTION}<end_of_utterance>\nAssistant:")
    assert turn["tokens"].count(-1) == 64 and first["prompt_tokens"] >= len(turn["tokens"])
    assert ", 64 rows" in bough("inspect", path).stdout


def test_a_bad_picture_is_named_before_the_model_loads(circle, tmp_path):
    whole, path = circle(RED).read_bytes(), tmp_path / "bad.png"
    for content, words in [
        (whole[: len(whole) // 2], "cut"),
        (b"GIF89a" + bytes(99), "PNG"),
        (png(30000, 30000, []), "30000"),
    ]:
        path.write_bytes(content)
        message = refusal("run", "-m", "absent", "--image", circle(RED), "--image", path, "Hi")
        assert str(path) in message and words in message
    assert "No such file" in refusal("run", "-m", "absent", "--image", tmp_path / "absent", "Hi")


def test_a_model_that_cannot_see_is_named(circle, quick_model):
    run = ["run", "-m", quick_model, "--image", circle(RED)]
    assert f"{quick_model} is a text model" in refusal(*run, "Hi")
    assert str(quick_model) in refusal(*run, "--mmproj", quick_model, "Hi")
    assert "2 <image> for 1 --image" in refusal(*run, "--raw", "<image> or <image>")
