"""Writes the tests' templates into a folder, for fuzz_jinja to start from."""

import random
import sys
from pathlib import Path

from test_jinja import WORKING, expression

folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
rng = random.Random(1)
printed = ["{{ " + expression(rng, rng.choice("SINBWL"), 1) + " }}" for _ in range(400)]
for index, template in enumerate(WORKING + printed):
    (folder / f"seed{index}").write_text(template, "utf-8")
