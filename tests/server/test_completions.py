"""/v1/completions, and the fields that it shares with chats."""

import json
import re

import pytest
from program import bough, strict_json
from serving import COMP, forced


def texts(reply):
    return [choice["text"] for choice in reply["choices"]]


def pieces(chunks):
    return [text for chunk in chunks for text in texts(chunk)]


def entries(reply):
    return reply["choices"][0]["logprobs"]["content"]


def test_b01_seeds_repeat_and_choices_differ(server):
    ask = {"prompt": "Code:", "n": 4, "temperature": 1.5, "max_tokens": 32}
    seen = set()
    for seed in 11, 4294967295, 0:
        first, again = (
            server.complete(**ask, seed=seed, grammar="root ::= [a-z]{24}") for _ in "12"
        )
        assert texts(first) == texts(again)
        seen |= set(texts(first))
    assert len(seen) == 12


def test_without_a_seed_replies_differ(server):
    ask = {"temperature": 2, "max_tokens": 10, "regex": "[a-z]{200}", "frequency_penalty": 2}
    assert len({texts(server.complete(**ask, seed=seed))[0] for seed in (None, None, -1, -1)}) == 4


def test_sampling_fields_mean_what_the_flags_of_run_do(server, quick_model):
    flags = ["--top-k", 30, "--top-p", 0.9, "--min-p", 0.001, "--temp", 1.9, "--seed", 5, "-n", 2]
    flags += ["--repeat-penalty", 1.2, "--frequency-penalty", 0.5, "--presence-penalty", 0.25]
    run = bough(
        "run", "-m", quick_model, "--raw", "Moss", "--max-tokens", 8, "--json", "-t", 1, *flags
    )
    fields = {"top_k": 30, "top_p": 0.9, "min_p": 0.001, "temperature": 1.9, "seed": 5, "n": 2}
    fields |= {"repetition_penalty": 1.2, "frequency_penalty": 0.5, "presence_penalty": 0.25}
    reply = server.complete(prompt="Moss", max_tokens=8, **fields)
    assert texts(reply) == [branch["text"] for branch in strict_json(run.stdout)["branches"]]


def test_b02_each_streamed_choice_finishes_once(server):
    grammar = 'root ::= [a-z]{1,30} "."'
    chunks = server.stream(
        COMP, prompt="Code:", n=3, seed=2, temperature=1.5, max_tokens=48, grammar=grammar
    )
    for index in range(3):
        own = [c for chunk in chunks for c in chunk["choices"] if c["index"] == index]
        assert [c["finish_reason"] for c in own] == [None] * (len(own) - 1) + ["stop"]
        assert re.fullmatch(r"[a-z]+\.", "".join(c["text"] for c in own))


def test_b05_a_bias_forces_a_token_in_both_forms(server):
    (moss,) = entries(server.complete(prompt=" moss", echo=True, logprobs=0, max_tokens=0))
    for bias in {str(moss["id"]): 100}, [[moss["id"], 100]]:
        assert texts(server.complete(max_tokens=3, temperature=0, logit_bias=bias)) == [" moss" * 3]


def test_b06_a_ban_comes_before_truncation(server):
    ask = {"max_tokens": 1, "logprobs": 2}
    best, second = entries(server.complete(**ask, temperature=0))[0]["top_logprobs"]
    for greedy in {"temperature": 0}, {"top_k": 1}:
        for ban in -100, False:
            banned = server.complete(**ask, **greedy, logit_bias={best["id"]: ban})
            assert entries(banned)[0]["id"] == second["id"]
        assert entries(server.complete(**ask, **greedy))[0]["id"] == best["id"]


def test_b07_bad_biases(server):
    for bias in {"49152": 1}, {"-1": 1}, {"5": "high"}, {"5": 101}, {"5x": 1}, [[5]], [["a", 1]]:
        server.refusal(COMP, "logit_bias", logit_bias=bias)
    assert "1024" in server.refusal(COMP, "logit_bias", logit_bias=dict.fromkeys(range(1025), 1))
    server.complete(max_tokens=1, logit_bias=dict.fromkeys(range(1024), 1))


def test_b09_no_token_left_is_an_error_also_within_a_stream(server):
    seven = entries(server.complete(**forced("7"), logprobs=0))[0]["id"]
    server.refusal(COMP, "logit_bias", **forced("7"), logit_bias={seven: False})
    # It may come before the answer has started.
    ask = {"prompt": "Hi", "stream": True, "logit_bias": {seven: False}}
    reply = server.send(COMP, ask | forced("1" * 40 + "7"))
    last = reply.body if reply.status == 400 else reply.body.split(b"data: ")[-2]
    assert json.loads(last)["error"]["param"] == "logit_bias"


def test_b12_split_characters_stream_whole(server):
    chunks = server.stream(COMP, **forced("añ🪴木"), logprobs=1)
    assert "".join(pieces(chunks)) == "añ🪴木" and "\ufffd" not in str(chunks)
    tokens = [entry for chunk in chunks for entry in entries(chunk)]
    assert b"".join(bytes(token["bytes"]) for token in tokens) == "añ🪴木".encode()
    assert any(token["token"].startswith("bytes:\\x") for token in tokens)


def test_b14_no_part_of_a_stop_string_is_shown(server):
    ask = forced("one ==> two ===> three") | {"stop": ["===>"]}
    (whole,) = server.complete(**ask)["choices"]
    assert (whole["text"], whole["finish_reason"]) == ("one ==> two ", "stop")
    chunks = server.stream(COMP, **ask)
    assert "".join(pieces(chunks)) == "one ==> two "
    assert chunks[-1]["choices"][0]["finish_reason"] == "stop"


def test_logprobs_leave_out_a_stop_string_but_not_its_false_start(server):
    for text, shown in ("1234", "1"), ("1245", "1245"), ("12", "12"):
        chunks = server.stream(COMP, **forced(text), stop="23", logprobs=0)
        tokens = [entry["token"] for chunk in chunks for entry in entries(chunk)]
        assert "".join(pieces(chunks)) == shown and tokens == list(shown)


def test_prompts_as_text_tokens_and_lists(server, quick_model):
    prompts = ["Dry stone", "Wet moss grows"]
    ids = [
        json.loads(bough("tokenize", "-m", quick_model, stdin=p.encode()).stdout) for p in prompts
    ]
    ask = forced("!") | {"echo": True, "n": 2}
    for prompt in prompts, ids:
        reply = server.complete(prompt=prompt, **ask)
        assert texts(reply) == [f"{prompts[i // 2]}!" for i in range(4)]
        assert [choice["index"] for choice in reply["choices"]] == [0, 1, 2, 3]
        assert reply["usage"]["prompt_tokens"] == len(ids[0] + ids[1])
        assert reply["usage"]["completion_tokens"] == 4
    assert texts(server.complete(prompt=ids[0], **ask)) == ["Dry stone!"] * 2
    for prompt, param in ("", "prompt"), ([], "prompt"), (["a", ""], "prompt[1]"):
        assert "empty" in server.refusal(COMP, param, prompt=prompt, add_special_tokens=False)
    server.refusal(COMP, "prompt[0][1]", prompt=[[1, 49152]])
    server.refusal(COMP, "prompt", prompt=["a"] * 65, n=2)


@pytest.mark.parametrize("prompt", ["", None, [""]])
def test_an_empty_prompt_starts_a_document(server, prompt):
    ask = {"temperature": 0, "max_tokens": 3, "ignore_eos": True, "logprobs": 0}
    (expected,) = server.complete(prompt="<|endoftext|>", **ask)["choices"]
    (choice,) = server.complete(prompt=prompt, echo=True, **ask)["choices"]
    assert choice["text"] == expected["text"]
    assert choice["logprobs"]["tokens"] == ["<|endoftext|>", *expected["logprobs"]["tokens"]]


def test_an_echo_scores_the_prompt_as_generating_it_did(server):
    made = server.complete(prompt="Café no. ", **forced("123"), logprobs=0)["choices"][0][
        "logprobs"
    ]
    (echo,) = server.complete(prompt="Café no. 123", echo=True, logprobs=1, max_tokens=0)["choices"]
    scored = echo["logprobs"]
    assert echo["text"] == "".join(scored["tokens"]) == "Café no. 123"
    assert scored["token_logprobs"][0] is None and scored["top_logprobs"][0] is None
    assert scored["token_logprobs"][-3:] == pytest.approx(made["token_logprobs"], abs=0.2)
    assert scored["text_offset"][-3:] == made["text_offset"] == [9, 10, 11]
    for token, top in zip(scored["tokens"][1:], scored["top_logprobs"][1:], strict=True):
        assert token in top and len(top) <= 2


def test_lengths_and_control_tokens(server):
    for fields, count in ({}, 16), ({"n_predict": 2}, 2), ({"max_tokens": 3.0}, 3):
        assert server.complete(ignore_eos=True, **fields)["usage"]["completion_tokens"] == count
    ask = {"grammar": 'root ::= "1" <[3]> "2"'}
    assert texts(server.complete(**ask)) == ["12"]
    assert texts(server.complete(**ask, skip_special_tokens=False)) == ["1<repo_name>2"]


@pytest.mark.parametrize(
    "fields",
    [
        {"guided_grammar": 'root ::= "\\"a.é\\""'},
        {"regex": '"a\\.é"'},
        {"guided_regex": '"a\\.é"', "grammar": ""},
        {"guided_choice": ['"a.é"']},
        {"json_schema": {"const": "a.é"}},
        {"guided_json": '{"const": "a.é"}'},
        {"structured_outputs": {"json": {"const": "a.é"}}},
        {"structured_outputs": {"choice": ['"a.é"'], "regex": None}},
        {"response_format": {"type": "json_object", "schema": {"const": "a.é"}}},
    ],
)
def test_each_spelling_of_a_format(server, fields):
    assert json.loads(texts(server.complete(**fields, max_tokens=80, seed=1))[0]) == "a.é"


def test_a_json_schema_format_need_not_have_a_schema(server):
    response_format = {"type": "json_schema", "json_schema": {"name": "anything"}}
    reply = server.complete(response_format=response_format, max_tokens=1, n=8, seed=1)
    assert all(text.startswith("{") for text in texts(reply))


def test_formats_that_are_refused(server):
    assert "grammar" in server.refusal(COMP, "regex", grammar='root ::= "a"', regex="a")
    assert "differ" in server.refusal(COMP, "guided_regex", regex="a", guided_regex="b")
    server.refusal(COMP, "structured_outputs.whitespace", structured_outputs={"whitespace": " "})
    server.refusal(COMP, "guided_choice", guided_choice=[])


def test_each_search_runs_and_beam_gives_what_the_command_does(server, quick_model):
    ask = {"prompt": "No. ", "regex": "[0-9]{3}", "seed": 3, "max_tokens": 4}
    for method in "best", "vote", "mcts", "smc", "beam":
        ask["search"] = {"method": method, "width": 4}
        (choice,) = server.complete(**ask)["choices"]
        assert re.fullmatch("[0-9]{3}", choice["text"]) and choice["search"]["logprob"] < 0
    flags = ["--raw", "No. ", "--regex", "[0-9]{3}", "-n", 4, "-t", 1, "--json"]
    found = strict_json(bough("search", "beam", "-m", quick_model, *flags).stdout)
    assert choice["text"] == found["branches"][found["picked"]]["text"]
    assert len(set(pieces(server.stream(COMP, **ask, n=3)))) == 3


def test_a_vote_counts_answers_and_search_is_bounded(server):
    search = {"method": "vote", "width": 5, "answer": "=([0-9])"}
    (choice,) = server.complete(regex="[a-z]=4", search=search)["choices"]
    assert (choice["search"]["answer"], choice["search"]["weight"]) == ("4", 5)
    for key, value in [
        ("verify", "true"),
        ("width", 257),
        ("budget_seconds", 601),
        ("answer", "("),
    ]:
        server.refusal(COMP, f"search.{key}", search=search | {key: value})
    server.refusal(COMP, "search", search=search, logprobs=1)
