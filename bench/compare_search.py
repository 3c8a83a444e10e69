"""Times beam search beside the same loop on stock llama.cpp, and each method's own work.

As in compare.py, a ratio is taken within a round, whose sides run in alternating order. Neither
side's time has the reading of the prompt in it.
"""

import argparse
import json
import statistics
import subprocess
import sys

from compare_decoding import HERE, SMALL, Output, Words, bough

WIDTH = 8
METHODS: dict[str, Words] = {
    "best-of-N": ("best",),
    "vote": ("vote", "--early-stop", "--confidence"),
    "beam": ("beam",),
    "beam by sentences": ("beam", "--unit", "sentence", "--children", 2),
    "MCTS": ("mcts",),
    "MCTS by sentences": ("mcts", "--unit", "sentence"),
    "SMC": ("smc",),
    "SMC under a grammar": ("smc", "--regex", "[a-z ,.]+"),
}


def output_of(*command: object, stdin: str = "") -> str:
    words = [str(word) for word in command]
    return subprocess.run(words, input=stdin, stdout=subprocess.PIPE, text=True, check=True).stdout


def make_prompt(args: argparse.Namespace) -> tuple[str, list[int]]:
    """Numbered copies of a passage, cut to the longest beginning that is within the prefix."""
    passage = (HERE / "draft" / "mend.txt").read_text()
    text = "".join(f"{number}. {passage}\n" for number in range(1, args.prefix // 100 + 2))

    def tokens_of(length: int) -> list[int]:
        ids: list[int] = json.loads(
            output_of(args.bough, "tokenize", "-m", args.model, stdin=text[:length])
        )
        return ids

    low, high = 1, len(text)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if len(tokens_of(middle)) <= args.prefix else (low, middle - 1)
    return text[:low], tokens_of(low)


def search(args: argparse.Namespace, prompt: str, method: Words, seed: int) -> Output:
    work = ("-n", WIDTH, "--max-tokens", args.tokens, "--ignore-eos", "--seed", seed)
    return bough(args, "search", *method, "-m", args.model, *work, "--raw", prompt)


def stock(args: argparse.Namespace, ids: list[int]) -> Output:
    """The better of flash attention off and on."""
    command = (args.peer, args.model, WIDTH, args.tokens, args.threads)
    runs: list[Output] = [
        json.loads(output_of(*command, flash, stdin=" ".join(map(str, ids)))) for flash in (0, 1)
    ]
    return min(runs, key=lambda run: float(run["engine_ms"]))


def spread(values: list[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def compare_beams(args: argparse.Namespace, prompt: str, ids: list[int]) -> None:
    rounds = []
    for number in range(args.rounds):
        print(f"beam search, round {number + 1}", file=sys.stderr)
        theirs = stock(args, ids) if number % 2 else {}
        ours = search(args, prompt, ("beam",), number)
        if ours["prompt_tokens"] != len(ids):
            sys.exit("the two sides have different prompts")
        rounds.append((ours, theirs or stock(args, ids)))

    print(f"\nBeam search of width {WIDTH}, {args.tokens} tokens over a prefix of {len(ids):,}.")
    print(f"\n| stock's time | stock, ms | bough, ms | times faster |\n{'| --- ' * 4}|")
    ours_ms = [ours["search"]["seconds"] * 1e3 for ours, _ in rounds]
    for title, key in (("all of its loop", "search_ms"), ("in llama.cpp alone", "engine_ms")):
        stock_ms = [theirs[key] for _, theirs in rounds]
        ratios = [a / b for a, b in zip(stock_ms, ours_ms, strict=True)]
        medians = " | ".join(f"{statistics.median(side):,.0f}" for side in (stock_ms, ours_ms))
        print(f"| {title} | {medians} | {spread(ratios, '.2f')} |")
    best, theirs = rounds[0][0]["branches"][0], rounds[0][1]
    print(
        f"\nThe best beams are {'the same' if best['tokens'] == theirs['tokens'] else 'different'},"
        f" with log-probabilities of {best['logprob']:.2f} and, on stock, {theirs['logprob']:.2f}."
    )


def show_own_work(args: argparse.Namespace, prompt: str) -> None:
    print(f"\n| method | % of its time outside the model |\n{'| --- ' * 2}|")
    for title, method in METHODS.items():
        runs = [search(args, prompt, method, seed)["search"] for seed in range(args.rounds)]
        shares = [100 * (1 - run["model_seconds"] / run["seconds"]) for run in runs]
        print(f"| {title} | {spread(shares, '.1f')} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--peer", required=True)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--prefix", type=int, default=1024)
    parser.add_argument("--tokens", type=int, default=64)
    args = parser.parse_args()
    args.model = output_of(args.bough, "pull", args.model).strip()

    prompt, ids = make_prompt(args)
    compare_beams(args, prompt, ids)
    print("\nWith a short prompt, where the model costs least:")
    show_own_work(args, "The history of gardening begins")


if __name__ == "__main__":
    main()
