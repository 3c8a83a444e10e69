"""`run` with --image."""

import pytest
from drawing import BLUE, RED, circle_png, png
from program import bough, refusal, strict_json

VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "What colour is the circle?"


@pytest.fixture
def circle(tmp_path):
    def draw(colour):
        path = tmp_path / f"{colour.hex()}.png"
        path.write_bytes(circle_png(colour))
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
