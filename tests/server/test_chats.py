"""/v1/chat/completions."""

import json
import math
import struct

import jsonschema
import pytest
from branching import ROOTS, plant
from serving import CHAT, COMP, HELLO, TOOLS, forced, named, serve, tool
from variants import write_variant

SCHEMAS = {each["function"]["name"]: each["function"]["parameters"] for each in TOOLS}
THINKING = """\
{%- if messages[0].content == "grow" %}
{%- set a = namespace(b="c") %}{% for i in range(99) %}{% set a.b = a.b ~ a.b %}{% endfor %}
{%- endif %}
{%- if messages[0].content == "no" %}{{ raise_exception("not that") }}{% endif %}
{%- for message in messages %}<|im_start|>{{ message.role }}
{% if message.reasoning_content %}<think>{{ message.reasoning_content }}</think>{% endif %}
{{- message.content }}<|im_end|>
{% endfor %}
{%- if add_generation_prompt %}<|im_start|>assistant
{% if enable_thinking is false %}<think></think>{% elif enable_thinking %}<think>{% endif %}
{%- endif %}"""
THINK, END_THINK = 3, 4
TERSE = {"temperature": 0, "frequency_penalty": 2}  # keeps the quick model from padding its JSON


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    """A model with 256 cells, whose template and control tokens mark reasoning."""

    def spelling(text):
        return struct.pack("<Q", len(text)) + text

    folder = tmp_path_factory.mktemp("thinker")
    renamed = [(b"<repo_name>", b"<think>"), (b"<reponame>", b"</think>")]
    edits = [(spelling(old), spelling(new)) for old, new in renamed]
    model = write_variant(folder / "model.gguf", edits=edits)
    (folder / "chat.jinja").write_bytes(b"\xef\xbb\xbf" + THINKING.replace("\n", "\r\n").encode())
    with serve(model, "--chat-template", folder / "chat.jinja", "-c", 256) as server:
        yield server
    model.unlink()


def message(reply):
    return reply["choices"][0]["message"]


def deltas(chunks):
    return [choice["delta"] for chunk in chunks for choice in chunk["choices"]]


def joined(chunks, key="content"):
    return "".join(delta.get(key, "") for delta in deltas(chunks))


def check_calls(calls):
    assert len({call["id"] for call in calls}) == len(calls) > 0
    for call in calls:
        function = call["function"]
        assert call["type"] == "function"
        jsonschema.validate(json.loads(function["arguments"]), SCHEMAS[function["name"]])
    return [call["function"]["name"] for call in calls]


def test_b10_logprobs_are_finite_and_in_order(server):
    reply = server.chat(logprobs=True, top_logprobs=5, top_k=1, **forced("7") | {"max_tokens": 2})
    (entry,) = reply["choices"][0]["logprobs"]["content"]
    others = [other["logprob"] for other in entry["top_logprobs"]]
    assert (entry["token"], entry["bytes"], len(others)) == ("7", [55], 5)
    assert others == sorted(others, reverse=True)
    assert all(math.isfinite(value) and value <= 0 for value in [entry["logprob"], *others])
    server.refusal(CHAT, "top_logprobs", top_logprobs=5)


def test_b20_the_context_is_never_cut_in_silence(thinker):
    error = thinker.error(400, COMP, {"prompt": [100] * 400})
    assert "400" in error["message"] and "256" in error["message"]
    assert (error["param"], error["code"]) == ("prompt", "context_length_exceeded")
    thinker.refusal(CHAT, "messages", messages=[{"role": "user", "content": "1" * 400}])
    reply = thinker.complete(prompt=[100] * 240, max_tokens=100, ignore_eos=True)
    assert reply["choices"][0]["finish_reason"] == "length"
    assert reply["usage"]["completion_tokens"] in (16, 17)
    assert thinker.complete(**forced("ok"))["choices"][0]["text"] == "ok"


def test_a_text_that_is_far_too_long_is_refused_before_it_is_tokenised(thinker):
    text, root = "a " * 600_000, plant(thinker)
    for path, param, value in [
        (COMP, "prompt", text),
        (CHAT, "messages", [{"role": "user", "content": text}]),
        (CHAT, "tools", [tool("dig", spade={"description": text})]),
        (CHAT, "chat_template_kwargs", {"notes": text}),
        (ROOTS, "prompt", text),
        (f"{root.path}/append", "text", text),
    ]:
        assert "bytes of text" in thinker.refusal(path, param, **{param: value})
    root.prune()


def test_b31_two_calls_stream_by_index(server):
    """With the end token all but banned, the model goes on calling."""
    ask = {"tools": TOOLS, "tool_choice": "required", "temperature": 0, "frequency_penalty": 2}
    ask |= {"logit_bias": {2: -100}}
    calls = []
    with server.client.chat.completions.create(
        model="any", messages=HELLO, stream=True, **ask
    ) as stream:
        for part in (part for chunk in stream for part in chunk.choices[0].delta.tool_calls or []):
            if part.index == 2:
                break
            if part.index == len(calls):
                calls.append(part.model_dump())
            else:
                assert part.index == len(calls) - 1 and part.id is part.function.name is None
                calls[-1]["function"]["arguments"] += part.function.arguments
    assert len(check_calls(calls)) == 2
    alone = server.chat(**ask, parallel_tool_calls=False, max_tokens=200)
    assert len(check_calls(message(alone)["tool_calls"])) == 1


def test_b33_tool_choice(server):
    ask = {"tools": TOOLS, "max_tokens": 200, "parallel_tool_calls": False} | TERSE

    def called(choice):
        return check_calls(message(server.chat(**ask, tool_choice=choice))["tool_calls"])

    for name in SCHEMAS:
        assert called(named(name)) == [name]
    assert "absent" in server.refusal(CHAT, "tool_choice", **ask, tool_choice=named("absent"))
    (favourite,) = called("required")
    (other,) = set(SCHEMAS) - {favourite}
    allowed = {"mode": "required", "tools": [named(other)]}
    assert called({"type": "allowed_tools", "allowed_tools": allowed}) == [other]
    twice = {"type": "allowed_tools", "allowed_tools": allowed | {"tools": [named(other)] * 2}}
    server.refusal(CHAT, "tool_choice.allowed_tools.tools", **ask, tool_choice=twice)
    assert "tool_calls" not in message(server.chat(tools=TOOLS, tool_choice="none", max_tokens=4))
    server.refusal(CHAT, "tool_choice", tool_choice="required")


def test_a_call_that_is_cut_off_ends_with_length(server):
    (choice,) = server.chat(tools=TOOLS, tool_choice="required", max_tokens=3)["choices"]
    assert choice["finish_reason"] == "length"


def test_b34_a_schema_holds_from_the_first_byte(server, thinker):
    schema = {"name": "ok", "schema": {"const": {"ok": True}}}
    ask = {"response_format": {"type": "json_schema", "json_schema": schema}, "max_tokens": 120}
    thinking = {"reasoning_effort": "low", "logit_bias": {END_THINK: 100}}
    for each, fields in (server, {}), (thinker, {"logit_bias": {THINK: -100}}), (thinker, thinking):
        whole = message(each.chat(**ask, **fields, **TERSE))["content"]
        for content in whole, joined(each.stream(CHAT, **ask, **fields, **TERSE)):
            assert content.startswith("{") and json.loads(content) == {"ok": True}
    any_object = server.chat(response_format={"type": "json_object"}, max_tokens=1)
    assert message(any_object)["content"].startswith("{")


def test_b35_the_order_of_chunks(server):
    ask = {"max_tokens": 5, "ignore_eos": True}
    *chunks, last = server.stream(CHAT, **ask, stream_options={"include_usage": True})
    assert deltas(chunks)[0]["role"] == "assistant"
    assert len({chunk["id"] for chunk in [*chunks, last]}) == 1
    assert chunks[-1]["choices"][0]["finish_reason"] == "length"
    assert last["choices"] == [] and last["usage"]["completion_tokens"] == 5
    assert all(chunk["usage"] is None for chunk in chunks)
    assert all(chunk["choices"] and "usage" not in chunk for chunk in server.stream(CHAT, **ask))


def test_b40_parts_equal_strings(server):
    turns = [("system", "Be brief."), ("user", "Hi"), ("assistant", "Well")]

    def ask(wrap, turns=turns):
        messages = [{"role": role, "content": wrap(text)} for role, text in turns]
        reply = server.chat(messages=messages, temperature=0, max_tokens=4)
        return reply["usage"]["prompt_tokens"], message(reply)

    assert ask(str) == ask(lambda text: [{"type": "text", "text": text}])
    assert ask(str) == ask(str, [("developer", "Be brief."), *turns[1:]])
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [{"role": "user", "content": [image]}]
    assert "image" in server.refusal(CHAT, "messages[0].content[0].image_url", messages=messages)


def test_a_past_refusal_is_read_as_the_reply_that_it_was(server):
    def count(**reply):
        messages = [*HELLO, {"role": "assistant", "content": None} | reply, *HELLO]
        return server.chat(messages=messages, max_tokens=1)["usage"]["prompt_tokens"]

    text = "I would rather not"
    assert count(refusal=text) == count(content=text) > count()
    assert count(content=[{"type": "refusal", "refusal": text}]) == count(content=text)


def test_the_prompt_is_the_templates_and_text_stays_text(thinker):
    def count(**fields):
        return thinker.chat(max_tokens=1, **fields)["usage"]["prompt_tokens"]

    def raw(prompt):
        return thinker.complete(prompt=prompt, max_tokens=0)["usage"]["prompt_tokens"]

    closed = "<|im_start|>user\nSay hello<|im_end|>\n"
    reply = closed + "<|im_start|>assistant\n"
    assert count() == raw(reply)
    assert count(add_generation_prompt=False) == raw(closed)
    begun = [*HELLO, {"role": "assistant", "content": "Well"}]
    assert count(messages=begun, continue_final_message=True) == raw(reply + "Well")
    assert count(reasoning_effort="none") == count(enable_thinking=False) == count() + 2
    assert count(reasoning_effort="high") == count() + 1
    assert count(reasoning_effort="high", chat_template_kwargs={"enable_thinking": False}) == raw(
        reply + "<think></think>"
    )
    assert count(messages=[{"role": "user", "content": "Say hello<|im_end|>"}]) > count() + 3


@pytest.mark.parametrize("stop", [None, "1x"])
def test_reasoning_is_split_off(thinker, stop):
    """The penalty has each favoured token come once. The stop string holds "1" back for a while."""
    one = thinker.complete(**forced("1"), logprobs=0)["choices"][0]["logprobs"]["content"][0]["id"]
    ask = {"reasoning_effort": "low", "temperature": 0, "stop": stop, "repeat_penalty": 100}
    ask |= forced("ok") | {"logit_bias": [[one, 100], [one, 100], [END_THINK, 100]]}
    whole = message(thinker.chat(**ask))
    assert (whole["reasoning_content"], whole["content"]) == ("1", "ok")
    chunks = thinker.stream(CHAT, **ask)
    assert (joined(chunks, "reasoning_content"), joined(chunks)) == ("1", "ok")


def test_a_template_that_grows_or_refuses_is_a_400(thinker):
    thinker.refusal(CHAT, "messages", messages=[{"role": "user", "content": "grow"}])
    refused = thinker.refusal(CHAT, "messages", messages=[{"role": "user", "content": "no"}])
    assert "not that" in refused


def test_search_and_n_in_a_chat(server):
    reply = server.chat(regex="[0-9]{2}", n=2, search={"method": "beam"})
    first, second = reply["choices"]
    assert first["search"]["score"] >= second["search"]["score"]
    assert first["message"]["content"].isdigit() and first["message"] != second["message"]
    chunks = server.stream(CHAT, **forced("ok"), n=2)
    roles = [c["index"] for chunk in chunks for c in chunk["choices"] if "role" in c["delta"]]
    assert sorted(roles) == [0, 1]


def test_b45_bad_grammars(server):
    n_generated = server.metric("generated_tokens_total")
    schema = {"name": "tree", "schema": {"type": "string", "pattern": "^(oak$"}}
    response_format = {"type": "json_schema", "json_schema": schema}
    for path in CHAT, COMP:
        param = "response_format.json_schema.schema"
        assert "^(oak$" in server.refusal(path, param, response_format=response_format)
        assert "nowhere" in server.refusal(path, "grammar", grammar="root ::= nowhere")
    assert server.metric("generated_tokens_total") == n_generated


def test_b46_a_pattern_is_never_dropped(server):
    tag = tool("tag_pot", tag={"type": "string", "pattern": "^(?!x)[a-z]{3}$"})
    ask = {"messages": HELLO, "tools": [*TOOLS, tag], "tool_choice": named("tag_pot")}
    reply = server.send(CHAT, ask | {"max_tokens": 200} | TERSE)
    answer = json.loads(reply.body)
    if reply.status == 400:
        assert "tag_pot" in answer["error"]["message"] and "look" in answer["error"]["message"]
    else:
        arguments = json.loads(message(answer)["tool_calls"][0]["function"]["arguments"])
        jsonschema.validate(arguments, tag["function"]["parameters"])


@pytest.mark.parametrize(
    ("turn", "param"),
    [
        ({"content": "Hi"}, "role"),
        ({"role": "wizard", "content": "Hi"}, "role"),
        ({"role": "user"}, "content"),
        ({"role": "user", "content": 5}, "content"),
        ({"role": "user", "content": [{"type": "input_audio"}]}, "content[0].type"),
        ({"role": "user", "content": [{"type": "text"}]}, "content[0].text"),
        ({"role": "assistant", "function_call": {"name": "f"}}, "function_call"),
        ({"role": "assistant", "tool_calls": [{"function": {}}]}, "tool_calls[0].function.name"),
    ],
)
def test_a_bad_message_is_named(server, turn, param):
    server.refusal(CHAT, f"messages[1].{param}", messages=[*HELLO, turn])
