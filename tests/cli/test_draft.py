"""`run` with --draft."""

import functools
import re
import struct

import pytest
from program import REAL_MODEL, bough, real_model, refusal, strict_json

# The reply repeats a control token, which has no text, and then ends: all among right guesses.
ECHO = 2 * "Ivy<filename> and moss 🌱.<|im_end|>" + "Ivy"


def run(model, *args):
    result = bough("run", "-m", model, "-t", 1, "--json", "--raw", *args)
    assert result.stderr == ""
    return strict_json(result.stdout)


@functools.cache
def greedy_in_f16(*args):
    return run(f"{REAL_MODEL}:f16", ECHO, "--temp", 0, "--max-tokens", 16, *args)


def assert_same(drafted, plain):
    assert "draft" not in plain
    assert drafted["branches"] == [
        branch | {"logprob": pytest.approx(branch["logprob"], abs=0.05)}
        for branch in plain["branches"]
    ]


@pytest.mark.parametrize("draft", ["lookup", REAL_MODEL])
def test_greedy_output_is_the_same_in_fewer_steps(draft):
    plain, drafted = greedy_in_f16(), greedy_in_f16("--draft", draft, "--draft-cost", 0)
    (branch,) = plain["branches"]
    assert (branch["text"], branch["finish"]) == (" and moss 🌱.", "stop")
    assert_same(drafted, plain)
    guesses = drafted["draft"]
    assert guesses["guessed"] >= guesses["kept"] > guesses["steps"]
    assert guesses["kept"] + guesses["steps"] == len(branch["tokens"])


@pytest.mark.parametrize(("by_model", "mode"), [(False, "--ignore-eos"), (True, "--sample-first")])
def test_many_branches_under_a_grammar(quick_model, by_model, mode):
    # The heat flattens the logits, so that rounding cannot tip a draw.
    args = ["The", "-n", 4, "--regex", "([12]345){2,3}", "--temp", 1e6, "--seed", 1, mode]
    args += ["--top-k", 0, "--top-p", 1, "--min-p", 0]
    draft = quick_model if by_model else "lookup"
    drafted = run(quick_model, *args, "--draft", draft, "--draft-cost", 0, "--sequences", 3)
    texts = [branch["text"] for branch in drafted["branches"]]
    assert texts == [branch["text"] for branch in run(quick_model, *args)["branches"]]
    assert all(re.fullmatch("([12]345){2,3}", text) for text in texts) and len(set(texts)) > 1
    assert {branch["finish"] for branch in drafted["branches"]} == {"stop"}
    assert drafted["draft"]["kept"] > 0


def test_jumps_and_guesses_go_together(quick_model):
    regex = r"(The next four digits: \d{4}\. ){2}"
    args = ["The", "-n", 2, "--regex", regex, "--jump-forward", "--draft-max", 2, "--draft-cost", 0]
    drafted = run(quick_model, *args, "--draft", quick_model)
    assert all(re.fullmatch(regex, branch["text"]) for branch in drafted["branches"])
    assert drafted["draft"]["kept"] > 0


@pytest.mark.parametrize(
    ("flags", "n_guessed", "n_steps"),
    [
        ([], 15 + 2, 2),
        (["--draft-max", 3], 4 * 3 + 2, 5),
        (["--draft-cost", 1], 0, 19),
    ],
)
def test_guesses_stop_at_their_limits(quick_model, flags, n_guessed, n_steps):
    # The bias leaves one token, so every guess is right. The prompt's logits give the first.
    args = ["The", "--max-tokens", 20, "--bias", "28=1000", "--draft", quick_model]
    drafted = run(quick_model, *args, "--draft-cost", 0, *flags)
    assert drafted["branches"][0]["tokens"] == [28] * 20
    assert drafted["draft"] == {"guessed": n_guessed, "kept": n_guessed, "steps": n_steps}


def test_a_cache_that_just_fits_has_room_for_guesses(quick_model):
    args = ["run", "-m", quick_model, "--raw", " a" * 216, "-n", 4, "--max-tokens", 11]
    result = bough(*args, "--bias", "28=1000", "--draft", quick_model, "--draft-cost", 0)
    assert re.search(r"generated 44 tokens .* 1 step\n", result.stderr)
    assert "36 guessed, 36 kept (100%)" in result.stderr
    assert "256 cells at most; 904 without sharing" in result.stderr


def test_a_model_that_cannot_take_tokens_back(quick_model, recurrent_model):
    args = ["run", "--raw", "a a a a", "--max-tokens", 3, "--ignore-eos", "--json"]
    result = bough(*args, "-m", recurrent_model, "--draft", "lookup")
    assert re.fullmatch(r"bough: warning: .*mamba.*no guesses.*\n", result.stderr)
    assert len(strict_json(result.stdout)["branches"][0]["tokens"]) == 3
    assert "cannot draft" in refusal(*args, "-m", quick_model, "--draft", recurrent_model)


def test_a_bad_draft_is_named(make_model):
    length = struct.pack("<Q", 7)
    other = make_model(replace=(length + "ĠParis".encode(), length + "ĠPariz".encode()))
    command = ["run", "-m", real_model(), "hi"]
    message = refusal(*command, "--draft", other)
    assert f"--draft {other}" in message and "another vocabulary: token 7042" in message
    assert "lokup" in refusal(*command, "--draft", "lokup")
    for flag in ["--draft-max", "--draft-cost"]:
        assert f"{flag} needs --draft" in refusal(*command, flag, 1)
        assert f"{flag} takes" in refusal(*command, "--draft", "lookup", flag, 33)
