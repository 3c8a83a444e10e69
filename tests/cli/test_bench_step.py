"""`bench step`, and the counts behind its profile."""

import pytest
from program import bough, real_model, refusal, strict_json

# SmolLM2-135M's config.json
LAYERS, WIDTH, HEADS, KV_HEADS, HEAD, HIDDEN, VOCAB = 30, 576, 9, 3, 64, 1536, 49152
WEIGHTS = LAYERS * WIDTH * (2 * WIDTH + 2 * KV_HEADS * HEAD + 3 * HIDDEN) + VOCAB * WIDTH


@pytest.mark.parametrize(
    ("flags", "cells", "pairs"),
    [
        # The one step that is timed decodes each branch's second token.
        ([], 16 + 2 * 2, 2 * (16 + 2)),
        # One branch reads 1 token after all of the prefix, and the other 38 after half of it.
        (["--uneven"], 16 + 3 + 40, (16 + 3) + (8 + 40)),
    ],
)
def test_the_profile_counts_what_the_model_has_to_do(flags, cells, pairs):
    work = ["--prefix", 16, "-n", 2, "--steps", 1, "-t", 1, *flags]
    figures = strict_json(
        bough("bench", "step", "-m", real_model(), *work, "--profile", "--json").stdout
    )
    if figures["kernels"] == "off":
        pytest.skip("this CPU has no SIMD tier")
    profile = figures["profile"]
    peaks = profile.pop("peaks")

    def count(part, limit, peak):
        return pytest.approx(profile[part][limit] / 1e3 * peaks[peak], rel=1e-4)

    assert count("matmul", "memory_ms", "bytes_per_s") == WEIGHTS * 34 / 32
    assert count("matmul", "arithmetic_ms", "byte_products_per_s") == 2 * WEIGHTS
    assert count("attention", "memory_ms", "bytes_per_s") == LAYERS * cells * KV_HEADS * HEAD * 4
    assert count("attention", "arithmetic_ms", "float_products_per_s") == (
        LAYERS * pairs * HEADS * HEAD * 2
    )
    assert all(part["ms"] > 0 for part in profile.values())
    assert sum(part["ms"] for part in profile.values()) == pytest.approx(figures["step_ms"], 1e-4)


def test_samples_have_no_profile():
    assert "'bench step'" in refusal("bench", "sample", "-m", "x", "--profile")
