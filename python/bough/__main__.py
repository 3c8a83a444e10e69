"""The `bough` command, and `python -m bough`. This process becomes the package's C program."""

import os
import sys
from pathlib import Path
from typing import NoReturn

PROGRAM = Path(__file__).parent / "bin" / "bough"


def main() -> NoReturn:
    # A wheel's curses knows only where the terminals were described on the machine that built it.
    os.environ.setdefault("TERMINFO_DIRS", "/etc/terminfo:/lib/terminfo:/usr/share/terminfo")
    os.execv(PROGRAM, ["bough", *sys.argv[1:]])


if __name__ == "__main__":
    main()
