"""The limits of the program's commands."""

import json
from pathlib import Path

from .pictures import png, projector
from .trial import TOY, command, section, toy_command

commands, pictures = section("commands"), section("pictures")


def run(*flags, **options):
    return toy_command("run", "--seed", 1, "--max-tokens", 1, *flags, "Hi", **options)


def run_lines(lines):
    return toy_command("run", "--max-tokens", 1, "--input", "-", stdin=lines)


def explore(*lines):
    return toy_command("explore", "-q", stdin="\n".join(["type Hi", *lines, ""]).encode())


@commands("`-n`", "65,536", "to 65536")
def test_branches(n):
    assert len(json.JSONDecoder().raw_decode(run("-n", n, "--json"))[0]["branches"]) == n


@commands("`-n`", "65,536", "at most 65536 times")
def test_bias_flags(n):
    run(*["--bias=9=0"] * n)


@commands("`-n`", "65,536", "at most 65536 times")
def test_keep_flags(n):
    command("vocab", "reduce", "-m", TOY, "--size", 260, *["--keep=9"] * n, stdin=b"Hi")


@commands("`-n`", "65,536", "over 65536 choices")
def test_choices(n):
    toy_command("score", "--choices", "-", "Hi", stdin=b"a\n" * n)


@commands("`--trigger`", "32", "at most 32 times")
def test_triggers(n):
    run("--regex", r"\d+", *(f"--trigger={i}" for i in range(n)))


@commands("`--max-blanks`", "1,000", "to 1000")
def test_blanks(n):
    Path("schema").write_text("{}")
    text = "[" + " " * n + "]"
    command("grammar", "check", "--schema", "schema", "--max-blanks", n, stdin=text.encode())


@commands("a line of `--input`", "16 MiB", "the limit of 16 MiB")
def test_input_line(n):
    run_lines(b'{"prompt": "a"}'.ljust(n) + b"\n")


@commands("a line of `--input`", "1,024")
def test_more_lines_than_are_held(n):
    assert run_lines(b'{"prompt": "a"}\n' * 3 * n).count('"branches"') == 3 * n


@commands("what `rerank`", "64 MiB", "the limit of 67108864 bytes", at=False)
def test_rerank_bytes(n):
    toy_command("rerank", "-q", "a", stdin=b"a" * n)


@commands("what `rerank`", "64 MiB", "the limit of 67108864 bytes")
def test_checked_bytes(n):
    command("grammar", "check", "--regex", "a*", stdin=b"a" * n)


@commands("what `rerank`", "64 MiB", "the limit of 67108864 bytes")
def test_bench_line(n):
    line = b'{"name": "a", "schema": {}, "tests": [{"valid": true, "data": 1}]}'
    command("bench", "grammar", "-m", TOY, stdin=line.ljust(n) + b"\n")


@commands("a verifier's output", "16 MiB")
def test_verifier_output(n):
    run("--verify", f"head -c {n} /dev/zero")
    assert "over 16 MiB" in run("--verify", f"head -c {n + 1} /dev/zero", code=1)


@commands("`--verify-jobs`", "64", "to 64")
def test_verify_jobs(n):
    run("-n", n, "--verify", "sleep 0.2", "--verify-jobs", n)


@commands("`explore`", "4,096 branches", "holds 4096")
def test_explored_branches(n):
    explore(*["new"] * (n - 1))


@commands("`explore`", "256 in a `fork`", "to 256")
def test_explored_forks(n):
    explore(f"fork {n}", "generate 2")


@commands("`explore`", "100 tokens", "to 100")
def test_explored_next(n):
    explore(f"next {n}")


@commands("`explore`", "1 MiB", "at most 1048576 bytes")
def test_explored_line(n):
    explore("tree".ljust(n))


@pictures("pictures in a run", "64", "at most 64 times")
def test_pictures(n):
    Path("a.png").write_bytes(png())
    run("--mmproj", projector(), *["--image=a.png"] * n)
