"""Prints the tables of docs/images.md.

Each round runs the sides back to back, in alternating order, and a ratio is taken within a round.
"""

import argparse
import functools
import json
import os
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUANTS = ("q8_0", "f16")
PICTURE = Path(__file__).parents[1] / "examples" / "shapes.png"
AS_THE_EXAMPLE = ("--image-edge", 512, "--max-tokens", 32, "--temp", 0)
QUESTIONS = [
    "What color is the circle?",
    "What color is the square?",
    "How many shapes are there?",
    "Is there a triangle?",
    "What color is the background?",
    "Which shape is on the left?",
    "What shape is blue?",
    "Describe the picture in one sentence.",
]

Round = dict[str, float]  # seconds, by side


def run(*command: object) -> subprocess.CompletedProcess[str]:
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True)
    if done.returncode != 0:
        sys.exit(f"failed: {' '.join(words)}\n{done.stderr}")
    return done


def alternate(sides: dict[str, Callable[[], float]], n_rounds: int) -> list[Round]:
    rounds = []
    for number in range(n_rounds):
        print(f"round {number + 1} of {n_rounds}", file=sys.stderr)
        rounds.append({side: sides[side]() for side in list(sides)[:: -1 if number % 2 else 1]})
    return rounds


def cells(rounds: list[Round], ours: str, theirs: str) -> str:
    ratios = [one[theirs] / one[ours] for one in rounds]
    times = [f"{statistics.median(one[side] for one in rounds):.2f} s" for side in (ours, theirs)]
    ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
    return " | ".join([*times, ratio])


def compare_questions(args: argparse.Namespace) -> str:
    """Both sides are whole processes, from loading the model to the last answer."""
    answers: dict[str, list[str]] = {}

    def together() -> float:
        start = time.perf_counter()
        lines = run(args.example, MODEL, PICTURE, *QUESTIONS).stdout.splitlines()
        answers["together"] = [line.split("\t")[1].strip() for line in lines if "\t" in line]
        return time.perf_counter() - start

    def apart() -> float:
        start = time.perf_counter()
        command = (args.bough, "run", "-m", MODEL, "--image", PICTURE, *AS_THE_EXAMPLE, "--json")
        results = [json.loads(run(*command, question).stdout) for question in QUESTIONS]
        answers["apart"] = [result["branches"][0]["text"].strip() for result in results]
        return time.perf_counter() - start

    together()  # so that neither side reads the files from disk
    rounds = alternate({"together": together, "apart": apart}, args.rounds)
    n_same = sum(a == b for a, b in zip(answers["together"], answers["apart"], strict=True))
    return (
        f"| questions | together | in separate runs | times faster | same answers |\n"
        f"{'| --- ' * 5}|\n| {len(QUESTIONS)} | {cells(rounds, 'together', 'apart')} | {n_same} |"
    )


def encoder_seconds(*command: object) -> float:
    found = re.search(r"encoded in (\d+) ms", run(*command).stderr)
    return int(found[1]) / 1e3 if found else sys.exit(f"{command[0]} gave no time")


def compare_encoders(args: argparse.Namespace, quant: str, model: Path) -> str:
    stock = (args.peer, model, model.with_name(f"mmproj-{quant}.gguf"), args.threads)
    commands = {
        "bough": (args.example, f"{MODEL}:{quant}", PICTURE, QUESTIONS[0]),
        "off": (*stock, 0),
        "on": (*stock, 1),
    }
    sides: dict[str, Callable[[], float]] = {
        side: functools.partial(encoder_seconds, *command) for side, command in commands.items()
    }
    rounds = alternate(sides, args.rounds)
    flash = min(("off", "on"), key=lambda side: statistics.median(one[side] for one in rounds))
    return f"| {quant.upper()} | {cells(rounds, 'bough', flash)} | {flash} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--example", required=True)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    paths = {quant: run(args.bough, "pull", f"{MODEL}:{quant}").stdout for quant in QUANTS}
    # The example takes a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])

    questions = compare_questions(args)
    encoders = [compare_encoders(args, quant, Path(path.strip())) for quant, path in paths.items()]
    print(f"\n{MODEL}, a picture of one tile, {args.threads} threads.\n\n{questions}\n")
    print("| encoder's weights | bough | stock | times faster | stock's flash attention |")
    print(f"{'| --- ' * 5}|", *encoders, sep="\n")


if __name__ == "__main__":
    main()
