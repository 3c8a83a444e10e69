"""The examples, the guide's code and the benchmark."""

import re
import subprocess
import sys

from program import REAL_MODEL, ROOT

import bough


def run(script, *args):
    command = [sys.executable, "-B", ROOT / script, *args]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result


def test_best_of_n():
    result = run("examples/python/best_of_n.py", REAL_MODEL, "What is the capital of France?")
    assert "Paris" in result.stdout and result.stderr.count("perplexity") == 8


def test_extract_record():
    text = "Maria Lopez is a 34-year-old nurse who lives in Lisbon."
    record = run("examples/python/extract_record.py", REAL_MODEL, text).stdout
    assert record.startswith("Person(name='Maria Lopez', age=34,") and "Lisbon" in record


def test_parallel_agents():
    questions = [f"What is the weather in {city}?" for city in ("Oslo", "Lima")]
    result = run("examples/python/parallel_agents.py", REAL_MODEL, *questions)
    first, second, answers = result.stdout.split("\n", 2)
    assert re.fullmatch('get_weather .*"Oslo".*', first) and "Lima" in second and answers.strip()
    n_cells, n_tokens = map(int, re.findall(r"\d+", result.stderr))
    assert n_cells < 0.85 * n_tokens


def test_the_guides_code_runs(toy_path, tmp_path, monkeypatch):
    """In order, on the toy model. The blocks that need a trained one are marked `py`."""
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    monkeypatch.chdir(tmp_path)
    names = {}
    for block in blocks:
        exec(block.replace(REAL_MODEL, str(toy_path)), names)
    assert len(blocks) > 8 and isinstance(names["found"], bough.Search)


def test_the_benchmark_runs(toy_path):
    sizes = ["--rounds=1", "--steps=2", "--prefix=8", "--threads=1"]
    table = run("bench/compare_python.py", "--model", toy_path, *sizes).stdout
    assert len(re.findall(r"^\| `Tree\..* ms \| \d+\.\d+ \|", table, re.MULTILINE)) == 2
