"""`search`, and the flags that turn `run` into one."""

import os
import select
import signal
import subprocess
from collections import Counter

import pytest
from program import BOUGH, bough, refusal, strict_json

METHODS = ["best", "vote", "beam", "mcts", "smc"]
PAIRS = ["Hi", "--regex", "[1-3]{2}", "--seed", 7]
FLAT = ["--temp", 50, "--min-p", 0, "--top-p", 1]
ENDLESS = ["Hi", "--regex", "[a-z]+", "--ignore-eos", "--seed", 1, "--max-tokens", 4000]


@pytest.fixture
def run(toy):
    return lambda *args, **options: strict_json(bough(*args, *toy, "--json", **options).stdout)


def column(result, field):
    return [branch[field] for branch in result["branches"]]


def samples_of(result):
    return Counter({branch["text"]: branch["samples"] for branch in result["branches"]})


def test_best_and_vote_have_the_samples_of_run(run):
    args = [*PAIRS, "-n", 24, "--temp", 2]
    plain = run("run", *args)
    best, vote = run("search", "best", *args), run("search", "vote", *args, "--answer", "^.")
    assert samples_of(best) == samples_of(vote) == Counter(column(plain, "text"))
    assert column(best, "score") == sorted(column(best, "score"), reverse=True)
    logprobs = dict(zip(column(plain, "text"), column(plain, "logprob"), strict=True))
    assert column(best, "logprob") == pytest.approx(
        [logprobs[text] for text in column(best, "text")], abs=0.01
    )
    answer, n_votes = Counter(text[0] for text in column(plain, "text")).most_common()[0]
    assert (vote["branches"][0]["answer"], vote["branches"][0]["weight"]) == (answer, n_votes)
    assert set(best) == {*plain, "search"} and best["picked"] == 0
    assert (best["search"]["method"], best["search"]["end"]) == ("best", "finished")

    again = run("search", "best", *args, "--pick", "vote", "--answer", "^.")
    assert again["branches"][again["picked"]]["answer"] == answer
    weighed = run("run", *args, "--confidence", "--answer", "^.")
    assert weighed["search"]["method"] == "vote" and 0 < weighed["branches"][0]["weight"] < n_votes


@pytest.mark.parametrize("method", METHODS)
def test_a_pass_outranks_any_score(run, method):
    """The scores rise with the number, and only those that start with 1 pass."""
    flags = ["-n", 64] + ([] if method == "beam" else FLAT)
    result = run("search", method, *PAIRS, *flags, "--verify", "read n; echo $n; test $n -lt 20")
    assert column(result, "text")[:3] == ["13", "12", "11"] or method in ("vote", "smc")
    assert column(result, "passed") == [True] * 3 + [False] * (len(result["branches"]) - 3)
    assert all(branch["score"] == int(branch["text"]) for branch in result["branches"])
    assert result["verifier"]["runs"] == 9 and result["verifier"]["passed"] == 3


def test_the_picked_text_alone_is_piped_and_no_pass_is_exit_1(toy):
    args = [*toy, *PAIRS, "-n", 64, *FLAT, "--verify"]
    passing = bough("run", *args, "grep -qx 32")
    assert passing.stdout == "32\n" and "1 of 9 passed" in passing.stderr
    failing = bough("search", "best", *args, "printf 'no \\033[2J\\n' >&2; false", code=1)
    assert len(failing.stdout) == 3
    assert "no candidate passed --verify; it last said: no ?[2J" in failing.stderr
    assert "'./absent' was not found" in refusal("run", *args, "./absent")


def test_smc_draws_from_the_model_itself_by_default(run):
    args = ["search", "smc", "Hi", "--seed", 2, "--max-tokens", 1, "-n", 200]
    plain = run(*args, "--temp", 1, "--top-k", 0, "--top-p", 1, "--min-p", 0)
    assert samples_of(run(*args)) == samples_of(plain) != samples_of(run(*args, "--top-k", 40))
    assert sum(column(plain, "weight")) == pytest.approx(1)


@pytest.mark.parametrize(
    ("method", "common", "flag"),
    [
        ("beam", [], ["--diversity", 5]),
        ("beam", [], ["--length-penalty", 0]),
        ("beam", [], ["--unit", "line"]),
        ("beam", ["--unit", "line"], ["--children", 2]),
        ("mcts", [], ["--children", 2]),
        ("mcts", [], ["--exploration", 0.01]),
        ("mcts", [], ["--no-rollouts"]),
        ("smc", [], ["--resample-below", 0]),
        ("best", [], ["--prune", 0.01, "--prune-after", 2]),
        ("best", ["--verify", "true"], ["--verify-partial"]),
        ("best", ["--verify", "true"], ["--first-pass"]),
        ("vote", ["--answer", "^."], ["--confidence"]),
        ("vote", ["--answer", "^.", "-n", 31, "--sequences", 2], ["--early-stop"]),
    ],
)
def test_each_flag_has_an_effect(run, method, common, flag):
    def outcome(*args):
        result = run("search", method, "Hi", "--regex", "a([a-f]{1,2}\n){1,3}", "--seed", 1, *args)
        return result["branches"], result.get("verifier"), result["search"]["tokens"]

    assert outcome(*common) != outcome(*common, *flag)


def test_a_spent_budget_gives_the_best_so_far(toy):
    for end, value in [("tokens", 20), ("seconds", 0.02)]:
        done = bough("search", "best", *toy, *ENDLESS, "-n", 64, "--json", f"--budget-{end}", value)
        result = strict_json(done.stdout)
        assert result["search"]["end"] == end and f"spent its --budget-{end}" in done.stderr
        assert not any(column(result, "finished"))
        assert 0 < len(result["branches"][0]["text"]) < 4000
        assert result["search"]["tokens"] == 20 or end == "seconds"


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_no_verifier_outlives_bough(toy, tmp_path, number):
    """The second run hangs. It holds a pipe open, so the pipe's end shows that it is gone."""
    os.mkfifo(tmp_path / "pipe")
    wrapper = "" if number == signal.SIGKILL else "timeout 100"  # which leaves the process group
    verifier = f"mkdir once && exit; exec >pipe; {wrapper} sh -c 'echo hanging; sleep 100' & wait"
    args = ["search", "beam", *toy, *PAIRS, "--json", "--verify", verifier, "--verify-timeout", 99]
    with (
        subprocess.Popen([BOUGH, *map(str, args)], cwd=tmp_path, stdout=subprocess.PIPE) as process,
        open(tmp_path / "pipe", "rb", buffering=0) as pipe,
    ):
        assert pipe.readline() == b"hanging\n"
        process.send_signal(number)
        assert select.select([pipe], [], [], 20)[0] and pipe.read() == b""
        printed = process.stdout.read()
    if number == signal.SIGINT:
        result = strict_json(printed)
        assert (process.returncode, result["search"]["end"]) == (130, "cancelled")
        assert column(result, "passed")[:2] == [True, False]
    else:
        assert process.returncode == -number


def test_the_tree_spells_the_candidates(run, tmp_path):
    path = tmp_path / "tree.json"
    args = ["Hi", "--regex", '["\\\\\n<]{3}', "--seed", 1, "-n", 9]
    result = run("run", *args, "--tree", path)
    nodes = strict_json(path.read_text())["nodes"]
    texts = {}
    for node in nodes:
        texts[node["id"]] = texts.get(node["parent"], "") + node["text"]
    parents = {node["parent"] for node in nodes}
    leaves = {text.removesuffix("<|im_end|>") for i, text in texts.items() if i not in parents}
    assert leaves == set(column(result, "text")) and len(leaves) > 2

    run("run", *args, "--tree", tmp_path / "tree.gv")
    drawing = (tmp_path / "tree.gv").read_text()
    assert drawing.startswith("digraph") and drawing.count(" -> ") == len(nodes) - 1
    assert sorted(os.listdir(tmp_path)) == ["tree.gv", "tree.json"]


def test_a_search_saves_its_pick_and_goes_on_from_one_leaf(run, toy, tmp_path):
    path = tmp_path / "tree"
    run("search", "beam", *PAIRS, "-n", 9, "--verify", "grep -qx 23", "--save", path)
    assert "has ended" in bough("search", "beam", *toy, "--load", path, code=2).stderr
    searched = run("search", "beam", "--load", path, "More", "--regex", "[1-3]", "-n", 3)
    assert sorted(column(searched, "text")) == ["1", "2", "3"]
    *_, leaf = strict_json(bough("inspect", "--json", path).stdout)["branches"]
    assert leaf["text"] == "23<|im_end|>"

    run("run", *PAIRS, "-n", 2, "--save", path)
    assert "one leaf" in refusal("search", "beam", *toy, "--load", path, "More")


def test_a_saved_pick_has_ended_with_whichever_end_token_is_allowed(quick_model, tmp_path):
    args = ["-m", quick_model, "-t", 1, "--raw", "Hi", "--regex", "1", "--bias", "0=-inf"]
    bough("search", "best", *args, "--save", tmp_path / "tree")
    *_, leaf = strict_json(bough("inspect", "--json", tmp_path / "tree").stdout)["branches"]
    assert leaf["text"] == "1<|im_end|>"


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["search"], "not 'Hi'"),
        (["search", "beam", "--draft", "lookup"], "--draft does not go with a search"),
        (["run", "--verify", "true", "--jump-forward"], "does not go with --verify"),
        (["search", "beam", "--early-stop"], "--early-stop is for best and vote"),
        (["search", "best", "--confidence"], "--confidence is for a vote"),
        (["search", "smc", "--diversity", 1], "--diversity is for beam"),
        (["search", "vote", "--unit", "line"], "--unit is for beam"),
        (["search", "mcts", "--first-pass"], "--first-pass needs --verify"),
        (["run", "--verify-timeout", 1], "--verify-timeout needs --verify"),
        (["run", "--tree", "/absent/tree.dot"], "--tree: cannot write"),
        (["run", "--tree", "a", "--save", "a"], "both name a"),
        (["run", "--tree", "./a", "--save", "a"], "both name a"),
        (["run", "--output", "a"], "--output needs --input"),
        (["run", "--input", "a"], "both --input and a PROMPT"),
    ],
)
def test_what_cannot_apply_is_refused(args, words):
    assert words in refusal(*args, "-m", "absent", "Hi")
