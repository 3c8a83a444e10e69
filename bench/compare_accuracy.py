"""How far bough's and stock llama.cpp's predictions lie from the F32 model's, when quantised.

The figure is the mean KL divergence over a text; for stock, the lower with flash attention or not.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
from harness import output_of, print_table, pull
from numpy.typing import NDArray

N_TOKENS = 2000
CASES = {
    "HuggingFaceTB/SmolLM2-135M-Instruct": ("f16", "q8_0", "q4_0"),
    "HuggingFaceTB/SmolLM2-360M-Instruct": ("q4_k_m",),
}


def log_softmax(logits: NDArray[np.float32]) -> NDArray[np.float64]:
    below: NDArray[np.float64] = logits.astype(np.float64) - logits.max()
    return below - float(np.log(np.exp(below).sum()))


def divergence(reference: Path, other: Path) -> float:
    total = 0.0
    rows = [np.memmap(path, np.float32, "r").reshape(N_TOKENS, -1) for path in (reference, other)]
    for exact, rounded in zip(*rows, strict=True):
        p, q = log_softmax(exact), log_softmax(rounded)
        total += float((np.exp(p) * (p - q)).sum())
    return total / N_TOKENS


def compare(args: argparse.Namespace, name: str, text: str, folder: Path) -> Iterator[list[str]]:
    exact = pull(args.bough, f"{name}:f32")
    reference, other = folder / "reference", folder / "other"
    tokens = json.loads(output_of(args.bough, "tokenize", "-m", exact, stdin=text))
    if len(tokens) < N_TOKENS:
        sys.exit(f"the text has {len(tokens)} tokens, and {N_TOKENS} are needed")
    ids = " ".join(map(str, tokens[:N_TOKENS]))
    output_of(args.peer, exact, args.threads, 0, 1, reference, stdin=ids)

    def measure(program: str, model: str, *how: object) -> float:
        output_of(program, model, args.threads, *how, other, stdin=ids)
        return divergence(reference, other)

    for quant in CASES[name]:
        model = pull(args.bough, f"{name}:{quant}")
        stock = min(measure(args.peer, model, flash, 0) for flash in (0, 1))
        cells = [f"{name.split('/')[1].removesuffix('-Instruct')} {quant.upper()}", f"{stock:.3g}"]
        for kernels in args.kernels:
            ours = measure(args.logits, model, kernels, args.branches)
            cells += [f"{ours:.3g}", f"{ours / stock:.2f}"]
        yield cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for program in ("bough", "logits", "peer"):
        parser.add_argument(f"--{program}", required=True)
    parser.add_argument("--threads", type=int, default=2)
    parser.add_argument("--kernels", nargs="+", default=["auto"])
    parser.add_argument("--branches", type=int, default=16, help="a divisor of 2,000")
    parser.add_argument("--text", type=Path, help="in place of Python's language reference")
    args = parser.parse_args()
    text = args.text.read_text() if args.text else topics["objects"] + topics["execmodel"]

    heads = ["KL divergence from F32", "stock"]
    heads += [head for kernels in args.kernels for head in (kernels, "times stock")]
    with tempfile.TemporaryDirectory() as folder:
        print_table(
            heads, [row for name in CASES for row in compare(args, name, text, Path(folder))]
        )


if __name__ == "__main__":
    main()
