"""Times beam search beside the same loop on stock llama.cpp, and each method's own work.

Neither side's time has the reading of the prompt in it.
"""

import argparse
import json
import statistics
import sys

from harness import HERE, SMALL, Json, Words, alternate, bough, output_of, print_table, pull, spread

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


def search(args: argparse.Namespace, prompt: str, method: Words, seed: int) -> Json:
    work = ("-n", WIDTH, "--max-tokens", args.tokens, "--ignore-eos", "--seed", seed)
    return bough(args, "search", *method, "-m", args.model, *work, "--raw", prompt)


def stock(args: argparse.Namespace, ids: list[int]) -> Json:
    """The better of flash attention off and on."""
    command = (args.peer, args.model, WIDTH, args.tokens, args.threads)
    runs: list[Json] = [
        json.loads(output_of(*command, flash, stdin=" ".join(map(str, ids)))) for flash in (0, 1)
    ]
    return min(runs, key=lambda run: float(run["engine_ms"]))


def compare_beams(args: argparse.Namespace, prompt: str, ids: list[int]) -> None:
    sides = {"ours": lambda: search(args, prompt, ("beam",), 0), "stock": lambda: stock(args, ids)}
    rounds = alternate(sides, args.rounds)
    if rounds[0]["ours"]["prompt_tokens"] != len(ids):
        sys.exit("the two sides have different prompts")

    print(f"\nBeam search of width {WIDTH}, {args.tokens} tokens over a prefix of {len(ids):,}.")
    ours_ms = [one["ours"]["search"]["seconds"] * 1e3 for one in rounds]
    rows = []
    for title, key in (("all of its loop", "search_ms"), ("in llama.cpp alone", "engine_ms")):
        stock_ms = [one["stock"][key] for one in rounds]
        ratios = [a / b for a, b in zip(stock_ms, ours_ms, strict=True)]
        medians = [f"{statistics.median(side):,.0f}" for side in (stock_ms, ours_ms)]
        rows.append([title, *medians, spread(ratios)])
    print_table(["stock's time", "stock, ms", "bough, ms", "times faster"], rows)
    best, theirs = rounds[0]["ours"]["branches"][0], rounds[0]["stock"]
    print(
        f"\nThe best beams are {'the same' if best['tokens'] == theirs['tokens'] else 'different'},"
        f" with log-probabilities of {best['logprob']:.2f} and, on stock, {theirs['logprob']:.2f}."
    )


def show_own_work(args: argparse.Namespace, prompt: str) -> None:
    rows = []
    for title, method in METHODS.items():
        runs = [search(args, prompt, method, seed)["search"] for seed in range(args.rounds)]
        shares = [100 * (1 - run["model_seconds"] / run["seconds"]) for run in runs]
        rows.append([title, spread(shares, ".1f")])
    print_table(["method", "% of its time outside the model"], rows)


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
    args.model = pull(args.bough, args.model)

    prompt, ids = make_prompt(args)
    compare_beams(args, prompt, ids)
    print("\nWith a short prompt, where the model costs least:")
    show_own_work(args, "The history of gardening begins")


if __name__ == "__main__":
    main()
