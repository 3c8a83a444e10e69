"""Branches, decoding, logits and priors, against NumPy and against fresh branches."""

import dataclasses
import logging
import math

import numpy as np
import pytest
from pytest import approx
from toy import WIDTH
from variants import split_gguf

import bough

A, B, C = (3 + ord(letter) for letter in "abc")


def log_softmax(logits):
    logits = logits.astype(np.float64)
    return logits - np.logaddexp.reduce(logits)


def near(logits):
    return approx(logits, abs=0.02)


def test_a_text_stays_text_unless_control_is_asked_for(model, tree):
    text = "a<|im_end|>\0é"
    assert model.tokenize(text) == [3 + byte for byte in text.encode()] == tree.root(text).tokens
    tokens = model.tokenize(text, control=True)
    assert tokens[1] == 2 and model.is_end(2) and model.is_control(2) and not model.is_end(A)
    assert (model.detokenize(tokens), model.detokenize(tokens, control=True)) == ("a\0é", text)
    assert model.token_bytes(3 + 0xC3) == b"\xc3"


def test_forks_share_cells_and_end_as_asked(tree, root):
    first, second = root.forks(2)
    leaf, loose = first.fork(logits=False), second.fork(detached=True)
    assert [first.sampling.seed, second.sampling.seed] == [bough.derive_seed(7, i) for i in (0, 1)]
    assert list(tree) == [root, first, leaf, second, loose] and tree.roots == [root, loose]
    assert (leaf.parent, root.parent, root.children) == (first, None, [first, second])
    assert tree.info.n_cells_used == tree.count_cells([leaf, None, loose]) == root.n_tokens
    with pytest.raises(bough.NoLogitsError):
        leaf.logits()
    with pytest.raises(bough.ChildrenError):
        first.prune()
    with first:
        pass
    assert not first.alive and not leaf.alive
    with pytest.raises(bough.StaleError) as caught:
        leaf.sample()
    assert caught.value.status == "BOUGH_ESTALE"
    second.keep_only()
    assert list(tree) == [second] and tree.info.n_branches == 1


def test_fast_forward_and_rewind(root):
    n, logits = root.n_tokens, root.logits()
    child = root.fork()
    reply = child.generate(5)
    root.fast_forward(child)
    assert root.tokens_from(n) == reply.tokens and not child.alive
    late = root.fork()
    root.rewind(-5)
    assert root.n_tokens == n and root.logits() == near(logits)
    with pytest.raises(bough.DivergedError):
        root.fast_forward(late)
    assert root.generate(5).tokens == reply.tokens


def test_sample_accept_and_decode_are_a_step(tree, root):
    twin, expected = root.fork(), []
    for _ in range(4):
        token = root.sample()
        expected.append(log_softmax(root.logits())[token])
        assert root.sample() == token and tree.step([None, twin]) == [None, token]
        root.accept(token)
        assert root.info.n_pending == 1
        root.decode(token)
    assert root.logprobs(4) == approx(expected, abs=1e-4)
    assert root.metrics.perplexity == approx(math.exp(-np.mean(expected)), rel=1e-4)
    root.forget_accepts()
    assert root.metrics.n_scored == 0


def test_every_way_of_decoding_gives_the_same_logits(tree):
    expected = tree.root("abc").logits()
    each, runs, pending, parked = tree.root("a").forks(4)
    tree.decode_each([each, None], np.array([B, 0]))
    tree.decode([(each, [C]), (runs, (B, C)), (None, [])])
    pending.accept(B)
    assert pending.prefill("c") == bough.Placed(1, 1)
    parked.prefill([B], "c", logits=False)
    tree.park()
    assert not parked.info.resident and not parked.info.has_logits
    parked.replay()
    for branch in (each, runs, pending, parked):
        assert branch.text == "abc" and branch.logits() == near(expected)


def test_scores_are_the_log_softmax_of_each_place(tree):
    rows = [log_softmax(tree.root(text).logits()) for text in ("a", "ab")]
    start = tree.root("a")
    both, one = tree.score([(start.fork(), [B, C]), (start.fork(), [C])])
    assert both == near([rows[0][B], rows[1][C]]) and one == near([rows[0][C]])
    scores = start.score([B, C], n_top=2)
    assert scores.logprobs == near(both)
    assert [[c.token for c in top] for top in scores.top] == [[*np.argsort(-r)[:2]] for r in rows]


def test_rows_of_the_embedding_table_read_as_their_tokens(tree, toy_path):
    _, tensors = split_gguf(toy_path.read_bytes())
    table = np.frombuffer(tensors[0][2], np.float32).reshape(-1, WIDTH)
    expected = tree.root("abcc").logits()
    for rows in (table[[B, C]], np.asfortranarray(table[[B, C]], np.float64)):
        branch = tree.root("a")
        assert branch.prefill(bough.Rows(rows, np.arange(2)[None]), "c") == bough.Placed(3, 3)
        assert branch.tokens == [A, bough.NO_TOKEN, bough.NO_TOKEN, C]
        assert branch.logits() == near(expected)


def test_a_non_causal_block_has_to_fit_a_pass(make_tree):
    branch, rows = make_tree(n_microbatch=8).root(), np.ones((9, WIDTH), np.float32)
    with pytest.raises(bough.Error, match=r"9.*8"):
        branch.prefill(bough.Rows(rows, non_causal=True))
    assert branch.prefill(bough.Rows(rows)).n_cells == 9


def test_logits_are_copies_that_can_be_written_back_and_merged(tree):
    other, branch = tree.root("b"), tree.root("a")
    own, others = branch.logits(), other.logits()
    branch.logits().fill(0)
    assert np.array_equal(branch.logits([C, A]), own[[C, A]])
    branch.merge_logits([other], -0.5)
    assert branch.logits() == approx(own - 0.5 * others, abs=1e-5)
    branch.set_logits(others)
    assert np.array_equal(branch.logits(), others) and branch.info.logits_edited
    branch.capture_logits()
    assert np.array_equal(branch.logits(), own)
    branch.drop_logits()
    assert branch.info.logits_dropped and branch.logits() == near(own)


def test_priors_follow_the_grammar(root):
    logits = root.logits()
    raw, total = log_softmax(logits), np.logaddexp.reduce(logits[[A, B, C]])
    assert root.entropy() == approx(-np.exp(raw) @ raw, abs=1e-4)
    assert root.surprisal(A) == approx(-raw[A], abs=1e-4)
    root.set_grammar(bough.Regex("[a-c]"))
    tokens, priors = root.priors()
    assert [*tokens] == [A, B, C] and priors == approx(np.exp(logits[tokens] - total), rel=1e-4)
    assert root.log_sum_exp() == approx(total) and root.prior(B) == approx(priors[1], rel=1e-4)
    assert root.prior(5) == 0 < root.prior(5, total, checked=False)
    assert root.is_legal(A) and not root.is_legal(5) and not root.must_end()

    top = root.top_tokens(9)
    assert [choice.token for choice in top.choices] == sorted([A, B, C], key=lambda t: -logits[t])
    assert top.log_mass == approx(np.logaddexp.reduce(raw[tokens]), abs=1e-4)
    assert root.top_tokens(1, raw=True).choices[0].token == logits.argmax()
    root.apply_mask(logits)
    assert [*np.flatnonzero(np.isfinite(logits))] == [A, B, C]


def test_many_samples_are_those_of_reseeded_branches(root):
    drawn = [choice.token for choice in root.sample_many((seed, 0) for seed in range(8)).choices]
    for seed, token in enumerate(drawn):
        root.reseed(seed)
        assert root.sample() == token
    assert len(set(drawn)) > 1


def test_settings_read_back_and_keep_the_seed(root):
    settings = bough.Sampling(top_k=3, top_p=0.3, temperature=0, repeat_penalty=1.1)
    root.sampling = settings
    assert root.sampling == dataclasses.replace(settings, seed=7)
    assert root.sample() == root.logits().argmax()
    root.reseed(2**64 - 1)
    assert root.sampling.seed == 2**64 - 1


def test_a_bias_acts_on_picks_alone(tree, root):
    logits = root.logits()
    root.set_bias([(A, 60), (A, np.float32(40)), (B, -math.inf)])
    assert root.bias == {A: 100, B: -math.inf} and tree.has_bias([root])
    assert root.sample() == A and np.array_equal(root.logits(), logits)
    with pytest.raises(bough.NoTokenError):
        root.accept(B)
    root.set_bias(None)
    assert not tree.has_bias([root])


def test_the_bias_batch_works_on_any_logits(caplog):
    batch = bough.BiasBatch(8, 2, vocab_map=[4, 1, 7])
    batch.set([None, bough.Bias({1: 2, 4: -1.5, 6: 100, 7: 3}, 8)])
    assert [(r.name, r.levelno) for r in caplog.records] == [("bough", logging.WARNING)]
    logits = np.zeros((2, 2, 3), np.float32)
    batch.apply(logits)
    batch.apply(logits[0, :1], first_slot=1)
    assert logits.tolist() == [[[-1.5, 2, 3], [0, 0, 0]], [[-1.5, 2, 3]] * 2]
    csr = batch.csr
    assert [[*csr.offsets], [*csr.indices], [*csr.values]] == [[0, 0, 3], [0, 1, 2], [-1.5, 2, 3]]


def test_a_reduced_vocabulary(model, make_tree, tmp_path):
    corpus = bough.Corpus(model)
    corpus.add(b"a\xc3", more=True)
    corpus.add(b"\xa9a")
    corpus.keep(1)
    kept = corpus.make_map(258)
    assert kept == list(range(1, 259))
    assert corpus.coverage([A]) == bough.Coverage(4, 2, 3, 1, 0)
    bough.save_vocab_map(tmp_path, [B, A])
    branch = make_tree(vocab_map=bough.load_vocab_map(tmp_path)).root("c")
    assert [*np.flatnonzero(np.isfinite(branch.logits()))] == [A, B]


def test_profiling_starts_from_zero(tree):
    tree.set_profiling(True)
    tree.root("a")
    costs = tree.costs
    assert sum(cost.seconds for cost in costs.values()) > 0 == costs["engine"].n_bytes
    tree.set_profiling(True)
    assert {cost.seconds for cost in tree.costs.values()} == {0}


def test_the_engines_log_has_a_logger_of_its_own(toy_path, caplog):
    with caplog.at_level(logging.INFO, "bough.llama"):
        bough.Model(toy_path, vocab_only=True)
    assert any("toy.gguf" in r.message and r.name == "bough.llama" for r in caplog.records)
