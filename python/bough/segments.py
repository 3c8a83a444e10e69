"""Streams of tokens and embedding rows. They are plain data, and can be pickled."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._convert import (
    AnyFloats,
    Tokens,
    boolean,
    c_array,
    c_floats,
    c_tokens,
    expect,
    float_array,
    int32_array,
    read_array,
    read_list,
)
from ._native import CData

Reasoning: TypeAlias = Literal["optional", "open", "closed"]


@dataclass(frozen=True, slots=True, eq=False)
class Rows:
    """Embedding rows to read in place of tokens: [n, the model's input_width].

    Contiguous float32 is not copied. `positions` is [the model's n_sections, n], counted from the
    block's start. The rows of a `non_causal` block all see each other.
    """

    values: AnyFloats
    positions: NDArray[np.integer[Any]] | None = None
    non_causal: bool = False

    def __len__(self) -> int:
        return len(self.values)


Segment: TypeAlias = list[int] | Rows


@dataclass(frozen=True, slots=True, repr=False)
class Prompt:
    """A conversation as its template lays it out. Its length is the cells that it takes.

    `reasoning` says whether it has opened or closed the reply's block of reasoning.
    """

    segments: tuple[Segment, ...]
    reasoning: Reasoning = "optional"

    def __len__(self) -> int:
        return sum(map(len, self.segments))

    def __repr__(self) -> str:
        return f"<bough.Prompt of {len(self)} cells>"

    @property
    def tokens(self) -> list[int]:
        """All of its tokens. ValueError if it has a picture, which no tokens stand for."""
        runs = [segment for segment in self.segments if not isinstance(segment, Rows)]
        if len(runs) < len(self.segments):
            raise ValueError("the prompt has embedding rows, and so is no list of tokens")
        return [token for run in runs for token in run]


@dataclass(frozen=True, slots=True, eq=False, repr=False)
class Image:
    """An encoded picture, for any tree of its model; `bough_image_info` in the header."""

    segments: tuple[Segment, ...]
    n_cells: int
    n_positions: int
    n_blocks: int
    n_microbatch: int
    width: int
    height: int

    def __repr__(self) -> str:
        return f"<bough.Image of {self.width} x {self.height} pixels in {self.n_cells} cells>"


@dataclass(frozen=True, slots=True)
class Placed:
    """What a prefill took. Rows can share positions, so there may be fewer of those than cells."""

    n_cells: int
    n_positions: int


def _fields(segment: Tokens | Rows) -> dict[str, Any]:
    if not isinstance(segment, Rows):
        tokens = c_tokens(segment)
        return {"tokens": tokens, "n": len(tokens)}
    values = float_array(segment.values, "the rows", 2)
    fields = {"rows": c_floats(values), "n": values.shape[0], "width": values.shape[1]}
    if segment.positions is not None:
        given = expect(segment.positions, np.ndarray, "the positions")
        positions = int32_array(given, "the positions", 2)
        if positions.shape[1] != len(values):
            shape = positions.shape
            raise ValueError(f"the positions must be [sections, {len(values)}], not {shape}")
        fields |= {"positions": c_tokens(positions.ravel()), "n_sections": len(positions)}
    return fields | {"non_causal": boolean(segment.non_causal, "non_causal")}


def c_segments(segments: Iterable[Tokens | Rows]) -> tuple[CData, int]:
    return c_array("bough_segment[]", [_fields(segment) for segment in segments])


def read_segment(segment: CData) -> Segment:
    if not segment.rows:
        return read_list(segment.tokens, segment.n)
    values = read_array(segment.rows, segment.n * segment.width, np.float32)
    positions = None
    if segment.positions:
        positions = read_array(segment.positions, segment.n_sections * segment.n, np.int32)
        positions = positions.reshape(segment.n_sections, segment.n)
    return Rows(values.reshape(segment.n, segment.width), positions, segment.non_causal)
