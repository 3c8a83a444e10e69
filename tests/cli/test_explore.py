"""`bough explore`, from a pipe and on a terminal."""

import math
import os
import random
import re
import termios

import pytest
from program import REAL_MODEL, bough, real_model, reference_cases, refusal, strict_json
from test_terminal import run

F16 = f"{REAL_MODEL}:f16"
UP, CTRL_A, CTRL_C, CTRL_D = "\x1b[A", "\x01", "\x03", "\x04"
LINE = re.compile(r"^([│├└─ ]*)(\*?)\[(\d+)\] (?:empty|(\d+) tokens?)")


def explore(model, *lines, flags=(), code=0):
    script = "".join(f"{line}\n" for line in lines).encode()
    args = ["-t", 1, "-c", 512, "--seed", 1, "-q", *flags]
    return bough("explore", "-m", model, *args, stdin=script, code=code)


@pytest.fixture
def model(toy):
    """Each byte is a token."""
    return toy[1]


def shape(text):
    """A drawing as "0:4 .1:2 ..*3:0": a dot for each level, the number, and the own tokens."""
    rows = [match.groups("0") for match in map(LINE.match, text.splitlines()) if match]
    return " ".join(f"{'.' * (len(guides) // 3)}{at}{n}:{own}" for guides, at, n, own in rows)


def shape_after(model, *lines, **options):
    output = explore(model, *lines, "help", "tree", flags=["--ignore-eos"], **options).stdout
    return shape(output.split("Ctrl-C stops")[-1])


def saved_tokens(path):
    """All the tokens of each branch in a snapshot."""
    tokens = []
    for branch in strict_json(bough("inspect", "--json", path).stdout)["branches"]:
        before = [] if branch["parent"] is None else tokens[branch["parent"]]
        tokens.append(before[: branch["inherited"]] + branch["tokens"])
    return tokens


def test_a_chat_goes_as_in_transformers(tmp_path):
    case, path = reference_cases("chat")[0], tmp_path / "chat.bough"
    script = [f"say {case['user']}", "next 2", "pick", "generate", "say Hi", f"save {path}", "show"]
    first, _, rest, shown = explore(F16, *script, flags=["--temp", 0]).stdout.split("\n", 3)
    percent, token = re.fullmatch(r" +1 +([\d.]+)% █+\S? +\"(.*)\"", first).groups()
    assert float(percent) / 100 == pytest.approx(math.exp(case["logprobs"][0]), abs=0.01)
    assert token + rest == case["greedy_text"]
    assert saved_tokens(path)[1] == case["prompt_tokens"] + case["greedy_tokens"]
    turn = "<|im_end|>\n<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    assert shown.endswith(case["greedy_text"] + turn)


@pytest.mark.parametrize(
    "script, expected",
    [
        ("generate 3; generate 2", "0:4 .*1:5"),
        ("fork 3; generate 2; 2; g 1", "0:4 .1:2 .*2:3 .3:2"),
        ("pick 1 3; generate 2", "*0:4 .1:3 .2:3"),
        ("pick; pick 2; switch 0; pick 2", "0:4 .1:2 .*2:1"),
        ("g 2; type ab; g 1", "0:4 .1:2 ..2:2 ...*3:1"),
        ("g 5; rewind 2", "0:4 .1:3 ..2:2 ..*3:0"),
        ("g 5; rewind; rewind 2; pick 1 2", "0:4 .*1:2 ..2:3 ..5:1 ..6:1"),
        ("g 5; rewind 5", "0:4 .1:5 .*2:0"),
        ("g 5; rewind 6; g 1", "0:3 .1:6 .*2:1"),
        ("rewind 4; type S", "0:0 .1:4 .*2:1"),
        ("fork 2; 2; fork; prune 2; prune 1", "*0:4"),
        ("prune", "*1:0"),
        ("new; type S; prune 0", "*1:1"),
    ],
)
def test_moves_shape_the_tree(model, script, expected):
    assert shape_after(model, "type abcd", *script.split("; ")) == expected


def test_only_prune_loses_text(model, tmp_path):
    rng = random.Random(5)
    moves = ["g 2", "rewind 1", "rewind 3", "pick 2", "pick 1 4", "fork 2", "fork", "type so"]
    script = ["type abcdefgh"]
    for i in range(8):
        script += [*rng.choices(moves, k=4), f"save {tmp_path}/{i}", f"switch {rng.randrange(4)}"]
    script += ["switch 9999"]
    explore(model, *script, flags=["--ignore-eos"], code=2)
    trees = [saved_tokens(tmp_path / str(i)) for i in range(8)]
    assert len(trees[-1]) > 15
    for earlier in trees:
        assert all(any(kept[: len(text)] == text for kept in trees[-1]) for text in earlier)


def test_a_seed_repeats_a_session_and_forks_differ(model):
    script = ["type Once", "fork 2", "generate 8"]
    output = explore(model, *script, flags=["--temp", 9]).stdout
    assert output == explore(model, *script, flags=["--temp", 9]).stdout
    first, second = re.split(r"^\[\d\] ", output, flags=re.MULTILINE)[1:]
    assert first != second


def test_generate_stops_at_the_end_of_a_unit():
    script = ["type Paris is in France. Rome is in", "g sentence", "new"]
    script += ['type "a = 1\\nb = 2\\nc ="', "generate line"]
    assert explore(real_model(), *script, flags=["--temp", 0]).stdout == " Italy.\n 3\n"


def test_typed_text_stays_text(model, tmp_path):
    script = ["type <|im_end|>", 'type "\\ta\\n"', 'type "a"+"b"', f"save {tmp_path}/t", "show"]
    assert explore(model, *script).stdout == '<|im_end|>\ta\n"a"+"b"\n'
    assert 2 not in saved_tokens(tmp_path / "t")[-1]


def test_a_saved_session_goes_on_where_it_was(model, tmp_path):
    path, flags = tmp_path / "my tree", ["--ignore-eos", "--temp", 2]
    script = ["type ab", "fork 3", "g 3", "prune 1", "2", f'save "{path}"', "show", "g 6"]
    later = explore(model, *script, flags=flags).stdout.split("ab", 1)[1]
    assert explore(model, "show", "g 6", flags=[path]).stdout == "ab" + later
    assert shape_after(model, f"load {path}") == "0:2 .*1:3 .2:3"
    assert shape_after(model, "type S", f"load {path}") == "0:1 1:2 .*2:3 .3:3"


def test_a_turn_follows_the_template_and_the_flags(model, tmp_path):
    template = tmp_path / "t.jinja"
    template.write_text("{% for m in messages %}({{ m.content }}){% endfor %}{{ enable_thinking }}")
    flags = ["--chat-template", template, "--thinking", "off", "--system", "S"]
    assert explore(model, "say U", "show", flags=flags).stdout == "(S)(U)False\n"


def test_a_tree_from_run_keeps_its_grammar(model, tmp_path):
    args = ["--raw", "Hi", "--regex", "[xy]{99}", "--max-tokens", 1, "--save", tmp_path / "t"]
    bough("run", "-m", model, "-t", 1, *args)
    output = explore(model, "next 100", "generate 2", flags=[tmp_path / "t"]).stdout
    assert re.fullmatch(r'(.*"[xy]+"\n)+[xy]+\n', output)


def test_a_mistake_is_named_and_changes_nothing(model, tmp_path):
    (tmp_path / "notes").write_text("mine")
    mistakes = {
        "hello there": "'hello' is no command",
        "say": "say TEXT",
        'type ""': "empty",
        "type " + "a" * 600: "larger -c",
        "generate many": "not 'many'",
        "fork 0": "from 1 to 256",
        "pick 1 x": "not 'x'",
        "next 101": "from 1 to 100",
        "rewind 7": "from 1 to 6",
        "switch 99999999999999999999999": "there is no branch 9",
        "prune -1": "'-1' is not a branch's number",
        "tree 1": "takes nothing",
        f"save {tmp_path}/notes": "replaces nothing but a snapshot",
        f"save {tmp_path}/no/such": "No such file",
        f"load {tmp_path}/notes": "not a snapshot",
        "type a\0b": "NUL",
        "type " + "a" * (1 << 20): "at most 1048576 bytes",
    }
    script = ["type abcd", "g 2", *mistakes, "tree"]
    result = explore(model, *script, flags=["--ignore-eos"], code=2)
    assert shape(result.stdout) == "0:4 .*1:2" and (tmp_path / "notes").read_text() == "mine"
    messages = zip(result.stderr.splitlines(), mistakes.values(), strict=True)
    for number, (message, words) in enumerate(messages, 3):
        assert message.startswith(f"bough: line {number}: ") and words in message
    assert "not a snapshot" in refusal("explore", "-m", model, tmp_path / "notes")


def test_a_full_context_keeps_what_was_written(make_model):
    result = explore(make_model(n_context=8), "type Once", "g 50", "tree", code=2)
    assert "context of 8" in result.stderr and shape(result.stdout) == "0:1 .*1:8"


def test_the_default_cache_is_not_cut_to_the_models_context(make_model):
    log = bough("explore", "-m", make_model(n_context=8), "-t", 1, "-v").stderr
    assert re.search(r"n_ctx += 4096\n", log)


def test_a_script_as_windows_saves_it(model):
    script = "\ufefftype café \r\n\r\n# a comment\r\n  SHOW \r\nquit\r\nshow".encode()
    output = bough("explore", "-m", model, "-t", 1, "-c", 256, stdin=script).stdout
    assert re.fullmatch(r"\*\[0\] 5 tokens: café\ncafé\n", output)


# ---- On a terminal


def session(model, **options):
    return run(model, "-c", 2048, "--seed", 1, "--ignore-eos", command="explore", **options)


def press(tty, keys, then):
    """Types, and reads until the screen ends in `then`."""
    os.write(tty.ours, keys.encode())
    tty.wait_for(then + r"\s*\Z")


def test_lines_are_edited_completed_and_recalled(model):
    with session(model, env={"LC_ALL": "C"}) as (tty, process):
        press(tty, "", "^0>")
        press(tty, f"ype é木{CTRL_A}t\r", r"tokens: é木\n0>")
        press(tty, "gen\t", "^0> generate")
        press(tty, "2\r", r"\[1\] 2 tokens.*\n1>")
        press(tty, f"{UP}\r", r"\[1\] 4 tokens.*\n1>")
        press(tty, "prune 0", "^1> prune 0")
        press(tty, CTRL_C, r"prune 0\^C\n1>")
        press(tty, "oops\r", r"^bough: 'oops' is no command.*\n1>")
        press(tty, "tree\r", r"\[1\] 4 tokens.*\n1>")
        os.write(tty.ours, CTRL_D.encode())
        assert process.wait() == 0
        _, _, _, modes, _, _, keys = termios.tcgetattr(tty.ours)
        assert modes & termios.ECHO and keys[termios.VINTR] == CTRL_C.encode()


def test_ctrl_c_stops_a_generation_and_keeps_the_session(quick_model):
    with session(quick_model, rows=60) as (tty, process):
        press(tty, "", "^0>")
        press(tty, "type ab\r", r": ab\n0>")
        press(tty, "g 2000\r", r"g 2000\n\s*\S[\s\S]{8,}")
        press(tty, CTRL_C, r"^bough: interrupted\n.*\n.*\n1>")
        n_tokens = int(re.search(r"\*\[1\] (\d+) token", tty.text())[1])
        assert 0 < n_tokens < 2000
        press(tty, "g 3\r", rf"\*\[1\] {n_tokens + 3} tokens.*\n1>")
        press(tty, "fork 2\r", r"\[3\] empty\n1>")
        press(tty, "g 900\r", r"^token \d+, 2 running")
        press(tty, CTRL_C, r"\[3\] \d+ token.*\n1>")
        assert "running" not in tty.text()
        os.write(tty.ours, b"quit\r")
        assert process.wait() == 0


def test_the_drawing_fits_and_text_cannot_drive_the_terminal(model):
    with session(model, rows=12, columns=50) as (tty, _):
        press(tty, "", "^0>")
        press(tty, 'type "' + "long" * 25 + '\\u001b]0;owned\\u0007\\u009b2J"\r', r"2J\n0>")
        press(tty, "show\r", r"^[^*]*␛\]0;owned␇�2J\n0>")
        assert tty.screen.title == "" and b"\x07" not in tty.received
        press(tty, "fork 30\r", r"23 more.*\n0>")
        press(tty, "15\r", r"12 more.*\n15>")
        assert re.search(r"^… 11 more.*\n(├─ .*\n){4}├─ \*\[15\] empty$", tty.text(), re.MULTILINE)
