"""`bench grammar`, `bench constrained` and `bench tree`."""

import gzip
import json
import random
import re
import struct
import subprocess
import sys

import pytest
from program import BOUGH, REAL_MODEL, ROOT, bough, exported_texts, refusal, strict_json

BENCH = ["bench", "grammar", "-m", REAL_MODEL]


def line(name, schema, valid=(), invalid=()):
    tests = [{"valid": True, "data": data} for data in valid]
    tests += [{"data": data, "valid": False} for data in invalid]
    return json.dumps({"id": name, "schema": schema, "tests": tests}) + "\n"


# Two lines have wrong labels, to give each verdict. SmolLM2 has one token for each digit.
LINES = (
    line("good", {"type": "integer", "maximum": 500}, valid=[123], invalid=[9999])
    + line("untested", {"maximum": 2**64})
    + line("unenforced", {"type": "array", "uniqueItems": True}, valid=[[]])
    + line("strict", {"const": 125}, valid=[127])
    + line("lax", {"const": 1}, valid=[2], invalid=[1])
)
COUNTS = {"schemas": 5, "passed": 2, "refused": 1, "wrongly_accepted": 1, "wrongly_rejected": 1}


def test_verdicts_and_their_causes():
    result = bough(*BENCH, "--json", "--failures", "--slowest", 2, stdin=LINES.encode())
    figures = strict_json(result.stdout)
    assert figures.items() >= COUNTS.items()
    assert figures["mask_us"]["count"] == (4 + 3) + 3 + (1 + 2)
    assert figures["compile_us"]["count"] == 4
    for us in figures["mask_us"], figures["compile_us"]:
        assert 0 < us["p50"] <= us["p99"] <= us["max"] and us["mean"] <= us["max"]

    assert re.search("unenforced: refused: .*uniqueItems", result.stderr)
    assert "strict: wrongly rejected: test 0: '7' cannot follow '12'" in result.stderr
    assert "lax: wrongly accepted: test 1: 1" in result.stderr
    slowest = re.findall(r"compile (\d+) us; \d+ masks in (\d+) us", result.stderr)
    first, second = (int(a) + int(b) for a, b in slowest)
    assert first >= second - 2  # each figure is rounded


def test_a_gzipped_file_from_windows_gives_the_same(tmp_path):
    path = tmp_path / "cases.jsonl.gz"
    path.write_bytes(gzip.compress(("\ufeff" + LINES.replace("\n", "\r\n\r\n").strip()).encode()))
    assert re.search(r"5 schemas with 6 inst.*\npassed +2 +40.0%", bough(*BENCH, path).stdout)
    path.write_bytes(path.read_bytes()[:-20])
    assert f"{path}: unexpected end of file" in refusal(*BENCH, path)


def test_instances_are_spelled_as_python_spells_them():
    rng = random.Random(1)
    doubles = [struct.unpack("d", rng.randbytes(8))[0] for _ in range(500)]
    sources = [
        *(f"{value:.17e}" for value in doubles if value - value == 0),
        *(
            f"{digits}e{exponent}"
            for digits in ["1", "-1.50", "9.99"]
            for exponent in range(-8, 24)
        ),
        *["-0", "-0.0", "0e0", "1E+2", "5e-324", "1e999", "0.1", "123456789012345678901234567890"],
        r'"\u0000\u001F\u007f\/\b\f\n\r\t\"\\ \u00e9 é \ud83c\udf33 \u2028 <|im_end|>"',
        '{ "z" :[ ],"a\\u0000b":{\t},\r"m":[true,false , null,[1]] }',
    ]
    tests = ", ".join(f'{{"valid": true, "data": {source}}}' for source in sources)
    (texts,) = exported_texts(stdin=f'{{"schema": true, "tests": [{tests}]}}'.encode())
    assert texts == [json.dumps(json.loads(source), ensure_ascii=False) for source in sources]


def test_an_instance_without_tokens_is_counted_apart():
    result = bough(*BENCH, "--json", stdin=line("x", {}, valid=["\U00050000", 1]).encode())
    figures = strict_json(result.stdout)
    assert (figures["instances"], figures["instances_skipped"]) == (1, 1)
    assert "cannot spell them: 1" in result.stderr


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("\n", "stdin has no schemas"),
        ('{"schema": {}}\n{"schema": [1,]}', "line 2, column 15: expected a value"),
        ('{"schema": {}}\0', "column 15: expected the end of the line"),
        ('{"tests": []}', 'line 1: there is no "schema"'),
        ('{"schema": {}, "tests": [{"data": 1}]}', 'needs "data", and "valid"'),
        ('{"schema": ' + "[" * 100_000, "less nesting"),
    ],
    ids=range(6),
)
def test_a_bad_line_is_named(text, words):
    assert words in refusal(*BENCH, stdin=text.encode())


def test_constrained_steps_are_timed_until_a_branch_ends(quick_model):
    args = ["-m", quick_model, "-t", 1, "--raw", "The", "-n", 3, "--regex", r"\d{5}", "--json"]
    figures = strict_json(bough("bench", "constrained", *args).stdout)
    assert figures["steps"] == 6
    assert [bool(re.fullmatch(r"\d{5}", text)) for text in figures["texts"]] == [True] * 3
    assert figures["ratio"] == pytest.approx(figures["held_ms"] / figures["free_ms"], rel=1e-4)


def test_biased_steps_pay_for_a_rebuild_at_each_change_of_turn(quick_model):
    args = ["-m", quick_model, "-t", 1, "--raw", "The", "-n", 2, "--steps", 8, "--json"]
    figures = strict_json(bough("bench", "constrained", *args, "--biases", 1024).stdout)
    assert figures["steps"] == 8 and figures["bias_rebuilds"] >= 8


def test_the_table_of_trees(recurrent_model):
    script = ROOT / "bench" / "compare_trees.py"
    sizes = ["--branches", 70, "--nodes", 300, "--steps", 2, "--prefix", 64, "--rounds", 1]
    command = [sys.executable, "-B", script, "--bough", BOUGH, "--model", recurrent_model, *sizes]
    table = subprocess.check_output([*map(str, command), "--threads", "1"], text=True)
    rows = re.findall(r"^\| (.*?) \| ([\d.,]+) \w+ \| ([\d.,]+) \w+ \| ([\d.]+) \|", table, re.M)
    assert len(rows) == 5 and "64 and 70 branches" in rows[0][0] and "100 and 300" in rows[1][0]
    first, second, ratio = (float(cell.replace(",", "")) for cell in rows[1][1:])
    assert ratio == pytest.approx(second / first, rel=0.1)
    assert float(rows[3][3]) > 1
    # A state is 64 x (3 + 16) floats. Up to 64 of the nodes are not parked.
    n_parked_bytes = int(re.search(r"beyond the ([\d,]+)", table)[1].replace(",", ""))
    assert n_parked_bytes == pytest.approx(64 * 19 * 4, rel=0.3)
