"""Objects may be closed or collected in any order, on any thread, and at the interpreter's end."""

import gc
import random
import subprocess
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import bough

FAMILY = """
def make_family(path):
    model = bough.Model(path)
    tree = bough.Tree(model, n_cells=256, n_threads=1)
    grammar = bough.Grammar(bough.Regex("a{30}"), model)
    tracker = bough.Tracker(unit=lambda piece, state: None)
    root = tree.root("a", grammar=grammar, stop=tracker)
    root.set_steer(lambda logits, info: None)
    template = bough.Template(model)
    form = bough.ReplyForm(template, format=bough.Regex("b"))
    search = bough.Search(root, answer="a", scorer=lambda candidate: True)
    search.step()
    return [
        (model, lambda model: model.tokenize("a")),
        (tree, lambda tree: tree.root("a").sample()),
        (root, lambda root: root.generate(1)),
        (grammar, lambda grammar: grammar.matches("a")),
        (tracker, lambda tracker: tracker.closed),
        (template, lambda template: template.lay_out("Hi")),
        (form, lambda form: form.parse([5])),
        (form.grammar, lambda grammar: bough.Matcher(grammar).mask()),
        (bough.ReplyParser(form), lambda parser: parser.feed(5)),
        (bough.Matcher(grammar), lambda matcher: matcher.mask()),
        (search, lambda search: (search.step(), search.candidates, search.explored())),
        (bough.Drafter(tree, model), lambda drafter: drafter.stats),
        (bough.Snapshot(tree.to_bytes()), lambda snapshot: snapshot.text(0)),
        (bough.Corpus(model), lambda corpus: corpus.add("a")),
    ]
"""
exec(FAMILY)
make_family = globals()["make_family"]


@pytest.mark.parametrize("way", ["drop", "close", "cycle", "thread"])
def test_any_order(toy_path, way):
    for seed in range(4):
        family = make_family(toy_path)
        random.Random(seed).shuffle(family)
        while family:
            last = [family.pop()[0]]
            if way == "close":
                last[0].close()
            if way == "cycle":
                last.append(last)
            if way == "thread":
                with ThreadPoolExecutor() as pool:
                    pool.submit(last.clear)
            del last
            gc.collect(0 if len(family) % 7 else 2)
            for thing, use in family:
                if way != "close" or not isinstance(thing, bough.Branch) or thing.alive:
                    use(thing)


def test_a_del_in_a_cycle_finds_objects_closed(toy_path):
    seen = []

    class Owner:
        def __del__(self):
            for thing, use in self.family[:4]:
                with pytest.raises(bough.ClosedError):
                    use(thing)
                thing.close()
                seen.append(type(thing))

    family = make_family(toy_path)
    owner = Owner()
    owner.family, owner.itself = family, owner
    del family, owner
    gc.collect()
    assert len(seen) == 4


def test_a_search_that_is_collected_in_mid_step_gives_its_branches_back(tree, root):
    searches = [bough.Search(root)]
    searches[0].step()
    assert tree.info.n_branches > 2
    with ThreadPoolExecutor() as pool, root.fork() as branch:
        branch.set_steer(lambda *_: pool.submit(searches.clear).result())
        branch.generate(2)
    assert tree.info.n_branches == 1


def test_nothing_lingers(make_tree):
    class Steer:
        def __call__(self, logits, info):
            pass

    gc.disable()
    try:
        tree, steer = make_tree(), Steer()
        root = tree.root("a")
        root.fork().set_steer(steer)
        found = root.search(max_tokens=2, scorer=lambda _: True)
        root.generate(2)
        root.close()
        steer = weakref.ref(steer)
        assert steer() is None
        tree = weakref.ref(tree)
        del root
        assert tree() is None and found.best.passed
    finally:
        gc.enable()


def test_arrays_and_texts_outlast_everything(toy_path):
    with bough.Model(toy_path) as model, bough.Tree(model, n_cells=256, n_threads=1) as tree:
        root = tree.root("a")
        arrays = [root.logits(), *root.priors(), root.score([5]).logprobs]
        copies = [array.copy() for array in arrays]
        root.generate(3)
    assert all(array.flags.owndata for array in arrays) and all(map(np.array_equal, arrays, copies))


def test_the_interpreter_ends_quietly_with_everything_open(toy_path):
    script = f"""
import atexit, logging, sys, threading
logging.getLogger("bough").setLevel(logging.ERROR)  # a save warns of the custom tracker
atexit.register(lambda: print(kept[1][0].root("a").n_tokens))
import bough
{FAMILY}
kept, sys.kept = make_family(sys.argv[1]), make_family(sys.argv[1])
kept.append(kept)

class Late:
    def __del__(self, error=bough.ClosedError):
        try:
            self.root.n_tokens
        except error:
            pass
late = Late()
late.root = kept[2][0]

def decode_for_ever():
    tree = bough.Tree(kept[0][0], n_threads=1)
    while True:
        started.set()
        tree.root([5] * 4000).close()

started = threading.Event()
threading.Thread(target=decode_for_ever, daemon=True).start()
started.wait()
"""
    result = subprocess.run([sys.executable, "-B", "-c", script, toy_path], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (0, b"1\n", b"")
