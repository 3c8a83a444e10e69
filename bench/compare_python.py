"""Times a step of generation from Python beside `bough bench step`, which is the same loop in C.

Each side is a process of its own, and gives its median step. A round runs them back to back, in
alternating order, and a ratio is taken within a round.
"""

import argparse
import itertools
import json
import statistics
import sys
import time
from collections.abc import Iterator

from compare import SMALL, measure

import bough

WARM_UP_STEPS = 2  # as in cli/bench.c, like the prompt and the sizes below
LOOPS = {"step": "`Tree.step`, which gives tokens", "stream": "`Tree.stream`, which gives text too"}


def steps(loop: str, tree: bough.Tree, branches: list[bough.Branch], n: int) -> Iterator[object]:
    """Gives one item as each step ends."""
    if loop == "step":
        return (tree.step(branches) for _ in range(n))
    return (chunk for chunk in tree.stream(branches, n) if chunk.index == len(branches) - 1)


def time_loop(args: argparse.Namespace) -> float:
    n_steps = args.steps + WARM_UP_STEPS
    with bough.Model(args.model) as model:
        n_vocab, n_cells = model.info.n_vocab, args.prefix + args.branches * n_steps
        tree = bough.Tree(model, n_cells=n_cells, n_sequences=args.branches, n_threads=args.threads)
    prompt = [(100 + i * 7919) % n_vocab for i in range(args.prefix)]
    root = tree.root(prompt, sampling=bough.Sampling(seed=0, ignore_end=True))
    branches = [root, *root.forks(args.branches - 1)]
    ends = [time.perf_counter() for _ in steps(args.loop, tree, branches, n_steps)]
    if len(ends) != n_steps:
        sys.exit(f"the loop took {len(ends)} steps, and not {n_steps}")
    return 1e3 * statistics.median(b - a for a, b in itertools.pairwise(ends[WARM_UP_STEPS - 1 :]))


def run_side(args: argparse.Namespace, side: str) -> float:
    work = ["--model", args.model, "--threads", args.threads, "--prefix", args.prefix]
    work += ["--branches", args.branches, "--steps", args.steps]
    if side == "C":
        return measure(args.bough, "bench", "step", "--json", *work)["step_ms"]
    return measure(sys.executable, "-B", __file__, "--loop", side, *work)["step_ms"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", default="build/bough")
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prefix", type=int, default=256)
    parser.add_argument("--branches", type=int, default=16)
    parser.add_argument("--steps", type=int, default=64)
    parser.add_argument("--loop", choices=LOOPS, help="time this one alone, and print JSON")
    args = parser.parse_args()
    if args.loop:
        print(json.dumps({"step_ms": time_loop(args)}))
        return

    order, rounds = ["step", "C", "stream"], []
    for i in range(args.rounds):
        print(f"round {i + 1} of {args.rounds}", file=sys.stderr)
        rounds.append({side: run_side(args, side) for side in order})
        order.reverse()

    print(f"\n{args.model}, {args.threads} threads, {args.branches} branches.")
    print(f"\n| a step by | C | Python | Python / C | range |\n{'| --- ' * 5}|")
    for loop, title in LOOPS.items():
        c, python = (statistics.median(each[side] for each in rounds) for side in ("C", loop))
        ratios = [each[loop] / each["C"] for each in rounds]
        print(
            f"| {title} | {c:.2f} ms | {python:.2f} ms | {statistics.median(ratios):.3f} "
            f"| {min(ratios):.3f} to {max(ratios):.3f} |"
        )


if __name__ == "__main__":
    main()
