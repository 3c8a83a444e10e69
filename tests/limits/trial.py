"""Makes tests of a trial: a function that asks bough for `n` of what a limit counts."""

import contextlib
import multiprocessing
import os
import re
import resource
import signal
import subprocess

import pytest
from program import BOUGH

import bough

TOY = "toy.gguf"
UNITS = {"KiB": 2**10, "MiB": 2**20, "GiB": 2**30}
PATIENCE = 120  # seconds on the clock, for a trial that hangs without using the CPU

# For 512 threads. The cap counts each stack of 8 MiB in full, though next to none of it is touched.
STACKS_MIB = 5120

CASES = []  # (section, start of the row, figure), for test_table.py


class Refusal(Exception):
    """A command's exit with 2, or the server's status for it. The package has its own errors."""


def number_in(figure):
    digits, power, unit = re.search(r"(\d[\d,]*)(?:\^(\d+))? ?(\w*)", figure).groups()
    return int(digits.replace(",", "")) ** int(power or 1) * UNITS.get(unit, 1)


def check(trial, n, cause):
    if not cause:
        trial(n)
        return
    with pytest.raises((Refusal, bough.Error)) as refused:
        trial(n)
    assert cause in str(refused.value)


def run_capped(work, mib, seconds):
    """In a child, whose own children inherit the caps. Each process has them to itself."""

    def start():
        os.setpgid(0, 0)
        resource.setrlimit(resource.RLIMIT_DATA, (mib << 20, mib << 20))
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds + 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        work()

    child = multiprocessing.get_context("fork").Process(target=start)
    child.start()
    try:
        child.join(PATIENCE)
        code = child.exitcode
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(child.pid, signal.SIGKILL)
    if code != 0:
        ends = {None: "hung", 1: "failed; see its stderr", -signal.SIGXCPU: "ran out of CPU time"}
        pytest.fail(f"the trial {ends.get(code, f'ended with {code}')}", pytrace=False)


def section(name):
    """Gives the decorator for the trials of a section of docs/limits.md."""

    def limit(row, figure, cause=None, *, at=True, mib=512, seconds=5):
        """`row` is how the row starts, and `figure` quotes the limit from it.

        One past the limit has to be refused with `cause` in the message. With no cause the limit
        refuses nothing, and the trial checks for itself what it does. At the limit the trial has
        to work; if `at` is a text, to be refused for that other cause; if False, it is left out.
        """
        CASES.append((name, row, figure))
        n = number_in(figure)
        sides = [pytest.param(n, None if at is True else at, id="at")] if at else []
        sides += [pytest.param(n + 1, cause, id="past")] if cause else []

        def make_tests(trial):
            @pytest.mark.parametrize("n, cause", sides)
            def test(n, cause):
                run_capped(lambda: check(trial, n, cause), mib, seconds)

            return test

        return make_tests

    return limit


def command(*args, stdin=b"", code=0):
    """Gives what the program printed, on both streams."""
    result = subprocess.run([BOUGH, *map(str, args)], input=stdin, capture_output=True)
    output = (result.stdout + result.stderr).decode(errors="replace")
    if result.returncode == 2:
        raise Refusal(output)
    assert result.returncode == code, output[-2000:]
    return output


def toy_command(*args, **options):
    return command(*args, "-m", TOY, "-t", 1, **options)
