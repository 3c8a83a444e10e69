"""`grammar check`, and `run` under a grammar."""

import json
import re

import jsonschema
import pytest
from program import REAL_MODEL, bough, real_model, refusal, strict_json

VARIED = ["--temp", 100, "--min-p", 0, "--top-p", 1, "--seed", 1]
BOTH_WAYS = pytest.mark.parametrize("model", [[], ["-m", REAL_MODEL]], ids=["bytes", "masks"])

PLANT = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "maxLength": 6},
        "height": {"type": "integer", "minimum": 1, "maximum": 300},
        "light": {"enum": ["full sun", "shade"]},
    },
    "required": ["name", "height", "light"],
    "additionalProperties": False,
}


@pytest.fixture
def save(tmp_path):
    def save(content):
        if isinstance(content, dict):
            content = json.dumps(content, indent=1)
        path = tmp_path / f"file{len(list(tmp_path.iterdir()))}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save


def check(*args, text, code=0):
    stdin = text if isinstance(text, bytes) else text.encode()
    result = bough("grammar", "check", *args, stdin=stdin, code=code)
    assert result.stdout == ""
    return result.stderr


@BOTH_WAYS
def test_check_says_where_a_text_stops_matching(save, model):
    schema = ["--schema", save(PLANT), *model]
    assert check(*schema, text='{"name": "木", "height": 7, "light": "shade"}') == ""
    assert check(*schema, text='{\n"name": "木", "height": 700}', code=1) == (
        """bough: stdin: line 2, column 26: '0}' cannot follow '{\\n"name": "木", "height": 70'\n"""
    )
    assert "column 4: 'ing' cannot" in check("--regex", "sown", *model, text="sowing", code=1)
    assert "cannot end after 'so'" in check("--regex", "sown", *model, text="so", code=1)


def test_check_judges_the_exact_bytes(save):
    regex = ["--regex", r"a\nb"]
    assert check(*regex, save("a\nb"), text="not read") == ""
    for text, words in [
        ("\ufeffa\nb", r"cannot start with '\xEF\xBB\xBFa\nb'"),
        ("a\r\nb", r"'\r\nb' cannot follow 'a'"),
        ("a\nb\n", r"line 2, column 2: '\n' cannot follow"),
        ("a\nb\0\033", r"'\x00\x1B' cannot follow"),
        ("", "cannot be empty"),
    ]:
        path = save(text)
        message = check(*regex, path, text="", code=1)
        assert words in message and str(path) in message
    assert "column 2: '札' cannot follow 'a'" in check("--regex", "a木", text="a札", code=1)


def test_text_that_has_no_tokens_is_judged_by_its_bytes():
    anything = ["--regex", "[^!]*", "-m", REAL_MODEL]
    assert "judged by its bytes" in check(*anything, text="a\x04b")  # SmolLM2 has no 0x04
    assert r"\xE9" in check(*anything, text=b"caf\xe9!", code=1)


def test_b18_a_control_token_is_text_unless_asked_for(save):
    grammar = ["--gbnf", save('root ::= "a" <|im_start|>')]
    check(*grammar, "-m", REAL_MODEL, "--control", text="a<|im_start|>")
    check(*grammar, "-m", REAL_MODEL, text="a<|im_start|>", code=1)
    assert "give -m MODEL" in check(*grammar, text="a", code=2)


@pytest.mark.parametrize(
    ("flag", "source", "text"),
    [
        ("--gbnf", '# trees\nroot ::= tree (\n"," tree\n)*\n\ntree ::= "oak" | "elm"\n', "oak,elm"),
        ("--schema", '{\n"type": "integer"\n}\n', "12"),
    ],
)
def test_a_grammar_saved_on_windows_reads_as_a_clean_one(save, flag, source, text):
    path = save("\ufeff" + source.replace("\n", "\r\n"))
    check(flag, path, text=text)
    check(flag, path, text=text + "x", code=1)


@pytest.mark.parametrize(
    ("flag", "source", "words"),
    [
        ("--gbnf", 'root ::= a\na ::= "x" nowhere\n', ["line 2, column 11", "nowhere"]),
        ("--gbnf", '\ufeffroot ::= a\r\na ::= "x" nowhere\r\n', ["line 2, column 11", "nowhere"]),
        ("--schema", '{\n"type": "string",\n}', ["line 3, column 1"]),
        ("--schema", '{"type": "array", "uniqueItems": true}', ["uniqueItems"]),
        ("--schema", '{"type": "integer", "minimum": 2, "maximum": 1}', ["no JSON value"]),
        ("--regex", "ab(c", ["line 1, column 3", "("]),
    ],
)
def test_a_bad_grammar_is_named_before_any_model_is_opened(save, flag, source, words):
    value = source if flag == "--regex" else save(source)
    for command in [["grammar", "check"], ["run", "-m", "absent.gguf", "hi"]]:
        message = refusal(*command, flag, value)
        assert message.startswith(f"bough: {flag if flag == '--regex' else value}: ")
        assert [word for word in words if word not in message] == [], message


def test_an_unknown_token_is_reported(save):
    path = save("root ::= <|nowhere|>")
    message = refusal("run", "-m", real_model(), "--gbnf", path, "hi")
    assert str(path) in message and "no token `<|nowhere|>`" in message


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("grammar", "needs 'check'"),
        ("grammar test", "not 'test'"),
        ("grammar check", "give --schema"),
        ("grammar check --regex a --gbnf b", "choose one"),
        ("grammar check --regex a --lenient", "--lenient needs --schema"),
        ("grammar check --regex a --max-blanks 0", "--max-blanks needs --schema"),
        ("grammar check --regex a --after-trigger", "needs --trigger"),
        ("grammar check --regex a --control", "needs -m"),
        ("grammar check --regex a --trigger (", "trigger"),
        ("grammar check --regex a" + " --trigger a" * 33, "at most 32 times"),
        ("grammar check --regex a absent.txt", "absent.txt: No such file"),
        ("grammar check --gbnf absent.gbnf", "absent.gbnf: No such file"),
        ("grammar check --gbnf -", "both come from stdin"),
        ("run -m x --schema -", "both come from stdin"),
        ("run -m x --trigger a hi", "--trigger needs"),
        ("run -m x --sample-first hi", "--sample-first needs"),
        ("run -m x --jump-forward hi", "--jump-forward needs"),
    ],
)
def test_bad_usage(args, words):
    assert words in refusal(*args.split())


def test_blanks_and_triggers(save):
    schema = ["--schema", save({"type": "array"})]
    check(*schema, text="[" + " " * 20 + "]")
    check(*schema, text="[" + " " * 21 + "]", code=1)
    check(*schema, "--max-blanks", 0, text="[1,2]")
    check(*schema, "--max-blanks", 0, text="[1, 2]", code=1)

    lazy = ["--regex", r"[@#]\d", "--trigger", "@", "--trigger", "#"]
    for text, code in [("free", 0), ("free #1", 0), ("free #x", 1), ("free @x", 1)]:
        check(*lazy, text=text, code=code)
    check(*lazy, "--after-trigger", text="free @#1")
    check(*lazy, "--after-trigger", text="free #1", code=1)


@pytest.fixture
def run(quick_model):
    """Gives the branches, and what was said on stderr."""

    def run(*args, code=0):
        result = bough(
            "run", "-m", quick_model, "-t", 1, "--raw", "The", "--json", *args, code=code
        )
        return strict_json(result.stdout)["branches"], result.stderr

    return run


@pytest.mark.parametrize("mode", [[], ["--sample-first"], ["--jump-forward"]])
def test_run_keeps_to_a_schema(run, save, mode):
    branches, stderr = run("--schema", save(PLANT), "--max-blanks", 0, "-n", 2, *VARIED, *mode)
    for branch in branches:
        jsonschema.validate(strict_json(branch["text"]), PLANT)
        assert branch["finish"] == "stop" and branch["complete"]
    assert len({branch["text"] for branch in branches}) == 2 and stderr == ""


def test_run_keeps_to_a_regex_and_to_a_grammar(run, save):
    regex = r"[A-F]{2}-[0-9]{1,3}[ñ木🌱]"
    gbnf = save('root ::= code "-" [0-9]{1,3} [ñ木🌱]\ncode ::= [A-F]{2}')
    branches, _ = run("--regex", regex, "-n", 2, *VARIED)
    assert all(re.fullmatch(regex, branch["text"]) for branch in branches)
    assert len({branch["text"] for branch in branches}) == 2
    assert run("--gbnf", gbnf, "-n", 2, *VARIED)[0] == branches


def test_sample_first_is_another_draw(run):
    args = ["--regex", "[a-z ]{5}", "-n", 2, *VARIED]
    assert run(*args)[0] != run(*args, "--sample-first")[0]


def test_leniency_warns_once(run, save):
    schema = {"type": "array", "items": {"type": "string", "maxLength": 2}, "maxItems": 3}
    path = save(schema | {"uniqueItems": True})
    (branch,), stderr = run("--schema", path, "--lenient", "--max-blanks", 0, "--temp", 0)
    jsonschema.validate(strict_json(branch["text"]), schema)
    assert stderr.startswith(f"bough: {path}: warning: `uniqueItems`") and stderr.count("\n") == 1


@pytest.mark.parametrize(
    ("regex", "flags", "n_digits", "finish", "complete"),
    [
        (r"\d{3}", ["--max-tokens", 3], 3, "stop", True),  # SmolLM2 has a token for each digit
        (r"\d{3,}", ["--max-tokens", 3], 3, "length", True),
        (r"\d{4}", ["--max-tokens", 3], 3, "length", False),
        (r"\d{1,5}", ["--ignore-eos"], 5, "stop", True),
        ("12345", ["--max-tokens", 3, "--jump-forward"], 3, "length", False),
    ],
)
def test_how_a_text_finishes(run, regex, flags, n_digits, finish, complete):
    branches, stderr = run("--regex", regex, "-n", 2, *flags)
    for branch in branches:
        assert len(branch["text"]) == len(branch["tokens"]) == n_digits
        assert (branch["finish"], branch["complete"]) == (finish, complete)
    warning = "bough: --max-tokens cut 2 of 2 texts short of their grammar\n"
    assert stderr == ("" if complete else warning)


def test_with_the_end_banned_each_branch_stops_where_its_grammar_does(run):
    branches, _ = run("--regex", r"[0-4]|[5-9]\d\d", "-n", 8, "--ignore-eos", *VARIED)
    assert {(len(branch["text"]), branch["finish"]) for branch in branches} == {
        (1, "stop"),
        (3, "stop"),
    }


def test_a_grammar_that_the_model_cannot_spell_is_an_error(run):
    (branch,), stderr = run("--regex", r"1\x04", code=2)
    assert branch["text"] == "1" and not branch["complete"] and "no token to pick" in stderr


def test_jumping_forward_saves_steps(quick_model):
    text = "The quick brown fox jumps over the lazy dog: "
    args = ["run", "-m", quick_model, "-t", 1, "--raw", "The", "--regex", text + r"\d"]
    result = bough(*args, "--jump-forward")
    assert result.stdout[:-2] == text
    n_tokens, n_steps = re.search(r"generated (\d+) .* (\d+) steps?\n", result.stderr).groups()
    assert int(n_tokens) >= 12 and int(n_steps) <= 3


def test_a_lazy_grammar_leaves_the_text_free_until_its_trigger(run):
    """The biases leave three tokens, so the trigger comes however the kernels round."""
    free = ["--bias", "a=100", "--bias", "b=100", "--bias", "!=100", "--top-k", 3, "-n", 4]
    lazy = ["--regex", r"\d{3}", "--trigger", "[a-z]!", "--after-trigger", "--max-tokens", 200]
    for held in run(*VARIED, *free, *lazy)[0]:
        assert re.fullmatch(r"!*[ab]+!\d{3}", held["text"]) and held["finish"] == "stop"
