"""Times a step of generation from Python beside the one call that is the same step in C.

Between processes a machine drifts by more than the difference. So each loop has a tree of its own
in one process, they take turns at stepping, and a ratio is taken within a turn.
"""

import argparse
import statistics
import time
from collections.abc import Iterator

from harness import SMALL, median_and_range, print_table

import bough
from bough._native import ffi, lib

WARM_UP_STEPS = 2
TITLES = {"step": "`Tree.step`, which gives tokens", "stream": "`Tree.stream`, with their text"}


def steps_in_c(model: bough.Model, start: bytes, info: bough.TreeInfo) -> Iterator[object]:
    """On a tree that has nothing of Python's, not even its poll for Ctrl-C."""
    options, tree = ffi.new("bough_tree_options *"), ffi.new("bough_tree **")
    lib.bough_tree_options_init(options, ffi.sizeof(options[0]))
    for name in ("n_cells", "n_sequences", "n_threads"):
        setattr(options, name, getattr(info, name))
    n = info.n_branches
    branches, tokens = ffi.new("bough_branch[]", n), ffi.new("bough_token[]", n)
    assert lib.bough_tree_create(model._pointer, options, tree) == lib.BOUGH_OK
    try:
        with bough.Snapshot(start) as saved:
            assert lib.bough_tree_load(tree[0], saved._pointer, branches) == lib.BOUGH_OK
        while lib.bough_tree_generate(tree[0], branches, n, tokens) == lib.BOUGH_OK:
            yield tokens
    finally:
        lib.bough_tree_free(tree[0])


def time_turns(args: argparse.Namespace, model: bough.Model) -> list[dict[str, float]]:
    n_steps, n_vocab = args.steps + WARM_UP_STEPS, model.info.n_vocab
    n_cells = args.prefix + args.branches * n_steps
    first, second, third = (
        bough.Tree(model, n_cells=n_cells, n_sequences=args.branches, n_threads=args.threads)
        for _ in range(3)
    )
    prompt = [(100 + i * 7919) % n_vocab for i in range(args.prefix)]
    first.root(prompt, sampling=bough.Sampling(seed=0, ignore_end=True)).forks(args.branches - 1)
    start = first.to_bytes()
    stepped, streamed = second.load(start), third.load(start)
    loops: dict[str, Iterator[object]] = {
        "C": steps_in_c(model, start, first.info),
        "step": (second.step(stepped) for _ in range(n_steps)),
        "stream": (c for c in third.stream(streamed, n_steps) if c.index == args.branches - 1),
    }
    order, turns = list(loops), []
    for _ in range(n_steps):
        turn = {}
        for name in order:
            began = time.perf_counter()
            next(loops[name])
            turn[name] = 1e3 * (time.perf_counter() - began)
        turns.append(turn)
        order.append(order.pop(0))
    return turns[WARM_UP_STEPS:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prefix", type=int, default=256)
    parser.add_argument("--branches", type=int, default=16)
    parser.add_argument("--steps", type=int, default=64)
    args = parser.parse_args()
    with bough.Model(args.model) as model:
        rounds = [time_turns(args, model) for _ in range(args.rounds)]

    print(f"\n{args.model}, {args.threads} threads, {args.branches} branches.")
    rows = []
    for loop, title in TITLES.items():
        c, python = (
            statistics.median(turn[side] for turns in rounds for turn in turns)
            for side in ("C", loop)
        )
        ratios = [statistics.median(turn[loop] / turn["C"] for turn in turns) for turns in rounds]
        rows.append([title, f"{c:.1f} ms", f"{python:.1f} ms", *median_and_range(ratios, ".3f")])
    print_table(["a step by", "C", "Python", "Python / C", "range"], rows)


if __name__ == "__main__":
    main()
