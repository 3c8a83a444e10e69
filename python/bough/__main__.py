"""The `bough` command, and `python -m bough`. This process becomes the package's C program."""

import os
import sys
from pathlib import Path
from typing import NoReturn

PACKAGE = Path(__file__).parent


def main() -> NoReturn:
    # A wheel's curses knows only where the terminals were described on the machine that built it.
    folders = f"{PACKAGE / 'terminfo'}:/etc/terminfo:/lib/terminfo:/usr/share/terminfo"
    os.environ["TERMINFO_DIRS"] = f"{os.getenv('TERMINFO_DIRS', '')}:{folders}".lstrip(":")
    os.execv(PACKAGE / "bin" / "bough", ["bough", *sys.argv[1:]])


if __name__ == "__main__":
    main()
