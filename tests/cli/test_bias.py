"""`run` with --bias and --vocab-map."""

import math
import re

import pytest
from program import bough, real_model, refusal, strict_json

N_VOCAB, END = 49152, 2
VARIED = ["--temp", 100, "--top-k", 0, "--min-p", 0, "--top-p", 1, "--seed", 1]


@pytest.fixture
def command(quick_model):
    return ["run", "-m", quick_model, "-t", 1, "--raw", "The", "--json"]


@pytest.fixture
def run(command):
    """Gives the branches, and what was said on stderr. One token each, unless told otherwise."""

    def run(*args, code=0):
        result = bough(*command, "--max-tokens", 1, *args, code=code)
        return strict_json(result.stdout)["branches"], result.stderr

    return run


def test_b06_a_bias_comes_before_the_filters():
    def first(*args):
        common = ["-m", real_model(), "-t", 1, "--raw", "I like cats and", "--max-tokens", 1]
        branches = strict_json(bough("run", *common, "--json", *args).stdout)["branches"]
        return sorted({(-branch["logprob"], *branch["tokens"]) for branch in branches})

    best, runner_up = first("--top-k", 2, "--temp", 100, "--min-p", 0, "-n", 32, "--seed", 1)
    bias = f"--bias={best[1]}=-100"
    assert first(bias, "--temp", 0) == [runner_up]  # and its logprob is the raw one
    assert first(bias, "--top-k", 1, "-n", 4) == [runner_up]
    assert first("--temp", 0) == [best]


def test_a_key_is_an_id_or_the_text_of_one_token(run):
    # Falling biases and a penalty on each use make the reply list the tokens in turn, and end.
    keys = ["7042", " world", '" Rome"', '"7"', "==", '"', r'"\n"', "-", "<|im_end|>"]
    biases = [f"--bias={key}={1000 - 100 * i}" for i, key in enumerate(keys)]
    twice = ["--bias=28=-inf", "--bias=28=5e3", "--bias=29=5e3", "--bias=29=-5e3"]
    args = ["--presence-penalty", 1000, "-n", 2, "--max-tokens", 10]
    branches, stderr = run(*biases, *twice, *args)
    results = [(branch["text"], branch["finish"]) for branch in branches]
    assert results == [(' Paris world Rome7=="\n-', "stop")] * 2 and stderr == ""


def test_every_token_can_be_banned(run):
    bans = [f"--bias={token}=-inf" for token in range(N_VOCAB)]
    (branch,), _ = run(*bans[:-1])
    assert branch["tokens"] == [N_VOCAB - 1] and math.isfinite(branch["logprob"])
    (branch,), stderr = run(*bans, code=2)
    assert branch["tokens"] == [] and re.search("branch 0 has no token to pick.*--bias", stderr)


@pytest.mark.parametrize("mode", [["--jump-forward"], ["--draft", "lookup"]])
def test_a_ban_holds_against_a_grammar(run, mode):
    args = ["--regex", "1112", "--bias", '"2"=-inf', "--max-tokens", 9, *mode]
    (branch,), stderr = run(*args, code=2)
    assert branch["text"] == "111" and "no token to pick" in stderr


@pytest.mark.parametrize("value", ["high", "nan", "inf", "1e39", "-1e39", "0x10", "1,5", " 1", ""])
def test_a_bad_value_is_named_before_the_model_is_opened(value):
    message = refusal("run", "-m", "absent", "--bias", "4=1", "--bias", f"5={value}", "hi")
    assert f"--bias '5={value}'" in message and f"not '{value}'" in message


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        ("5", "ID=VALUE"),
        ("=5", "ID=VALUE"),
        (f"{N_VOCAB}=1", "ids go from 0 to 49151"),
        ("-1=1", "ids go from 0"),
        (f"{2**64 + 5}=1", "ids go from 0"),
        ("Hello, world=1", '3 tokens, not one: 19556 "Hello", 28 ",", 905 " world"'),
        ("🪴=1", "(part of a character)"),
        ('""=1', "empty"),
        (r'"\q"=1', "JSON string"),
    ],
)
def test_a_bad_key_is_named(command, entry, words):
    message = refusal(*command, "--bias", "4=1", "--bias", entry)
    assert f"'{entry}'" in message and words in message


def test_too_many_entries():
    assert "--bias can be given at most 65536 times" in refusal("run", *["--bias=1=0"] * 65537)


def test_output_stays_within_the_map(run, save_map, quick_model):
    kept = [7042, END, 905, N_VOCAB - 1, 28]
    args = ["--vocab-map", save_map(kept), "--bias", "905=-inf", "--ignore-eos", *VARIED]
    args += ["--draft", quick_model, "--draft-cost", 0]
    branches, stderr = run(*args, "-n", 3, "--max-tokens", 8)
    assert {token for branch in branches for token in branch["tokens"]} == {7042, N_VOCAB - 1, 28}
    assert stderr == ""


def test_a_map_that_keeps_the_greedy_tokens_changes_none(run, save_map):
    args = ["--temp", 0, "--max-tokens", 4, "--presence-penalty", 1000]
    (full,), _ = run(*args)
    kept = {*full["tokens"], *range(END, N_VOCAB, 100)}
    (reduced,), _ = run(*args, "--vocab-map", save_map(sorted(kept, reverse=True)))
    assert reduced["tokens"] == full["tokens"]


def test_a_jump_stays_within_the_map(run, save_map):
    letters = strict_json(bough("tokenize", "-m", real_model(), stdin=b"t1h1e").stdout)
    args = ["--regex", "the1the1", "--jump-forward", "--vocab-map", save_map([END, *{*letters}])]
    (branch,), _ = run(*args, "--max-tokens", 9)
    assert branch["text"] == "the1the1" and set(branch["tokens"]) == set(letters)


def test_what_a_map_lacks_is_warned_of_once(run, save_map, quick_model):
    args = ["--vocab-map", save_map([END, 28]), "--bias", "7042=5", "--bias", "905=-5"]
    _, stderr = run(*args, "--draft", quick_model, "-n", 3, "--max-tokens", 6, "--ignore-eos")
    assert re.fullmatch(r"bough: warning: .*7042.*\n", stderr)

    endless = save_map([28, 905])
    assert f"warning: {endless} keeps no end token" in run("--vocab-map", endless)[1]
    assert run("--vocab-map", endless, "--ignore-eos")[1] == ""
