"""Embedding texts, and ranking documents for a query."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ._calls import Poll, call
from ._convert import (
    Floats,
    Tokens,
    c_array,
    c_floats,
    c_options,
    c_tokens,
    flag,
    listed,
    read_struct,
    take_list,
    utf8,
)
from ._native import CData, ffi, lib
from ._resource import ExclusiveResource, owned
from .model import Model, Pooling
from .snapshot import CacheType

Input: TypeAlias = str | Tokens
"""A text, which always stays text, or tokens."""


@dataclass(frozen=True, slots=True)
class EncoderInfo:
    """An encoder's sizes; `bough_encoder_info` in the header. The pooling "rank" reranks."""

    pooling: Pooling
    width: int
    n_context: int
    n_microbatch: int
    n_sequences: int
    n_threads: int
    kernels: str


@dataclass(frozen=True, slots=True)
class Usage:
    """The tokens that the model read, special ones included, and how many inputs were cut."""

    n_tokens: int = 0
    n_truncated: int = 0


def _c_inputs(inputs: Iterable[Input], name: str) -> tuple[CData, int]:
    fields = []
    for each in listed(inputs, name):
        if isinstance(each, str):
            data = each.encode()
            fields.append({"text": ffi.new("char[]", data), "n": len(data)})
        else:
            tokens = c_tokens(each, "an input that is no text")
            fields.append({"tokens": tokens, "n": len(tokens)})
    return c_array("bough_input[]", fields)


class _Ranker(ExclusiveResource):
    usage = Usage()
    """What the last call read."""

    def _rerank(
        self, function: CData, query: Input, documents: Iterable[Input], truncate: bool
    ) -> Floats:
        first, _ = _c_inputs([query], "the query")
        rest, n = _c_inputs(documents, "the documents")
        scores, flags = np.empty(n, np.float32), flag(lib.BOUGH_ENCODE_TRUNCATE, truncate)
        usage = self._call(function, first, rest, n, flags, c_floats(scores))
        self.usage = read_struct(Usage, usage)
        return scores


class Encoder(_Ranker):
    """Embeds with an embedding model, or reranks with a cross-encoder, many inputs to a pass.

    The options are those of `bough_encoder_options` in the header; None takes the default there.
    """

    def __init__(
        self,
        model: Model,
        *,
        pooling: Pooling | None = None,
        n_context: int | None = None,
        n_microbatch: int | None = None,
        n_sequences: int | None = None,
        n_threads: int | None = None,
        kernels: str = "auto",
        should_abort: Callable[[], object] | None = None,
    ) -> None:
        pointer, poll = Model._pointer_of(model, "the model"), Poll(should_abort)
        options = c_options(
            lib.bough_encoder_options_init,
            pooling=pooling,
            n_context=n_context,
            n_microbatch=n_microbatch,
            n_sequences=n_sequences,
            n_threads=n_threads,
            kernels=kernels,
            **poll.options,
        )
        free = owned(lib.bough_encoder_free)
        super().__init__(call(lib.bough_encoder_create, pointer, options, then=free), poll)

    @property
    def info(self) -> EncoderInfo:
        """Its sizes."""
        return read_struct(EncoderInfo, self._call(lib.bough_encoder_get_info))

    def embed(
        self, inputs: Iterable[Input], *, truncate: bool = False, normalize: bool = True
    ) -> Floats:
        """[inputs, width], as unit vectors if `normalize`. A long input needs `truncate`."""
        array, n = _c_inputs(inputs, "the inputs")
        vectors = np.empty((n, self.info.width), np.float32)
        flags = flag(lib.BOUGH_ENCODE_TRUNCATE, truncate)
        flags |= flag(lib.BOUGH_ENCODE_UNSCALED, not normalize)
        usage = self._call(lib.bough_encoder_embed, array, n, flags, c_floats(vectors))
        self.usage = read_struct(Usage, usage)
        return vectors

    def tokenize(self, text: str) -> list[int]:
        """The tokens that `embed` would read for a text, however many."""
        data = utf8(text, "the text")
        return list(self._call(lib.bough_encoder_tokenize, data, len(data), then=take_list))

    def rerank(self, query: Input, documents: Iterable[Input], *, truncate: bool = False) -> Floats:
        """Each document's raw score for the query. Higher is better."""
        return self._rerank(lib.bough_encoder_rerank, query, documents, truncate)


class Judge(_Ranker):
    """Reranks with a generative model: the query is read once, and each document is a fork.

    The prompt is `instructions`, the query, the document and `question`; None takes the library's.
    The other options are for its own `Tree`, whose cells bound one prompt.
    """

    def __init__(
        self,
        model: Model,
        *,
        instructions: str | None = None,
        question: str | None = None,
        yes: str | None = None,
        no: str | None = None,
        n_cells: int | None = None,
        n_sequences: int | None = None,
        n_threads: int | None = None,
        cache_type: CacheType = "f16",
        kernels: str = "auto",
        should_abort: Callable[[], object] | None = None,
    ) -> None:
        pointer, poll = Model._pointer_of(model, "the model"), Poll(should_abort)
        tree_options = c_options(
            lib.bough_tree_options_init,
            n_cells=n_cells,
            n_sequences=n_sequences,
            n_threads=n_threads,
            cache_type=cache_type,
            kernels=kernels,
            **poll.options,
        )
        options = c_options(
            lib.bough_judge_options_init,
            instructions=instructions,
            question=question,
            yes=yes,
            no=no,
            tree_options=tree_options,
        )
        free = owned(lib.bough_judge_free)
        super().__init__(call(lib.bough_judge_create, pointer, options, then=free), poll)

    def rerank(self, query: str, documents: Iterable[Input], *, truncate: bool = False) -> Floats:
        """For each document, the logit of yes less that of no."""
        return self._rerank(lib.bough_judge_rerank, query, documents, truncate)
