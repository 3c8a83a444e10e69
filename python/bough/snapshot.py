"""Looking into a saved tree, which needs no model."""

import os
from dataclasses import dataclass
from typing import Literal, TypeAlias

from . import drawing
from ._calls import call
from ._convert import (
    Bytes,
    FilePath,
    c_path,
    flag,
    integer,
    keeping,
    read_bytes,
    read_list,
    read_struct,
    read_text,
    wrong_type,
)
from ._native import CData, ffi, lib
from ._resource import ExclusiveResource, owned
from .sampling import Metrics, Sampling

CacheType: TypeAlias = Literal["f16", "q8_0", "q4_0"]
GrammarOrder: TypeAlias = Literal["mask_first", "sample_first"]


@dataclass(frozen=True, slots=True)
class SnapshotInfo:
    """What a snapshot holds; `bough_snapshot_info` in the header."""

    version: int
    n_bytes: int
    model_name: str
    architecture: str
    fingerprint: int
    n_vocab: int
    cache_type: CacheType
    n_branches: int
    n_tokens: int
    n_cells: int
    n_cells_stored: int
    max_branch_tokens: int
    max_bias_entries: int
    vocab_map: list[int] | None
    note: bytes


@dataclass(frozen=True, slots=True)
class SavedBranch:
    """A branch in a snapshot; `bough_snapshot_branch` in the header. `parent` is an index."""

    parent: int | None
    depth: int
    n_children: int
    is_youngest: bool
    n_tokens: int
    n_pending: int
    position: int
    fork_head: int
    logits_edited: bool
    has_logits: bool
    n_inherited: int
    n_accepted: int
    n_bias_entries: int
    has_grammar: bool
    grammar_kind: Literal["gbnf", "regex", "schema"]
    grammar_order: GrammarOrder
    sampling: Sampling
    metrics: Metrics


def text_flags(final: bool, control: bool) -> int:
    return flag(lib.BOUGH_TEXT_FINAL, final) | flag(lib.BOUGH_TEXT_CONTROL, control)


def _read_info(info: CData) -> SnapshotInfo:
    vocab_map = read_list(info.vocab_map, info.n_kept) if info.vocab_map else None
    note = read_bytes(info.note, info.n_note_bytes)
    return read_struct(SnapshotInfo, info, vocab_map=vocab_map, note=note)


class Snapshot(ExclusiveResource):
    """A checked file of `Tree.save`, or the bytes of `Tree.to_bytes`, for `Tree.load`.

    It is a sequence of its branches, depth first. While it is open, its file may be replaced by a
    save or removed, but not written in place.
    """

    def __init__(self, source: FilePath | Bytes) -> None:
        free = owned(lib.bough_snapshot_free)
        if isinstance(source, Bytes):
            data = bytes(source)  # which cannot change after the check
            pointer = call(lib.bough_snapshot_open_memory, data, len(data), then=free)
            super().__init__(keeping(pointer, data))
        elif isinstance(source, str | os.PathLike):
            super().__init__(call(lib.bough_snapshot_open, c_path(source), then=free))
        else:
            raise wrong_type("a snapshot", "a path or bytes", source)

    @property
    def info(self) -> SnapshotInfo:
        """What it holds."""
        info: SnapshotInfo = self._call(lib.bough_snapshot_get_info, then=_read_info)
        return info

    def __len__(self) -> int:
        return int(self._call(lib.bough_snapshot_get_info).n_branches)

    def _index(self, index: int) -> int:
        try:
            return range(len(self))[integer(index, "the index")]
        except IndexError:
            raise IndexError(f"the snapshot has {len(self)} branches, and no {index}") from None

    def __getitem__(self, index: int) -> SavedBranch:
        index = self._index(index)
        branch = self._call(lib.bough_snapshot_get_branch, index)
        return read_struct(
            SavedBranch,
            branch,
            parent=branch.parent if branch.depth else None,
            sampling=read_struct(Sampling, self._call(lib.bough_snapshot_get_sampling, index)),
            metrics=read_struct(Metrics, self._call(lib.bough_snapshot_get_metrics, index)),
        )

    def tokens(self, index: int, first: int = 0) -> list[int]:
        """A branch's tokens, from the `first` on."""
        args = (self._index(index), first)
        return list(self._call(lib.bough_snapshot_get_tokens, *args, then=read_list))

    def text(self, index: int, first: int = 0, *, control: bool = False) -> str:
        """A branch's text, from the `first` token on."""
        cursor = ffi.new("bough_text_cursor *", [integer(first, "first")])
        args = (self._index(index), cursor, text_flags(True, control))
        return str(self._call(lib.bough_snapshot_get_text, *args, then=read_text))

    def draw(self) -> drawing.Drawing:
        """A picture of its branches, to print or to show in a notebook."""
        return drawing.draw_snapshot(self)

    def _repr_html_(self) -> str | None:
        return None if self.closed else self.draw()._repr_html_()
