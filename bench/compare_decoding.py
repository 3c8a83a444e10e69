"""Times biases, a reduced vocabulary and drafts beside bough's own plain decoding.

A draft's time is `decode_ms`, which includes the draft model's reading of the prompt.
"""

import argparse
import functools
import json
import random
import statistics
import struct
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from harness import HERE, LARGER, SMALL, Json, Words, bough, median_and_range, print_table

N_VOCAB, N_KEPT = 49152, 4096

MEND: Words = ("-f", HERE / "draft" / "mend.txt", "--temp", 0, "--max-tokens", 320)
EXPLAIN: Words = ("Explain how a seed grows into a tree.", "--temp", 0, "--max-tokens", 256)

# A draft model draws with the branch's own random numbers, so it takes this much heat to part them.
RAMBLE: Words = (
    *("Write a story about a lighthouse keeper who finds a letter.", "--max-tokens", 256),
    *("--temp", 2, "--top-k", 0, "--top-p", 1, "--min-p", 0, "--ignore-eos"),
)

# Rambling seldom repeats itself. Here a lookup nearly always finds a match, and 1 in 10 is right.
DIGITS: Words = (
    *("Write a long random number.", "--regex", "[0-9]+", "--max-tokens", 256),
    *("--temp", 100, "--top-p", 1, "--min-p", 0, "--ignore-eos"),
)


@dataclass(frozen=True)
class Round:
    """Times are for one step, or with a draft for one token."""

    plain_ms: float
    other_ms: float
    guessed: int = 0
    kept: int = 0
    same_text: bool | None = None


def both(args: argparse.Namespace, number: int, plain: Words, more: Words) -> list[Json]:
    """The output of the plain command, and of the one with more flags."""
    order = -1 if number % 2 else 1
    return [bough(args, *words) for words in [plain, plain + more][::order]][::order]


def time_biases(args: argparse.Namespace, _: int) -> Round:
    """The difference is far below the machine's drift, so the sides take turns in one process."""
    work = ("-f", HERE / "draft" / "mend.txt", "-n", 16, "--steps", 96, "--biases", 300)
    figures = bough(args, "bench", "constrained", "-m", SMALL, *work)
    return Round(figures["free_ms"], figures["free_ms"] * figures["median_ratio"])


def time_map(args: argparse.Namespace, number: int) -> Round:
    """The kept rows are scattered evenly, which is the worst case for reading them."""
    tokens = sorted(random.Random(0).sample(range(N_VOCAB), N_KEPT))
    tensor = {"dtype": "I32", "shape": [N_KEPT], "data_offsets": [0, 4 * N_KEPT]}
    header = json.dumps({"vocab_map": tensor}).encode()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "vocab_map.safetensors"
        path.write_bytes(struct.pack(f"<Q{len(header)}s{N_KEPT}i", len(header), header, *tokens))
        step = ("bench", "step", "-m", SMALL, "-n", 1, "--prefix", 256, "--steps", 96)
        full, reduced = both(args, number, step, ("--vocab-map", path))
    return Round(full["step_ms"], reduced["step_ms"])


def time_draft(draft: str, work: Words, args: argparse.Namespace, number: int) -> Round:
    command = ("run", "-m", args.larger, *work, "--seed", number)
    sides = both(args, number, command, ("--draft", draft, *args.draft_flags.split()))
    tokens = [side["branches"][0]["tokens"] for side in sides]
    plain_ms, other_ms = (sides[i]["timing"]["decode_ms"] / len(tokens[i]) for i in (0, 1))
    guesses = sides[1]["draft"]
    return Round(plain_ms, other_ms, guesses["guessed"], guesses["kept"], tokens[0] == tokens[1])


@dataclass(frozen=True)
class Row:
    title: str
    measure: Callable[[argparse.Namespace, int], Round]
    is_cost: bool = False  # its ratio is of times, and not of speeds


def draft_row(title: str, draft: str, work: Words) -> Row:
    return Row(title, functools.partial(time_draft, draft, work))


ROWS = {
    "bias": Row("135M, 16 branches, 300 biases on each", time_biases, is_cost=True),
    "map": Row("135M, 1 branch, 4,096 kept tokens", time_map),
    "lookup": draft_row("lookup, mending a text", "lookup", MEND),
    "lookup-fails": draft_row("lookup, rambling", "lookup", RAMBLE),
    "lookup-misled": draft_row("lookup, random digits", "lookup", DIGITS),
    "model-fails": draft_row("135M as the draft, rambling", SMALL, RAMBLE),
    "model": draft_row("135M as the draft, explaining, greedy", SMALL, EXPLAIN),
}


def describe_guesses(rounds: list[Round]) -> list[str]:
    if rounds[0].same_text is None:
        return ["", ""]
    guessed, kept = sum(one.guessed for one in rounds), sum(one.kept for one in rounds)
    return [
        f"{kept / guessed:.0%} of {guessed / len(rounds):.0f}" if guessed else "none made",
        f"{sum(bool(one.same_text) for one in rounds)} of {len(rounds)}",
    ]


def cells(row: Row, rounds: list[Round]) -> list[str]:
    ratios = [(one.other_ms / one.plain_ms) ** (1 if row.is_cost else -1) for one in rounds]
    ratio, extremes = median_and_range(ratios, ".3f" if row.is_cost else ".2f")
    return [
        row.title,
        f"{statistics.median(one.plain_ms for one in rounds):.1f} ms",
        f"{statistics.median(one.other_ms for one in rounds):.1f} ms",
        f"{ratio} times the {'time' if row.is_cost else 'speed'}",
        extremes,
        *describe_guesses(rounds),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=ROWS, default=list(ROWS))
    parser.add_argument("--larger", default=LARGER, help="the model that is drafted for")
    parser.add_argument("--draft-flags", default="", help="such as '--draft-cost 0.1'")
    args = parser.parse_args()

    results: dict[str, list[Round]] = {name: [] for name in args.only}
    for number in range(args.rounds):
        print(f"round {number + 1} of {args.rounds}", file=sys.stderr)
        for name, rounds in results.items():
            rounds.append(ROWS[name].measure(args, number))

    print(f"\n135M is {SMALL}; drafts are for {args.larger}.")
    print(f"{args.threads} threads. Times are for a step, or with a draft for a token.")
    print_table(
        ["work", "plain", "with it", "ratio", "range", "guesses kept", "same text"],
        [cells(ROWS[name], rounds) for name, rounds in results.items()],
    )


if __name__ == "__main__":
    main()
