"""Trained models, against the results of transformers in tests/data."""

import pickle

import numpy as np
import pytest
from drawing import BLUE, circle_png
from program import REAL_MODEL, reference_cases, strict_json
from program import bough as run
from pytest import approx

import bough


@pytest.fixture(scope="module")
def smol():
    return bough.Model(REAL_MODEL)


def test_tokens_and_a_greedy_reply(smol):
    for case in reference_cases("tokenize"):
        assert smol.tokenize(case["text"]) == case["tokens"]
    cases, tree = reference_cases("chat"), bough.Tree(smol, n_cells=256, n_threads=1)
    for case in cases:
        assert tree.template.lay_out(case["user"]).tokens == case["prompt_tokens"]
    branch = tree.root(sampling=bough.Sampling(temperature=0))
    branch.chat(cases[0]["user"])
    reply = branch.generate(7)  # the next step is a near tie
    assert reply.text == cases[0]["greedy_text"]
    assert reply.logprob == approx(sum(cases[0]["logprobs"][:7]), abs=0.2)


def test_vectors():
    cases = reference_cases("embed")
    encoder = bough.Encoder(bough.Model(f"{cases[0]['model']}:f16"), n_threads=1)
    vectors = encoder.embed(case["text"] for case in cases)
    assert ((vectors * [case["vector"] for case in cases]).sum(1) > 0.999).all()
    tokens = encoder.tokenize(cases[0]["text"])
    (raw,) = encoder.embed([tokens], normalize=False)
    assert encoder.usage == bough.Usage(len(tokens), 0) and np.linalg.norm(raw) > 2
    assert raw / np.linalg.norm(raw) == approx(vectors[0], abs=0.01)
    assert encoder.embed([]).shape == (0, 384)
    with pytest.raises(bough.ContextError):
        encoder.embed(["moss " * 600])
    assert encoder.embed(["moss " * 600], truncate=True).any() and encoder.usage.n_truncated == 1


def test_scores_of_a_cross_encoder():
    cases = reference_cases("rerank")[:2]
    model = bough.Model(cases[0]["model"], hub=bough.Hub(quant="f16"))
    scores = bough.Encoder(model, n_threads=1).rerank(
        cases[0]["query"], [case["document"] for case in cases]
    )
    assert scores == approx([case["score"] for case in cases], abs=0.1)


def test_a_judge_agrees_with_the_program(smol):
    documents = ["Water ferns at dawn.", "The train leaves at six."]
    flags = ("-m", REAL_MODEL, "-t", 1, "-q", "when to water ferns")
    lines = run("rerank", *flags, stdin="\n".join(documents).encode()).stdout.splitlines()
    expected = {row["index"]: row["score"] for row in map(strict_json, lines)}
    scores = bough.Judge(smol, n_threads=1).rerank("when to water ferns", documents)
    assert scores == approx([expected[0], expected[1]], abs=0.1)


def test_a_picture(tmp_path):
    (tmp_path / "blue.png").write_bytes(circle_png(BLUE))
    pixels = bough.decode_image(tmp_path / "blue.png")
    assert pixels.shape == (128, 128, 3) and bytes(pixels[64, 64]) == BLUE

    model, stops = bough.Model("HuggingFaceTB/SmolVLM-256M-Instruct"), [True]
    with bough.Projector(model, max_edge=512, should_abort=lambda: stops) as projector:
        with pytest.raises(bough.AbortedError):
            projector.encode(circle_png(BLUE))
        for bad, error in [(pixels / 255, TypeError), (pixels[..., :2], ValueError)]:
            with pytest.raises(error):
                projector.encode(bad)
        stops.clear()
        image = pickle.loads(pickle.dumps(projector.encode(pixels[:, ::-1])))
    assert (image.width, image.n_blocks) == (128, 1)

    branch = bough.Tree(model, n_cells=256).root(sampling=bough.Sampling(temperature=0))
    branch.chat("What colour is the circle?", images=[image])
    assert branch.tokens.count(bough.NO_TOKEN) == 64
    assert branch.generate(grammar=bough.Regex(" It is (red|green|blue)")).text == " It is blue"
