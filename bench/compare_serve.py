"""Times 16 clients that share a system prompt, on `bough serve` and llama-cpp-python's server.

Each side gets a new server in each round. Its first wave of clients is cold, and the second, with
other questions, finds the system prompt cached. `bough run -n 16` has one question for all its
branches.
"""

import argparse
import contextlib
import itertools
import json
import random
import statistics
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from harness import SMALL, alternate, bough, output_of, print_table, pull, spread
from serving import Server, event_of, post, serve, text_of

N_CLIENTS, N_SYSTEM_TOKENS, N_REPLY_TOKENS = 16, 2000, 64
SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}  # run's defaults

PLANTS = [
    *("tomatoes", "basil", "roses", "carrots", "apples", "ferns", "beans", "garlic"),
    *("lettuce", "mint", "tulips", "potatoes", "peppers", "onions", "grapes", "lavender"),
]
CHORES = ["Water", "Weed", "Feed", "Prune", "Inspect", "Mulch"]
TIMES = ["at dawn", "after rain", "every week", "before the frost", "in early spring"]
COLD = [f"For {plant}, explain at length how to grow them from seed." for plant in PLANTS]
CACHED = [f"With {plant}, describe in great detail all that can go wrong." for plant in PLANTS]
LONE = "Tell the long story of how this garden began."

Figures = dict[str, float]


def system_prompt(args: argparse.Namespace) -> str:
    rng = random.Random(1)
    rules = (
        f"{rng.choice(CHORES)} the {rng.choice(PLANTS)} in the {side} bed {rng.choice(TIMES)}."
        for side in itertools.islice(itertools.cycle(["north", "east", "south", "west"]), 300)
    )
    words = f"You advise gardeners, in long and thorough answers. {' '.join(rules)}".split()
    n_words = N_SYSTEM_TOKENS // 2
    while True:  # a word is at most two tokens here, so this never overshoots by more than one
        text = " ".join(words[:n_words])
        tokens = json.loads(output_of(args.bough, "tokenize", "-m", args.model, stdin=text))
        n_missing = N_SYSTEM_TOKENS - len(tokens)
        if n_missing <= 0:
            return text
        n_words += (n_missing + 1) // 2


@dataclass(frozen=True)
class Reply:
    first_token_s: float
    n_tokens: int


def ask(server: Server, system: str, question: str) -> Reply:
    """Parses only once the stream is over, since the clients share the cores with the server.

    The peer can ban the end token only through a slow Python callback, so nobody does. A reply
    that ends early counts as one token for each chunk of text.
    """
    messages = [{"role": "system", "content": system}, {"role": "user", "content": question}]
    body = {"model": "any", "messages": messages, "max_tokens": N_REPLY_TOKENS, "stream": True}
    start = time.perf_counter()
    with contextlib.closing(server.connect()) as connection:
        post(connection, "/v1/chat/completions", body | SAMPLING)
        read = connection.getresponse().read1
        pieces = [(time.perf_counter(), piece) for piece in iter(read, b"")]
    lines, unended = [], b""
    for at, piece in pieces:
        *ended, unended = (unended + piece).split(b"\n")
        lines += [(at, line) for line in ended]
    chunks = [(at, event["choices"][0]) for at, line in lines if (event := event_of(line))]
    if not chunks or not chunks[-1][1]["finish_reason"]:
        sys.exit(f"the reply did not finish: {lines[-3:]}")
    times = [at for at, choice in chunks if text_of(choice)] or [chunks[-1][0]]
    is_whole = chunks[-1][1]["finish_reason"] == "length"
    return Reply(times[0] - start, N_REPLY_TOKENS if is_whole else len(times))


def wave(server: Server, system: str, questions: list[str], name: str) -> Figures:
    start = time.perf_counter()
    with ThreadPoolExecutor(len(questions)) as clients:
        replies = list(clients.map(lambda question: ask(server, system, question), questions))
    n_tokens = sum(reply.n_tokens for reply in replies)
    return {
        f"{name}_rate": n_tokens / (time.perf_counter() - start),
        f"{name}_tokens": n_tokens,
        f"{name}_first_ms": 1000 * statistics.median(reply.first_token_s for reply in replies),
    }


def load(server: Server, system: str) -> Figures:
    return (
        wave(server, system, COLD, "cold")
        | wave(server, system, CACHED, "cached")
        | wave(server, system, [LONE], "lone")
    )


def ours(args: argparse.Namespace, system: str) -> Figures:
    options = ("-m", args.model, "-t", args.threads, "--gpu-layers", 0, "-c", 4096, "--quiet")
    with serve([args.bough, "serve", *options]) as server:
        return load(server, system)


def peer(args: argparse.Namespace, system: str, flash: bool) -> Figures:
    """It answers one request at a time, and reuses what that shares with the one before."""
    settings = {
        "model": args.model,
        "n_ctx": 4096,
        "n_threads": args.threads,
        "n_threads_batch": args.threads,
        "flash_attn": flash,
        "logits_all": False,  # by default it keeps the logits of every token of the prompt
        "interrupt_requests": False,  # and cuts a stream short when another request comes
        "verbose": False,
    }
    flags = [f"--{name}={value}" for name, value in settings.items()]
    # conda-forge's sqlite3 needs its own libstdc++, so it has to come before the peer loads one.
    start = "import sqlite3; from llama_cpp.server.__main__ import main; main()"
    command = [args.python, "-c", start, *flags]
    with serve(command, {"PYTHONPATH": args.peer_site}) as server:
        ask(server, "Be brief.", "Hello.")  # Python loads some of its code at the first request
        return load(server, system)


def run(args: argparse.Namespace, system: str) -> Figures:
    sizes = ("-n", N_CLIENTS, "--max-tokens", N_REPLY_TOKENS, "--ignore-eos")
    timing = bough(args, "run", "-m", args.model, "--system", system, COLD[0], *sizes)["timing"]
    n_tokens = N_CLIENTS * N_REPLY_TOKENS
    return {
        "cold_rate": 1000 * n_tokens / (timing["prefill_ms"] + timing["decode_ms"]),
        "cached_rate": 1000 * n_tokens / timing["decode_ms"],
    }


def print_tables(rounds: list[dict[str, Figures]]) -> None:
    def cells(figure: str, *sides: str) -> list[str]:
        return [f"{statistics.median(one[side][figure] for one in rounds):,.0f}" for side in sides]

    def rates(title: str, figure: str) -> list[str]:
        ratios = [
            spread([one["ours"][figure] / one[other][figure] for one in rounds])
            for other in ("peer", "run")
        ]
        return [title, *cells(figure, "peer", "run", "ours"), *ratios]

    print_table(
        ["tokens a second", "peer", "`run -n 16`", "`serve`", "times the peer", "of `run`"],
        [rates("cold", "cold_rate"), rates("system prompt cached", "cached_rate")],
    )
    waits = {
        "cold, median of 16": "cold_first_ms",
        "cached, median of 16": "cached_first_ms",
        "cached, one client": "lone_first_ms",
    }
    print_table(
        ["ms to the first token", "peer", "`serve`"],
        [[title, *cells(figure, "peer", "ours")] for title, figure in waits.items()],
    )
    counts = cells("cold_tokens", "peer", "ours")
    print(f"\nThe cold wave had {counts[0]} tokens from the peer and {counts[1]} from bough.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--python", required=True, help="one with serve-requirements.txt")
    parser.add_argument("--peer-site", required=True, help="the folder that has llama_cpp")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=2)
    args = parser.parse_args()
    args.model = pull(args.bough, SMALL)
    system = system_prompt(args)

    print("trying the peer with flash attention off and on", file=sys.stderr)
    flash = max((False, True), key=lambda flash: peer(args, system, flash)["cold_rate"])
    sides = {
        "peer": lambda: peer(args, system, flash),
        "ours": lambda: ours(args, system),
        "run": lambda: run(args, system),
    }
    rounds = alternate(sides, args.rounds)
    print(
        f"\n{N_CLIENTS} clients, {N_SYSTEM_TOKENS:,} tokens of system prompt, {N_REPLY_TOKENS}"
        f" each; SmolLM2-135M Q8_0; {args.threads} threads. The peer is llama-cpp-python's server,"
        f" with flash attention {'on' if flash else 'off'}."
    )
    print_tables(rounds)


if __name__ == "__main__":
    main()
