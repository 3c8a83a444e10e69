"""Times `bough embed` beside stock llama.cpp and sentence-transformers, for docs/retrieval.md.

Stock's settings are chosen first, as the fastest of a grid.
"""

import argparse
import json
import random
import re
import statistics
import sys
from dataclasses import dataclass
from functools import partial

from harness import HERE, alternate, print_table, pull, run, spread

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
QUANTS = ("q8_0", "f16")
N_SENTENCES = 1000
STOCK_GRID = [(batch, flash) for batch in (64, 128, 256, 512, 1024) for flash in (0, 1)]
TORCH_BATCHES = (32, 64, 128)
MIN_COSINE = 0.99

SUBJECTS = ["The gardener", "A tired engineer", "Our neighbour's daughter", "The night porter"]
VERBS = ["repaired", "photographed", "forgot about", "carefully measured", "complained about"]
OBJECTS = ["the old greenhouse", "a leaking radiator", "three wooden boats", "the timetable"]
ENDINGS = [
    "on Tuesday",
    "before the rain came",
    "while the others were asleep",
    "near the railway bridge",
    "for the second time in 2019",
    "although nobody had asked",
]


@dataclass(frozen=True)
class Result:
    rate: float  # sentences a second
    vectors: list[list[float]]


def make_sentences() -> list[str]:
    """No side's time depends on what they say, only on their lengths."""
    rng = random.Random(1)
    return [
        " ".join([*map(rng.choice, (SUBJECTS, VERBS, OBJECTS)), *rng.sample(ENDINGS, n)]) + "."
        for n in rng.choices(range(5), k=N_SENTENCES)
    ]


def measure(lines: list[str], *command: object) -> Result:
    """Runs a program that prints a vector for each line, and its time last on stderr."""
    done = run(*command, stdin="\n".join(lines))
    found = re.search(r"in (\d+) ms$", done.stderr) or sys.exit(f"{command[0]} gave no time")
    vectors = [json.loads(line) for line in done.stdout.splitlines()]
    return Result(len(lines) * 1e3 / int(found[1]), vectors)


def least_cosine(a: Result, b: Result) -> float:
    return min(
        sum(x * y for x, y in zip(u, v, strict=True))
        for u, v in zip(a.vectors, b.vectors, strict=True)
    )


def cells(name: str, rounds: list[dict[str, Result]], settings: str) -> list[str]:
    def rate(side: str) -> str:
        return f"{statistics.median(one[side].rate for one in rounds):,.0f}"

    def ratio(side: str) -> str:
        return spread([one[f"bough {name}"].rate / one[side].rate for one in rounds])

    cosine = least_cosine(rounds[-1][f"bough {name}"], rounds[-1]["torch"])
    stock = [f"{rate(f'stock {name}')} ({settings})", ratio(f"stock {name}")]
    return [
        name.upper(),
        rate(f"bough {name}"),
        *stock,
        rate("torch"),
        ratio("torch"),
        f"{cosine:.5f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--python", required=True, help="one that has sentence-transformers")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    lines = make_sentences()

    script = HERE / "embed_torch.py"
    sides: dict[str, tuple[object, ...]] = {
        "torch": (args.python, "-B", script, MODEL, args.threads, *TORCH_BATCHES)
    }
    settings = {}
    for quant in QUANTS:
        print(f"choosing stock's settings for {quant}", file=sys.stderr)
        path = pull(args.bough, f"{MODEL}:{quant}")
        stock = (args.peer, path, args.threads)
        rates = [(measure(lines[:300], *stock, *one).rate, one) for one in STOCK_GRID * 2]
        batch, flash = max(rates)[1]
        settings[quant] = f"batch {batch}, flash attention {'on' if flash else 'off'}"
        sides[f"stock {quant}"] = (*stock, batch, flash)
        options = ("-t", args.threads, "--gpu-layers", 0)
        sides[f"bough {quant}"] = (args.bough, "embed", "-m", path, *options)

    runs = {side: partial(measure, lines, *command) for side, command in sides.items()}
    rounds = alternate(runs, args.rounds)
    for side, result in rounds[-1].items():
        if least_cosine(result, rounds[-1]["torch"]) < MIN_COSINE:
            sys.exit(f"{side} gave other vectors than sentence-transformers")

    print(f"\n{N_SENTENCES:,} sentences, {MODEL}, {args.threads} threads; sentences a second.")
    heads = ["weights", "bough", "stock", "times faster"]
    heads += ["sentence-transformers", "times faster", "least cosine with it"]
    print_table(heads, [cells(quant, rounds, settings[quant]) for quant in QUANTS])


if __name__ == "__main__":
    main()
