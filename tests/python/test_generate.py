"""The generation loop, against the program's."""

import math

import pytest
from pytest import approx

import bough

CASES = {
    "plain": ([], {}),
    "stop": (["--regex", "[a-d]{30}", "--stop", "ab"], {"stop": "ab"}),
    "grammar": (["--regex", "[a-z]{2,14}"], {}),
    "at its grammar's end": (["--regex", "[a-z]{12}"], {}),
    "jump": (["--regex", "(é木 [a-z] )+", "--jump-forward"], {"jump_forward": True}),
}


@pytest.mark.parametrize("streams", [False, True])
@pytest.mark.parametrize(("flags", "options"), CASES.values(), ids=CASES)
def test_replies_are_the_programs(tree, root, cli, flags, options, streams):
    expected = cli("run", "-n", 6, "--max-tokens", 12, *flags)["branches"]
    options = options | {"grammar": bough.Regex(flags[1]) if flags else None}
    if streams:
        chunks = list(tree.stream(root.forks(6), 12, **options))
        each = [[chunk for chunk in chunks if chunk.index == i] for i in range(6)]
        replies = [own[-1].completion for own in each]
        assert sum(chunk.completion is not None for chunk in chunks) == 6
        for own, reply in zip(each, replies, strict=True):
            assert "".join(chunk.text for chunk in own) == reply.text
            assert [token for chunk in own for token in chunk.tokens] == reply.tokens
    else:
        replies = tree.generate(root.forks(6), 12, **options)
    for reply, known in zip(replies, expected, strict=True):
        assert [reply.text, reply.tokens, reply.finish] == [
            known[key] for key in ("text", "tokens", "finish")
        ]
        assert reply.logprob == approx(known["logprob"], abs=0.01)
    assert len({reply.text for reply in replies}) > 1


def test_a_stream_has_whole_characters_and_holds_back_a_stop(root):
    assert list(root.fork().stream(grammar=bough.Regex("é木🌳"))) == ["é", "木", "🌳"]
    pieces = root.stream(grammar=bough.Regex("a<b<>c"), stop=["<>"])
    assert list(pieces) == ["a", "<b"]


def test_a_reply_that_was_cut_off_goes_on(root):
    first = root.generate(2, grammar=bough.Regex("a木b"))
    assert (first.text, first.finish, first.complete) == ("a\ufffd", "length", False)
    rest = root.generate()
    assert (rest.text, rest.finish, rest.complete) == ("木b", "stop", True)
    assert [(reply.text, reply.finish) for reply in [root.generate()]] == [("", "stop")]
    assert list(root.stream()) == []


def test_a_calls_grammar_and_stop_end_with_its_reply(root):
    root.generate(grammar=bough.Regex("abc"), stop="b")
    assert not root.info.has_grammar and not root.boundary.has_tracker
    assert root.generate(0).finish == "length" and len(root.generate(3).tokens) == 3


def test_with_the_end_banned_a_grammar_still_ends(tree, root):
    root.sampling = bough.Sampling(ignore_end=True)
    replies = tree.generate(root.forks(4), grammar=bough.Regex("a|bbb"))
    assert {(reply.text, reply.finish) for reply in replies} <= {("a", "stop"), ("bbb", "stop")}
    root.set_bias({3 + ord("b"): -math.inf})
    with pytest.raises(bough.NoTokenError):
        root.generate(grammar=bough.Regex("ab"))


def test_more_branches_than_sequences_or_cells_take_turns(make_tree):
    def texts(**sizes):
        tree = make_tree(**sizes)
        root = tree.root("a", sampling=bough.Sampling(seed=1, temperature=1e6, top_k=0, min_p=0))
        return [r.text for r in tree.generate(root.forks(8), grammar=bough.Regex("[a-z]{60}"))]

    assert texts(n_sequences=3) == texts(n_cells=256) == texts()


def test_a_reply_ends_where_the_cache_or_the_context_does(make_tree):
    tree, sampling = make_tree(n_cells=256), bough.Sampling(ignore_end=True)
    reply = tree.root("a" * 250, sampling=sampling).generate()
    assert (len(reply.tokens), reply.finish) == (7, "length")
    assert len(tree.root("a", sampling=sampling, start_position=4093).generate().tokens) == 3


@pytest.mark.parametrize("by_model", [False, True])
def test_guesses_change_no_token(model, tree, root, by_model):
    root.set_grammar(bough.Regex("(abcd[ef]){6}"))
    expected = tree.generate(root.forks(2), 28)
    drafter = bough.Drafter(tree, model if by_model else None, token_cost=0)
    replies = tree.generate(root.forks(2), 28, drafter=drafter)
    assert [reply.tokens for reply in replies] == [reply.tokens for reply in expected]
    assert drafter.stats.n_right > 0 and drafter.stats.n_steps < 28


def test_ones_own_guesses_and_jumps(tree, root):
    tokens = root.fork().generate(5).tokens
    tree.step([root])
    assert tree.verify([(root, [*tokens[1:3], 0])]) == [bough.Verified(3, 3)]
    assert root.tokens[-4:] == tokens[:4]
    root.set_grammar(bough.Regex("abcdef[gh]"))
    assert tree.jump_forward([root, None], [4, 4]) == [4, 0]
    assert root.text.endswith("abcd") and root.info.n_pending == 0


def test_trackers_find_units_and_stops(root):
    n = root.n_tokens
    root.set_tracker(bough.Tracker(["z", "!"], unit="line"))
    assert root.generate(grammar=bough.Regex("a\nb\nc!d")).text == "a\nb\nc"
    ends = bough.Cursor(n + 4), bough.Cursor(n + 5)
    found = root.boundary
    assert (found.unit, found.n_units, found.stopped, found.stop) == ("line", 2, True, 1)
    assert [root.read(cursor)[0] for cursor in (found.unit_end, found.stop_start)] == [
        root.read(cursor)[0] for cursor in ends
    ]


def test_a_custom_trackers_state_follows_a_rewind(tree, root):
    def every_third(piece, state):
        state[0] = (state[0] + 1) % 3
        return None if state[0] else len(piece)

    root.set_tracker(bough.Tracker(unit=every_third, n_state_bytes=1))
    root.generate(7, grammar=bough.Regex("a+b{9}"))
    assert (root.boundary.n_units, root.boundary.at_unit_end) == (2, False)
    root.rewind(-2)
    tree.step([root])
    assert (root.boundary.n_units, root.boundary.at_unit_end) == (2, True)
