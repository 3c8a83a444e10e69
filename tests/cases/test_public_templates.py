"""Real models' chat templates, beside Python's jinja2."""

import json
import os
import time
from pathlib import Path

import pytest
from program import ROOT
from templates import (
    CLOSED,
    REPLY,
    context,
    ours,
    random_messages,
    random_text,
    random_tools,
    seeded,
    theirs,
)

CASES = Path(os.environ.get("BOUGH_CASES", ROOT.parent / "shared" / "cases"))
PATHS = sorted(CASES.glob("templates/*.jinja"))
# The last two are for firefunction, which is given its tools as text.
TOKENS = {"bos_token": "<s>", "eos_token": "</s>", "functions": "[]", "datetime": "today"}

pytestmark = pytest.mark.skipif(not PATHS, reason=f"{CASES}/templates is absent")


@pytest.fixture(params=PATHS, ids=lambda path: path.stem)
def template(request):
    return request.param.read_text("utf-8")


def unsettle(rng, message):
    """Other forms that a message comes in."""
    if "tool_calls" in message:
        for call in message["tool_calls"] if rng.random() < 0.5 else []:
            call["function"]["arguments"] = json.dumps(call["function"]["arguments"])
        message["content"] = rng.choice([None, random_text(rng)])
    elif rng.random() < 0.7:
        parts = [{"type": "text", "text": message["content"]}, {"type": "image"}]
        message["content"] = rng.choices(parts, k=rng.randint(1, 3))
    else:
        message["role"] = rng.choice(["developer", "system", "assistant"])


def random_context(rng):
    tools = random_tools(rng) if rng.random() < 0.6 else None
    messages = random_messages(rng, tools)
    if rng.random() < 0.3:
        messages.append({"role": "assistant", "content": random_text(rng)})
    rate = rng.choice([0, 0, 0.3, 1])
    for message in messages:
        if rng.random() < rate:
            unsettle(rng, message)
    switches = dict.fromkeys(
        ["enable_thinking", "thinking"][: rng.randint(0, 2)], rng.random() < 0.5
    )
    return context(messages, tools, rng.choice([REPLY, CLOSED]), **TOKENS, **switches)


def test_the_interpreter_gives_the_same_text_and_fails_alike(template):
    rng = seeded(1)
    contexts = [random_context(rng) for _ in range(200)]
    answers = ours({"template": template, "variables": variables} for variables in contexts)
    for variables, answer in zip(contexts, answers, strict=True):
        assert answer.get("text") == theirs(template, variables), (answer.get("error"), variables)
    assert sum("text" in answer for answer in answers) >= 10


def test_a_plain_conversation_reaches_the_template_unchanged(template):
    rng = seeded(2)
    conversations = [random_messages(rng) for _ in range(20)]
    requests = [{"template": template, "messages": m, "variables": TOKENS} for m in conversations]
    for messages, answer in zip(conversations, ours(requests), strict=True):
        expected = theirs(template, context(messages, **TOKENS))
        if expected and messages[0]["content"].strip() in expected:
            assert answer.get("text") == expected, answer.get("error")


def test_every_template_shows_tools_calls_and_results(template):
    function = {
        "name": "open_vent",
        "description": "Lets air in.",
        "parameters": {"type": "object"},
    }
    function["parameters"]["properties"] = {"side": {"type": "string", "description": "Which."}}
    call = {"name": "open_vent", "arguments": '{"side": "northern"}'}
    messages = [
        {"role": "system", "content": [{"type": "text", "text": "Be brief."}]},
        {"role": "user", "content": "It is hot."},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "call_1", "function": call}]},
        {"role": "tool", "tool_call_id": "call_1", "content": "It creaks."},
    ]
    tools = [{"type": "function", "function": function}]
    request = {"template": template, "messages": messages, "tools": tools, "variables": TOKENS}
    (answer,) = ours([request])
    assert "error" not in answer
    for words in ["Lets air in.", "It is hot.", "northern", "It creaks."]:
        assert words in answer["text"]


def test_a_long_conversation_is_not_refused(template):
    rng = seeded(3)
    tools = random_tools(rng)
    messages = random_messages(rng, tools, n_turns=900)
    started = time.monotonic()
    (answer,) = ours(
        [{"template": template, "messages": messages, "tools": tools, "variables": TOKENS}]
    )
    print(f"{len(messages)} messages: {time.monotonic() - started:.2f} s")
    assert "error" not in answer
