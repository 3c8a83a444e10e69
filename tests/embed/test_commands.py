"""`bough embed` and `bough rerank` on real models."""

import math
import re
import subprocess

import pytest
from program import BOUGH, REAL_MODEL, ROOT, bough, reference_cases, refusal, strict_json

EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2:f16"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2:f16"


def results(*args, stdin):
    return [strict_json(line) for line in bough(*args, stdin=stdin).stdout.splitlines()]


def embed(text, *args):
    return results("embed", "-m", EMBEDDER, *args, stdin=text.encode())


def rerank(query, documents, *args, model=RERANKER):
    return results("rerank", "-m", model, "-q", query, *args, stdin="\n".join(documents).encode())


def dot(a, b):
    return sum(x * y for x, y in zip(a, b, strict=True))


def test_vectors_agree_with_transformers():
    cases = reference_cases("embed")
    vectors = embed("\n".join(case["text"] for case in cases))
    assert len(cases) == 4
    for case, vector in zip(cases, vectors, strict=True):
        assert dot(vector, vector) == pytest.approx(1, abs=1e-5)
        assert dot(vector, case["vector"]) > 0.999


def test_wordpiece_agrees_with_transformers():
    cases = reference_cases("wordpiece")
    text = "\n".join(case["text"] for case in cases)
    (tokens,) = results("tokenize", "-m", EMBEDDER, stdin=text.encode())
    assert len(cases) == 7 and tokens == [token for case in cases for token in case["tokens"]]


def test_b42_scores_agree_with_transformers_in_any_order():
    cases = reference_cases("rerank")
    assert len(cases) == 4
    for pair in (cases[:2], cases[2:]):  # the better document is first, and then second
        ranking = rerank(pair[0]["query"], [case["document"] for case in pair])
        assert sorted(row["index"] for row in ranking) == [0, 1]
        assert ranking[0]["score"] > ranking[1]["score"]
        for row in ranking:
            assert row["score"] == pytest.approx(pair[row["index"]]["score"], abs=0.1)


def test_line_ends_and_blank_lines_shift_nothing(tmp_path):
    clean = "Moss\n\n \ndry stone wall\n\n"
    path = tmp_path / "windows.txt"
    path.write_bytes(("\ufeff" + clean.replace("\n", "\r\n")).encode())
    vectors = embed(clean)
    assert embed("", path) == vectors
    moss, wall = embed("Moss\ndry stone wall")
    assert [dot(vector, moss) > 0.999 for vector in vectors] == [1, 0, 0, 0, 0]
    assert [dot(vector, wall) > 0.999 for vector in vectors] == [0, 0, 0, 1, 0]
    assert embed("\ufeff") == []

    ranking = rerank("stone walls", [clean])
    assert rerank("stone walls", [], path) == ranking
    assert len(ranking) == 5 and ranking[0]["index"] == 3
    assert rerank("stone walls", [clean], "--top", 2) == ranking[:2]


def test_lines_that_end_in_cr_alone_are_refused():
    for args in (["embed", "-m", EMBEDDER], ["rerank", "-m", RERANKER, "-q", "a"]):
        assert "end in CR alone" in refusal(*args, stdin=b"moss\rwall\r")
        assert len(results(*args, stdin=b"a stray\rone\nwall\n")) == 2


def test_embed_answers_before_its_input_ends():
    """With a decoder, for which a blank line has no tokens and so costs nothing."""
    command = [BOUGH, "embed", "-m", REAL_MODEL, "--pooling", "last", "-c", "64"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"\n" * 1023 + b"moss\n")
        process.stdin.flush()
        lines = [process.stdout.readline() for _ in range(1024)]
        rest, _ = process.communicate(b"moss\n")
    assert process.returncode == 0
    assert dot(strict_json(lines[-1]), strict_json(rest)) > 0.999
    assert strict_json(lines[0]) == [0] * 576


def test_a_long_line_is_refused_or_cut():
    fits, long = "moss " * 14, "moss " * 14 + "stone"
    failed = bough("embed", "-m", EMBEDDER, "-c", 16, stdin=f"{fits}\n{long}\na".encode(), code=2)
    assert "line 2 has 17 tokens, and the context is 16; --truncate" in failed.stderr
    (before,) = map(strict_json, failed.stdout.splitlines())
    cut = bough("embed", "-m", EMBEDDER, "-c", 16, "--truncate", stdin=long.encode())
    assert strict_json(cut.stdout) == before and "1 truncated" in cut.stderr

    message = refusal("rerank", "-m", RERANKER, "-q", "moss", stdin=b"a\n" + b"moss " * 900)
    assert "document 1 has 904 tokens" in message and "512; --truncate" in message
    first, second = rerank("a", ["moss " * 12, long], "-c", 16, "--truncate")
    assert first["score"] == pytest.approx(second["score"], abs=0.01)


def test_unscaled_vectors():
    (unit,), (unscaled,) = embed("moss"), embed("moss", "--unscaled")
    length = math.sqrt(dot(unscaled, unscaled))
    assert length > 2 and dot(unit, unscaled) == pytest.approx(length, rel=1e-4)


def test_a_generative_model_judges():
    documents = ["Tax forms are due in April.", "Water ferns at dawn, before the heat."]
    query = "When should I water ferns?"
    ranking = rerank(query, documents, "-c", 256, model=REAL_MODEL)
    assert [row["index"] for row in ranking] == [1, 0]
    for flag in ("--instructions", "--question"):
        message = refusal("rerank", "-m", REAL_MODEL, "-c", 256, "-q", "a", flag, "moss " * 300)
        assert "with the instructions, and the judge's context is 256" in message


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["embed", "-m", RERANKER], "use 'bough rerank'"),
        (["embed", "-m", REAL_MODEL], "is made for generating text"),
        (["rerank", "-m", EMBEDDER, "-q", "a"], "no cross-encoder"),
        (["rerank", "-m", RERANKER, "-q", "a", "--question", "b"], "need a generative model"),
        (["run", "-m", EMBEDDER, "a"], "embed"),
        (["run", "-m", RERANKER, "--raw", "a"], "rerank"),
        (["rerank", "-m", "x"], "-q QUERY is missing"),
        (["embed"], "-m MODEL is missing"),
        (["embed", "-m", "x", "absent.txt"], "absent.txt: No such file"),
        (["embed", "-m", EMBEDDER, "/"], "/: Is a directory"),
        (["embed", "-m", EMBEDDER, "/dev/zero"], "line 1 is longer than the limit"),
        (["embed", "-m", EMBEDDER], "stdin: line 1: the text is not UTF-8"),
        (["rerank", "-m", RERANKER, "-q", "a"], "document 0 is not UTF-8"),
    ],
)
def test_bad_input(args, words):
    assert words in refusal(*args, stdin="café".encode("latin-1"))


def test_a_full_disk_is_no_success():
    with open("/dev/full", "wb") as full:
        for args in (["embed", "-m", EMBEDDER], ["rerank", "-m", RERANKER, "-q", "a"]):
            assert "No space left" in refusal(*args, stdin=b"hi", stdout=full)


@pytest.mark.parametrize("command", ["embed", "rerank"])
def test_each_flag_is_in_the_manual(command):
    text = bough(command, "--help").stdout
    assert max(map(len, text.splitlines())) <= 80
    flags = re.findall(r"^  (?:-\w, |    )(--[\w-]+)", text, re.MULTILINE)
    manual = (ROOT / "docs" / "retrieval.md").read_text("utf-8")
    assert "--truncate" in flags
    assert [flag for flag in flags if f"`{flag}" not in manual] == []
