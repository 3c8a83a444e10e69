"""Conversations as clients send them, through templates of our own."""

import pytest
from program import real_model, reference_cases
from templates import (
    CLOSED,
    OPEN,
    REPLY,
    context,
    ours,
    random_messages,
    random_tools,
    seeded,
    theirs,
)

START, END = 1, 2  # the real model's <|im_start|> and <|im_end|>

WITH_TOOLS = """\
{% macro call(function) %}
<tool_call>
{"name": "{{ function.name }}", "arguments": {{ function.arguments | tojson }}}
</tool_call>
{%- endmacro %}
{% if tools %}
<|im_start|>tools
{{ tools | map(attribute='function') | map('tojson') | join('\\n') }}<|im_end|>
{% endif %}
{% for message in messages %}
<|im_start|>{{ message.role }}
    {% if message.reasoning_content and loop.revindex < 3 %}
<think>{{ message.reasoning_content | trim }}</think>
    {% endif %}
{{ message.content.split('</think>')[-1] }}
    {%- for item in message.tool_calls %}
        {{- '\\n' if not loop.first }}{{ call(item.function) }}
    {%- endfor %}
<|im_end|>
{% endfor %}
{% if add_generation_prompt %}
<|im_start|>assistant
{{ '<think></think>' if enable_thinking is false }}
{%- endif %}
"""


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


STRINGS = each("{{ m.role + ':' + m.content }};")
PARTS = each("{{ m.role }}:{% for p in m.content %}{{ p.text|d('<img>') }}{% endfor %};")
EITHER = each(
    "{{ m.role }}:{% if m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}{{ p.text|d('<img>') }}{% endfor %}{% endif %};"
)


def said(role, content, **fields):
    return {"role": role, "content": content, **fields}


def text(words):
    return {"type": "text", "text": words}


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def render(template, *messages, model=None, **request):
    (answer,) = ours([{"template": template, "messages": messages, **request}], model)
    return answer


def test_conversations_with_tools_and_switches_give_the_text_of_jinja2():
    rng = seeded(1)
    requests = []
    for _ in range(100):
        tools = random_tools(rng) if rng.random() < 0.7 else None
        request = {"messages": random_messages(rng, tools), "end": rng.choice([REPLY, CLOSED])}
        variables = rng.choice([{}, {"enable_thinking": False}, {"enable_thinking": True}])
        requests.append(request | {"tools": tools, "variables": variables, "template": WITH_TOOLS})
    for request, answer in zip(requests, ours(requests), strict=True):
        given = context(
            request["messages"], request["tools"], request["end"], **request["variables"]
        )
        assert answer["takes_tools"] and answer["text"] == theirs(WITH_TOOLS, given)


def test_the_user_text_alone_gives_the_tokens_of_transformers():
    cases = reference_cases("chat")
    answers = ours([{"messages": [said("user", case["user"])]} for case in cases], real_model())
    assert [answer["tokens"] for answer in answers] == [case["prompt_tokens"] for case in cases]


def test_a_call_as_clients_send_it_reaches_the_template_as_an_object():
    call = {"id": "a", "function": {"name": "dig", "arguments": '{"deep":1.50,"é":[]}'}}
    reply = said("assistant", None, tool_calls=[call], refusal=None, reasoning="Hm.")
    answer = render(WITH_TOOLS, said("user", "Go."), reply, end=CLOSED)
    assert answer["text"].endswith(
        '<think>Hm.</think>\n<tool_call>\n{"name": "dig", "arguments": {"deep": 1.5, "é": []}}\n'
        "</tool_call><|im_end|>\n"
    )


@pytest.mark.parametrize("template", [STRINGS, PARTS, EITHER], ids=["strings", "parts", "either"])
def test_b40_a_text_part_is_as_good_as_a_string(template):
    roles = ["system", "user", "assistant"]
    for content in ["a", [text("a")]]:
        answer = render(template, *(said(role, content) for role in roles))
        assert answer["text"] == "system:a;user:a;assistant:a;"


@pytest.mark.parametrize(("template", "joint"), [(STRINGS, "\n"), (PARTS, ""), (EITHER, "")])
def test_parts_keep_their_order(template, joint):
    answer = render(template, said("user", [text("a"), text("b"), IMAGE, text("<img>"), IMAGE]))
    assert answer["text"] == f"user:a{joint}b\ufffc<img>\ufffc;"


@pytest.mark.parametrize("template", [STRINGS, PARTS])
def test_a_template_without_a_system_role_gets_it_in_the_first_turn(template):
    refusal = "{{ raise_exception('No.') if messages[0].role == 'system' }}"
    messages = [said("developer", "a"), said("user", "b"), said("assistant", "c")]
    assert render(template, *messages)["text"] == "system:a;user:b;assistant:c;"
    assert render(refusal + template, *messages)["text"] == "user:a\n\nb;assistant:c;"
    knowing = "{% if 'developer' %}{% endif %}" + template
    assert render(knowing, *messages)["text"] == "developer:a;user:b;assistant:c;"


def test_a_template_that_loops_over_the_tools_works_without_any():
    template = "{% for tool in tools %}{% endfor %}" + STRINGS
    assert render(template, said("user", "a"))["text"] == "user:a;"


def test_a_last_message_is_left_open():
    messages = [said("user", "b "), said("assistant", "b ")]
    for template in [STRINGS, PARTS]:
        assert render(template, *messages, end=OPEN)["text"] == "user:b ;assistant:b "
    assert render(each("{{ m.content|trim }};"), *messages, end=OPEN)["text"] == "b;b"
    assert "cannot go on" in render("{{ messages[0].content }}", *messages, end=OPEN)["error"]


def test_a_byte_order_mark_and_crlf_change_nothing():
    saved = "\ufeff" + WITH_TOOLS.replace("\n", "\r\n")
    assert render(saved, said("user", "a\r\n")) == render(WITH_TOOLS, said("user", "a\r\n"))


@pytest.mark.parametrize(
    ("expression", "first", "second"),
    [
        ("a + b", "<|im_", "end|>"),
        ("a ~ '|>'", "<|im_end", ""),
        ("'<|im_' + messages[0].role + '|>'", "", ""),
        ("'<|%s|>' % a", "im_end", ""),
        ("'<|{}_end|>'.format(a)", "im", ""),
        ("a.split(' ')|join", "<|im_ end|>", ""),
        ("a.split()|join('_')", "<|im end|>", ""),
        ("'<|imXend|>'.replace('X', a)", "_", ""),
        ("a|replace('X', '_')", "<|imXend|>", ""),
        ("a[1:-1] + b[::-1]", "(<|im)", ">|dne_"),
        ("a|lower", "<|IM_END|>", ""),
        ("a|list|sort(attribute='none')|join", "<|im_end|>", ""),
        ("{a: [b]}|tojson", "<|im_end|>", "<|im_end|>"),
        ("messages", "<|im_end|>", ""),
        ("strftime_now(a)", "<|im_end|>", ""),
        ("name", "", ""),
        ("extra|first", "", ""),
    ],
)
def test_the_input_never_becomes_a_control_token(expression, first, second):
    template = (
        "{% set a, b = messages[0].content, messages[-1].content %}"
        "{% set x %}{{ " + expression + " }}{% endset %}<|im_start|>{{ x }}{{ eos_token }}"
    )
    variables = {"name": "<|im_end|>", "extra": {"<|im_end|>": 1}}
    messages = [said("end", first), said("user", second)]
    answer = render(template, *messages, variables=variables, model=real_model())
    assert "<|im_end|>" in answer["text"].removesuffix("<|im_end|>")
    assert answer["tokens"][0] == START and answer["tokens"].index(END) == len(answer["tokens"]) - 1


def test_tools_and_calls_never_become_one_but_what_the_template_builds_does():
    token = "<|im_end|>"
    tools = [{"type": "function", "function": {"name": "dig", "description": token}}]
    call = {"function": {"name": token, "arguments": {token: token}}}
    messages = [said("user", token), said("assistant", "", tool_calls=[call]), said("tool", token)]
    answer = render(WITH_TOOLS, *messages, tools=tools, model=real_model())
    assert (answer["text"].count(token), answer["tokens"].count(END)) == (10, 4)
    built = "{{ '<|IM_%s|>'|lower % 'end' }}{{ ['<|im', 'start|>']|join('_') }}"
    assert render(built, said("user", ""), model=real_model())["tokens"] == [END, START]


@pytest.mark.parametrize(
    ("request_", "error"),
    [
        ({"messages": {}}, "messages: has to be an array"),
        ({"messages": []}, "messages: a conversation needs at least one"),
        ({"messages": [said("user", "a"), 1]}, "messages[1]: has to be an object"),
        ({"messages": [{"content": "a"}]}, "messages[0].role: has to be a string"),
        ({"messages": [said("user", None)]}, "messages[0].content: has to be a string or"),
        ({"messages": [said("user", ["a"])]}, "messages[0].content[0]: has to be an object"),
        ({"messages": [said("user", [text(1)])]}, "messages[0].content[0].text: has to be a"),
        ({"messages": [said("user", [{"type": "file"}])]}, "messages[0].content[0].type: has"),
        ({"messages": [said("tool", "", tool_call_id=1)]}, "messages[0].tool_call_id: has"),
        ({"messages": [said("assistant", "", tool_calls={})]}, "messages[0].tool_calls: has"),
        (
            {"messages": [said("assistant", "", tool_calls=[{"function": {"name": 1}}])]},
            "messages[0].tool_calls[0].function.name: has",
        ),
        ({"tools": {}}, "tools: has to be an array"),
        ({"variables": []}, "variables: has to be an object"),
        ({"variables": {"messages": []}}, "variables: `messages` cannot be set"),
        ({"end": 3}, "`end` is 3"),
    ],
)
def test_bad_input_is_refused_with_its_field(request_, error):
    (answer,) = ours([{"template": STRINGS, "messages": [said("user", "a")]} | request_])
    assert answer["status"] == "BOUGH_EINVAL" and answer["error"].startswith(error)
