"""Runs bough's grammar engine beside llguidance and XGrammar, for docs/benchmarks.md."""

import argparse
import gzip
import json
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from statistics import median

from grammar_peers import DynamicXGrammar, LLGuidance, Maker, Vocabulary, XGrammar, measure
from harness import (
    HERE,
    SMALL,
    Json,
    alternate,
    bough,
    median_and_range,
    output_of,
    print_table,
    pull,
)

STEP = HERE / "step"

COUNTS = {
    "schemas passed": "passed",
    "refused": "refused",
    "with a valid instance rejected": "wrongly_rejected",
    "with an invalid instance accepted": "wrongly_accepted",
}
TIMES = {
    "mask plus accept, mean": ("mask_us", "mean"),
    "mask plus accept, median": ("mask_us", "p50"),
    "mask plus accept, p99": ("mask_us", "p99"),
    "compile, median": ("compile_us", "p50"),
    "compile, mean": ("compile_us", "mean"),
}


def read_lines(path: Path) -> list[str]:
    try:
        content = path.read_bytes()
    except OSError as error:
        sys.exit(f"cannot read {path}: {error.strerror}; it should hold MaskBench's JSON lines")
    content = gzip.decompress(content) if path.suffix == ".gz" else content
    return [line.decode() for line in content.splitlines() if line.strip()]


def compare(
    args: argparse.Namespace, model: Path, lines: list[str], peers: dict[str, Maker], n: int
) -> list[dict[str, Json]]:
    bench = partial(output_of, args.bough, "bench", "grammar", "-m", model, stdin="\n".join(lines))
    head, *cases = map(json.loads, bench("--export").rstrip("\n").split("\n"))
    vocabulary = Vocabulary(
        [bytes.fromhex(text) for text in head["vocabulary"]],
        head["end"],
        str(model.parent / "source" / "tokenizer.json"),
    )
    sides: dict[str, Callable[[], Json]] = {"bough": lambda: json.loads(bench("--json"))}
    for name, make in peers.items():
        sides[name] = partial(measure, make, vocabulary, cases, args.timeout)
    return alternate(sides, n)


def print_comparison(name: str, rounds: list[dict[str, Json]]) -> None:
    theirs, ours = ([one[side] for one in rounds] for side in (name, "bough"))
    n_schemas = ours[0]["schemas"]
    rows = []
    for title, key in COUNTS.items():
        counts = [median(one[key] for one in side) for side in (theirs, ours)]
        rows.append([title, *(f"{n:,.0f} ({n / n_schemas:.1%})" for n in counts), "", ""])
    for title, (group, key) in TIMES.items():
        their_us, our_us = ([one[group][key] for one in side] for side in (theirs, ours))
        ratios = [a / b for a, b in zip(our_us, their_us, strict=True)]
        medians = [f"{median(us):,.1f} us" for us in (their_us, our_us)]
        rows.append([title, *medians, *median_and_range(ratios, "#.3g")])
    print_table([f"{n_schemas:,} schemas", name, "bough", f"bough / {name}", "range"], rows)
    last = theirs[-1]
    print(
        f"\nRounds: {len(ours)}. Masks: {last['mask_us']['count']:,} by {name}, "
        f"{ours[-1]['mask_us']['count']:,} by bough. Taken off each of {name}'s calls: "
        f"{last['call_us']:.2f} us. Schemas on which it crashed or took over "
        f"{last['timeout_s']:g} s, counted as refused: {last['lost']}."
    )


def compare_steps(args: argparse.Namespace, model: Path) -> None:
    """Each round is a new process, so no mask is left from an earlier one."""
    work = ("--schema", STEP / "schema.json", "-f", STEP / "prompt.txt", "-n", 16, "--steps", 160)
    rounds = [bough(args, "bench", "constrained", "-m", model, *work) for _ in range(args.rounds)]
    times = [f"{median(one[key] for one in rounds):.1f} ms" for key in ("free_ms", "held_ms")]
    print_table(
        ["16 branches", "free", "under a schema", "ratio", "range"],
        [["a step, mean", *times, *median_and_range([one["ratio"] for one in rounds], "#.3g")]],
    )
    last = rounds[-1]
    print(
        f"\n{last['steps']} steps after {last['prefix']} tokens, on {args.threads} threads, gave "
        f"{len(set(last['texts']))} different texts, such as {last['texts'][0]!r}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="MaskBench's JSON lines, plain or .gz")
    parser.add_argument("--bough", required=True)
    parser.add_argument("--only", choices=["llguidance", "xgrammar", "step"])
    parser.add_argument("--every", type=int, default=1, help="take every Nth line of the file")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--xgrammar-rounds", type=int, default=1, help="each takes minutes")
    parser.add_argument("--timeout", type=float, default=30, help="seconds for a peer's schema")
    parser.add_argument("--threads", type=int, default=2, help="for the steps; masks use one")
    args = parser.parse_args()

    lines = read_lines(args.file)[:: args.every]
    model = Path(pull(args.bough, SMALL))
    if args.only in (None, "llguidance"):
        rounds = compare(args, model, lines, {"llguidance": LLGuidance}, args.rounds)
        print_comparison("llguidance", rounds)
    if args.only in (None, "step"):
        compare_steps(args, model)
    if args.only in (None, "xgrammar"):
        peers: dict[str, Maker] = {"dynamic XGrammar": DynamicXGrammar, "XGrammar": XGrammar}
        rounds = compare(args, model, lines[::4], peers, args.xgrammar_rounds)
        for name in reversed(peers):
            print_comparison(name, rounds)


if __name__ == "__main__":
    main()
