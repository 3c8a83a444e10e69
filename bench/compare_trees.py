"""Prints the figures of `bough bench tree` as a table.

Each part is a process of its own, so that its memory is its own, and takes turns between its two
sides itself.
"""

import argparse
import sys
from collections.abc import Iterator

from harness import SMALL, Json, bough, print_table

PARTS = ("waves", "nodes", "snapshot")
MIB = 1 << 20


def pair_row(title: str, pair: Json, unit: str, digits: int, scale: float = 1) -> list[str]:
    sides = [f"{pair[side] / scale:,.{digits}f} {unit}" for side in ("first", "second")]
    spread = f"{pair['least']:.2f} to {pair['most']:.2f}" if pair["least"] < pair["most"] else ""
    return [title, *sides, f"{pair['ratio']:.2f}", spread]


def rows_of(part: str, figures: Json) -> Iterator[list[str]]:
    counts = f"{figures['small']:,} and {figures['large']:,}"
    if part == "waves":
        title = f"a token, on {counts} branches of {figures['steps']} tokens"
        yield pair_row(title, figures["token_ms"], "ms", 2)
    elif part == "nodes":
        yield pair_row(f"a fork, among {counts} nodes", figures["fork_ns"], "ns", 0)
        yield pair_row(f"a prune, among {counts} nodes", figures["prune_ns"], "ns", 0)
    else:
        title = f"a snapshot of {counts} branches, prefix {figures['prefix']:,}"
        yield pair_row(title, figures["file_bytes"], "MiB", 1, MIB)
        yield pair_row("loading it, and reading that prefix again", figures["start_ms"], "ms", 1)


def describe_memory(figures: Json) -> str:
    heap = f" ({figures['heap_bytes']:,.0f} of heap)" if "heap_bytes" in figures else ""
    return (
        f"Each of {figures['large']:,} parked nodes takes {figures['resident_bytes']:,.0f} resident"
        f" bytes{heap} beyond the {figures['cell_bytes']:,.0f} of its cell."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--branches", type=int, default=1000, help="in the waves")
    parser.add_argument("--nodes", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=32, help="tokens on each branch")
    parser.add_argument("--prefix", type=int, default=2048, help="of the snapshot")
    args = parser.parse_args()

    sizes = {
        "waves": ("-n", args.branches),
        "nodes": ("-n", args.nodes),
        "snapshot": ("--prefix", args.prefix),
    }
    results = {}
    for part in args.only:
        print(f"timing {part}", file=sys.stderr)
        work = (*sizes[part], "--steps", args.steps, "--rounds", args.rounds)
        results[part] = bough(args, "bench", "tree", part, "-m", args.model, *work)

    print(f"\n{args.model}, {args.threads} threads.")
    print_table(
        ["work", "first", "second", "second / first", "range"],
        [row for part, figures in results.items() for row in rows_of(part, figures)],
    )
    if "nodes" in results:
        print(f"\n{describe_memory(results['nodes'])}")


if __name__ == "__main__":
    main()
