"""--stop."""

import pytest
from program import bough, refusal, strict_json

FREE = ["--raw", "Hi", "--regex", "[a-d]+", "--ignore-eos", "--seed", 3, "--temp", 3]


@pytest.fixture
def run(toy):
    return lambda *args: strict_json(bough(*args, *toy, "--json").stdout)["branches"]


def cut(text, stops):
    """The text before the first stop string to be complete, and whether there was one."""
    for end in range(len(text) + 1):
        if starts := [end - len(stop) for stop in stops if text[:end].endswith(stop)]:
            return text[: min(starts)], "stop"
    return text, "length"


@pytest.mark.parametrize(
    "command", [["run"], ["run", "--draft", "lookup", "--draft-cost", 0], ["search", "best"]]
)
def test_a_text_is_the_free_one_up_to_its_first_stop(run, command):
    args = [*FREE, "-n", 12, "--max-tokens", 12]
    expected = {cut(branch["text"], ["abc", "dd"]) for branch in run("run", *args)}
    assert {finish for _, finish in expected} == {"stop", "length"}
    stopped = run(*command, *args, "--stop", "abc", "--stop", "dd")
    assert {(branch["text"], branch["finish"]) for branch in stopped} == expected


@pytest.mark.parametrize("flags", [[], ["--jump-forward"]])
def test_a_stream_holds_back_only_what_becomes_a_stop(toy, flags):
    args = ["run", *toy, "Hi", "--regex", "木本-木木本木-end", *flags, "--stop", "木本木"]
    assert bough(*args).stdout == "木本-木\n"
    assert bough(*args, "--max-tokens", 6).stdout == "木本\n"


def test_a_saved_leaf_keeps_its_stops_and_its_place_in_them(run, tmp_path):
    path = tmp_path / "tree"
    args = ["Hi", "--regex", "12345678", "--stop", "345"]
    assert run("run", *args, "--max-tokens", 4, "--save", path)[0]["text"] == "1234"
    for again in [[], ["--stop", "345"]]:
        (rest,) = run("run", "--load", path, *again)
        assert (rest["text"], len(rest["tokens"]), rest["finish"]) == ("", 1, "stop")
    assert run("run", "--load", path, "--stop", "7")[0]["text"] == "56"

    run("run", "--load", path, "--save", path)
    assert run("run", "--load", path)[0]["tokens"] == []
    assert run("run", "--load", path, "Again", "--regex", "03456")[0]["text"] == "0"


def test_the_next_turn_does_not_see_the_stop(run, tmp_path):
    """It starts inside the token "xy"."""
    path = tmp_path / "tree"
    args = ["Hi", "--regex", "axyz!", "--bias", "xy=50", "--stop", "yz", "--save", path]
    (first,) = run("run", *args)
    assert (first["text"], len(first["tokens"])) == ("ax", 3)
    run("run", "--load", path, "More", "--max-tokens", 1, "--save", path)
    root, reply, turn, _ = strict_json(bough("inspect", "--json", path).stdout)["branches"]
    assert turn["inherited"] == len(root["tokens"]) + 1 and reply["text"] == "axyz"
    assert turn["text"].startswith("x<|im_end|>\n<|im_start|>user\nMore")


def test_a_bad_stop_is_refused_before_the_model_loads():
    assert "--stop takes TEXT" in refusal("run", "-m", "absent", "Hi", "--stop", "")
    assert "--stop: " in refusal("run", "-m", "absent", "Hi", "--stop", "a" * 1025)
