"""`run` with --save and --load."""

import os
import re
import resource
import subprocess

import pytest
from program import BOUGH, bough, real_model, refusal, strict_json

END, COMMA, STOP = 2, 28, 30
WARM = ["--seed", 5, "--temp", 8, "--min-p", 0.001, "--ignore-eos"]


@pytest.fixture(scope="module")
def model(make_model):
    """In F16, where another layout of the cells hardly moves the logits."""
    return make_model(quant="f16")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "tree.bough"


def run(model, *args):
    return strict_json(bough("run", "-m", model, "-t", 1, "--json", *args).stdout)


def column(result, field):
    return [branch[field] for branch in result["branches"]]


def saved(path):
    return strict_json(bough("inspect", "--json", path).stdout)


@pytest.fixture(scope="module")
def three_leaves(model, tmp_path_factory):
    """Replies under a grammar. Some have ended, and not with the chat format's end token."""
    path = tmp_path_factory.mktemp("saved") / "three.bough"
    grammar = ["--regex", "1|2{9}", "--temp", 1e6, "--seed", 4, "--bias", f"{END}=-inf"]
    result = run(model, "Hi", "-n", 3, "--max-tokens", 3, *grammar, "--save", path)
    assert set(column(result, "text")) == {"1", "222"}
    return path, result


def test_b26_leaves_go_on_with_their_grammar_bias_map_and_penalties(model, path, save_map):
    kept = save_map([*range(300), *range(300, 49152, 7)])
    flags = ["--raw", "The", "-n", 3, *WARM, "--regex", "([a-z ]{1,20},)+", "--sample-first"]
    flags += ["--bias", f"{COMMA}=4", "--vocab-map", kept, "--presence-penalty", 3]
    whole = run(model, *flags, "--max-tokens", 20)
    first = run(model, *flags, "--max-tokens", 8, "--save", path)
    second = run(model, "--load", path, "--max-tokens", 5, "--save", path, "--sequences", 2)
    third = run(model, "--load", path, "--max-tokens", 7, "-n", 3, "--seed", 5, "--temp", 8)
    assert len(set(column(whole, "text"))) == 3
    assert (second["seed"], second["prompt_tokens"]) == ("5", 0)
    for field in ["tokens", "text", "logprob"]:
        parts = zip(*(column(part, field) for part in (first, second, third)), strict=True)
        joined, expected = [a + b + c for a, b, c in parts], column(whole, field)
        assert joined == (pytest.approx(expected, abs=0.2) if field == "logprob" else expected)
    assert column(third, "complete") == column(whole, "complete")


def test_one_leaf_goes_on_with_its_cache_type_and_waits_for_no_stdin(quick_model, path):
    flags = ["Hi", *WARM, "--cache-type", "q8_0"]
    (whole,) = column(run(quick_model, *flags, "--max-tokens", 20), "tokens")
    run(quick_model, *flags, "--max-tokens", 8, "--save", path)
    reader, writer = os.pipe()
    command = [BOUGH, "run", "-m", quick_model, "-t", "1", "--json", "--load", path]
    rest = subprocess.run(
        [*command, "--max-tokens", "12"], stdin=reader, capture_output=True, timeout=120
    )
    os.close(reader)
    os.close(writer)
    assert rest.stderr == b"" and column(strict_json(rest.stdout), "tokens") == [whole[8:]]


def test_a_character_that_was_cut_comes_whole(model, path):
    first = run(model, "Hi", "--regex", "🪴", "--max-tokens", 1, "--save", path)
    assert column(first, "text") == ["\ufffd"]
    assert column(run(model, "--load", path), "text") == ["🪴"]


def test_a_leaf_that_has_ended_gets_nothing_and_keeps_its_place(model, three_leaves):
    path, first = three_leaves
    assert [b["text"] for b in saved(path)["branches"][1:]] == [
        text if text != "1" else "1<|endoftext|>" for text in column(first, "text")
    ]
    rest = run(model, "--load", path, "-n", 6)
    expected = ["" if text == "1" else "2" * 6 for text in column(first, "text")]
    assert column(rest, "text") == [text for text in expected for _ in range(2)]
    assert set(column(rest, "finish")) == {"stop"}


def test_a_turn_closes_each_reply_once_and_flags_apply_to_it(model, three_leaves, path):
    earlier, first = three_leaves
    args = ["run", "-m", model, "--load", earlier, "<|im_end|>", "--max-tokens", 2, "--json"]
    result = bough(*args, "--bias", f"{STOP}=1e9", "--top-k", 7, "--seed", 9, "--save", path)
    assert "was for the last reply" in result.stderr
    assert column(strict_json(result.stdout), "text") == [".."] * 3

    branches = saved(path)["branches"]
    for index, text in enumerate(column(first, "text")):
        reply, turn, leaf = branches[1 + 3 * index : 4 + 3 * index]
        assert turn["inherited"] == reply["inherited"] + len(text)
        assert turn["text"] == (
            "<|im_end|>\n<|im_start|>user\n<|im_end|><|im_end|>\n<|im_start|>assistant\n"
        )
        assert turn["tokens"].count(END) == 2
        assert (leaf["leaf"], leaf["grammar"], leaf["biases"]) == (index, None, 1)
        assert (leaf["sampling"]["temp"], leaf["sampling"]["top_k"]) == (1e6, 7)
        assert (reply["grammar"], reply["sampling"]["top_k"]) == ("regex", 40)
    assert branches[0]["sampling"]["seed"] == "9"


def test_a_raw_turn_is_appended_as_it_is_and_takes_a_new_grammar(model, three_leaves, path):
    earlier, _ = three_leaves
    result = run(model, "--load", earlier, "--raw", "<|im_end|>a", "--regex", "ok", "--save", path)
    assert column(result, "text") == ["ok"] * 3 and result["prompt_tokens"] == 2
    branches = saved(path)["branches"]
    for reply, turn in zip(branches[1::3], branches[2::3], strict=True):
        assert turn["inherited"] == reply["inherited"] + len(reply["tokens"])
        assert turn["text"] == "<|im_end|>a"


def test_a_conversation_gives_the_reply_of_its_whole_text(model, path):
    greedy = ["--temp", 0, "--max-tokens", 6]
    run(model, "My cat is Fern.", "--regex", "Nice", "--bias", "0=-inf", *greedy, "--save", path)
    turn = run(model, "--load", path, "Name my cat.", *greedy)
    text = "<|im_start|>user\nMy cat is Fern.<|im_end|>\n<|im_start|>assistant\nNice<|im_end|>\n"
    text += "<|im_start|>user\nName my cat.<|im_end|>\n<|im_start|>assistant\n"
    whole = run(model, "--raw", text, *greedy)
    assert column(turn, "tokens") == column(whole, "tokens")
    assert column(turn, "logprob") == pytest.approx(column(whole, "logprob"), abs=0.02)


def test_a_recurrent_model_takes_a_turn_without_a_replay(recurrent_model, path):
    run(recurrent_model, "Hi", "-n", 3, "--regex", "ok", "--save", path)
    args = ["run", "-m", recurrent_model, "-t", 1, "--load", path, "--sequences", 2]
    result = bough(*args, "More", "--regex", "yes")
    assert result.stdout.count("    yes\n") == 3
    assert not re.search(r"[1-9]\d* tokens? decoded again", result.stderr)


def test_a_leaf_at_the_end_of_the_context(make_model, path):
    model = make_model(n_context=8)
    run(model, "--raw", " a" * 5, "--ignore-eos", "--save", path)
    result = bough("run", "-m", model, "--load", path)
    assert result.stdout == "\n" and "every leaf" in result.stderr
    message = refusal("run", "-m", model, "--load", path, "--raw", " a")
    assert "has 10 tokens, but the model's context is 8" in message


def test_what_does_not_go_with_a_file_is_refused(model, three_leaves, save_map):
    path, _ = three_leaves
    load = ["run", "-m", model, "--load", path]
    assert "-n 4 cannot be shared evenly by the 3 leaves" in refusal(*load, "-n", 4)
    assert "another one needs a PROMPT" in refusal(*load, "--regex", "a")
    assert "but -c gives the cache 4 cells" in refusal(*load, "-c", 4)
    assert "map" in refusal(*load, "--vocab-map", save_map([END, COMMA]))
    message = refusal(*load, "-m", real_model())
    assert str(path) in message and "different model" in message
    assert "not a snapshot" in refusal("run", "-m", "absent", "--load", __file__)


def test_a_path_that_cannot_be_saved_is_refused_before_the_model_loads(tmp_path):
    prompt = tmp_path / "prompt.txt"
    prompt.write_text("Hi")
    for path, words in [
        (tmp_path / "absent" / "tree", "No such file"),
        (tmp_path / ("a" * 300), "too long"),
        (tmp_path, "not a regular file"),
        (prompt, "is an input"),
        ("-", "stdout"),
    ]:
        assert words in refusal("run", "-m", "absent", "-f", prompt, "--save", path)
    with open(prompt) as stdin:
        command = [BOUGH, "run", "-m", "absent", "--save", prompt]
        assert b"is an input" in subprocess.run(command, stdin=stdin, capture_output=True).stderr
    assert list(tmp_path.iterdir()) == [prompt]


def test_a_save_that_fails_keeps_the_replies_and_the_earlier_file(model, path):
    path.write_text("earlier")
    result = subprocess.run(
        [BOUGH, "run", "-m", model, "-t", "1", "Hi", "--regex", "ok", "--save", path],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert (result.returncode, result.stdout) == (2, "ok\n") and "too large" in result.stderr
    assert [file.read_text() for file in path.parent.iterdir()] == ["earlier"]
