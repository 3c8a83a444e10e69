"""Times `bough.ray` on two one-thread nodes of this machine against one.

The time is that of a whole call, with the reading and shipping of the prefix. Starting nodes and
loading the model are not.
"""

import argparse
import itertools
import statistics
import sys
import time
from collections.abc import Callable

from loopback_cluster import add_node, loopback_cluster

# isort: split
from harness import HERE, SMALL, print_table, spread

import bough
from bough.ray import Pool

BATCH = 16
SAMPLING = bough.Sampling(seed=1, ignore_end=True)
PASSAGE = (HERE / "draft" / "mend.txt").read_text()


def map_prompts(pool: Pool, n: int, n_tokens: int) -> list[bough.Candidate]:
    prompts = (f"Say something about word {number} of it." for number in range(n))
    results = pool.map(prompts, prefix=PASSAGE, sampling=SAMPLING, batch=BATCH, max_tokens=n_tokens)
    return [result.best for result in results]


def vote(pool: Pool, n: int, n_tokens: int) -> list[bough.Candidate]:
    return pool.vote(PASSAGE, n, sampling=SAMPLING, batch=BATCH, max_tokens=n_tokens)


JOBS: dict[str, Callable[[Pool, int, int], list[bough.Candidate]]] = {
    "prompts after one prefix": map_prompts,
    "samples of one vote": vote,
}

Timed = dict[str, tuple[float, list[bough.Candidate]]]


def time_jobs(args: argparse.Namespace, n_nodes: int) -> Timed:
    """Each job's tokens a second, and its replies."""
    timed = {}
    with Pool(args.model) as pool:
        assert pool.n_actors == n_nodes
        vote(pool, BATCH * n_nodes, 2)  # brings in each actor's weights
        time.sleep(2)  # Ray starts spare workers, which must not share the cores with a job
        for title, job in JOBS.items():
            start = time.perf_counter()
            replies = job(pool, args.replies, args.tokens)
            seconds = time.perf_counter() - start
            timed[title] = sum(len(r.tokens) * r.n_samples for r in replies) / seconds, replies
    return timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=SMALL)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--threads", help="ignored: a node has one")
    parser.add_argument("--replies", type=int, default=128)
    parser.add_argument("--tokens", type=int, default=32)
    args = parser.parse_args()
    args.model = bough.pull(args.model)

    runs: dict[int, list[Timed]] = {1: [], 2: []}
    with loopback_cluster() as cluster:
        second = None
        for n_nodes in itertools.islice(itertools.cycle([1, 2, 2, 1]), 2 * args.rounds):
            print(f"Ray, round {len(runs[n_nodes]) + 1} on {n_nodes} node(s)", file=sys.stderr)
            if n_nodes == 2:
                second = second or add_node(cluster)
            elif second:
                cluster.remove_node(second)
                cluster.wait_for_nodes()
                second = None
            runs[n_nodes].append(time_jobs(args, n_nodes))

    print(f"\nRay, with {args.replies} replies of {args.tokens} tokens in batches of {BATCH}.")
    rows = []
    for title in JOBS:
        one, two = ([run[title][0] for run in runs[n_nodes]] for n_nodes in (1, 2))
        ratios = spread([b / a for a, b in zip(one, two, strict=True)])
        same = all(run[title][1] == runs[1][0][title][1] for run in runs[1] + runs[2])
        medians = [f"{statistics.median(side):,.0f}" for side in (one, two)]
        rows.append([title, *medians, ratios, "yes" if same else "NO"])
    print_table(
        ["job", "one node, tokens/s", "two nodes, tokens/s", "times faster", "same replies"], rows
    )


if __name__ == "__main__":
    main()
