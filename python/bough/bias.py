"""Logit bias, also for the logits of another runtime."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ._calls import call
from ._convert import (
    Floats,
    Integers,
    Tokens,
    c_floats_in_place,
    c_options,
    integer,
    listed,
    read_array,
    real,
)
from ._native import CData, ffi, lib
from ._resource import ExclusiveResource, Resource, owned
from .vocab_map import vocab_map_options

BiasEntries: TypeAlias = Mapping[int, float] | Iterable[tuple[int, float]]
"""What to add to tokens' logits. Minus infinity bans, and a repeated token's values add up."""


def c_entries(entries: BiasEntries) -> CData:
    pairs = entries.items() if isinstance(entries, Mapping) else listed(entries, "the bias")
    checked = [(integer(token, "a biased token"), real(value, "a bias")) for token, value in pairs]
    return ffi.new("bough_bias_entry[]", checked)


class Bias(Resource):
    """One slot's bias in a `BiasBatch`. A branch takes a plain dict instead."""

    def __init__(self, entries: BiasEntries, n_vocab: int) -> None:
        array, free = c_entries(entries), owned(lib.bough_bias_free)
        super().__init__(call(lib.bough_bias_create, array, len(array), n_vocab, then=free))


@dataclass(frozen=True, slots=True, eq=False)
class BiasCSR:
    """A copy of a batch's buffers: slot i has the entries from `offsets[i]` to `offsets[i + 1]`."""

    row_length: int
    offsets: Integers
    indices: Integers
    values: Floats
    n_rebuilds: int


def _read_csr(csr: CData) -> BiasCSR:
    offsets = read_array(csr.offsets, csr.n_slots + 1, np.int32)
    indices = read_array(csr.indices, int(offsets[-1]), np.int32)
    values = read_array(csr.values, len(indices), np.float32)
    return BiasCSR(csr.row_length, offsets, indices, values, csr.n_rebuilds)


class BiasBatch(ExclusiveResource):
    """The biases of up to `max_slots` sequences, to add to any runtime's logits.

    With a `vocab_map`, logit i of a row is that of token `vocab_map[i]`. Biases stay in full ids.
    """

    def __init__(
        self,
        n_vocab: int,
        max_slots: int,
        *,
        max_entries: int | None = None,
        vocab_map: Tokens | None = None,
    ) -> None:
        options = c_options(
            lib.bough_bias_batch_options_init,
            n_vocab=n_vocab,
            max_slots=max_slots,
            max_entries=max_entries,
            **vocab_map_options(vocab_map),
        )
        free = owned(lib.bough_bias_batch_free)
        super().__init__(call(lib.bough_bias_batch_create, options, then=free))

    def set(self, biases: Iterable[Bias | None]) -> None:
        """Says what each slot has now. Nothing is rebuilt if that is what it had."""
        given = listed(biases, "the biases")
        pointers = [Bias._pointer_of(bias, "each bias", optional=True) for bias in given]
        self._call(lib.bough_bias_batch_set, pointers, len(pointers))

    def apply(self, logits: Floats, *, first_slot: int = 0) -> None:
        """Adds the biases in place, to [slots, row] or [slots, rows per slot, row] of float32."""
        values = c_floats_in_place(logits, "the logits")
        row_length = self._call(lib.bough_bias_batch_get_csr, then=lambda csr: csr.row_length)
        if logits.ndim not in (2, 3) or logits.shape[-1] != row_length:
            raise ValueError(f"the logits must be [slots, ..., {row_length}], not {logits.shape}")
        rows_per_slot = logits.shape[1] if logits.ndim == 3 else 1
        n_rows = len(values) // row_length
        self._call(lib.bough_bias_batch_apply, values, n_rows, rows_per_slot, first_slot)

    @property
    def csr(self) -> BiasCSR:
        """What it holds."""
        csr: BiasCSR = self._call(lib.bough_bias_batch_get_csr, then=_read_csr)
        return csr
