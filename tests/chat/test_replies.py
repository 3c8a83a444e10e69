"""Whatever a reply's grammar allows is read as calls and content that `jsonschema` finds valid."""

import json
import os
import string

import pytest
from replies import read_replies, tool
from schemas import Oracle

SEED = int(os.environ.get("BOUGH_TEST_SEED", "1")) % 2**31


def record(**properties):
    return {"type": "object", "properties": properties, "required": list(properties)[:2]}


ITEM = {"$ref": "#/$defs/item"}
SCHEMAS = {
    "sow": record(bed={"type": "integer", "minimum": 1, "maximum": 9}, note={"type": "string"}),
    "sow_rows": record(rows={"type": "array", "items": ITEM, "minItems": 1})
    | {"$defs": {"item": record(depth={"type": "number", "multipleOf": 0.5}, next=ITEM)}},
    "tag": record(tag=ITEM, kind={"enum": ["pot", None, 3]}, extra={"type": "object"})
    | {"$defs": {"item": {"type": "string", "pattern": "^(?!x)[a-z]{3}$"}}},
    "either": {"oneOf": [record(a={"type": "boolean"}), record(b={"not": record(a=True)})]},
    "rest": {"type": "object", "properties": {}},
}
SCHEMAS["sow_rows"]["$defs"]["item"]["required"] = ["depth"]
TOOLS = [tool(name, schema) for name, schema in SCHEMAS.items()]

NAME, ARGUMENTS = "{{ c.function.name }}", "{{ c.function.arguments | tojson }}"
STYLES = {
    "generic": ("", "<tool_call>", '[{"name": "'),
    "bare": (f'{{"name": "{NAME}", "parameters": {ARGUMENTS}}}', "", '{"name": "'),
    "brackets": (f"[CALL]{NAME}[CALL_ID]{{{{ c.id }}}}[ARGS]{ARGUMENTS}", "[CALL]", ""),
}
PIECES = [
    *string.ascii_lowercase,
    *string.digits,
    *'{}[]":,' * 3,
    *" \n\\<>.-_éCA",
    *["<think>", "</think>"] * 8,
    *["</tool_call>", "[ARGS]", "[CALL_ID]", '", "parameters": ', "true"],
    *SCHEMAS,
]


def template(call):
    return (
        "{# <think> #}{{ tools | tojson }}{% for m in messages %}<|{{ m.role }}|>{{ m.content }}"
        f"{{% for c in m.tool_calls or [] %}}{call}{{% endfor %}}<|end|>{{% endfor %}}"
    )


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("mode", ["auto", "required", "format"])
def test_drawn_replies_are_valid(style, mode):
    call, marker, lead = STYLES[style]
    opener = marker + lead
    answer = {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]}
    response = read_replies(
        template(call),
        TOOLS,
        required=mode == "required",
        format=json.dumps(answer) if mode == "format" else None,
        pieces=PIECES
        + [opener] * 4
        + [f"{opener}{name}{end}" for name in SCHEMAS for end in ("", '"')],
        n_random=150,
        seed=SEED,
    )
    assert response.error == ""
    oracles = {name: Oracle(schema | {"type": "object"}) for name, schema in SCHEMAS.items()}
    for reply in response.replies:
        assert all(oracles[name].is_valid(arguments) for name, arguments in reply.calls), reply
        assert len(reply.calls) <= 3, reply
        if mode == "required":
            assert reply.calls and reply.content == "", reply
        elif mode == "format":
            assert reply.content == "" if reply.calls else Oracle(answer).is_valid(reply.content)
        else:
            assert f'{opener}sow"' not in reply.content, reply
            assert not marker or marker not in reply.content, reply
    assert {name for reply in response.replies for name, _ in reply.calls} == set(SCHEMAS)
    assert any(reply.reasoning for reply in response.replies)
