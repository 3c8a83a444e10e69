"""Reduced vocabularies: lists of the tokens that are kept, for the `vocab_map` of a tree."""

from dataclasses import dataclass

from ._calls import call
from ._convert import (
    Bytes,
    FilePath,
    Tokens,
    c_path,
    c_tokens,
    flag,
    raw_bytes,
    read_struct,
    take_list,
)
from ._native import lib
from ._resource import ExclusiveResource, owned
from .model import Model


def vocab_map_options(vocab_map: Tokens | None) -> dict[str, object]:
    if vocab_map is None:
        return {}
    tokens = c_tokens(vocab_map, "vocab_map")
    return {"vocab_map": tokens, "n_kept": len(tokens)}


def load_vocab_map(path: FilePath) -> list[int]:
    """Reads a safetensors file as TensorRT Edge-LLM writes it, or a folder that has one."""
    return list(call(lib.bough_vocab_map_load, c_path(path), then=take_list))


def save_vocab_map(path: FilePath, vocab_map: Tokens) -> None:
    """Writes such a file, by rename."""
    tokens = c_tokens(vocab_map, "vocab_map")
    call(lib.bough_vocab_map_save, c_path(path), tokens, len(tokens))


@dataclass(frozen=True, slots=True)
class Coverage:
    """How much of a corpus a map keeps; `bough_coverage` in the header."""

    n_tokens: int
    n_covered: int
    n_distinct: int
    n_distinct_covered: int
    n_unspelt: int


class Corpus(ExclusiveResource):
    """Counts the tokens of texts of any length, to make a map of the commonest."""

    def __init__(self, model: Model) -> None:
        pointer, free = Model._pointer_of(model, "the model"), owned(lib.bough_corpus_free)
        super().__init__(call(lib.bough_corpus_create, pointer, then=free))

    def add(self, text: str | Bytes, *, more: bool = False) -> None:
        """Adds a text or, with `more`, a part of one that the next call goes on with."""
        data = text.encode() if isinstance(text, str) else raw_bytes(text, "the text")
        self._call(lib.bough_corpus_add, data, len(data), flag(lib.BOUGH_CORPUS_MORE, more))

    def keep(self, token: int) -> None:
        """Puts a token in every map. The end tokens and what spells any text are there already."""
        self._call(lib.bough_corpus_keep, token)

    def make_map(self, n_kept: int) -> list[int]:
        """An ascending map of so many tokens."""
        return list(
            self._call(lib.bough_corpus_make_map, n_kept, then=lambda c: take_list(c, n_kept))
        )

    def coverage(self, vocab_map: Tokens) -> Coverage:
        """How much of this corpus a map covers."""
        tokens = c_tokens(vocab_map, "vocab_map")
        return read_struct(Coverage, self._call(lib.bough_corpus_get_coverage, tokens, len(tokens)))
