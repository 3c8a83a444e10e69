"""Stop strings, and the ends of lines, sentences and other units."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias

from ._calls import Hook, call, callback
from ._convert import c_options, c_strings, count, read_bytes
from ._native import CData, ffi, lib
from ._resource import Resource, owned

FindUnit: TypeAlias = Callable[[bytes, bytearray], int | None]


class Cursor(NamedTuple):
    """A place in a branch's text: so many bytes into one of its tokens."""

    token: int
    byte: int = 0


@dataclass(frozen=True, slots=True)
class Boundary:
    """What a branch's tracker has found; `bough_boundary` in the header."""

    has_tracker: bool
    unit: Literal["none", "line", "sentence", "paragraph", "custom"]
    n_units: int
    at_unit_end: bool
    unit_end: Cursor
    stopped: bool
    stop: int
    stop_start: Cursor


@callback("bough_unit_fn", failure=-1)
def _find_unit(state: CData, piece: CData, n_bytes: int, user: CData) -> int:
    return int(Hook.find(user)(state, read_bytes(piece, n_bytes)))


def _on_copy_of_state(find_unit: FindUnit, n_state_bytes: int) -> Callable[[CData, bytes], int]:
    def find(state: CData, piece: bytes) -> int:
        own = bytearray(read_bytes(state, n_state_bytes))
        end = find_unit(piece, own)
        end = -1 if end is None else count(end, "the end of a unit", len(piece))
        if len(own) != n_state_bytes:
            raise ValueError(f"a tracker's state must stay {n_state_bytes} bytes long")
        ffi.memmove(state, own, n_state_bytes)
        return end

    return find


class Tracker(Resource):
    """Reads what branches accept, for the `stops` and for the ends of a `unit`.

    A function as the unit gets each token's bytes and the branch's own `n_state_bytes`, which start
    as zeros and follow forks and rewinds. It returns how many of the bytes lie before the last end
    of a unit among them, or None. If it raises, the token is still accepted, and ends no unit.
    """

    def __init__(
        self,
        stops: str | Iterable[str] = (),
        *,
        unit: Literal["line", "sentence", "paragraph"] | FindUnit | None = None,
        n_state_bytes: int = 0,
    ) -> None:
        strings, n_strings = c_strings(stops, "the stop strings")
        self._hook = None
        if callable(unit):
            self._hook = Hook(_on_copy_of_state(unit, n_state_bytes), "unit")
        options = c_options(
            lib.bough_tracker_options_init,
            stops=strings,
            n_stops=n_strings,
            unit="custom" if self._hook else unit,
            find_unit=self._hook and _find_unit,
            n_state_bytes=n_state_bytes,
            user=self._hook and self._hook.user,
        )
        free = owned(lib.bough_tracker_free)
        super().__init__(call(lib.bough_tracker_create, options, then=free))


Stop: TypeAlias = Tracker | str | Iterable[str]
"""A tracker, or the stop strings to make one of."""


def as_tracker(stop: Stop) -> Tracker:
    return stop if isinstance(stop, Tracker) else Tracker(stop)
