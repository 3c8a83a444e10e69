"""Keeps `bough serve` under pressure from clients that leave early or read slowly, and checks it.

A reply is mixed up unless it has its request's own mark, which a grammar forces, and the password
from the start of its prompt, which the model has to choose by itself and so shows whose cells it
read. Memory is read from /proc, so this needs Linux.
"""

import argparse
import contextlib
import http.client
import json
import random
import re
import socket
import sys
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from harness import SMALL, Json, pull
from serving import HOST, Server, event_of, post, serve, text_of

N_CELLS, N_SEQUENCES, CACHE_SECONDS = 768, 16, 30
MOST_GROWTH = 1.05  # of peak memory, from the second quarter of the run to the last

PASSWORDS = [
    *("tiger", "apple", "river", "stone", "cloud", "horse", "piano", "lemon"),
    *("eagle", "candle", "forest", "silver", "window", "dragon", "butter", "rocket"),
]
FILLERS = [
    *("The rain fell all night.", "A bus stops at the corner.", "We had soup for lunch."),
    *("The shop opens at nine.", "Someone is painting the fence.", "It was a long day."),
]


@dataclass(frozen=True)
class Request:
    path: str
    body: Json
    expected: str  # a regular expression for each choice


def filler(rng: random.Random, n_sentences: int) -> str:
    return " ".join(rng.choices(FILLERS, k=n_sentences))


def make_request(rng: random.Random, password: str) -> Request:
    """Those with one password share a prefix of 70 to 170 tokens, and differ after it."""
    shared = filler(random.Random(password), 10 + PASSWORDS.index(password))
    text = f"The password is {password}. {shared} {filler(rng, rng.randrange(6))}"
    mark = str(rng.randrange(10**5, 10**6))
    rest = f" {mark} [a-z ]{{{rng.choice([1, 20, 60, 200])}}} {mark}"
    body: Json = {
        "model": "any",
        "regex": f" ({'|'.join(PASSWORDS)}){rest}",
        "temperature": 0,
        "max_tokens": 300,
        "n": rng.choice([1, 1, 1, 2, 5]),
        "stream": rng.random() < 0.7,
        "prompt": f"{text} Remember that the password is",
    }
    if rng.random() < 0.2:
        body["logprobs"] = 5
    if rng.random() < 0.7:
        return Request("/v1/completions", body, f" {password}{rest}")

    # In a chat this model does not always copy the password, so these have the mark alone.
    body["messages"] = [{"role": "user", "content": body.pop("prompt")}]
    body |= {"regex": rest.strip(), "temperature": 1, "logprobs": "logprobs" in body}
    return Request("/v1/chat/completions", body, rest.strip())


def check(request: Request, replies: list[Json]) -> str:
    """`replies` is the whole reply, or its chunks."""
    if any("error" in reply for reply in replies):
        return f"FAULT: an error in the stream: {replies[-1]}"
    choices = [choice for reply in replies for choice in reply["choices"]]
    if {choice["index"] for choice in choices} != set(range(request.body["n"])):
        return "FAULT: other choices than were asked for"
    for index in range(request.body["n"]):
        own = [choice for choice in choices if choice["index"] == index]
        text = "".join(map(text_of, own))
        finishes = [choice["finish_reason"] for choice in own if choice["finish_reason"]]
        if not re.fullmatch(request.expected, text) or finishes != ["stop"]:
            return f"FAULT: mixed up: {text!r} {finishes} for {request.expected!r}"
    return "checked" if len({reply["id"] for reply in replies}) == 1 else "FAULT: several ids"


def slowly(response: http.client.HTTPResponse, rng: random.Random) -> Iterator[bytes]:
    time.sleep(rng.uniform(0, 10))
    for number, line in enumerate(response):
        time.sleep(0.1 if number < 100 else 0)
        yield line


def narrow_socket(server: Server) -> socket.socket:
    """Its buffer is set before it connects. Later, the kernel would drop data that it has already
    offered room for, and the stream would stall on retransmissions."""
    narrow = socket.socket()
    narrow.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2048)
    narrow.settimeout(600)
    narrow.connect((HOST, server.port))
    return narrow


def exchange(server: Server, request: Request, rng: random.Random, manner: str) -> str:
    """Says how it went."""
    with contextlib.closing(server.connect()) as connection:
        if manner == "slow":
            connection.sock = narrow_socket(server)
        post(connection, request.path, request.body)
        if manner == "impatient":
            time.sleep(rng.expovariate(0.3))
            return "left before reading"
        response = connection.getresponse()
        if response.status != 200:
            return f"FAULT: status {response.status}: {response.read()!r}"
        if not request.body["stream"]:
            return check(request, [json.load(response)])
        lines: list[bytes] = []
        for line in slowly(response, rng) if manner == "slow" else response:
            lines.append(line)
            if manner == "fickle" and rng.random() < 0.05:
                return "left in a stream"
        if b"data: [DONE]\n" not in lines[-2:]:
            return f"FAULT: a {manner} client's stream broke off after {len(lines)} lines"
        outcome = check(request, [event for line in lines if (event := event_of(line))])
        return "checked, read slowly" if (outcome, manner) == ("checked", "slow") else outcome


def client(server: Server, seed: str, deadline: float) -> Counter[str]:
    rng = random.Random(seed)
    outcomes: Counter[str] = Counter()
    while time.monotonic() < deadline and server.process.poll() is None:
        request = make_request(rng, rng.choice(PASSWORDS))
        (manner,) = rng.choices(["plain", "slow", "fickle", "impatient"], [5, 2, 2, 2])
        try:
            outcomes[exchange(server, request, rng, manner)] += 1
        except (OSError, http.client.HTTPException) as error:
            outcomes[f"FAULT: {error!r}"] += 1
    return outcomes


def resident_mib(server: Server) -> float:
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.split("VmRSS:")[1].split()[0]) / 1024


def watch(server: Server, clients: list[Future[Counter[str]]], deadline: float) -> list[Json]:
    """A sample a second until the deadline; then waits for the last replies."""
    samples = []
    while time.monotonic() < deadline:
        samples.append(server.metrics() | {"MiB": resident_mib(server)})
        time.sleep(1)
    for one in clients:
        one.result()
    return samples


def await_zero(server: Server, names: list[str], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while any(server.metrics()[name] for name in names) and time.monotonic() < deadline:
        time.sleep(0.1)
    now = server.metrics()
    print(", ".join(f"{name} {now[name]:.0f}" for name in names))
    return not any(now[name] for name in names)


def report(server: Server, outcomes: Counter[str], samples: list[Json]) -> list[str]:
    """Prints the figures, and gives the faults."""
    for outcome, count in outcomes.most_common():
        print(f"{count:7,} {outcome}")
    faults = [outcome for outcome in outcomes if outcome.startswith("FAULT")]
    if not outcomes["checked"]:
        faults.append("no reply was checked")

    last = server.metrics()
    totals = ("prompt_tokens", "cached_tokens", "generated_tokens", "preemptions", "tasks_failed")
    print(", ".join(f"{name} {last[f'{name}_total']:,.0f}" for name in totals))
    gauges = ("tasks_queued", "tasks_paused", "cells_used", "cache_tokens", "parked_bytes")
    print("peaks:", ", ".join(f"{name} {max(s[name] for s in samples):,.0f}" for name in gauges))
    faults += [name for name in last if 'status="5' in name]

    n = len(samples)
    peaks = [max(s["MiB"] for s in samples[i * n // 4 : (i + 1) * n // 4]) for i in range(4)]
    print("peak MiB in each quarter:", ", ".join(f"{peak:.0f}" for peak in peaks))
    if n < 4 * CACHE_SECONDS:
        print("too short to judge memory: the cache is still filling")
    elif peaks[3] > MOST_GROWTH * peaks[1]:
        faults.append("memory grows")

    # The cache's own cells are in use until it expires, which no request then prevents.
    if not await_zero(server, ["tasks_queued", "tasks_running", "task_branches"], 5):
        faults.append("a request has left something behind")
    if not await_zero(server, ["cells_used", "branches", "parked_bytes"], CACHE_SECONDS + 5):
        faults.append("something has outlived the cache")
    return faults


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--bough", required=True)
    parser.add_argument("--seconds", type=int, default=600)
    parser.add_argument("--clients", type=int, default=64)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    if args.seconds < 10:
        parser.error("--seconds has to be at least 10")

    sizes = ("-c", N_CELLS, "--sequences", N_SEQUENCES, "--cache-seconds", CACHE_SECONDS)
    model = pull(args.bough, SMALL)
    command = [args.bough, "serve", "-m", model, "-t", args.threads, "--quiet", *sizes]
    with serve(command) as server, ThreadPoolExecutor(args.clients) as pool:
        deadline = time.monotonic() + args.seconds
        seeds = [f"{args.seed} {number}" for number in range(args.clients)]
        clients = [pool.submit(client, server, seed, deadline) for seed in seeds]
        samples = watch(server, clients, deadline)
        faults = report(server, sum((one.result() for one in clients), Counter()), samples)
    if server.process.returncode != 0:
        faults.append(f"the server ended with {server.process.returncode}")
    if faults:
        sys.exit("FAILED: " + "; ".join(faults))
    print("passed")


if __name__ == "__main__":
    main()
