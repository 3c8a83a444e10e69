"""JSON Schemas, regular expressions and GBNF, and matching text or tokens against them."""

import copy
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._calls import call
from ._convert import (
    Bytes,
    Tokens,
    c_enum,
    c_options,
    c_strings,
    c_tokens,
    count,
    expect,
    flag,
    int32_array,
    json_text,
    keeping,
    listed,
    raw_bytes,
    read_bytes,
    utf8,
    wrong_type,
)
from ._native import CData, ffi, lib
from ._resource import ExclusiveResource, Resource, owned
from .errors import NoTokenError
from .model import Model


class PydanticClass(Protocol):
    """A subclass of pydantic's BaseModel, or anything else that gives its schema in that way."""

    def model_json_schema(self) -> dict[str, Any]: ...


def schema_of(kind: PydanticClass) -> dict[str, Any]:
    """pydantic ignores unknown keys unless told otherwise, so the model need not write any."""
    schema = copy.deepcopy(kind.model_json_schema())
    for part in [schema, *schema.get("$defs", {}).values()]:
        if "properties" in part:
            part.setdefault("additionalProperties", False)
    return schema


@dataclass(frozen=True)
class Source:
    """A grammar that is not compiled yet, and so needs no model and can be pickled.

    With any `triggers` (regular expressions) or `trigger_tokens` it is lazy: text is free until one
    fires, and held to the grammar from that one's start or, with `after_trigger`, from its end.
    `max_work` and `max_memory` replace the library's limits.
    """

    _kind: ClassVar[str]

    source: Any
    _: KW_ONLY
    triggers: str | Sequence[str] = ()
    trigger_tokens: Sequence[int] = ()
    after_trigger: bool = False
    max_work: int | None = None
    max_memory: int | None = None

    def _text(self) -> bytes:
        return utf8(self.source, "the grammar")

    def _options(self, **more: object) -> CData:
        patterns, n_patterns = c_strings(self.triggers, "triggers")
        tokens = c_tokens(self.trigger_tokens, "trigger_tokens")
        return c_options(
            lib.bough_grammar_options_init,
            trigger_patterns=patterns,
            n_trigger_patterns=n_patterns,
            trigger_tokens=tokens,
            n_trigger_tokens=len(tokens),
            after_trigger=self.after_trigger,
            max_work=self.max_work,
            max_memory=self.max_memory,
            **more,
        )


@dataclass(frozen=True)
class GBNF(Source):
    """A GBNF grammar, which starts at the rule `root`. `Source` has the options."""

    _kind = "gbnf"
    source: str


@dataclass(frozen=True)
class Regex(Source):
    """A regular expression in ECMAScript's syntax, for the whole text. `Source` has the options."""

    _kind = "regex"
    source: str


@dataclass(frozen=True)
class Schema(Source):
    """A JSON Schema: a pydantic class, a dict or JSON text. `Source` has more options.

    A keyword that cannot be enforced is refused or, if `lenient`, logged and left out. At most
    `max_blanks` come in a row between JSON's tokens.
    """

    _kind = "schema"
    source: PydanticClass | Mapping[str, Any] | str
    _: KW_ONLY
    lenient: bool = False
    max_blanks: int = 20

    def _text(self) -> bytes:
        if isinstance(self.source, str):
            return self.source.encode()
        if isinstance(self.source, Mapping):
            return json_text(self.source).encode()
        if not hasattr(self.source, "model_json_schema"):
            raise wrong_type("a schema", "a pydantic class, a dict or JSON text", self.source)
        return json_text(schema_of(self.source)).encode()

    def _options(self, **more: object) -> CData:
        return super()._options(lenient=self.lenient, max_blanks=self.max_blanks)


Format: TypeAlias = Schema | Regex | GBNF | PydanticClass | Mapping[str, Any]
"""A grammar's source. A pydantic class or a dict stands for `Schema` of it."""


def as_source(value: Format) -> Source:
    if isinstance(value, Schema | Regex | GBNF):
        return value
    if isinstance(value, Mapping) or hasattr(value, "model_json_schema"):
        return Schema(value)
    wanted = "a pydantic class, a dict, Schema(...), Regex(...) or GBNF(...)"
    raise wrong_type("a grammar", wanted, value)


class Vocabulary(Resource):
    """Another runtime's tokens, for grammars without a model. Token i stands for `tokens[i]`.

    Those in `control` stand for no text, and those in `end` end generation.
    """

    def __init__(self, tokens: Iterable[Bytes], *, control: Tokens = (), end: Tokens = ()) -> None:
        pieces = [raw_bytes(piece, "each token") for piece in listed(tokens, "the tokens")]
        controls = {count(i, "a control token", len(pieces) - 1) for i in _ids(control)}
        ends = {count(i, "an end token", len(pieces) - 1) for i in _ids(end)}
        buffers = [ffi.from_buffer(piece) for piece in pieces]
        flags = [
            flag(lib.BOUGH_TOKEN_CONTROL, i in controls) | flag(lib.BOUGH_TOKEN_END, i in ends)
            for i in range(len(pieces))
        ]
        entries = list(zip(buffers, map(len, pieces), flags, strict=True))
        self._n_vocab = len(pieces)
        free = owned(lib.bough_vocab_free)
        super().__init__(call(lib.bough_vocab_create, entries, len(entries), then=free))


def _ids(tokens: Tokens) -> list[int]:
    return list(int32_array(tokens, "the tokens").tolist())


class Grammar(Resource):
    """A compiled grammar, whose masks all of its branches and matchers share.

    It is for a model's tokens or a `Vocabulary`; with neither, it matches bytes only.
    """

    def __init__(self, source: Format, vocabulary: Model | Vocabulary | None = None) -> None:
        if isinstance(vocabulary, Model):
            model = vocabulary._pointer
            vocab = keeping(call(lib.bough_model_get_vocab, model), model)
            self._n_vocab = vocabulary.info.n_vocab
        else:
            vocab = Vocabulary._pointer_of(vocabulary, "the vocabulary", optional=True)
            self._n_vocab = vocabulary._n_vocab if vocabulary else 0
        given = as_source(source)
        kind, text = c_enum("bough_grammar_kind", given._kind, "the kind"), given._text()
        args = (vocab, kind, text, len(text), given._options())
        super().__init__(call(lib.bough_grammar_compile, *args, then=owned(lib.bough_grammar_free)))

    def matches(self, text: str | Bytes) -> bool:
        """Whether the whole text is in the grammar."""
        with Matcher(self) as matcher:
            try:
                matcher.accept(text)
            except NoTokenError:
                return False
            return matcher.complete


class Matcher(ExclusiveResource):
    """A place in a grammar, at first its start. Whatever it has accepted can be completed."""

    def __init__(self, grammar: Grammar) -> None:
        self._n_vocab = expect(grammar, Grammar, "the grammar")._n_vocab
        free = owned(lib.bough_matcher_free)
        super().__init__(call(lib.bough_matcher_create, grammar._pointer, then=free))

    def fork(self) -> "Matcher":
        """A second matcher at the same place."""
        other = Matcher.__new__(Matcher)
        pointer = self._call(lib.bough_matcher_fork, then=owned(lib.bough_matcher_free))
        ExclusiveResource.__init__(other, pointer)
        other._n_vocab = self._n_vocab
        return other

    def mask(self) -> NDArray[np.bool_]:
        """For each token, whether it may come next."""
        words = np.empty((self._n_vocab + 31) // 32, "<u4")
        self._call(lib.bough_matcher_get_mask, ffi.from_buffer("uint32_t[]", words), len(words))
        bits = np.unpackbits(words.view(np.uint8), count=self._n_vocab, bitorder="little")
        return bits.view(np.bool_)

    def allows(self, token: int) -> bool:
        """One item of the mask, for much less than the whole."""
        return bool(self._call(lib.bough_matcher_allows, token))

    def accept(self, more: int | str | Bytes) -> None:
        """Moves past a token, text or bytes. NoTokenError leaves it where it was."""
        if isinstance(more, str | Bytes):
            data = more.encode() if isinstance(more, str) else bytes(more)
            self._call(lib.bough_matcher_accept_bytes, data, len(data))
        else:
            self._call(lib.bough_matcher_accept, more)

    @property
    def complete(self) -> bool:
        """Whether the text may end here."""
        return bool(self._hold(lib.bough_matcher_is_complete))

    @property
    def waiting(self) -> bool:
        """Whether a lazy grammar still waits for its trigger."""
        return bool(self._hold(lib.bough_matcher_is_waiting))

    def forced_bytes(self, limit: int = 4096) -> bytes:
        """The bytes that every continuation starts with. They may end inside a character."""
        room = ffi.new("char[]", count(limit, "limit"))
        return read_bytes(room, self._call(lib.bough_matcher_get_forced_bytes, room, len(room)))


def compiled(grammar: Grammar | Format | None, model: Model) -> CData:
    if grammar is None:
        return ffi.NULL
    return (grammar if isinstance(grammar, Grammar) else Grammar(grammar, model))._pointer
