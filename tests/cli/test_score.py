"""`bough score`. The numbers from transformers are in tests/data/transformers.jsonl."""

import math
import re

import pytest
from program import REAL_MODEL, bough, reference_cases, refusal, strict_json

F16 = f"{REAL_MODEL}:f16"


def score(model, *args, **options):
    result = strict_json(bough("score", "-m", model, "-t", 1, "--json", *args, **options).stdout)
    return result["prompt_tokens"], result["choices"]


def in_order(choices):
    return sorted(choices, key=lambda choice: choice["index"])


def tokens_of(model, text):
    return strict_json(bough("tokenize", "-m", model, stdin=text.encode()).stdout)


def test_d11_a_reply_and_its_end_score_as_in_transformers():
    case = reference_cases("chat")[0]
    wrong = case["greedy_text"].replace("Paris", "Rome")
    n_prompt, (best, other) = score(F16, "--end", case["user"], wrong, case["greedy_text"])
    assert n_prompt == len(case["prompt_tokens"])
    assert best["index"] == 1 and best["tokens"] == case["greedy_tokens"][:-1]
    assert [*best["logprobs"], best["end_logprob"]] == pytest.approx(case["logprobs"], abs=0.02)
    assert best["logprob"] == pytest.approx(sum(best["logprobs"]) + best["end_logprob"])
    assert other["probability"] < 0.01


@pytest.mark.parametrize(
    "prompt, choices, n_moved",
    [
        ("The answer is ", ["yes", "42"], 1),
        ("I saw the ele", ["phant", " cat"], 1),
        ("<|im_start|>user\n", ["\n\nhi"], 1),
        ("word " * 40 + "木木木", ["本"], 0),
    ],
)
def test_tokens_are_those_of_the_whole_text(quick_model, prompt, choices, n_moved):
    n_prompt, scored = score(quick_model, "--raw", prompt, *choices)
    alone = tokens_of(quick_model, prompt)
    assert n_prompt == len(alone) - n_moved
    for choice in scored:
        whole = tokens_of(quick_model, prompt + choice["text"])
        assert alone[:n_prompt] + choice["tokens"] == whole


def test_a_first_token_stays_in_the_prompt_and_a_choice_stays_text(quick_model):
    n_prompt, [choice] = score(quick_model, "--raw", "Hel", "lo")
    assert n_prompt == 1 and choice["tokens"] == tokens_of(quick_model, "lo")
    for prompt, choice in [("a", "<|im_end|>"), ("a <|im_", "end|>")]:
        assert 2 not in score(quick_model, "--raw", prompt, choice)[1][0]["tokens"]


def test_each_rule_ranks_and_shares_out_by_its_own_score(toy):
    texts = ["a", "xyxyxy", "abc", "a"]
    for rule in ["sum", "token", "byte"]:
        _, choices = score(toy[1], "--raw", "--rank", rule, "It was", *texts)
        lengths = [{"sum": 1, "token": len(c["tokens"]), "byte": len(c["text"])} for c in choices]
        scores = [c["logprob"] / n[rule] for c, n in zip(choices, lengths, strict=True)]
        assert [c["score"] for c in choices] == pytest.approx(sorted(scores, reverse=True))
        shares = [math.exp(each) / sum(map(math.exp, scores)) for each in scores]
        assert [c["probability"] for c in choices] == pytest.approx(shares)


def test_choices_that_do_not_fit_together_score_the_same(toy):
    texts = [f"{'very' * (6 * i)}good" for i in range(7)]
    together = [c["logprob"] for c in in_order(score(toy[1], "--raw", "It is", *texts)[1])]
    for flags in [["--sequences", 2], ["-c", 200]]:
        apart = in_order(score(toy[1], "--raw", *flags, "It is", *texts)[1])
        assert [c["logprob"] for c in apart] == pytest.approx(together, rel=0.02)


def test_a_file_as_windows_saves_it_gives_the_same(toy, tmp_path):
    prompt, choices = tmp_path / "prompt.txt", tmp_path / "choices.txt"
    prompt.write_bytes(b"\xef\xbb\xbfPick\r\none.\r\n")
    choices.write_bytes("\ufeffred \r\n\r\n café\r\n-3".encode())
    expected = score(toy[1], "--", "Pick\none.", "red", " café", "-3")
    assert score(toy[1], "-f", prompt, "--choices", choices) == expected
    assert score(toy[1], "-f", "-", "--", "red", " café", "-3", stdin=b"Pick\none.") == expected


def test_the_table_is_harmless_and_joined_words_get_a_warning(toy):
    result = bough("score", *toy, "--raw", "It is", "a\x1b[2J\nb")
    title, row = result.stdout.splitlines()
    assert title.split() == ["index", "probability", "logprob", "tokens", "choice"]
    assert row.split()[:2] == ["0", "100.00%"] and row.endswith("  a␛[2J↵b")
    assert "no space" in result.stderr
    assert bough("score", *toy, "--raw", "It is ", "a").stderr == ""


@pytest.mark.parametrize(
    "args, stdin, words",
    [
        ([], b"", "PROMPT is missing"),
        (["hi"], b"", "no CHOICE"),
        ([" ", "a"], b"", "is empty"),
        (["hi", "a", ""], b"", "choice 1 is empty"),
        (["hi", "a", "--choices", "-"], b"", "'a' is one argument too many"),
        (["-f", "-", "--choices", "-"], b"", "both come from stdin"),
        (["hi", "--choices", "-"], b"\n \n", "stdin has no choices"),
        (["hi", "--choices", "-"], b"a\rb\r", "CR alone"),
        (["hi there", "--raw", "--choices", "-"], b"a\n\ncaf\xe9\n", "line 3: .*offset 3"),
        (["hi", "--choices", "-"], b"a\n" * 65537, "over 65536 choices"),
        (["hi", "a", "--raw", "--system", "b"], b"", "--system"),
        (["--raw", "a", "a" * 4096], b"", "4097 tokens, but the model's context is 4096"),
        (["--raw", "a", "a" * 9, "-c", 9], b"", "10 tokens, but -c gives the cache 9"),
    ],
    ids=range(13),
)
def test_bad_input_is_refused_with_its_cause(toy, args, stdin, words):
    assert re.search(words, refusal("score", *toy, *args, stdin=stdin))
