"""Replies with reasoning and calls of tools: the grammar for them, and reading them."""

import json
import secrets
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from ._calls import call
from ._convert import (
    Bytes,
    Tokens,
    c_options,
    expect,
    int32_array,
    keeping,
    read_string,
    read_struct,
    read_text,
)
from ._native import CData, ffi, lib
from ._resource import ExclusiveResource, Resource, owned
from .chat import Template, Tool, c_tools
from .grammar import Format, Grammar, as_source
from .segments import Reasoning


@dataclass(frozen=True, slots=True)
class Delta:
    """More of a reply. A "call" begins with its tool's whole name, and `call` is its index."""

    kind: Literal["content", "reasoning", "call", "arguments"]
    call: int
    text: str


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A call of a tool. Its `arguments` are JSON, unless the reply was cut off in them."""

    name: str
    arguments: str
    complete: bool
    id: str = field(default_factory=lambda: f"call_{secrets.token_hex(8)}", compare=False)

    def result(self, content: object) -> dict[str, Any]:
        """The message that answers this call. What is not a text is written as JSON."""
        text = content if isinstance(content, str) else json.dumps(content, ensure_ascii=False)
        return {"role": "tool", "tool_call_id": self.id, "content": text}


@dataclass(frozen=True, slots=True)
class Reply:
    """A reply in its three parts."""

    reasoning: str
    content: str
    calls: list[ToolCall]

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's message for the conversation, with the calls that are complete."""
        message: dict[str, Any] = {"role": "assistant", "content": self.content}
        if self.reasoning:
            message["reasoning_content"] = self.reasoning
        for made in self.calls:
            if made.complete:
                function = {"name": made.name, "arguments": made.arguments}
                entry = {"id": made.id, "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(entry)
        return message


class ReplyForm(Resource):
    """What replies may be like, in the markup of a template's model. Any branches may share one.

    `tools` are those that the prompt shows, and `tool_name` is for the `tool_choice` "named".
    `format` holds the content to a grammar. `reasoning` is the prompt's.
    """

    def __init__(
        self,
        template: Template,
        *,
        tools: Iterable[Tool] | None = None,
        tool_choice: Literal["auto", "none", "required", "named"] = "auto",
        tool_name: str | None = None,
        max_calls: int = 16,
        format: Format | None = None,
        reasoning: Reasoning = "optional",
    ) -> None:
        content: dict[str, object] = {}
        if format is not None:
            source = as_source(format)
            text = source._text()
            content = {"format": ffi.new("char[]", text), "n_format_bytes": len(text)}
            content |= {"format_kind": source._kind, "grammar_options": source._options()}
        options = c_options(
            lib.bough_reply_form_options_init,
            tools=c_tools(tools),
            tool_choice=tool_choice,
            tool_name=tool_name,
            max_calls=max_calls,
            reasoning=reasoning,
            **content,
        )
        self._n_vocab = expect(template, Template, "the template")._n_vocab
        free = owned(lib.bough_reply_form_free)
        super().__init__(call(lib.bough_reply_form_create, template._pointer, options, then=free))

    @property
    def grammar(self) -> Grammar | None:
        """The grammar for a branch that is to reply; None if it needs none."""
        form = self._pointer
        lent = lib.bough_reply_form_get_grammar(form)
        if not lent:
            return None
        grammar = Grammar._adopt(keeping(lent, form))
        grammar._n_vocab = self._n_vocab
        return grammar

    def parse(self, reply: Tokens | str) -> Reply:
        """Splits a whole reply. Give its tokens, since some models' markers have no text."""
        with ReplyParser(self) as parser:
            for more in [reply] if isinstance(reply, str) else int32_array(reply, "the reply"):
                parser.feed(more)
            parser.finish()
            return parser.reply


def _read_deltas(deltas: CData, n: int) -> list[Delta]:
    each = (deltas[i] for i in range(n))
    return [read_struct(Delta, delta, text=read_text(delta.text, delta.n_bytes)) for delta in each]


def _read_parts(parts: CData) -> Reply:
    calls = [
        ToolCall(read_string(c.name), read_text(c.arguments, c.n_argument_bytes), c.complete)
        for c in (parts.calls[i] for i in range(parts.n_calls))
    ]
    reasoning = read_text(parts.reasoning, parts.n_reasoning_bytes)
    return Reply(reasoning, read_text(parts.content, parts.n_content_bytes), calls)


class ReplyParser(ExclusiveResource):
    """Splits one reply into its parts as it comes."""

    def __init__(self, form: ReplyForm) -> None:
        pointer, free = ReplyForm._pointer_of(form, "the form"), owned(lib.bough_reply_free)
        super().__init__(call(lib.bough_reply_create, pointer, then=free))

    def feed(self, more: int | str | Bytes) -> list[Delta]:
        """Reads a token, text or bytes, and gives what has become certain."""
        if not isinstance(more, str | Bytes):
            return list(self._call(lib.bough_reply_feed_token, more, then=_read_deltas))
        data = more.encode() if isinstance(more, str) else bytes(more)
        return list(self._call(lib.bough_reply_feed, data, len(data), then=_read_deltas))

    def finish(self) -> list[Delta]:
        """Ends the reply, and gives what was held back."""
        return list(self._call(lib.bough_reply_finish, then=_read_deltas))

    @property
    def reply(self) -> Reply:
        """The deltas so far, joined."""
        reply: Reply = self._call(lib.bough_reply_get_parts, then=_read_parts)
        return reply
