"""The evaluation's problems, and their verifier.

Run as a program it is the verifier: it puts the reply's value of x into the equation of
$BOUGH_INPUT, which does not hold the solution.
"""

import json
import os
import random
import re
import sys
from typing import NamedTuple

ANSWER = r"(?m)^x = (-?\d+)$"

EXAMPLES = """\
Solve each equation for x, step by step.

4x + 15 = 67
4x = 52
x = 13

7x - 23 = 96
7x = 119
x = 17

3x + 41 = 119
3x = 78
x = 26

"""


class Equation(NamedTuple):
    """ax + b = c"""

    a: int
    b: int
    c: int

    @property
    def prompt(self) -> str:
        return f"{EXAMPLES}{self.a}x {'-' if self.b < 0 else '+'} {abs(self.b)} = {self.c}\n"


def generate(seed: int, n: int) -> dict[Equation, int]:
    """Different equations, with their solutions."""
    rng = random.Random(seed)
    problems: dict[Equation, int] = {}
    while len(problems) < n:
        a, x, b = (
            rng.randint(2, 12),
            rng.randint(3, 39),
            rng.randint(3, 79) * rng.choice((-1, 1)),
        )
        if a * x + b > 0:
            problems[Equation(a, b, a * x + b)] = x
    return problems


def answer_of(reply: str) -> int | None:
    values = re.findall(ANSWER, reply)
    return int(values[-1]) if values else None


def verify() -> bool:
    a, b, c = json.loads(os.environ["BOUGH_INPUT"])["equation"]
    x = answer_of(sys.stdin.read())
    return x is not None and bool(a * x + b == c)


if __name__ == "__main__":
    sys.exit(0 if verify() else 1)
