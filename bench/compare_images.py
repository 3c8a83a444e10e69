"""Prints the tables of docs/images.md."""

import argparse
import functools
import json
import os
import re
import statistics
import sys
import time
from pathlib import Path

from harness import HERE, alternate, print_table, pull, run, spread

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUANTS = ("q8_0", "f16")
PICTURE = HERE.parent / "examples" / "shapes.png"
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


def cells(rounds: list[Round], ours: str, theirs: str) -> list[str]:
    ratios = [one[theirs] / one[ours] for one in rounds]
    times = [f"{statistics.median(one[side] for one in rounds):.2f} s" for side in (ours, theirs)]
    return [*times, spread(ratios)]


def compare_questions(args: argparse.Namespace) -> list[str]:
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
    return [str(len(QUESTIONS)), *cells(rounds, "together", "apart"), str(n_same)]


def encoder_seconds(*command: object) -> float:
    found = re.search(r"encoded in (\d+) ms", run(*command).stderr)
    return int(found[1]) / 1e3 if found else sys.exit(f"{command[0]} gave no time")


def compare_encoders(args: argparse.Namespace, quant: str, model: Path) -> list[str]:
    stock = (args.peer, model, model.with_name(f"mmproj-{quant}.gguf"), args.threads)
    commands = {
        "bough": (args.example, f"{MODEL}:{quant}", PICTURE, QUESTIONS[0]),
        "off": (*stock, 0),
        "on": (*stock, 1),
    }
    sides = {
        side: functools.partial(encoder_seconds, *command) for side, command in commands.items()
    }
    rounds = alternate(sides, args.rounds)
    flash = min(("off", "on"), key=lambda side: statistics.median(one[side] for one in rounds))
    return [quant.upper(), *cells(rounds, "bough", flash), flash]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--example", required=True)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    paths = {quant: Path(pull(args.bough, f"{MODEL}:{quant}")) for quant in QUANTS}
    # The example takes a thread for each core that it may use.
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: args.threads])

    questions = compare_questions(args)
    encoders = [compare_encoders(args, quant, path) for quant, path in paths.items()]
    print(f"\n{MODEL}, a picture of one tile, {args.threads} threads.")
    print_table(
        ["questions", "together", "in separate runs", "times faster", "same answers"], [questions]
    )
    print_table(
        ["encoder's weights", "bough", "stock", "times faster", "stock's flash attention"], encoders
    )


if __name__ == "__main__":
    main()
