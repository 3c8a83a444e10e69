"""--input and --output."""

import fcntl
import json
import os
import re
import resource
import signal
import subprocess
import time

import pytest
from program import BOUGH, bough, refusal, strict_json
from toy import write_toy

WORDS = ["--regex", "[a-f]{1,9}", "--seed", 5]
FIRST, SECOND = "Some examples to begin with. ", "Quite another start. "


def jsonl(lines):
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def prompts(*texts):
    return jsonl({"prompt": text} for text in texts)


def parse(text):
    return [strict_json(line) for line in text.split("\n")[:-1]]


def replies(result):
    return [
        branch
        | {
            key: pytest.approx(branch[key], abs=0.02)
            for key in ["logprob", "score"]
            if key in branch
        }
        for branch in result["branches"]
    ]


@pytest.fixture
def run(toy):
    def run(lines, *args, **options):
        done = bough(*(args or ["run"]), *toy, "--input", "-", stdin=lines, **options)
        return parse(done.stdout), done.stderr

    return run


@pytest.mark.parametrize(
    "command",
    [
        ["run", "-n", 3, "--stop", "a", "--pick", "logprob"],
        ["run", "-n", 5, "--sequences", 2, "--jump-forward", "--system", "Be brief."],
        ["run", "-n", 2, "--draft", "lookup", "--draft-cost", 0],
        ["search", "vote", "-n", 6, "--answer", "^."],
        ["search", "beam", "-n", 3, "--verify", "wc -c"],
    ],
)
def test_a_line_gives_what_a_run_of_its_own_does(run, toy, command):
    texts = [FIRST + "One?", SECOND, FIRST + "Two?", FIRST + "One?"]
    results, _ = run(prompts(*texts), *command, *WORDS)
    assert [result["index"] for result in results] == [0, 1, 2, 3]
    assert replies(results[0]) == results[3]["branches"] != replies(results[1])
    for text, result in zip(texts[1:3], results[1:3], strict=True):
        alone = strict_json(bough(*command, *toy, *WORDS, "--json", text).stdout)
        assert replies(alone) == result["branches"]
        assert all(alone[key] == result[key] for key in ["prompt_tokens", "picked", "seed"])


def test_prefixes_are_read_once_and_passes_are_shared(run):
    """A token is a byte. The start of the first line has to outlast 60 others."""
    texts = ["a" * 500 + "?", *["b" * 50 + chr(48 + i) for i in range(60)], "a" * 500 + "!"]
    flags = ["--raw", "--max-tokens", 10, "--ignore-eos"]
    results, summary = run(prompts(*texts), "run", *flags)
    assert [result["cached_tokens"] for result in results] == [0, 0, *[50] * 59, 500]
    assert "of which 612 were read" in summary and "620 tokens, 20 steps" in summary
    assert len({result["seed"] for result in results}) == len(texts)


def test_a_recurrent_model_reads_a_prefix_again_only_at_first(recurrent_model):
    lines = prompts(
        *[" a" * 200 + f" {word}" for word in ["one", "two", "six", "ten", "red", "tan"]]
    )
    args = ["-m", recurrent_model, "-t", 1, "--raw", "--max-tokens", 1, "--input", "-"]
    results = parse(bough("run", *args, stdin=lines).stdout)
    assert [result["cached_tokens"] for result in results] == [0, 0, 0, 200, 200, 200]


def test_the_cache_grows_for_a_long_line_unless_its_size_is_given(run):
    lines = prompts("a", "b" * 3000, "a", "c" * 5000)
    flags = ["run", "--raw", "--max-tokens", 3, *WORDS]
    grown, _ = run(lines, *flags, code=2)
    assert [result["status"] for result in grown] == [0, 0, 0, 2]
    assert replies(grown[0]) == grown[2]["branches"] and "context is 4096" in grown[3]["error"]
    fixed, _ = run(lines, *flags, "-c", 256, code=2)
    assert "-c gives the cache 256" in fixed[1]["error"] and fixed[2]["status"] == 0


def test_a_short_first_line_does_not_leave_the_others_to_run_alone(run):
    lines = jsonl([{"prompt": "a", "max_tokens": 1}, *[{"prompt": "b"}] * 8])
    assert ", 201 steps" in run(lines, "run", "--raw", "--ignore-eos", "--max-tokens", 200)[1]


def test_lines_that_crowd_a_small_cache_give_the_same(run):
    lines = prompts(*[chr(65 + i % 3) * 90 + str(i) for i in range(12)])
    flags = ["run", "--raw", "-n", 4, "--max-tokens", 30, "--regex", "[ab]{30}", "--seed", 1]
    (roomy, _), (crowded, _) = run(lines, *flags), run(lines, *flags, "-c", 256)
    assert [replies(result) for result in roomy] == [result["branches"] for result in crowded]


def test_messages_and_a_lines_own_settings(run):
    user, system = {"role": "user", "content": "Hi"}, {"role": "system", "content": "S"}
    lines = [
        {"prompt": "Hi\n", "messages": None, "seed": None},
        {"messages": [user], "seed": "5", "other": [1e30, 10**30]},
        {"messages": [system, user]},
        {"prompt": "Hi", "seed": 2**64 - 1, "max_tokens": 1.0},
        {"prompt": "<|im_end|>"},
    ]
    results, _ = run(jsonl(lines), "run", *WORDS, "--system", "S")
    assert replies(results[0]) == results[1]["branches"] == replies(results[2])
    assert results[3]["seed"] == str(2**64 - 1) and len(results[3]["branches"][0]["tokens"]) == 1
    assert [result["prompt_tokens"] - results[0]["prompt_tokens"] for result in results] == [
        *[0] * 4,
        len("<|im_end|>") - len("Hi"),
    ]


def test_a_prompt_is_read_as_an_argument_is(run):
    clean, windows = run(prompts("a\nb", "\ufeffa\r\nb"), "run", *WORDS)[0]
    assert windows["prompt_tokens"] == clean["prompt_tokens"]


def test_lines_are_turns_after_a_saved_leaf(run, toy, tmp_path):
    path = tmp_path / "tree"
    bough("run", *toy, "Hi", *WORDS, "--save", path)
    flags = ["run", "--load", path, "--regex", "[a-f]{9}", "--seed", 6, "-n", 2]
    results, _ = run(prompts("One", "Once more"), *flags)
    alone = strict_json(bough(*flags, *toy, "--json", "Once more").stdout)
    assert replies(alone) == results[1]["branches"] and results[1]["cached_tokens"] > 2


def test_a_bad_line_is_named_and_the_rest_run(run):
    cases = [
        (b'{"prompt": "a"', "not one whole JSON object"),
        (b'["a"]', "not a JSON object"),
        (b'{"text": "a"}', "neither"),
        (b'{"prompt": "a", "messages": []}', "both"),
        (b'{"prompt": "a", "prompt": "b"}', "duplicate"),
        (b'{"prompt": 7}', "a string"),
        (b'{"prompt": " "}', "is empty"),
        (b'{"prompt": "caf\xe9"}', "0xe9"),
        ('{"prompt": "a"}'.encode("utf-16"), "UTF-8"),
        (b'{"messages": []}', "at least one"),
        (b'{"messages": [{"content": "a"}]}', "messages[0]"),
        (b'{"prompt": "a", "seed": -1}', '"seed"'),
        (b'{"prompt": "a", "max_tokens": 1.5}', '"max_tokens"'),
        (b" " * (17 << 20) + b"{}", "limit of 16 MiB"),
    ]
    good = b'{"id": 1.10, "prompt": "a"}\r\n\r\n'
    lines = b"\xef\xbb\xbf" + b"".join(good + line + b"\n" for line, _ in cases) + good.strip()
    results, stderr = run(lines, "run", *WORDS, code=2)
    assert all(replies(result) == results[0]["branches"] for result in results[::2])
    for i, ((_, words), result) in enumerate(zip(cases, results[1::2], strict=True)):
        assert words in result["error"] and (result["line"], result["status"]) == (3 * i + 3, 2)
        assert f"stdin, line {3 * i + 3}: {result['error']}" in stderr
    assert f"{len(cases)} of {len(results)} lines could not be run" in stderr


def test_an_id_is_passed_through_as_it_was_written(toy):
    ids = ["123456789012345678901234567890", "1.10", '{"a": ["\\u0000é"]}']
    lines = "".join(f'{{"id": {text}, "prompt": "a"}}\n' for text in ids).encode()
    printed = bough("run", *toy, *WORDS, "--input", "-", stdin=lines).stdout
    assert re.findall(r'"id": (.*), "status"', printed) == ids


def test_the_verifier_knows_its_line_and_each_line_has_a_tree(run, tmp_path):
    lines = jsonl({"prompt": "Pick", "wanted": wanted} for wanted in ["2", "$(7)", "3"])
    verifier = 'case "$BOUGH_INPUT" in *"\\"$(cat)\\"}") ;; *) exit 1;; esac'
    flags = ["search", "beam", "--regex", "[1-3]", "--tree", tmp_path / "t.dot", "--verify"]
    results, stderr = run(lines, *flags, verifier, code=1)
    assert [result["status"] for result in results] == [0, 1, 0]
    assert [result["branches"][0]["text"] for result in results[::2]] == ["2", "3"]
    assert "1 of 3 lines have no reply that passed" in stderr
    assert sorted(os.listdir(tmp_path)) == ["t.0.dot", "t.1.dot", "t.2.dot"]
    results, stderr = run(lines, *flags, "./absent", code=2)
    assert results == [] and stderr.count("was not found") == 1


def test_a_pipe_gets_each_result_before_its_next_line_and_ctrl_c_ends_the_wait(toy):
    args = [BOUGH, "run", *map(str, [*toy, *WORDS]), "--input", "-"]
    with subprocess.Popen(
        args, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0
    ) as process:
        for index in range(2):
            process.stdin.write(prompts("a"))
            assert strict_json(process.stdout.readline())["index"] == index
        process.send_signal(signal.SIGINT)
        assert process.wait() == 130


class TestRerun:
    LINES = prompts(*"abcde")

    @pytest.fixture(autouse=True)
    def first_run(self, run, tmp_path):
        self.path = tmp_path / "out.jsonl"
        self.flags = ["run", *WORDS, "--output", self.path]
        assert run(self.LINES, *self.flags)[0] == []
        self.whole = self.path.read_bytes()
        self.rows = self.whole.splitlines(keepends=True)

    def check_kept(self, indices):
        """A row that ran again has other timings, and the same replies."""
        rows = self.path.read_bytes().splitlines(keepends=True)
        assert [i for i in range(5) if rows[i] == self.rows[i]] == indices and len(rows) == 5
        for old, new in zip(self.rows, rows, strict=True):
            assert replies(strict_json(old)) == strict_json(new)["branches"]
        assert os.listdir(self.path.parent) == ["out.jsonl"]

    @pytest.mark.parametrize("n_bytes", [0, 3, 200, -1])
    def test_it_goes_on_after_a_kill_at_any_byte(self, run, n_bytes):
        self.path.write_bytes(b"".join(self.rows[:2]) + self.rows[2][:n_bytes])
        assert "2 of them by an earlier run" in run(self.LINES, *self.flags, "--sequences", 1)[1]
        self.check_kept([0, 1])

    def test_deleted_results_and_mended_lines_run_again(self, run):
        self.path.write_bytes(self.rows[0] + self.rows[2] + self.rows[3])
        run(self.LINES.replace(b'"b"', b"7"), *self.flags, code=2)
        assert [row["status"] for row in parse(self.path.read_text())] == [0, 2, 0, 0, 0]
        run(self.LINES.replace(b"\n", b"\r\n\n"), *self.flags)
        self.check_kept([0, 2, 3])

    @pytest.mark.parametrize("kept", [[0], [0, 2, 4]])
    def test_a_full_disk_costs_no_result(self, run, toy, kept):
        self.path.write_bytes(b"".join(self.rows[i] for i in kept))
        limit = len(b"".join(self.rows[:2])) - 50
        done = subprocess.run(
            [BOUGH, *map(str, [*self.flags, *toy]), "--input", "-"],
            input=self.LINES,
            capture_output=True,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
        )
        assert done.returncode == 2 and done.stderr.count(b"File too large") == 1
        run(self.LINES, *self.flags)
        self.check_kept(kept)

    def test_ctrl_c_in_a_rewrite_keeps_old_and_new(self, toy):
        self.path.write_bytes(b"".join(self.rows[2:]))
        args = [BOUGH, *map(str, [*self.flags, *toy]), "--input", "-"]
        with subprocess.Popen(args, stdin=subprocess.PIPE, bufsize=0) as process:
            process.stdin.write(prompts("a"))
            draft = self.path.with_name("out.jsonl.bough-part")
            while process.poll() is None and not (draft.exists() and draft.stat().st_size):
                time.sleep(0.01)
            process.send_signal(signal.SIGINT)
            assert process.wait() == 130
        assert [row["index"] for row in parse(self.path.read_text())] == [0, 2, 3, 4]

    def test_other_input_or_settings_leave_the_file_alone(self, run, toy, tmp_path_factory):
        other_model = write_toy(tmp_path_factory.mktemp("other") / "toy.gguf", seed=1)
        gap = self.whole.replace(self.rows[1], b"")
        self.path.write_bytes(gap)
        args = [*self.flags, *toy, "--input", "-"]
        for change in [["--temp", 0.7], ["--stop", "a"], ["-n", 2], ["-m", other_model]]:
            assert "another model or other flags" in refusal(*args, *change, stdin=self.LINES)
        message = refusal(*args, stdin=self.LINES.replace(b'"d"', b'"D"'))
        assert f"line 3 of {self.path} is the result of an input line that" in message
        assert self.path.read_bytes() == gap
        self.path.write_bytes(self.whole)
        assert "past the last line" in run(prompts("a"), *self.flags)[1]
        self.check_kept([0, 1, 2, 3, 4])

    def test_a_file_that_is_not_its_own_to_write_is_refused(self, toy):
        args = [*self.flags, *toy, "--input"]
        assert "is an input of this run" in refusal(*args, self.path)
        with open(self.path) as held:
            fcntl.flock(held, fcntl.LOCK_EX)
            assert "another run is writing" in refusal(*args, "-", stdin=self.LINES)
        for content in [b"my notes", self.LINES, self.rows[1] + self.rows[0]]:
            self.path.write_bytes(content)
            assert "--output: line" in refusal(*args, "-", stdin=self.LINES)
            assert self.path.read_bytes() == content
