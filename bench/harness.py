"""What the benchmarks share: running the sides in turns, and printing tables.

A machine's speed drifts, so each round runs the sides back to back, in alternating order, and a
ratio is taken within a round. A table gives the median of the rounds, and their range.
"""

import argparse
import json
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import Any, TypeVar

HERE = Path(__file__).resolve().parent
SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct:q8_0"
LARGER = "HuggingFaceTB/SmolLM2-360M-Instruct:q8_0"

Json = dict[str, Any]
Words = tuple[object, ...]
T = TypeVar("T")


def run(*command: object, stdin: str = "") -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, input=stdin, capture_output=True, encoding="utf-8")
    if done.returncode != 0:
        sys.exit(f"failed: {' '.join(words)}\n{done.stderr}")
    return done


def output_of(*command: object, stdin: str = "") -> str:
    return run(*command, stdin=stdin).stdout


def pull(program: str, model: str) -> str:
    """Leaves stderr alone, which has a download's progress."""
    return subprocess.check_output([program, "pull", model], text=True).rstrip("\n")


def bough(args: argparse.Namespace, *words: object) -> Json:
    """A command's JSON, from the CPU and with the benchmark's threads."""
    output: Json = json.loads(
        output_of(args.bough, *words, "-t", args.threads, "--gpu-layers", 0, "--json")
    )
    return output


def alternate(sides: Mapping[str, Callable[[], T]], n_rounds: int) -> list[dict[str, T]]:
    rounds = []
    for number in range(n_rounds):
        print(f"round {number + 1} of {n_rounds}", file=sys.stderr)
        rounds.append({side: sides[side]() for side in list(sides)[:: -1 if number % 2 else 1]})
    return rounds


def median_and_range(values: Sequence[float], form: str = ".2f") -> list[str]:
    return [f"{median(values):{form}}", f"{min(values):{form}} to {max(values):{form}}"]


def spread(values: Sequence[float], form: str = ".2f") -> str:
    return "{} ({})".format(*median_and_range(values, form))


def print_table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    print()
    for cells in [heads, ["---"] * len(heads), *rows]:
        print(f"| {' | '.join(cells)} |", flush=True)
