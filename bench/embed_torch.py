"""The work of `bough embed`, in sentence-transformers: MODEL THREADS BATCH... < LINES

It keeps its best time over the batch sizes, from the texts to their unit vectors.
"""

import json
import sys
import time

import torch  # type: ignore[import-not-found]
from sentence_transformers import SentenceTransformer  # type: ignore[import-not-found]


def main() -> None:
    name, threads, *batches = sys.argv[1:]
    torch.set_num_threads(int(threads))
    model = SentenceTransformer(name, device="cpu")
    lines = sys.stdin.read().splitlines()
    model.encode(lines[: len(lines) // 10 + 1])  # warms up
    times = []
    for batch in batches:
        start = time.perf_counter()
        vectors = model.encode(lines, batch_size=int(batch), normalize_embeddings=True)
        times.append(time.perf_counter() - start)
    print(f"{len(lines)} lines in {min(times) * 1e3:.0f} ms", file=sys.stderr)
    for vector in vectors:
        print(json.dumps(vector.tolist()))


if __name__ == "__main__":
    main()
