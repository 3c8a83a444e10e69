"""/v1/embeddings and /v1/rerank."""

import base64
import json
import math
import struct
import time

import pytest
from program import bough
from serving import CHAT, COMP, EMBED, EMBEDDER, RERANK, RERANKER, serve, wait_for

FERNS = {"query": "when to water ferns"}
DOCUMENTS = ["Bus times", "Tax forms", "Water ferns at dawn"]


def vectors(server, **fields):
    data = server.ask(EMBED, fields)["data"]
    assert [item["index"] for item in data] == list(range(len(data)))
    return [item["embedding"] for item in data]


def ranks(server, documents, **fields):
    results = server.ask(RERANK, FERNS | {"documents": documents} | fields)["results"]
    scores = [result["relevance_score"] for result in results]
    assert scores == sorted(scores, reverse=True)
    return {documents[result["index"]]: result["relevance_score"] for result in results}


def test_b41_floats_and_base64(server):
    texts = ["moss", "dry stone wall"]
    floats = vectors(server, input=texts, encoding_format="float")
    lines = bough("embed", "-m", EMBEDDER, "-t", 1, stdin="\n".join(texts).encode()).stdout
    packed = vectors(server, input=texts, encoding_format="base64")
    for vector, line, letters in zip(floats, lines.splitlines(), packed, strict=True):
        assert vector == pytest.approx(json.loads(line), abs=1e-4)
        assert base64.b64decode(letters) == struct.pack("<384f", *vector)
    server.refusal(EMBED, "encoding_format", input=texts, encoding_format="hex")


def test_tokens_and_dimensions(server):
    (whole,) = vectors(server, input="a")
    ids = [101, 1037, 102]
    assert vectors(server, input=ids) == vectors(server, input=[ids]) == [whole]
    (short,) = vectors(server, input="a", dimensions=8)
    assert short == pytest.approx([value / math.hypot(*whole[:8]) for value in whole[:8]])
    server.refusal(EMBED, "dimensions", input="a", dimensions=385)
    server.refusal(EMBED, "input", input=[101, 1 << 20])
    server.refusal(EMBED, "input", input=[])
    server.refusal(EMBED, "input", input=["a"] * 2049)


def test_a_long_list_goes_in_turns_and_keeps_its_indexes(server):
    """Blanks make an input long for the server, and not for the model."""
    texts = [word + " " * 3000 for word in ("a", "b", "c", "d", "a")]
    reply = server.ask(EMBED, {"input": texts})
    first, *_, fourth, last = (item["embedding"] for item in reply["data"])
    assert last == pytest.approx(first, abs=1e-3) != fourth
    assert reply["usage"] == {"prompt_tokens": 15, "total_tokens": 15}
    assert "input 5 " in server.refusal(EMBED, "input", input=[*texts, "a " * 600])


def test_b42_ranks_index_the_request(server):
    scores = ranks(server, DOCUMENTS, top_n=9)
    assert len(scores) == 3 and next(iter(scores)) == DOCUMENTS[2]
    assert list(ranks(server, DOCUMENTS, top_n=2)) == list(scores)[:2]
    assert ranks(server, DOCUMENTS[::-1]) == pytest.approx(scores, abs=0.02)
    ask = FERNS | {"documents": [{"text": "Ferns"}], "return_documents": True}
    assert server.ask(RERANK, ask)["results"][0]["document"] == {"text": "Ferns"}
    assert ranks(server, []) == {}


def test_b43_a_reranker_alone_with_a_small_microbatch():
    with serve(RERANKER, "--microbatch", 64) as server:
        assert len(ranks(server, ["fern " * 200])) == 1
        message = server.refusal(RERANK, "documents", **FERNS, documents=["fern " * 900])
        assert "512" in message and "truncate" in message
        assert "--embed-model" in server.refusal(EMBED, "model", input="a")
        for path in CHAT, COMP:
            assert "/v1/rerank" in server.refusal(path, "model")


def test_an_embedder_alone_and_a_client_that_leaves_it():
    with serve(EMBEDDER, "--alias", "mini") as server:
        assert server.ask(EMBED, {"input": "a"})["model"] == "mini"
        assert [model["id"] for model in server.ask("/v1/models")["data"]] == ["mini"]
        assert "--rerank-model" in server.refusal(RERANK, "model", **FERNS, documents=["a"])
        assert server.metric("http_requests_total", route=EMBED, status="200") == 1

        connection = server.begin(EMBED, {"input": ["moss " * 200] * 2000})  # a minute's work
        time.sleep(0.2)
        connection.close()
        wait_for(lambda: server.metric("http_requests_total", route=EMBED, status="499"), 20)


def test_a_generative_model_judges_and_pools(quick_model):
    lines = "\n".join(DOCUMENTS).encode()
    ranked = bough("rerank", "-m", quick_model, "-q", FERNS["query"], "-t", 1, stdin=lines).stdout
    scores = {DOCUMENTS[r["index"]]: r["score"] for r in map(json.loads, ranked.splitlines())}
    with serve(quick_model, "--pooling", "last", "-c", 256) as server:
        assert ranks(server, DOCUMENTS) == pytest.approx(scores, abs=0.01)
        assert math.hypot(*vectors(server, input="moss")[0]) == pytest.approx(1)
        server.complete(max_tokens=1)
