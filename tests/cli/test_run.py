"""`run`, with its output piped."""

import os
import re
import time
from collections import Counter

import pytest
from program import bough, real_model, reference_cases, strict_json

VARIED = ["--temp", 100, "--min-p", 0, "--top-p", 1, "--ignore-eos"]
# The heat flattens the logits, so that rounding cannot tip a draw.
DIGITS = ["--regex", "[0-9]+", *VARIED, "--temp", 1e6]


@pytest.fixture
def run(quick_model):
    """A later -m takes the place of this one."""
    return lambda *args, **options: bough("run", "-m", quick_model, "-t", 1, *args, **options)


@pytest.fixture
def run_json(run):
    return lambda *args, **options: strict_json(run("--json", *args, **options).stdout)


def tokens_of(result):
    return [branch["tokens"] for branch in result["branches"]]


def test_a_greedy_reply_agrees_with_transformers(run_json):
    case = next(case for case in reference_cases("chat") if "France" in case["user"])
    args = ["-m", real_model(), "--temp", 0, "--max-tokens", 7]
    started = time.monotonic()
    result = run_json(*args, case["user"])
    wall_ms = 1e3 * (time.monotonic() - started)
    assert result["prompt_tokens"] == len(case["prompt_tokens"])
    assert result["picked"] == 0
    assert result["branches"] == [
        {
            "text": case["greedy_text"],
            "tokens": case["greedy_tokens"][:7],
            "logprob": pytest.approx(sum(case["logprobs"][:7]), abs=0.3),
            "finish": "length",
        }
    ]
    assert set(result["timing"]) == {"load_ms", "prefill_ms", "decode_ms"}
    assert min(result["timing"].values()) > 0
    assert wall_ms / 2 < sum(result["timing"].values()) < wall_ms


def test_the_end_token_is_left_out_or_banned(run_json):
    prompt = ["-m", real_model(), "--temp", 0, "--raw", "No.<|im_end|>No.<|im_end|>No.<|im_end|>No"]
    (stopped,) = run_json(*prompt)["branches"]
    assert stopped["finish"] == "stop" and 2 not in stopped["tokens"]
    n_tokens = len(stopped["tokens"])
    assert run_json(*prompt, "--max-tokens", n_tokens)["branches"] == [
        stopped | {"finish": "length"}
    ]
    (banned,) = run_json(*prompt, "--max-tokens", n_tokens + 1, "--ignore-eos")["branches"]
    assert banned["finish"] == "length"
    assert banned["tokens"][:-1] == stopped["tokens"] and banned["tokens"][-1] != 2


@pytest.mark.parametrize("seed", [0, 2**64 - 1])
def test_a_branch_depends_on_the_seed_and_its_index_alone(run_json, seed):
    # One token: all draw from the prompt's logits, so the batch's shape cannot tip a draw.
    args = ["--raw", "The", "--max-tokens", 1, "--seed", seed, *VARIED]
    few, many = run_json(*args, "-n", 6), run_json(*args, "-n", 12)
    assert few["seed"] == str(seed)
    assert few["branches"] == many["branches"][:6]
    assert len({tokens[0] for tokens in tokens_of(many)}) > 4


def test_a_fresh_seed_is_shown_and_repeats_the_run(run):
    args = ["--raw", "The", "-n", 3, "--max-tokens", 4, *VARIED]
    first = run(*args)
    seed = re.search(r"seed (\d+)", first.stderr)[1]
    again = run(*args, "--seed", seed)
    assert again.stdout == first.stdout and "[2] mean" in first.stdout
    assert seed not in run("--raw", "The", "--max-tokens", 1).stderr


def test_sampler_flags_reach_the_sampler(run_json):
    args = ["--raw", "The", "--max-tokens", 4, "--seed", 1, "--ignore-eos"]
    (greedy,) = tokens_of(run_json(*args, "--temp", 0))
    assert tokens_of(run_json(*args, "--temp", 100, "--top-k", 1)) == [greedy]
    (penalised,) = tokens_of(run_json(*args, "--temp", 0, "--presence-penalty", 1000))
    assert len(set(penalised)) == 4 > len(set(greedy))


def test_the_prompt_is_the_same_from_every_source(run_json, tmp_path):
    args = ["--temp", 0, "--max-tokens", 1]
    path = tmp_path / "windows.txt"
    path.write_bytes(b"\xef\xbb\xbfOne\r\nTwo\r\n")
    results = [
        run_json(*args, "One\nTwo"),
        run_json(*args, "-f", path),
        run_json(*args, stdin=b"One\nTwo\n \n"),
    ]
    assert len({(r["prompt_tokens"], r["branches"][0]["logprob"]) for r in results}) == 1


def test_a_control_token_is_text_in_a_chat_and_a_token_when_raw(run_json):
    def count(*args):
        return run_json("--max-tokens", 1, *args)["prompt_tokens"]

    assert count("--raw", "<|im_end|>\n") == 2
    assert count("<|im_end|>") == count("a") + 6  # < | im _ end | >


def test_a_pick_alone_goes_to_a_pipe(run, run_json):
    args = ["--raw", "The", "-n", 8, "--max-tokens", 4, "--seed", 5, "--pick", "logprob"]
    args += VARIED
    result, plain = run_json(*args), run(*args)
    means = [branch["logprob"] / 4 for branch in result["branches"]]
    assert result["picked"] == means.index(max(means))
    assert plain.stdout == result["branches"][result["picked"]]["text"] + "\n"
    for index, mean in enumerate(means):
        assert f"[{index}] mean {mean:.3f}" in plain.stderr
    assert f"Picked [{result['picked']}]" in plain.stderr
    assert re.search(r"32 tokens in .* tokens/s, 3 steps", plain.stderr)
    assert "25 cells at most; 32 without sharing" in plain.stderr
    assert "\033" not in plain.stderr


def test_the_commonest_answer_wins(run, run_json):
    args = ["--raw", "1, 2, 3,", "-n", 12, "--max-tokens", 2, "--temp", 3, "--seed", 1]
    result = run_json(*args, "-m", real_model(), "--answer", r"\d")
    found = [(re.findall(r"\d", branch["text"]) or [None])[-1] for branch in result["branches"]]
    assert [branch["answer"] for branch in result["branches"]] == found
    assert found[result["picked"]] == "4"
    assert found.count("4") == max(found.count(answer) for answer in found if answer)

    missed = run("--raw", "The", "--max-tokens", 1, "--json", "--answer", "x{99}", code=1)
    assert strict_json(missed.stdout)["branches"][0]["answer"] is None


def test_more_branches_than_sequences(run, run_json):
    args = ["--raw", "1 +", "--max-tokens", 2, "--seed", 3, *DIGITS]
    result = run_json(*args, "-n", 300, "--pick", "vote")
    texts = [branch["text"] for branch in result["branches"]]
    assert len(texts) == 300 and len(set(texts)) > 80
    assert tokens_of(run_json(*args, "-n", 7, "--sequences", 2)) == tokens_of(result)[:7]
    votes = Counter(texts)
    assert votes[texts[result["picked"]]] == max(votes.values())

    listing = run(*args, "-n", 100, "--pick", "vote").stderr
    listed = re.findall(r"(\d+) votes?.*\n    (\d\d)\n", listing)
    votes = Counter(texts[:100])
    assert [int(count) for count, _ in listed] == sorted(votes.values(), reverse=True)[:8]
    assert len({text for _, text in listed}) == 8 and "and 92 more" in listing
    assert all(votes[text] == int(count) for count, text in listed)


def test_branches_that_do_not_fit_the_cache_together_take_turns(run_json):
    args = ["--raw", " a" * 236, "-n", 6, "--max-tokens", 8, "--seed", 1, *DIGITS]
    assert tokens_of(run_json(*args, "-c", 256)) == tokens_of(run_json(*args))


def test_a_cache_too_small_for_one_branch_keeps_what_there_is(run):
    result = run("--raw", " a" * 253, "-n", 3, "-c", 256, "--ignore-eos", "--json")
    assert "cache is full at 256 cells, which cut 3 of 3" in result.stderr
    branches = strict_json(result.stdout)["branches"]
    assert {(len(branch["tokens"]), branch["finish"]) for branch in branches} == {(4, "length")}


def test_the_context_clips_max_tokens(run_json, make_model):
    model = make_model(n_context=8)
    for n_prompt in [5, 8]:
        result = run_json("--raw", " a" * n_prompt, "-n", 2, "--ignore-eos", "-m", model)
        assert [len(tokens) for tokens in tokens_of(result)] == [8 - n_prompt + 1] * 2


def test_a_closed_pipe_stops_the_run(run):
    reader, writer = os.pipe()
    os.close(reader)
    result = run("--raw", "The", "--max-tokens", 8000, "--ignore-eos", stdout=writer, code=2)
    os.close(writer)
    assert "Broken pipe" in result.stderr and "generated 1 token in" in result.stderr
