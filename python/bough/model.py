"""Models and their tokens."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeAlias

from ._calls import call
from ._convert import (
    FilePath,
    Tokens,
    c_options,
    flag,
    int32_array,
    integer,
    read_bytes,
    read_struct,
    take_list,
    utf8,
)
from ._native import lib
from ._resource import Resource, owned
from .hub import Hub, pull

Pooling: TypeAlias = Literal["none", "mean", "first", "last", "rank"]


@dataclass(frozen=True, slots=True)
class ModelInfo:
    """A model's shape; `bough_model_info` in the header."""

    architecture: str
    n_vocab: int
    n_context: int
    n_layers: int
    n_parameters: int
    has_chat_template: bool
    input_width: int
    n_sections: int
    generates: bool
    pooling: Pooling
    fingerprint: int


class Model(Resource):
    """Weights and a tokeniser, which any number of trees and threads may share.

    `name` is a GGUF file, a folder of safetensors or "owner/repo[:quant]" on the hub. `gpu_layers`
    of -1 puts all on a GPU, if there is one. With `vocab_only` it can tokenise and no more.
    """

    path: Path
    """The GGUF file that was loaded."""

    def __init__(
        self,
        name: FilePath,
        *,
        gpu_layers: int = -1,
        vocab_only: bool = False,
        hub: Hub | None = None,
    ) -> None:
        options = c_options(
            lib.bough_model_options_init, gpu_layers=gpu_layers, vocab_only=vocab_only
        )
        self._name, self._hub, self.path = name, hub, pull(name, hub)
        free = owned(lib.bough_model_free)
        super().__init__(call(lib.bough_model_load, bytes(self.path), options, then=free))

    def __repr__(self) -> str:
        return f"<bough.Model {self._name!s}{' (closed)' if self.closed else ''}>"

    def _share(self) -> "Model":
        """A hold of its own, which outlasts this one's `close`."""
        other = Model._adopt(self._pointer)
        other._name, other._hub, other.path = self._name, self._hub, self.path
        return other

    @property
    def info(self) -> ModelInfo:
        """Its shape."""
        info: ModelInfo = call(
            lib.bough_model_get_info, self._pointer, then=lambda c: read_struct(ModelInfo, c)
        )
        return info

    def tokenize(
        self, text: str, *, bos: bool = False, continues: bool = False, control: bool = False
    ) -> list[int]:
        """The tokens of a text.

        `bos` starts with that token if the model asks for one. With `continues` the text goes on
        from earlier text, so no space is added. Only with `control` do "<|im_end|>" and its like
        become control tokens, so leave it off for users' text.
        """
        flags = (
            flag(lib.BOUGH_TOKENIZE_BOS, bos)
            | flag(lib.BOUGH_TOKENIZE_CONTINUE, continues)
            | flag(lib.BOUGH_TOKENIZE_CONTROL, control)
        )
        data = utf8(text, "the text")
        return list(call(lib.bough_tokenize, self._pointer, data, len(data), flags, then=take_list))

    def detokenize(self, tokens: Tokens, *, control: bool = False) -> str:
        """The tokens' bytes as text. Control tokens give none, unless `control` spells them out."""
        _ = self._pointer
        ids = int32_array(tokens, "the tokens").tolist()
        pieces = (self.token_bytes(token) for token in ids if control or not self.is_control(token))
        return b"".join(pieces).decode(errors="replace")

    def token_bytes(self, token: int) -> bytes:
        """What a token stands for, which need not be whole characters."""
        return bytes(call(lib.bough_token_get_bytes, self._pointer, token, then=read_bytes))

    def is_end(self, token: int) -> bool:
        """Whether the token ends generation."""
        return bool(lib.bough_token_is_end(self._pointer, integer(token, "the token")))

    def is_control(self, token: int) -> bool:
        """Whether the token stands for no text."""
        return bool(lib.bough_token_is_control(self._pointer, integer(token, "the token")))
