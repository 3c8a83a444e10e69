"""Bad arguments raise, and leave the tree as it was."""

import copy
import inspect
import math
import pickle

import numpy as np
import pytest
from toy import write_toy

import bough

N_VOCAB, WIDTH = 260, 32
SURROGATE = "a\ud800"


def floats(*shape):
    return np.zeros(shape, np.float32)


# Each is evaluated with `model`, `tree`, `root`, a `stranger` of another tree, and what is above.
CASES = {
    TypeError: """
        bough.Model(None)
        bough.Tree("name")
        bough.Tree(model, n_cells=1.5)
        bough.Tree(model, n_cells=True)
        bough.Tree(model, keep_cells="no")
        bough.Tree(model, should_abort=3)
        tree.root(sampling={"temperature": 0})
        tree.root(sampling=bough.Sampling(temperature="hot"))
        tree.root(b"bytes")
        tree.generate(root)
        tree.generate([root.id])
        tree.generate([None])
        tree.step("ab")
        tree.load(3)
        model.tokenize(b"bytes")
        root.accept(np.float32(3))
        root.accept("a")
        root.prefill([1.0])
        root.prefill([[1]])
        root.prefill(np.zeros(3))
        root.prefill(bough.Rows([[0.0] * WIDTH]))
        root.prefill(bough.Rows(np.zeros((1, WIDTH), int)))
        root.prefill(bough.Rows(floats(1, WIDTH), floats(1, 1)))
        root.set_logits([0.0] * N_VOCAB)
        root.set_logits(np.zeros(N_VOCAB, complex))
        root.apply_mask(np.zeros(N_VOCAB))
        root.set_bias({"a": 1})
        root.set_grammar("is this GBNF?")
        root.set_grammar(bough.Schema(int))
        root.set_steer("left")
        root.chat([{"role": "user", "content": object()}])
        root.chat({"role": "user", "content": "Hi"})
        root.chat("Hi", tools=[print])
        root.search(scorer=3)
        root.search(scorer=lambda candidate: None, max_tokens=2)
        bough.Encoder(model, pooling="mean", n_context=64, n_threads=1).embed("one text")
        pickle.dumps(model)
        copy.copy(tree)
        copy.deepcopy(root)
    """,
    OverflowError: """
        bough.Tree(model, n_cells=2**31)
        bough.Tree(model, max_parked_bytes=-1)
        tree.root(sampling=bough.Sampling(seed=2**64))
        root.reseed(-1)
        root.accept(2**32 + 5)
        root.prefill([2**32 + 5])
        root.prefill([2**99])
        root.prefill(np.array([2**32 + 5], np.uint64))
        root.set_bias({2**32 + 5: 1})
        root.tokens_from(-1)
        root.read(-1)
    """,
    UnicodeEncodeError: """
        model.tokenize(SURROGATE)
        root.prefill(SURROGATE)
        root.chat(SURROGATE)
        root.generate(stop=SURROGATE)
        root.set_grammar({"const": SURROGATE})
        tree.save(SURROGATE)
    """,
    ValueError: r"""
        bough.Model(f"{model.path}\0")
        bough.Tree(model, kernels="auto\0")
        bough.Tree(model, cache_type="q3")
        tree.save("a\0b")
        tree.decode_each([root], [5, 5])
        tree.jump_forward([root], [1, 1])
        root.generate(stop="a\0b")
        root.generate(-1)
        root.forks(-1)
        root.rewind(-999)
        root.logprobs(2**40)
        root.search("luck")
        root.search(answer="a\0b")
        root.set_grammar(bough.Regex("a", triggers="a\0b"))
        root.chat("Hi", variables={"x": math.nan})
        root.prefill(np.zeros((2, 2), int))
        root.prefill(bough.Rows(floats(WIDTH)))
        root.prefill(bough.Rows(floats(3, WIDTH), np.zeros((1, 2), int)))
        root.set_logits(floats(1, N_VOCAB))
        root.apply_mask(floats(2, N_VOCAB // 2))
        root.apply_mask(floats(2 * N_VOCAB)[::2])
        root.apply_mask(np.frombuffer(bytes(4 * N_VOCAB), np.float32))
        bough.BiasBatch(8, 1).apply(floats(1, 7))
        bough.Vocabulary([b"a"], end=[1])
    """,
    bough.InvalidError: """
        tree.step([stranger])
        tree.generate([root, stranger])
        tree.generate([root, root])
        tree.step([root, root])
        tree.to_bytes(top=stranger)
        tree.root([N_VOCAB])
        tree.speculate([root], bough.Drafter(stranger.tree))
        root.fast_forward(stranger)
        root.merge_logits([stranger], 1)
        root.prefill([5, -1])
        root.prefill(bough.Rows(floats(2, WIDTH + 1)))
        root.prefill(bough.Rows(floats(2, WIDTH) + math.nan))
        root.prefill(bough.Rows(floats(2, WIDTH), np.zeros((4, 2), int)))
        root.set_logits(floats(N_VOCAB - 1))
        root.apply_mask(floats(N_VOCAB + 1))
        root.logits([N_VOCAB])
        root.set_bias({5: math.nan})
        root.set_grammar(bough.Grammar(bough.Regex("a"), bough.Vocabulary([b"a"])))
        root.rewind(999)
        root.chat([{"role": "user", "content": 3}])
        root.search(width=-1)
        root.search(answer="(")
        bough.measure_peaks(-1)
    """,
    bough.FullError: "root.prefill([5] * 600)",
    bough.FormatError: "bough.decode_image(b'no picture')\nbough.Model(__file__)",
}


@pytest.mark.parametrize(
    ("error", "code"),
    [(error, line.strip()) for error, lines in CASES.items() for line in lines.strip().split("\n")],
)
def test_it_raises(error, code, model, tree, root, make_tree, still_works):
    names = {"model": model, "tree": tree, "root": root, "copy": copy, "pickle": pickle}
    with pytest.raises(error):
        eval(code, globals() | names | {"stranger": make_tree().root("a"), "math": math})
    assert tree.info.n_branches == 1


def make_everything(model, tree):
    words = write_toy(model.path.with_name("words.gguf"), more_tokens=["▁y", "▁n"])
    root = tree.root("a")
    grammar, form = bough.Grammar(bough.Regex("a+"), model), bough.ReplyForm(tree.template)
    return [
        root,
        grammar,
        form,
        bough.Matcher(grammar),
        bough.ReplyParser(form),
        bough.Template(model),
        bough.Search(root, max_tokens=2),
        bough.Snapshot(tree.to_bytes()),
        bough.Drafter(tree),
        bough.Corpus(model),
        bough.BiasBatch(8, 1),
        bough.Encoder(model, pooling="mean", n_context=64, n_threads=1),
        bough.Judge(bough.Model(words), instructions="", yes="y", no="n", n_cells=256, n_threads=1),
        tree,
        model,
    ]


def uses(thing, values):
    """Reads each property, and calls each method with each value for all that it requires."""
    for name, member in inspect.getmembers(type(thing)):
        if isinstance(member, property) and not name.startswith("_"):
            yield name, lambda name=name: getattr(thing, name)
        elif inspect.isfunction(member) and not name.startswith("_") and name != "close":
            method = getattr(thing, name)
            parameters = inspect.signature(method).parameters.values()
            n = sum(each.default is each.empty for each in parameters)
            for value in values if n else values[:1]:
                yield name, lambda m=method, args=[value] * n: consume(m(*args))


def consume(result):
    return list(result) if inspect.isgenerator(result) else result


ODD_VALUES = [
    *(None, True, -1, 0, 1, 2**31, 2**64, 0.5, math.nan, "", "a", b"", b"\xff", object(), print),
    *([], [None], [0], [-1], [[]], [(None, [])], [(0, 0)], {}, {0: 0}),
    *(floats(), floats(0), floats(N_VOCAB), floats(0, 8), floats(1, 0, 8), np.array([], int)),
]


def test_no_argument_crashes_any_method(toy_path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    model = bough.Model(toy_path)
    tree = bough.Tree(model, n_cells=256, n_threads=1)
    things, n_raised = make_everything(model, tree), 0
    things[0] = tree.root("a", grammar=bough.Regex("a{9}"))
    for thing in things:
        for name, use in uses(thing, ODD_VALUES):
            try:
                if name not in ("prune", "keep_only"):
                    use()
            except (bough.Error, TypeError, ValueError, OverflowError, IndexError):
                n_raised += 1
    assert n_raised > 1000 and len(tree.root("a").logits()) == N_VOCAB


def test_a_closed_object_says_so(toy_path):
    model = bough.Model(toy_path)
    things = make_everything(model, bough.Tree(model, n_cells=256, n_threads=1))
    for thing in things * 2:
        thing.close()
    harmless = {"closed", "alive", "id", "tree", "stop"}
    values = [0, "a", [], [0], floats(N_VOCAB), bough.Regex("a"), None, True, print, "mask_first"]
    for thing in things:
        errors = {}
        for name, use in uses(thing, [*values, things[0], b""]):
            if name not in harmless:
                with pytest.raises((TypeError, ValueError, FileNotFoundError)) as caught:
                    use()
                errors.setdefault(name, set()).add(caught.type)
        unseen = {name for name, kinds in errors.items() if bough.ClosedError not in kinds}
        assert unseen <= {"load", "speculate", "merge_logits"}, thing  # no value fits
        with pytest.raises(bough.ClosedError), thing:
            pass
