"""Conversations, laid out with a model's Jinja template."""

import inspect
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Literal, TypeAlias

from ._calls import call
from ._convert import (
    c_json,
    c_options,
    c_tokens,
    expect,
    handed_over,
    listed,
    read_enum,
    read_string,
    take_text,
    utf8,
    wrong_type,
)
from ._native import CData, ffi, lib
from ._resource import Resource, owned
from .grammar import PydanticClass, schema_of
from .model import Model
from .segments import Image, Prompt, Segment, c_segments, read_segment

Messages: TypeAlias = str | Sequence[Mapping[str, Any]]
"""Messages as OpenAI's clients send them. A text alone is one message from the user."""

Tool: TypeAlias = Mapping[str, Any] | PydanticClass
"""As in OpenAI's API, or a pydantic class: its name, its docstring and its fields."""

ChatEnd: TypeAlias = Literal["reply", "closed", "open"]


def _describe(tool: Tool) -> Mapping[str, Any]:
    if isinstance(tool, Mapping):
        return tool
    if not (inspect.isclass(tool) and hasattr(tool, "model_json_schema")):
        raise wrong_type("a tool", "a dict or a pydantic class", tool)
    parameters = schema_of(tool)
    function = {"name": tool.__name__, "description": parameters.pop("description", "")}
    parameters.pop("title", None)
    return {"type": "function", "function": function | {"parameters": parameters}}


def c_tools(tools: Iterable[Tool] | None) -> CData | None:
    described = [] if tools is None else [_describe(tool) for tool in listed(tools, "the tools")]
    return c_json(described, "the tools") if described else None


def _c_messages(messages: Messages, n_images: int) -> CData:
    if isinstance(messages, str):
        parts = [*[{"type": "image"}] * n_images, {"type": "text", "text": messages}]
        messages = [{"role": "user", "content": parts if n_images else messages}]
    return c_json(listed(messages, "the messages"), "the messages")


def _c_options(
    tools: Iterable[Tool] | None, variables: Mapping[str, Any] | None, **more: object
) -> CData:
    return c_options(
        lib.bough_chat_options_init,
        tools=c_tools(tools),
        variables=None if variables is None else c_json(variables, "the variables"),
        **more,
    )


class Template(Resource):
    """A chat template: the model's own, or `source`. Without a model it can only `render`."""

    def __init__(self, model: Model | None, source: str | None = None) -> None:
        pointer = Model._pointer_of(model, "the model", optional=True)
        text = None if source is None else utf8(source, "the template")
        args = (ffi.NULL, 0) if text is None else (text, len(text))
        self._n_vocab = model.info.n_vocab if model else 0
        free = owned(lib.bough_template_free)
        super().__init__(call(lib.bough_template_create, pointer, *args, then=free))

    @property
    def source(self) -> str:
        """Its text; of several variants, the one that is used with tools."""
        pointer = self._pointer
        return read_string(call(lib.bough_template_get_info, pointer).source)

    @property
    def takes_tools(self) -> bool:
        """Whether it shows tools itself. Otherwise they are written out in a generic form."""
        return bool(call(lib.bough_template_get_info, self._pointer).takes_tools)

    def lay_out(
        self,
        messages: Messages,
        *,
        tools: Iterable[Tool] | None = None,
        images: Iterable[Image] = (),
        variables: Mapping[str, Any] | None = None,
        end: ChatEnd = "reply",
        continues: bool = False,
    ) -> Prompt:
        """The prompt for a conversation. Text in it never becomes a control token.

        Each of the `images` takes the place of a part of the type "image", or goes before a text
        alone. `variables` reach the template, as in {"enable_thinking": False}. It ends where the
        "reply" starts, "closed" after the last message, or "open" at the end of that one's text.
        With `continues` it starts by closing a reply that a branch holds already.
        """
        pictures = [expect(image, Image, "each image") for image in listed(images, "the images")]
        streams = [c_segments(picture.segments) for picture in pictures]
        attachments = ffi.new("bough_attachment[]", [(0, *each) for each in streams])
        options = _c_options(
            tools,
            variables,
            attachments=attachments,
            n_attachments=len(attachments),
            end=end,
            continues=continues,
        )

        def take(stream: CData, _: int) -> list[Segment]:
            stream = handed_over(stream)
            segments = [read_segment(stream[0])]
            for picture in pictures:
                segments += picture.segments
                segments.append(read_segment(stream[len(segments)]))
            return segments

        pointer, text = self._pointer, _c_messages(messages, len(pictures))
        segments = call(lib.bough_template_lay_out, pointer, text, options, then=take)
        last = c_tokens(segments[-1])
        reasoning = lib.bough_template_find_reasoning(pointer, last, len(last))
        return Prompt(tuple(segments), read_enum("bough_reasoning", reasoning))

    def render(
        self,
        messages: Messages,
        *,
        tools: Iterable[Tool] | None = None,
        variables: Mapping[str, Any] | None = None,
        end: ChatEnd = "reply",
        continues: bool = False,
    ) -> str:
        """The same as text, to look at. Tokenising it would let users write control tokens."""
        options = _c_options(tools, variables, end=end, continues=continues)
        text = _c_messages(messages, 0)
        return str(call(lib.bough_template_render, self._pointer, text, options, then=take_text))
