"""docs/limits.md against the header's constants and the server's defaults."""

import re

from program import ROOT, bough

ROWS = re.findall(
    r"\| ([\d,]+) ?(KiB|MiB|bytes|) \| `([\w-]+)` \|$",
    (ROOT / "docs" / "limits.md").read_text("utf-8"),
    re.MULTILINE,
)
STATED = {name: (int(figure.replace(",", "")), unit) for figure, unit, name in ROWS}


def test_each_constant_of_the_header_is_stated():
    header = (ROOT / "include" / "bough.h").read_text("utf-8")
    pattern = r"#define (BOUGH_MAX_\w+) \D*(\d+)(?: << (\d+))?"
    defined = {name: int(n) << int(shift or 0) for name, n, shift in re.findall(pattern, header)}
    scales = {"KiB": 2**10, "MiB": 2**20}
    stated = {name: n * scales.get(unit, 1) for name, (n, unit) in STATED.items()}
    assert defined and defined == {name: n for name, n in stated.items() if "BOUGH_" in name}


def test_the_servers_flags_have_the_defaults_of_its_help():
    shown = dict(
        re.findall(r"(--[\w-]+) .*\((\d+)\)$", bough("serve", "--help").stdout, re.MULTILINE)
    )
    stated = {name: str(n) for name, (n, _) in STATED.items() if name.startswith("--")}
    assert stated and stated.items() <= shown.items()
