"""What a job gives, against the same work done in one plain tree, and its answers to bad input."""

import collections
import json
import math
import subprocess
import sys

import pytest
from pydantic import BaseModel

import bough
from bough.ray import Pool
from bough.ray._votes import join_votes
from bough.ray._worker import Job, Unit, Worker

GREEDY = {"sampling": bough.Sampling(temperature=0), "max_tokens": 4}
FLAT = bough.Sampling(seed=3, temperature=100, top_k=0, top_p=1, min_p=0)
PREFIX = "You answer briefly. " * 30


@pytest.fixture(scope="module")
def pool(nodes, model):
    with Pool(model) as pool:
        yield pool


@pytest.fixture
def tree(model):
    with bough.Tree(bough.Model(model), n_threads=1) as tree:
        yield tree


def logprob_after(root, tokens):
    return float(root.score(tokens).logprobs.sum())


def test_each_reply_follows_the_prefix_and_its_own_prompt(pool, tree):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    prompts = ["Name a tree.", "\n\nWhy?", "", "<|im_end|> é木", [*turns, turns[0]]]
    results = list(pool.map(prompts, prefix=PREFIX, batch=2, **GREEDY))
    for prompt, result in zip(prompts, results, strict=True):
        messages = [{"role": "user", "content": prompt}] if isinstance(prompt, str) else prompt
        with tree.root() as root:
            root.chat([{"role": "system", "content": PREFIX}, *messages])
            assert logprob_after(root, result.best.tokens) == pytest.approx(
                result.best.logprob, abs=0.1
            )


@pytest.mark.parametrize("prefix", [None, "Once upon a ti"])
def test_raw_prompts_go_on_from_the_prefix(pool, tree, prefix):
    prompts = ["me there was", "n"]
    results = pool.map(prompts, prefix=prefix, raw=True, **GREEDY)
    for prompt, result in zip(prompts, results, strict=True):
        expected = logprob_after(tree.root((prefix or "") + prompt), result.best.tokens)
        assert result.best.logprob == pytest.approx(expected, abs=0.1)


def test_a_unit_decodes_nothing_of_the_prefix(model, monkeypatch):
    worker, counts = Worker(model, None, {"n_threads": 1}), []
    prefill, close = bough.Branch.prefill, bough.Tree.close
    system = [{"role": "system", "content": PREFIX}]
    job = Job(system, False, bough.Sampling(seed=1), 4, {"width": 1, "max_tokens": 2})
    snapshot = worker.read_prefix(job)
    assert bough.Snapshot(snapshot.data).info.n_cells_stored > 120

    monkeypatch.setattr(bough.Branch, "prefill", lambda *a: counts.append(prefill(*a).n_cells))
    monkeypatch.setattr(bough.Tree, "close", lambda t: (counts.append(t.info.n_replayed), close(t)))
    worker.map(job, snapshot, 0, Unit({0: '"Hi"', 1: '"Hello"'}, []))
    assert counts == [7, 7, 0]  # a word, and the template's turn to the assistant


def test_equal_prompts_get_seeds_of_their_own(pool):
    def texts(seed):
        results = pool.map(["Hi"] * 4, sampling=bough.Sampling(seed=seed), batch=1, max_tokens=8)
        return [result.best.text for result in results]

    assert len({*texts(1), *texts(2), *texts(None), *texts(None)}) > 12


def test_the_options_of_a_search_reach_it(pool):
    class Verdict(BaseModel):
        fine: bool

    options = {"method": "beam", "width": 3, "grammar": bough.Schema(Verdict, max_blanks=0)}
    for result in pool.map(["Is it?", "Or not?"], scorer=lambda c: "false" in c.text, **options):
        assert json.loads(result.best.text) == {"fine": False}


def test_prompts_that_do_not_fit_together_take_turns(model):
    worker = Worker(model, None, {"n_threads": 1, "n_cells": 256})
    job = Job([], False, bough.Sampling(seed=1, ignore_end=True), 4, {"width": 1, "max_tokens": 4})
    prompts = {n: json.dumps(f"{n} " + "word " * 100) for n in range(4)}
    _, results = worker.map(job, worker.read_prefix(job), 0, Unit(prompts, []))
    assert [len(result.best.tokens) for result in results] == [4] * 4


def test_a_bad_prompt_is_reported_and_the_others_run(pool):
    bad = {
        1: (None, "TypeError: a prompt must be a text or a list"),
        2: ("word " * 600, "ContextError"),
        4: ([{"role": "user", "content": 5}], "messages[0].content"),
        5: (sys.stdout, "cannot be written as JSON"),
        6: ("\ud800", "UnicodeEncodeError"),
        7: ([], "one or more messages"),
    }
    prompts = [bad[i][0] if i in bad else "Hello" for i in range(9)]
    results = list(pool.map(prompts, batch=4, **GREEDY))
    assert [result.index for result in results] == list(range(9))
    for result in results:
        if result.index in bad:
            assert bad[result.index][1] in result.error
            with pytest.raises(bough.NoTokenError, match=f"prompt {result.index} has no reply"):
                _ = result.best
        else:
            assert result.error is None and len(result.best.tokens) == 4


def test_a_scorer_that_raises_costs_one_prompt(pool):
    calls = []

    def scorer(_):
        calls.append(None)
        return 1 / (len(calls) - 2)

    errors = [result.error for result in pool.map(["a", "b", "c"], scorer=scorer, **GREEDY)]
    assert errors == [None, "ZeroDivisionError: division by zero", None]


def test_what_was_read_comes_before_the_iterables_exception(pool):
    lines = ['"a"', '"b"', '"c"', "broken"]
    results = pool.map(map(json.loads, lines), batch=2, **GREEDY)
    assert [next(results).index for _ in range(3)] == [0, 1, 2]
    with pytest.raises(json.JSONDecodeError):
        next(results)
    assert list(pool.map([])) == []


@pytest.mark.parametrize("confidence", [False, True])
def test_a_vote_counts_every_sample(pool, confidence):
    options = {"grammar": bough.Regex("[a-c][.!]"), "answer": "[ab]", "confidence": confidence}
    replies = pool.vote("Pick one.", 37, batch=8, sampling=FLAT, **options)
    assert sum(reply.n_samples for reply in replies) == 37
    assert len({tuple(reply.tokens) for reply in replies}) == len(replies)

    votes = collections.Counter()
    for reply in replies:
        each = math.exp(reply.logprob / len(reply.tokens)) if confidence else 1
        votes[reply.answer] += reply.n_samples * each * (reply.answer is not None)
    assert votes.keys() == {"a", "b", None}
    assert [r.weight for r in replies] == pytest.approx([votes[r.answer] for r in replies], rel=0.1)
    assert replies[0].answer == votes.most_common(1)[0][0]


def test_joined_votes_rank_as_the_library_does(tree):
    search = tree.root("Pick one.", sampling=FLAT).search(
        "vote",
        width=64,
        max_tokens=2,
        grammar=bough.Regex("[a-c][.!]{1,2}"),
        answer="[ab]",
        scorer=lambda reply: "!" not in reply.text,
    )
    ranked = search.candidates
    assert len({(reply.passed, reply.answer) for reply in ranked}) > 3
    assert join_votes([ranked[::-1]]) == ranked


@pytest.mark.parametrize(
    ("options", "kind", "words"),
    [
        ({"batch": 0}, bough.InvalidError, "batch must be at least 1"),
        ({"batch": 1000}, bough.InvalidError, "batch must be at most"),
        ({"width": 1.5}, TypeError, "width must be an integer"),
        ({"max_tokens": -1}, bough.InvalidError, "max_tokens"),
        ({"max_token": 5}, TypeError, "max_token"),
        ({"grammar": bough.Regex("(")}, bough.GrammarError, "column"),
        ({"sampling": bough.Sampling(top_p=2)}, bough.InvalidError, "top_p"),
        ({"prefix": [], "raw": True}, TypeError, "a raw prefix"),
        ({"prefix": "word " * 600}, bough.ContextError, "512"),
    ],
)
def test_a_bad_job_raises(pool, options, kind, words):
    with pytest.raises(kind, match=words):
        list(pool.map(["Hello"], **options))


def test_misuse_is_named(pool, model, tmp_path):
    with pytest.raises(TypeError, match="the prompts"):
        pool.map("one text")
    with pytest.raises(bough.InvalidError, match="stop_early"):
        pool.vote("Hello", 8, stop_early=True)
    with pytest.raises(bough.ContextError):
        pool.vote("word " * 600, 8)
    with pytest.raises(bough.InvalidError, match="no node"):
        Pool(model, n_threads=2)

    results = pool.map(["Hello"])
    pool.close()
    for late in (lambda: next(results), lambda: pool.map(["Hello"])):
        with pytest.raises(bough.ClosedError):
            late()
    with pytest.raises(bough.NotFoundError, match="absent"):
        Pool(tmp_path / "absent.gguf")


def test_bough_needs_no_ray_and_starts_no_cluster():
    script = """
import sys, bough
assert "ray" not in sys.modules
import bough.ray
bough.ray.Pool("model.gguf")
"""
    result = subprocess.run([sys.executable, "-B", "-c", script], capture_output=True, text=True)
    assert "call ray.init() first" in result.stderr
