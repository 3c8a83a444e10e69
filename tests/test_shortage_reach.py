"""Every public call that can fail is in a sweep of failed allocations (support/shortage.h)."""

import re
from pathlib import Path

TESTS = Path(__file__).parent


def test_each_call_with_a_status_is_guarded_in_a_sweep():
    header = (TESTS.parent / "include" / "bough.h").read_text("utf-8")
    fallible = set(re.findall(r"^bough_status\s+(bough_\w+)\(", header, re.MULTILINE))
    sources = "".join(path.read_text("utf-8") for path in TESTS.rglob("*.c"))
    guarded = set(re.findall(r"\b(?:SURVIVE|STARVED)\(\s*(bough_\w+)\(", sources))
    assert len(fallible) > 100
    assert sorted(fallible - guarded) == [], "add these to their folder's test_shortage.c"
