"""Help, bad input, what all commands share, and `tokenize`."""

import re

import pytest
from program import REAL_MODEL, ROOT, bough, real_model, reference_cases, refusal, strict_json

from ..hub.encoders import Bert


def test_version_and_help():
    assert re.fullmatch(r"bough \d+\.\d+\.\d+\n", bough("--version").stdout)
    assert "tokenize" in bough("--help").stdout
    assert "Usage" in bough(code=2).stderr


MANUALS = {
    "cli": "run, search, tokenize, grammar, bench grammar, bench constrained, inspect",
    "cli explore": "score, explore",
    "cli retrieval": "embed, rerank",
    "cli models": "pull, vocab",
    "cli server limits": "serve",
    "cli benchmarks": "bench, bench tree",
}


@pytest.mark.parametrize(("pages", "commands"), MANUALS.items())
def test_each_flag_is_in_the_help_and_the_manual(pages, commands):
    manual = "".join((ROOT / "docs" / f"{page}.md").read_text("utf-8") for page in pages.split())
    named = set(re.findall(r"--[\w-]+", manual))
    for command in commands.split(", "):
        text = bough(*command.split(), "--help").stdout
        flags = set(re.findall(r"^  (?:-\w, |    )(--[\w-]+)", text, re.MULTILINE))
        assert {"--help"} < flags and flags - named == set()
        assert [line for line in text.splitlines() if len(line) > 80] == []


@pytest.mark.parametrize(
    ("flag", "values"),
    [
        ("-n", ["4x", "0", "-1", "65537", "", " 4", "1.0", "0x4", "1e1", "4294967297"]),
        ("--max-tokens", ["0", "2147483648", "9" * 400]),
        ("--temp", ["nan", "inf", "0,7", "-0.1", "1e99", "", ".", "0x1p-1", "1..2"]),
        ("--top-p", ["1.5"]),
        ("--seed", ["-1", "18446744073709551616", "1x", ""]),
        ("-t", ["0", "513"]),
        ("--max-parked", ["0", "1.5", "1G"]),
        ("--pick", ["best", "al", "all|vote", ""]),
        ("--cache-type", ["f32"]),
        ("--model", [""]),
    ],
)
def test_a_bad_value_names_the_flag_and_itself(flag, values):
    for value in values:
        message = refusal("run", "-m", "x", flag, value, "hi", env={"LC_ALL": "de_DE.UTF-8"})
        assert f"{flag} takes" in message and f"'{value}'" in message


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["grow"], "unknown command 'grow'"),
        (["--grow"], "unknown flag '--grow'"),
        (["\033[2J"], "'?[2J'"),
        (["run", "--colour"], "no flag --colour"),
        (["run", "-vx"], "no flag -x"),
        (["run", "hi", "--temp"], "--temp needs a value"),
        (["run", "--json=yes"], "--json takes no value"),
        (["run", "hi"], "-m MODEL is missing"),
        (["tokenize"], "-m MODEL is missing"),
        (["run", "-m", "x", "two", "words"], "too many: 'words'"),
        (["run", "-m", "x", "-f", "a.txt", "hi"], "both -f a.txt and a PROMPT"),
        (["run", "-m", "x", "--raw", "--system", "s", "hi"], "--system"),
        (["run", "-m", "x", "--load", "a", "--system", "s", "hi"], "the one in a has begun"),
        (["run", "-m", "x", "--load", "a", "--image", "b"], "needs a PROMPT"),
        (["run", "-m", "x", "--mmproj", "a", "hi"], "--mmproj needs --image"),
        (["run", "-m", "x", "--image-edge", 512, "hi"], "--image-edge needs --image"),
        (["serve", "-m", "x", "--port", 0, "--no-mmproj", "--mmproj", "a"], "not go with --no-"),
        (["inspect"], "FILE is missing"),
        (["inspect", "absent.bough"], "absent.bough"),
        (["inspect", "a", "--json", "--width", 80], "--width is for the drawing"),
        (["bench", "tree", "-m", "x", "leaves"], "'waves', 'nodes' or 'snapshot'"),
        (["run", "-m", "x", "--answer", "ab(c", "hi"], "at offset 4"),
        (["run", "-m", "x", ""], "is empty"),
        (["run", "-m", "x"], "from stdin, is empty"),
        (["run", "-m", "x", "-f", "absent.txt"], "absent.txt: No such file"),
        (["run", "-m", "x", "-f", "/"], "/: Is a directory"),
        (["tokenize", "-m", "x", "/dev/zero"], "longer than the limit"),
    ],
)
def test_bad_usage(args, words):
    assert words in refusal(*args)


@pytest.mark.parametrize("command", ["run", "tokenize"])
def test_a_bad_model_is_named(command, tmp_path):
    with open(real_model(), "rb") as file:
        start = file.read(3 << 20)
    path = tmp_path / "model.gguf"
    assert str(path) in refusal(command, "-m", path, stdin=b"hi")
    for content, words in [(b"", "empty"), (b"<html>" * 9, "not a GGUF"), (start, "cut short")]:
        path.write_bytes(content)
        message = refusal(command, "-m", path, stdin=b"hi")
        assert str(path) in message and words in message


def test_a_command_that_imports_its_model_shows_the_importers_warnings(tmp_path):
    bert = Bert().pooled_by(pooling_mode="mean")
    prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    bert.beside["config_sentence_transformers.json"] = prompts
    for name, content in bert.files().items():
        path = tmp_path / "model" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
    result = bough("tokenize", "-m", tmp_path / "model", env={"BOUGH_CACHE": str(tmp_path)})
    assert re.search("warning: .*start each input with 'query: '", result.stderr)


def test_a_long_prompt_names_both_sizes():
    run = ["run", "-m", real_model(), "--raw"]
    assert "9000 tokens, but the model's context is 8192" in refusal(*run, " a" * 9000)
    assert "101 tokens, but -c gives the cache 100" in refusal(*run, "-c", 100, " a" * 101)


@pytest.mark.parametrize(
    "command", [["run", "--max-tokens", 1, "a"], ["score", "a", "b"], ["explore"]]
)
def test_a_large_microbatch_raises_the_batch(toy, command):
    log = bough(*command, *toy, "-v", "-c", 1024, "--microbatch", 768).stderr
    assert re.search(r"n_ubatch += 768\n", log)


def test_unknown_kernels_are_named():
    assert "sse9" in refusal("run", "-m", real_model(), "--kernels", "sse9", "hi")


def test_a_model_without_a_usable_template_suggests_raw(make_model):
    model = make_model(replace=(b"tokenizer.chat_template", b"tokenizer.chat_templatX"))
    message = refusal("run", "-m", model, "hi")
    assert "no chat template" in message and "--raw" in message


def tokenize(text, *args):
    return strict_json(bough("tokenize", "-m", REAL_MODEL, *args, stdin=text).stdout)


def test_tokenize_agrees_with_transformers():
    for case in reference_cases("tokenize"):
        assert tokenize(case["text"].encode()) == case["tokens"]


def test_tokenize_reads_control_tokens_and_adds_nothing(tmp_path):
    assert tokenize(b"") == []
    path = tmp_path / "windows.txt"
    path.write_bytes(b"\xef\xbb\xbfHello<|im_end|>\r\n")
    assert tokenize(b"", path) == [19556, 2, 198]


def test_text_that_is_not_utf8_is_refused():
    message = refusal("tokenize", "-m", real_model(), stdin="café".encode("latin-1"))
    assert "stdin" in message and "0xE9 at offset 3" in message


def test_a_full_disk_is_no_success():
    with open("/dev/full", "wb") as full:
        assert "No space left" in refusal("tokenize", "-m", real_model(), stdin=b"hi", stdout=full)
        assert "No space left" in refusal("run", "--help", stdout=full)
