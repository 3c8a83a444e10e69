"""Bodies that are broken, of the wrong types, or meant for other servers."""

import copy
import json
import os
import random

import pytest
from serving import CHAT, COMP, EMBED, HELLO, RERANK, TOOLS, named

SHARED = {"model": "m", "n": 1, "max_tokens": 1, "max_completion_tokens": 1, "n_predict": 1}
SHARED |= {"temperature": 0.5, "top_p": 0.5, "top_k": 5, "min_p": 0.5, "typical_p": 0.5, "seed": 1}
SHARED |= {"frequency_penalty": 0.5, "presence_penalty": 0.5, "repetition_penalty": 1.5}
SHARED |= {"repeat_last_n": 5, "ignore_eos": False, "stop": ["x"], "logit_bias": {"5": 1.5}}
SHARED |= {"stream": False, "stream_options": {"include_usage": True}}
SEARCH = {"method": "beam", "width": 2, "unit": "line", "answer": "a", "budget_tokens": 2}
SEARCH |= {"budget_seconds": 9.5, "length_penalty": 0.5, "stop_early": True, "confidence": True}
SEARCH |= {"prune_margin": 0.5, "prune_after": 1, "diversity": 0.5, "max_children": 2}
SEARCH |= {"exploration": 0.5, "no_rollouts": True, "resample_below": 0.5}
CALL = {"id": "a", "type": "function", "function": {"name": "open_vent", "arguments": "{}"}}
TURNS = [
    {"role": "user", "content": [{"type": "text", "text": "Hi"}], "name": "Ann"},
    {"role": "assistant", "tool_calls": [CALL], "reasoning_content": "Hm"},
    {"role": "tool", "tool_call_id": "a", "content": "ok"},
]
ALLOWED = {
    "type": "allowed_tools",
    "allowed_tools": {"mode": "auto", "tools": [named("open_vent")]},
}
FORMAT = {"type": "json_schema", "json_schema": {"schema": {"enum": [1, 2]}}}
SHORT = {"prompt": "Hi", "max_tokens": 1}
GOOD = [
    (COMP, SHARED | {"prompt": [[5]], "echo": True, "logprobs": 1, "skip_special_tokens": True}),
    (COMP, SHORT | {"search": SEARCH, "regex": "a+", "add_special_tokens": True}),
    (COMP, SHORT | {"structured_outputs": {"choice": ["a"]}, "logit_bias": [[5, 1.5]]}),
    (CHAT, SHARED | {"messages": HELLO, "logprobs": True, "top_logprobs": 1}),
    (CHAT, {"messages": TURNS, "max_tokens": 1, "tools": TOOLS[1:], "tool_choice": ALLOWED}),
    (
        CHAT,
        {"messages": HELLO, "max_tokens": 1, "response_format": FORMAT, "reasoning_effort": "low"}
        | {"chat_template_kwargs": {}, "parallel_tool_calls": True, "enable_thinking": True}
        | {"add_generation_prompt": True, "continue_final_message": False},
    ),
    (EMBED, {"input": ["a"], "dimensions": 2, "encoding_format": "float", "truncate": True}),
    (RERANK, {"query": "a", "documents": [{"text": "b"}], "top_n": 1, "return_documents": True}),
]
ODD = [None, True, -1, 0, 2**63 - 1, -(2**63), 1.5, 1e308, "", "\0", "é" * 700, "%s%n"]
ODD += [[], [None], [[]], ["a", 1], [{}], {}, {"type": None}, {"\u00e9" * 200: {"": []}}]


def places(value, path=()):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else []
    )
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


def with_value(body, place, value):
    body = holder = copy.deepcopy(body)
    for key in place[:-1]:
        holder = holder[key]
    holder[place[-1]] = value
    return body


@pytest.mark.parametrize(("path", "body"), GOOD)
def test_a_wrong_type_in_each_field_is_named(server, path, body):
    server.ask(path, body)
    for key, value in body.items():
        wrong = "wrong" if isinstance(value, int | float) else 1.5
        assert server.error(400, path, body | {key: wrong})["param"] == key


@pytest.mark.parametrize(("path", "body"), GOOD)
def test_odd_values_anywhere_get_200_or_400(server, path, body):
    seed = int(os.environ.get("BOUGH_TEST_SEED", 1))
    print("seed", seed)
    draw = random.Random(seed)
    for place in places(body):
        for value in draw.sample(ODD, 3):
            if place[0] in ("max_tokens", "max_completion_tokens") and value in (None, 2**63 - 1):
                continue  # is good, and takes long
            reply = server.send(path, with_value(body, place, value))
            assert reply.status in (200, 400), (place, value, reply.body)
            if reply.status == 400:
                assert json.loads(reply.body)["error"]["param"], (place, value, reply.body)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "empty"),
        (b'{"prompt": "Hi",\n "n": }', "line 2, column 7"),
        (b"[]", "JSON object"),
        (b'{"prompt": "\xff"}', "0xff"),
        (b'{"prompt": "\\ud800"}', "Unicode"),
        (b'{"prompt": "Hi", "temperature": NaN}', "NaN"),
        (b'{"prompt": "Hi"} {}', "end of file"),
        (b'{"prompt": "Hi", "seed": 99999999999999999999}', "a number past 64 bits"),
        (b"[" * 100000, "depth"),
    ],
    ids=range(9),
)
def test_broken_json(server, body, cause):
    assert cause in server.error(400, COMP, body)["message"]


def test_a_body_as_an_editor_saves_it(server):
    server.ask(COMP, b'\xef\xbb\xbf{\r\n"prompt": "a\\u0000b",\r\n"max_tokens": 1}\r\n\r\n')


def test_missing_fields(server):
    for path, key in (COMP, "prompt"), (CHAT, "messages"), (EMBED, "input"), (RERANK, "query"):
        error = server.error(400, path, {})
        assert (error["param"], error["code"]) == (key, "missing_required_parameter")


@pytest.mark.parametrize(
    ("path", "key", "neutral", "other"),
    [
        (COMP, "best_of", 1, 3),
        (COMP, "suffix", "", "end"),
        (COMP, "tools", [], TOOLS),
        (COMP, "mirostat", 0, 2),
        (COMP, "dry_multiplier", 0.0, 0.8),
        (COMP, "min_tokens", 0, 5),
        (COMP, "cache_salt", None, "mine"),
        (CHAT, "thinking_budget_tokens", -1, 100),
        (CHAT, "thinking_token_budget", None, 100),
        (CHAT, "echo", False, True),
        (CHAT, "modalities", ["text"], ["text", "audio"]),
        (CHAT, "audio", None, {"voice": "ash"}),
        (CHAT, "functions", [], [{"name": "f"}]),
        (CHAT, "web_search_options", None, {}),
        (CHAT, "skip_special_tokens", True, False),
    ],
)
def test_an_unsupported_field_passes_only_if_it_changes_nothing(server, path, key, neutral, other):
    assert "not supported" in server.refusal(path, key, **{key: other})
    (server.complete if path == COMP else server.chat)(max_tokens=1, **{key: neutral})


def test_harmless_and_unknown_fields_pass(server):
    nulls = dict.fromkeys(["n", "stop", "tools", "tool_choice", "response_format", "logit_bias"])
    server.chat(max_tokens=1, user="u", metadata={"a": "b"}, store=True, made_up=1, **nulls)
