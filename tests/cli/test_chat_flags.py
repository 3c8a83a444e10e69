"""--chat-template and --thinking."""

import json

import pytest
from program import bough, refusal, strict_json

TEMPLATE = """\
{% for message in messages %}
<|im_start|>{{ message.content }}
{% endfor %}
{% if enable_thinking is defined %}
{{ 'Think it over.' if enable_thinking else 'No.' }}
{% endif %}
"""


@pytest.fixture
def template(tmp_path):
    path = tmp_path / "chat.jinja"
    path.write_text(TEMPLATE)
    return path


@pytest.fixture
def reply(quick_model):
    def run(*args):
        shared = ["-m", quick_model, "-t", 1, "--json", "--temp", 0, "--max-tokens", 2]
        result = strict_json(bough("run", *shared, *args).stdout)
        return result["prompt_tokens"], result["branches"]

    return run


@pytest.mark.parametrize(
    ("word", "end"), [("auto", ""), ("on", "Think it over.\n"), ("off", "No.\n")]
)
def test_a_template_and_its_switch_give_the_prompt(reply, template, word, end):
    template.write_bytes(b"\xef\xbb\xbf" + TEMPLATE.replace("\n", "\r\n").encode())
    chat = reply("--chat-template", template, "--thinking", word, "--system", "a", "b")
    assert chat == reply("--raw", f"<|im_start|>a\n<|im_start|>b\n{end}")


def test_every_command_lays_out_a_turn_as_run_does(toy, template):
    chat = [*toy, "--chat-template", template, "--system", "a\r\nb", "--json", "c"]
    counts = [
        strict_json(bough(*command, *chat, *more).stdout)[field]
        for command, more, field in [
            (["run"], ["--max-tokens", 1], "prompt_tokens"),
            (["score"], ["d"], "prompt_tokens"),
            (["bench", "constrained"], ["--biases", 1, "--steps", 1], "prefix"),
        ]
    ]
    assert counts == [len("<a\nb\n<c\n")] * 3  # each byte is a token, and so is <|im_start|>


def test_a_broken_template_is_refused_before_the_model_is_looked_for(template):
    template.write_text("a\n{% if %}")
    message = refusal("run", "-m", "x", "--chat-template", template, "hi")
    assert str(template) in message and "line 2" in message
    assert "cannot read" in refusal("run", "-m", "x", "--chat-template", f"{template}.no", "hi")
    assert "--thinking" in refusal("run", "-m", "x", "--raw", "--thinking", "on", "hi")


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("{{ raise_exception('No ' + messages[0].role) }}", "line 1: No user"),
        ("{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}", "too deeply"),
        ("", "gives no tokens"),
    ],
)
def test_a_template_that_fails_says_why(quick_model, template, text, words):
    template.write_text(text)
    assert words in refusal("run", "-m", quick_model, "--chat-template", template, "hi")


def test_a_line_of_messages_may_have_parts(quick_model):
    contents = ["hi", [{"type": "text", "text": "hi"}]]
    lines = "".join(
        json.dumps({"messages": [{"role": "user", "content": c}]}) + "\n" for c in contents
    )
    args = ["-m", quick_model, "-t", 1, "--max-tokens", 1, "--input", "-"]
    plain, parts = map(strict_json, bough("run", *args, stdin=lines.encode()).stdout.splitlines())
    assert plain["prompt_tokens"] == parts["prompt_tokens"] > 30
