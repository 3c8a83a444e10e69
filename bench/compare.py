"""Times bough beside stock llama.cpp and prints the tables of docs/benchmarks.md."""

import argparse
import json
import os
import statistics
import subprocess
import sys
from dataclasses import dataclass

from harness import SMALL, median_and_range, print_table, pull

LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct:q4_k_m"
RANDOM = "random weights"

Figures = dict[str, float]


@dataclass(frozen=True)
class Work:
    model: str
    prefix: int
    branches: int
    kind: str = "step"
    steps: int = 32
    uneven: bool = False


@dataclass(frozen=True)
class Row:
    title: str
    work: Work
    ours: str
    theirs: str = ""  # where the peer's figure has another name


@dataclass(frozen=True)
class Round:
    ours: Figures
    stock: list[Figures]  # with flash attention off, and on


ALONE = Work(SMALL, 256, 1, steps=96)
LONG = Work(SMALL, 2048, 16)
FOUR_BIT = Work(LARGER, 256, 1)
SAMPLES = Work(SMALL, 32, 16, "sample")

SPEED = [
    Row("step, 1 branch, prefix 256", ALONE, "step_ms"),
    Row("step, 16 branches, prefix 256", Work(SMALL, 256, 16), "step_ms"),
    Row("step, 16 branches, prefix 2,048", LONG, "step_ms"),
    Row("step, 64 branches, prefix 2,048", Work(SMALL, 2048, 64, steps=12), "step_ms"),
    Row("prefill of 2,048 tokens", LONG, "prefill_ms"),
    Row("step, 1 branch, SmolLM2-360M Q4_K_M", FOUR_BIT, "step_ms"),
    Row("the same, 16 branches, prefix 1,024", Work(LARGER, 1024, 16, steps=16), "step_ms"),
    Row("one sample with default settings", SAMPLES, "sample_us"),
    Row("one sample, then accepted and scored", SAMPLES, "sample_accept_us", "sample_us"),
]
MEMORY = [
    Row("1 branch, prefix 256", ALONE, "peak_MiB"),
    Row("16 branches, prefix 2,048", LONG, "peak_MiB"),
    Row("1 branch, SmolLM2-360M Q4_K_M", FOUR_BIT, "peak_MiB"),
]

VERY_LONG = Work(SMALL, 8000, 16, steps=8)
LARGE = Work(RANDOM, 256, 16, steps=4)
GROWTH = [
    Row("step, 16 branches, prefix 8,000", VERY_LONG, "step_ms"),
    Row("prefill of 8,000 tokens", VERY_LONG, "prefill_ms"),
    Row("step, 256 branches, prefix 256", Work(SMALL, 256, 256, steps=6), "step_ms"),
    Row(
        "step, an uneven tree of 32 branches",
        Work(SMALL, 2048, 32, steps=8, uneven=True),
        "step_ms",
    ),
    Row("4B: step, 1 branch, prefix 32", Work(RANDOM, 32, 1, steps=8), "step_ms"),
    Row("4B: step, 16 branches, prefix 256", LARGE, "step_ms"),
    Row("4B: prefill of 256 tokens", LARGE, "prefill_ms"),
]


def measure(*command: object) -> Figures:
    """Runs a program that prints its figures as JSON, and adds its peak resident memory."""
    words = [str(word) for word in command]
    with subprocess.Popen(words, stdout=subprocess.PIPE) as process:
        assert process.stdout
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status != 0:
        sys.exit(f"failed: {' '.join(words)}")
    unit = 1 if sys.platform == "darwin" else 1024
    return {**json.loads(output), "peak_MiB": usage.ru_maxrss * unit / 2**20}


def run_round(args: argparse.Namespace, work: Work, path: str, ours_first: bool) -> Round:
    def ours() -> Figures:
        sizes = ("--prefix", work.prefix, "-n", work.branches, "--steps", work.steps)
        options = ("-t", args.threads, "--gpu-layers", 0, "--kernels", args.kernels, "--json")
        shape = ["--uneven"] if work.uneven else []
        return measure(args.bough, "bench", work.kind, "-m", path, *sizes, *shape, *options)

    def stock() -> list[Figures]:
        sizes = (work.prefix, work.branches, work.steps, args.threads)
        return [measure(args.peer, path, *sizes, flash, int(work.uneven)) for flash in (0, 1)]

    return Round(ours(), stock()) if ours_first else Round(stock=stock(), ours=ours())


def cells(row: Row, rounds: list[Round], ours_over_stock: bool) -> list[str]:
    ours = [one.ours[row.ours] for one in rounds]
    stock = [min(side[row.theirs or row.ours] for side in one.stock) for one in rounds]
    ratios = [a / b if ours_over_stock else b / a for a, b in zip(ours, stock, strict=True)]
    unit = row.ours.rsplit("_", 1)[1]
    medians = [f"{statistics.median(side):,.1f} {unit}" for side in (stock, ours)]
    return [row.title, *medians, *median_and_range(ratios)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--kernels", default="auto")
    parser.add_argument("--growth", metavar="GGUF", help="time the large cases, with this 4B model")
    args = parser.parse_args()
    tables = [("work", "times faster", GROWTH if args.growth else SPEED)]
    if not args.growth:
        tables.append(("peak memory", "bough / stock", MEMORY))

    paths = {model: pull(args.bough, model) for model in (SMALL, LARGER)} | {RANDOM: args.growth}
    results: dict[Work, list[Round]] = {row.work: [] for *_, rows in tables for row in rows}
    for number in range(args.rounds):
        print(f"round {number + 1} of {args.rounds}", file=sys.stderr)
        for work, rounds in results.items():
            rounds.append(run_round(args, work, paths[work.model], number % 2 == 0))

    last = results[VERY_LONG if args.growth else LONG][-1].ours
    print(f"\nSmolLM2-135M Q8_0 unless named; {args.threads} threads; kernels {last['kernels']}.")
    for heading, ratio, rows in tables:
        print_table(
            [heading, "stock", "bough", ratio, "range"],
            [cells(row, results[row.work], rows is MEMORY) for row in rows],
        )
    if "fork_bytes" in last and not args.growth:
        print(f"\nA fork of a {LONG.prefix:,}-token prefix adds {last['fork_bytes']:.0f} bytes.")


if __name__ == "__main__":
    main()
