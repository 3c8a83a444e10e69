"""Searches, against the program's."""

import math

import numpy as np
import pytest
from pytest import approx

import bough

WORD = bough.Regex("[a-d]{3}")


@pytest.mark.parametrize("method", ["best", "vote", "beam", "mcts", "smc"])
def test_candidates_are_the_programs(tree, root, cli, method):
    flags = ["-n", 6, "--max-tokens", 5, "--regex", WORD.source, "--budget-tokens", 40]
    expected = cli("search", method, *flags, "--answer", "^.")
    found = root.search(method, width=6, max_tokens=5, grammar=WORD, budget_tokens=40, answer="^.")
    assert found.info.end == expected["search"]["end"]
    assert found.best.text == expected["branches"][expected["picked"]]["text"]
    ours = {candidate.text: candidate for candidate in found.candidates}
    for known in expected["branches"]:
        assert ours[known["text"]].tokens == known["tokens"]
        assert ours[known["text"]].logprob == approx(known["logprob"], abs=0.01)
    assert found.best.answer == found.best.text[0]
    assert list(tree) == [root] and tree.info.n_branches == 1 and not root.info.has_grammar


def test_a_scorer_passes_scores_or_does_both(root):
    def best(scorer, **options):
        return root.search("mcts", grammar=WORD, max_tokens=5, scorer=scorer, **options)

    found = best(lambda candidate: candidate.text == "dad", stop_on_pass=True)
    assert (found.best.text, found.best.passed, found.info.end) == ("dad", True, "passed")
    assert best(lambda candidate: candidate.text.count("b")).best.text == "bbb"
    winner = best(lambda c: (np.bool_("c" not in c.text[1:]), np.float32(c.text.count("c")))).best
    assert (winner.text[0], winner.score) == ("c", 1)


def test_a_batch_scorer_may_use_the_tree(tree, root):
    judge, sizes = tree.root("Rate: "), []

    def score(candidates):
        sizes.append(len(candidates))
        forks = judge.forks(len(candidates))
        scores = tree.score(zip(forks, [c.tokens for c in candidates], strict=True))
        for fork in forks:
            fork.prune()
        return [each.sum() for each in scores]

    found = root.search(grammar=WORD, batch_scorer=score)
    expected = [judge.fork().score(c.tokens).logprobs.sum() for c in found.candidates]
    assert [c.score for c in found.candidates] == approx(expected, abs=0.02)
    assert max(sizes) > 1 and sum(sizes) == len(expected)


def test_a_search_keeps_the_steer_of_a_pruned_branch(root):
    def only_c(logits, _):
        logits[3 + ord("c")] += 100

    branch = root.fork()
    branch.set_steer(only_c)
    search = bough.Search(branch, grammar=WORD)
    branch.prune()
    assert search.run().best.text == "ccc"


def test_progress_can_stop_it_and_results_outlast_the_tree(tree, root):
    def progress(search):
        if search.info.n_steps == 2:
            search.stop()

    found = root.search(progress=progress)
    tree.close()
    assert (found.info.end, found.info.n_steps, found.best.finish) == ("cancelled", 2, "none")
    assert found.explored()[0]["parent"] is None and found.to_dot().startswith("digraph")


def test_searches_share_passes(tree, root):
    expected = root.search("beam", grammar=WORD, budget_seconds=math.inf).best.text
    searches = [bough.Search(root, "beam", grammar=WORD) for _ in range(2)]
    while branches := [branch for search in searches for branch in search.branches]:
        tree.flush(branches)
        for search in searches:
            search.step()
    assert [search.best.text for search in searches] == [expected] * 2


def test_answers():
    assert bough.find_answer("é = 1, é = 22.", r"= (\d+)") == "22"
    assert (bough.find_answer(" é\n"), bough.find_answer("none", r"\d")) == ("é", None)
