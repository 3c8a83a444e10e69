"""Holds the trials to docs/limits.md: each row has one, and each quotes its row's figure."""

import importlib
import re
from pathlib import Path

from program import ROOT

from .trial import CASES

# Limits that only drop what can be made again, and waits, with the tests that set them lower.
ELSEWHERE = {
    ("trees", "parked"): "tree/test_parking.c t9_beyond_the_limit_the_oldest_ends_are_dropped",
    ("trees", "logits beyond"): "tree/test_parking.c t9_idle_logits_are_dropped",
    ("models", "silence"): "hub/test_download.py test_a_stall_is_a_broken_connection",
    ("commands", "its time"): "cli/test_verify.c hangs_floods_and_signals_fail_one_candidate",
    ("the server", "seconds for which"): "server/test_guards.py test_idle_connections_are_bounded",
    ("the server", "seconds that running"): "server/test_guards.py test_draining_ends_at_its_bound",
    ("its trees", "seconds without"): "server/test_tree_life.py test_idle_trees_expire",
}


def read_rows():
    """{(section, what): the row's text}, less the targets of links."""
    page = re.sub(r"\[(.*?)\]\(.*?\)", r"\1", (ROOT / "docs" / "limits.md").read_text("utf-8"))
    rows, section = {}, None
    for line in [line for line in page.splitlines() if line.startswith("|")][2:]:
        name, what, limit, _ = (cell.strip() for cell in line.split("|")[1:-1])
        section = name or section
        rows[section, what] = f"{what} {limit}"
    return rows


ROWS = read_rows()
for path in Path(__file__).parent.glob("test_*.py"):
    importlib.import_module(f".{path.stem}", __package__)  # which fills CASES


def find_row(section, start):
    found = [row for row in ROWS if row[0] == section and row[1].startswith(start)]
    assert len(found) == 1, f"{len(found)} rows of {section} start with '{start}'"
    return found[0]


def test_each_row_is_tried():
    tried = {find_row(section, start) for section, start, *_ in [*CASES, *ELSEWHERE]}
    assert [row for row in ROWS if row not in tried] == []


def test_each_trial_has_its_rows_figure():
    for section, start, figure in CASES:
        text = ROWS[find_row(section, start)]
        assert re.search(rf"(?<![\d,^]){re.escape(figure)}(?!,?\d)", text), (figure, text)


def test_the_tests_that_stand_in_exist():
    for file, name in map(str.split, ELSEWHERE.values()):
        assert name in (ROOT / "tests" / file).read_text("utf-8"), name
