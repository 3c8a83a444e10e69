"""The calls that real templates write, as jinja2 renders them, are read back as those calls."""

import gzip
import json
import os
import re
from pathlib import Path

import pytest
from jinja2.sandbox import SandboxedEnvironment
from program import ROOT
from replies import read_replies, tool
from schemas import Probe, spell

FOLDER = Path(os.environ.get("BOUGH_CASES", ROOT.parent / "shared" / "cases")) / "templates"

pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason=f"{FOLDER} is absent")

TEXT, COUNT = {"type": "string", "description": "Text."}, {"type": "integer", "description": "A."}
TOOLS = [
    tool("tag_pot", {"type": "object", "properties": {"tag": TEXT}, "required": ["tag"]}),
    tool("water_bed", {"type": "object", "properties": {"bed": COUNT}, "required": ["bed"]}),
]
CALLS = [("water_bed", {"bed": 3}), ("tag_pot", {"tag": 'é "}]\n'})]
QUESTION = {"role": "user", "content": "Tend the garden."}

# For a template whose own form is used: where its calls start, and what follows them.
TAGS, MISTRAL = ("<tool_call>", "<|im_end|>"), ("[TOOL_CALLS]", "</s>")
DEEPSEEK, LLAMA = ("<｜tool▁calls▁begin｜>", "<｜end▁of▁sentence｜>"), ('{"name": "w', "<|eot_id|>")
NATIVE = {
    "Apertus-8B-Instruct": ("<|tools_prefix|>", "<|assistant_end|>"),
    "Bielik-11B-v3.0-Instruct": TAGS,
    "CohereForAI-c4ai-command-r7b-12-2024-tool_use": ("<|START_ACTION|>", "<|END_OF_TURN_TOKEN|>"),
    "MiMo-VL": TAGS,
    "MiniMax-M1": ("<tool_calls>", "<end_of_sentence>"),
    "Mistral-Small-3.2-24B-Instruct-2506": MISTRAL,
    "NVIDIA-Nemotron-Nano-v2": ("<TOOLCALL>", "<SPECIAL_12>"),
    "NousResearch-Hermes-2-Pro-Llama-3-8B-tool_use": TAGS,
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": TAGS,
    "Qwen-QwQ-32B": TAGS,
    "Qwen-Qwen2.5-7B-Instruct": TAGS,
    "Qwen-Qwen3-0.6B": TAGS,
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B": DEEPSEEK,
    "deepseek-ai-DeepSeek-R1-Distill-Qwen-32B": DEEPSEEK,
    "deepseek-ai-DeepSeek-V3.1": DEEPSEEK,
    "ibm-granite-granite-4.0": ("<tool_call>", "<|end_of_text|>"),
    "meetkai-functionary-medium-v3.1": ("<function=", "<|eot_id|>"),
    "meta-llama-Llama-3.1-8B-Instruct": LLAMA,
    "meta-llama-Llama-3.2-3B-Instruct": LLAMA,
    "meta-llama-Llama-3.3-70B-Instruct": LLAMA,
    "mistralai-Ministral-3-14B-Reasoning-2512": MISTRAL,
    "mistralai-Mistral-Nemo-Instruct-2407": MISTRAL,
    "moonshotai-Kimi-K2": ("<|tool_calls_section_begin|>", "<|im_end|>"),
    "unsloth-mistral-Devstral-Small-2507": MISTRAL,
}


def source_of(name):
    """With the two tokens that a model would supply."""
    tokens = "{% set bos_token = '<s>' %}{% set eos_token = '</s>' %}"
    return tokens + (FOLDER / f"{name}.jinja").read_text("utf-8")


def refuse(message):
    raise ValueError(message)


def render(source, messages):
    jinja = SandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    jinja.filters["tojson"] = lambda value, **how: json.dumps(
        value, **{"ensure_ascii": False} | how
    )
    jinja.globals.update(raise_exception=refuse, strftime_now=lambda _: "today")
    return jinja.from_string(source).render(messages=messages, tools=TOOLS)


def turn(calls, content="", spell=lambda arguments: arguments, prefix="abcdefgh"):
    functions = [{"name": name, "arguments": spell(arguments)} for name, arguments in calls]
    tool_calls = [
        {"id": f"{prefix}{i}", "type": "function", "function": f} for i, f in enumerate(functions)
    ]
    return {"role": "assistant", "content": content, "tool_calls": tool_calls}


def calls_of(reply):
    return [(name, json.loads(arguments)) for name, arguments in reply.calls]


@pytest.mark.parametrize("name", NATIVE)
def test_rendered_calls_are_accepted_and_read_back(name):
    source = source_of(name)
    calls = CALLS[:1] if NATIVE[name] is LLAMA else CALLS
    message = turn(calls, None, json.dumps) if "Distill-Llama" in name else turn(calls)
    text = render(source, [QUESTION, message]).split(QUESTION["content"])[-1]
    start, end = NATIVE[name]
    text = text[text.index(start) :].split(end)[0]
    for required in (False, True):
        response = read_replies(source, TOOLS, texts=[text], required=required)
        assert response.error == ""
        [reply] = response.replies
        assert reply.accepted and reply.content == "" and calls_of(reply) == calls, reply


@pytest.mark.parametrize("name", ["Qwen3-Coder", "GLM-4.6", "google-gemma-4-31B-it"])
def test_arguments_that_are_not_json_give_the_generic_form(name):
    assert not read_replies(source_of(name), TOOLS).takes_tools


PECULIAR = {
    "Apriel-1.6-15b-Thinker-fixed": "earlier calls have ids, and the model's own have none",
    "CohereForAI-c4ai-command-r-plus-tool_use": "it needs the model's plain template beside it",
    "fireworks-ai-llama-3-firefunction-v2": "it needs variables of its own",
    "unsloth-Apriel-1.5": "earlier calls have ids, and the model's own have none",
}


@pytest.mark.parametrize("path", sorted(FOLDER.glob("*.jinja")), ids=lambda path: path.stem)
def test_every_template_shows_the_tools_and_past_calls_in_the_form_that_is_read(path):
    if path.stem in PECULIAR:
        pytest.skip(PECULIAR[path.stem])
    past = turn(CALLS, None, json.dumps, prefix="call_of_another_length_")
    results = [
        {"role": "tool", "tool_call_id": call["id"], "content": f"Result {i}."}
        for i, call in enumerate(past["tool_calls"])
    ]
    source = source_of(path.stem)
    response = read_replies(source, TOOLS, messages=json.dumps([QUESTION, past, *results]))
    assert response.error == ""
    for words in ("Does tag_pot.", "Does water_bed.", "Result 0.", "Result 1."):
        assert words in response.prompt

    closed = 2  # so that reasoning markers in the prompt are only text
    [reply] = read_replies(source, TOOLS, texts=[response.prompt], reasoning=closed).replies
    assert calls_of(reply)[-2:] == CALLS


def test_maskbench_schemas_hold_as_the_tools_of_one_grammar(capsys):
    with gzip.open(FOLDER.parent / "maskbench.jsonl.gz") as lines, Probe() as probe:
        cases = [
            case
            for case in map(json.loads, lines)
            if case["schema"].get("type") == "object"
            and not re.search(r"\d{19}", spell(case["schema"]))  # past 64 bits
            and probe.ask(case["schema"]).status == "BOUGH_OK"
        ]
    source = "{% for m in messages %}{{ m.content }}{% endfor %}"
    n_valid = n_accepted = 0
    for first in range(0, len(cases), 16):
        group = cases[first : first + 16]
        tools = [tool(f"t{i}", case["schema"]) for i, case in enumerate(group)]
        tests = [(f"t{i}", test) for i, case in enumerate(group) for test in case["tests"]]
        calls = [spell([{"name": name, "arguments": test["data"]}]) for name, test in tests]
        texts = [f"<tool_call>{call}</tool_call>" for call in calls]
        response = read_replies(source, tools, texts=texts, required=True)
        assert response.error == ""
        for (name, test), reply in zip(tests, response.replies, strict=True):
            if reply.accepted:
                assert test["valid"] and calls_of(reply) == [(name, test["data"])], reply
            n_valid += test["valid"]
            n_accepted += reply.accepted
    with capsys.disabled():
        print(f"\n{n_accepted} of {n_valid} valid calls accepted, of {len(cases)} tools")
    assert n_accepted > 0.75 * n_valid
