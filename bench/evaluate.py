"""Accuracy against time for each search method, on seeded equations.

The problems go through `--input` in blocks, and the methods take turns on each block so that the
machine's drift falls on all of them. A method's time is that of its whole commands. The level and
the settings were chosen on the problems of seed 1.
"""

import argparse
import json
import math
import shlex
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, field
from pathlib import Path

import equations
from harness import HERE, LARGER, Words, print_table, pull

VERIFIER = shlex.join([sys.executable, "-BS", str(HERE / "equations.py")])
VERIFY: Words = ("--verify", VERIFIER, "--first-pass")
COMMON: Words = ("--raw", "--stop", "\n\n", "--max-tokens", 24)
ANSWER: Words = ("--answer", equations.ANSWER)

METHODS: dict[str, Words] = {
    "greedy": ("run", "--temp", 0),
    "beam of 4": ("search", "beam", "-n", 4, *ANSWER),
    "vote of 16": ("search", "vote", "-n", 16, *ANSWER),
    "vote, early stop": ("search", "vote", "-n", 16, *ANSWER, "--early-stop"),
    "best of 16, verified": ("search", "best", "-n", 16, *VERIFY),
    "beam of 8, verified": ("search", "beam", "-n", 8, *VERIFY),
    "MCTS, verified": ("search", "mcts", "-n", 4, "--budget-tokens", 128, *VERIFY),
}


@dataclass
class Result:
    right: list[bool] = field(default_factory=list)
    seconds: float = 0
    n_tokens: int = 0

    @property
    def accuracy(self) -> float:
        return sum(self.right) / len(self.right)

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's, at 95%."""
        z, n, p = 1.96, len(self.right), self.accuracy
        middle, scale = p + z * z / (2 * n), 1 + z * z / n
        half = z * math.sqrt(p * (1 - p) / n + z * z / (4 * n * n))
        return (middle - half) / scale, (middle + half) / scale


def solve(
    args: argparse.Namespace, method: Words, path: Path, solutions: list[int], result: Result
) -> None:
    command = (args.bough, *method, "-m", args.model, "--input", path, *COMMON, "-t", args.threads)
    start = time.monotonic()
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    result.seconds += time.monotonic() - start
    if done.returncode not in (0, 1):  # 1 says that some line had no reply that passed
        sys.exit(done.stderr)
    for line, solution in zip(done.stdout.splitlines(), solutions, strict=True):
        output = json.loads(line)
        reply = output["branches"][output["picked"]]
        result.right.append(
            reply["finish"] == "stop" and equations.answer_of(reply["text"]) == solution
        )
        result.n_tokens += output.get("search", {}).get("tokens", len(reply["tokens"]))


def evaluate(args: argparse.Namespace) -> dict[str, Result]:
    problems = list(equations.generate(args.seed, args.problems).items())
    results = {name: Result() for name in METHODS if not args.only or name in args.only}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "problems.jsonl"
        for first in range(0, len(problems), args.block):
            block = problems[first : first + args.block]
            lines = [
                {"prompt": equation.prompt, "equation": equation, "seed": first + i}
                for i, (equation, _) in enumerate(block)
            ]
            path.write_text("".join(f"{json.dumps(line)}\n" for line in lines))
            for name in list(results)[:: -1 if first // args.block % 2 else 1]:
                print(f"problems {first + 1} to {first + len(block)}: {name}", file=sys.stderr)
                solve(args, METHODS[name], path, [x for _, x in block], results[name])
    return results


def print_results(results: dict[str, Result]) -> None:
    base = next(iter(results.values()))
    rows = []
    for name, result in results.items():
        pairs = list(zip(result.right, base.right, strict=True))
        changes = (
            "" if result is base else f"{pairs.count((True, False))}, {pairs.count((False, True))}"
        )
        low, high = (100 * bound for bound in result.interval)
        right = [f"{100 * result.accuracy:.1f}", f"{low:.0f} to {high:.0f}", changes]
        rows.append([name, *right, f"{result.seconds:.0f}", f"{result.n_tokens / len(pairs):.0f}"])
    print_table(
        ["method", "right, %", "95% interval", "gained, lost", "seconds", "tokens a problem"], rows
    )


def draw(results: dict[str, Result], title: str, path: Path) -> None:
    import matplotlib.pyplot as plt  # type: ignore[import-not-found]

    plt.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "bough"})
    figure, axes = plt.subplots(figsize=(7, 3.8), layout="constrained")
    for (name, result), marker in zip(results.items(), "os^vDPX", strict=False):
        y, (low, high) = 100 * result.accuracy, (100 * bound for bound in result.interval)
        axes.errorbar(result.seconds, y, [[y - low], [high - y]], fmt=marker, capsize=3, label=name)
    axes.set(xlabel="seconds for all problems", ylabel="right, % (with 95% interval)", title=title)
    axes.set_xlim(left=0)
    axes.set_ylim(0, 100)
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False)
    figure.savefig(path, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--model", default=LARGER)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=2)
    parser.add_argument("--problems", type=int, default=200)
    parser.add_argument("--block", type=int, default=50)
    parser.add_argument("--only", nargs="+", choices=METHODS)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    args = parser.parse_args()

    pull(args.bough, args.model)
    results = evaluate(args)
    print_results(results)
    if args.chart:
        draw(results, f"{args.model.split('/')[-1]} on {args.problems} equations", args.chart)


if __name__ == "__main__":
    main()
