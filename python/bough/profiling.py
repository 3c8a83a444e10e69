"""What a tree's passes cost, and what the machine could do."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from ._calls import call
from ._convert import read_struct
from ._native import lib

Part: TypeAlias = Literal["matmul", "attention", "small_ops", "between", "engine"]


@dataclass(frozen=True, slots=True)
class Cost:
    """The time in one part of the passes, and the least work that it needs; see `bough_cost`."""

    seconds: float
    n_bytes: float
    n_byte_products: float
    n_float_products: float


@dataclass(frozen=True, slots=True)
class Peaks:
    """The best rates of reading memory and of multiplying."""

    bytes_per_second: float
    byte_products_per_second: float
    float_products_per_second: float


def measure_peaks(n_threads: int = 0) -> Peaks:
    """What so many threads, or a tree's default, can do. It takes about a second and 512 MiB."""
    return read_struct(Peaks, call(lib.bough_peaks_measure, n_threads))
