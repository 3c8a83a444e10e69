"""Chat templates in Python's jinja2, set up as transformers has it, and in bough."""

import datetime
import functools
import json
import os
import random
import subprocess
from pathlib import Path

import jinja2.ext
import jinja2.sandbox
from program import BOUGH

REPLY, CLOSED, OPEN = range(3)


class Generation(jinja2.ext.Extension):
    tags = {"generation"}  # noqa: RUF012

    def parse(self, parser):
        next(parser.stream)
        body = parser.parse_statements(("name:endgeneration",), drop_needle=True)
        return jinja2.nodes.CallBlock(self.call_method("text"), [], [], body)

    def text(self, caller):
        return caller()


def raise_exception(message):
    raise jinja2.TemplateError(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    style = {"indent": indent, "separators": separators, "sort_keys": sort_keys}
    return json.dumps(value, ensure_ascii=ensure_ascii, **style)


ENVIRONMENT = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = tojson
ENVIRONMENT.globals["raise_exception"] = raise_exception
ENVIRONMENT.globals["strftime_now"] = lambda format: datetime.datetime.now().strftime(format)
compiled = functools.cache(ENVIRONMENT.from_string)


def theirs(template, variables):
    """jinja2's text, or None if it fails."""
    try:
        return compiled(template).render(**variables)
    except Exception:
        return None


def ours(requests, model=None):
    """The answers of tests/chat/render.c, which says what a request holds."""
    command = [Path(BOUGH).parent / "tests" / "chat" / "render", *([model] if model else [])]
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    output = subprocess.run(
        command, input=lines.encode(), stdout=subprocess.PIPE, check=True
    ).stdout
    return [json.loads(line) for line in output.splitlines()]


def seeded(seed):
    seed = int(os.environ.get("BOUGH_TEST_SEED", seed))
    print("seed", seed)
    return random.Random(seed)


# ---- Conversations

WORDS = [
    "moss",
    " wall ",
    "\n",
    "\n\n",
    "é",
    "日本",
    "🌿",
    "'",
    '"',
    "\\",
    "<b>&",
    "{{ x }}",
    "\t",
    "7",
]
MARKUP = ["<think>", "</think>", "<tool_response>", "</tool_response>", "/no_think", "/think"]
PROPERTIES = {
    "city": {"type": "string", "description": 'Where, such as "Zürich".'},
    "days": {"type": "integer", "description": "How many.", "minimum": 1, "default": 3},
    "unit": {"type": "string", "description": "The scale.", "enum": ["°C", "°F"]},
    "gain": {"type": "number", "description": "A factor.", "maximum": 1e-7, "default": 0.1},
    "tags": {"type": "array", "description": "Labels.", "items": {"type": "string"}},
    "spot": {
        "type": "object",
        "description": "A place.",
        "properties": {"dry": {"type": "boolean", "description": "Is it?"}},
        "required": ["dry"],
    },
}
ARGUMENTS = {"city": "Zü\n'", "days": 2, "gain": 1e22, "tags": ["a", None], "spot": {"dry": True}}


def random_text(rng, words=WORDS + MARKUP):
    return "".join(rng.choices(words, k=rng.randint(1, 5)))


def some_of(rng, mapping):
    return dict(rng.sample(list(mapping.items()), rng.randint(0, 4)))


def random_tools(rng):
    tools = []
    for name in ["get_weather", "open_vent"][: rng.randint(1, 2)]:
        properties = some_of(rng, PROPERTIES)
        schema = {"type": "object", "properties": properties, "required": [*properties][:1]}
        function = {"name": name, "description": random_text(rng, WORDS), "parameters": schema}
        tools.append({"type": "function", "function": function})
    return tools


def random_calls(rng, tools, max_calls):
    """A message with calls, and their results."""
    calls, results = [], []
    for _ in range(rng.randint(1, max_calls)):
        name, call_id = rng.choice(tools)["function"]["name"], f"c{rng.getrandbits(32):08x}"
        function = {"name": name, "arguments": some_of(rng, ARGUMENTS)}
        calls.append({"id": call_id, "type": "function", "function": function})
        result = {"role": "tool", "tool_call_id": call_id, "name": name}
        results.append(result | {"content": random_text(rng)})
    return [{"role": "assistant", "content": "", "tool_calls": calls}, *results]


def random_messages(rng, tools=None, n_turns=None, max_calls=2):
    """Turns in the order that templates insist on, of which the last is the user's or a tool's."""
    messages = [{"role": "system", "content": random_text(rng)}] * rng.randint(0, 1)
    for turn in range(n_turns or rng.randint(1, 3)):
        if turn:
            messages.append({"role": "assistant", "content": random_text(rng)})
            if rng.random() < 0.3:
                messages[-1] |= dict.fromkeys(["thinking", "reasoning_content"], random_text(rng))
        messages.append({"role": "user", "content": random_text(rng)})
        if tools and rng.random() < 0.6:
            messages += random_calls(rng, tools, max_calls)
    return messages


def context(messages, tools=None, end=REPLY, **variables):
    """What transformers gives a template."""
    given = {"messages": messages, "tools": tools, "documents": None}
    return given | {"add_generation_prompt": end == REPLY} | variables
