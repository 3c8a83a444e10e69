"""`run` in a terminal, which pyte emulates."""

import contextlib
import errno
import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time

import pyte
from program import BOUGH, bough, real_model, strict_json

ENDLESS = ["--max-tokens", 1000, "--ignore-eos", "--seed", 1]


class Terminal:
    def __init__(self, rows, columns):
        self.ours, self.theirs = pty.openpty()
        self.screen = pyte.HistoryScreen(columns, rows, history=1000)
        self.stream = pyte.ByteStream(self.screen)
        self.received = b""
        self.resize(rows, columns)

    def resize(self, rows, columns):
        fcntl.ioctl(self.ours, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
        self.screen.resize(rows, columns)

    def read(self):
        """Takes in more output. False once the program has closed the terminal."""
        assert select.select([self.ours], [], [], 120)[0], self.text()
        try:
            data = os.read(self.ours, 1 << 16)
        except OSError as error:
            assert error.errno == errno.EIO
            return False
        self.received += data
        self.stream.feed(data)
        return bool(data)

    def text(self):
        return "\n".join(row.rstrip() for row in self.screen.display)

    def wait_for(self, pattern):
        """Reads until the screen, between two frames, shows this."""
        while self.screen.cursor.hidden or not re.search(pattern, self.text(), re.MULTILINE):
            assert self.read(), self.text()

    def press_ctrl_c(self):
        os.write(self.ours, b"\x03")
        while self.read():
            pass


@contextlib.contextmanager
def run(model, *args, command="run", rows=24, columns=80, stdout=None, env=None):
    terminal = Terminal(rows, columns)
    with subprocess.Popen(
        [BOUGH, command, "-m", model, "-t", "1", *map(str, args)],
        stdin=terminal.theirs,
        stdout=stdout or terminal.theirs,
        stderr=terminal.theirs,
        env=os.environ | {"TERM": "xterm", "NO_COLOR": ""} | (env or {}),
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    ) as process:
        os.close(terminal.theirs)
        try:
            yield terminal, process
        finally:
            process.kill()
            os.close(terminal.ours)


def test_branches_stream_and_ctrl_c_prints_what_there_is(quick_model):
    args = ["--raw", "Once upon a time", "-n", 3, "--pick", "logprob", "--temp", 9, *ENDLESS]
    with run(quick_model, *args, rows=200) as (tty, process):
        tty.wait_for(r"^ 2 +-?\d+\.\d\d │ .{12}")
        seen = re.findall(r"^ \d +-?\d+\.\d\d │ (.{1,12})", tty.text(), re.MULTILINE)
        assert len(seen) == 3 and process.poll() is None
        tty.press_ctrl_c()
        assert process.wait() == 130
        final = " ".join(tty.text().split())
        assert all(" ".join(text.split()) in final for text in seen)
        assert "[2] mean" in final and "Picked" in final and "tokens/s" in final
        assert "│" not in final and "running" not in final
        assert not tty.screen.cursor.hidden and pyte.modes.DECAWM in tty.screen.mode
        assert tty.screen.cursor.attrs == tty.screen.default_char
        assert b"\033[36m" in tty.received


def test_the_view_fits_a_small_window_and_follows_a_resize():
    args = ["--raw", "木漏れ日、木漏れ日、", "-n", 6, *ENDLESS]
    with run(real_model(), *args, rows=5, columns=16, env={"NO_COLOR": "1"}) as (tty, process):
        tty.wait_for(r"^ 2 │ .{5}")
        assert tty.text().endswith(" and 3 more")
        assert all(row[15].data == " " for row in tty.screen.buffer.values())
        tty.resize(14, 50)
        tty.wait_for(r"^ 5 +-?\d+\.\d\d │ ")
        assert tty.text().startswith(" 6 of 6 running") and "more" not in tty.text()
        assert not tty.screen.history.top  # nothing has scrolled away
        tty.press_ctrl_c()
        assert process.wait() == 130
        assert not re.search(rb"\033\[[\d;]*m", tty.received)


def test_the_view_follows_the_running_ones_of_many_and_ctrl_c_saves(quick_model, tmp_path):
    path = tmp_path / "tree"
    args = ["--raw", "The", "-n", 1000, "--sequences", 2, "--max-tokens", 3, "--ignore-eos"]
    with run(quick_model, *args, "--json", "--save", path, stdout=subprocess.PIPE) as (
        tty,
        process,
    ):
        tty.wait_for(r"^ 2 of 1000 running, \d\d+ done.*\n +\d\d+ .*│.*\n.*\n and 998 more")
        os.write(tty.ours, b"\x03")
        printed = [branch["tokens"] for branch in strict_json(process.stdout.read())["branches"]]
        assert process.wait() == 130
    assert len(printed[0]) == 3 and printed[-1] == []
    saved = strict_json(bough("inspect", "--json", path).stdout)["branches"]
    assert [branch["tokens"] for branch in saved[1:]] == printed


def test_ctrl_c_stops_a_long_prefill_with_valid_json_and_saves_nothing(tmp_path):
    path = tmp_path / "tree"
    path.write_text("earlier")
    args = ["--raw", " a" * 8000, "-n", 2, "--json", "--save", path]
    with run(real_model(), *args, stdout=subprocess.PIPE) as (tty, process):
        tty.wait_for("reading 8000 prompt tokens")
        time.sleep(0.2)
        started = time.monotonic()
        tty.press_ctrl_c()
        assert process.wait() == 130
        assert time.monotonic() - started < 5
        empty = {"text": "", "tokens": [], "logprob": 0, "finish": "length"}
        assert strict_json(process.stdout.read())["branches"] == [empty, empty]
        assert "bough: interrupted" in tty.text() and "was not written" in tty.text().replace(
            "\n", ""
        )
    assert path.read_text() == "earlier"


def test_ctrl_c_stops_a_draft_model_that_is_reading_the_prompt(quick_model):
    args = ["--raw", " a" * 2000, "-n", 2, "--json", "--draft", real_model(), "--draft-cost", 0]
    with run(quick_model, *args, *ENDLESS, stdout=subprocess.PIPE) as (tty, process):
        tty.wait_for("2 of 2 running, step 0")
        time.sleep(0.2)
        started = time.monotonic()
        tty.press_ctrl_c()
        assert process.wait() == 130
        assert time.monotonic() - started < 3
        result = strict_json(process.stdout.read())
        assert [len(branch["tokens"]) for branch in result["branches"]] == [1, 1]
        assert result["timing"]["decode_ms"] > 200
        assert tty.text().strip() == "bough: interrupted"


def test_a_lone_reply_streams_and_its_escape_codes_are_harmless(make_model):
    length = struct.pack("<Q", 7)
    paris, escape = "ĠParis".encode(), "ě[31m!".encode()  # in BPE's spelling, ě is ESC
    model = make_model(n_layers=30, replace=(length + paris, length + escape))
    args = ["--raw", "Italy: Rome. France:", "--temp", 0]
    with run(model, *args, *ENDLESS) as (tty, process):
        tty.wait_for(r"^␛\[31m!")
        tty.press_ctrl_c()
        assert process.wait() == 130
        assert b"\033[31m" not in tty.received
    assert bough("run", "-m", model, *args, "--max-tokens", 1).stdout == "\033[31m!\n"


def test_a_search_has_a_status_line_and_ctrl_c_prints_the_best_so_far(toy):
    args = ["beam", "Hi", "--regex", "[a-z]+", "-n", 64, "--json", *ENDLESS]
    with run(toy[1], *args, command="search", stdout=subprocess.PIPE) as (tty, process):
        tty.wait_for(r"^ beam: 64 running, 0 finished, \d+ of 64000 tokens")
        os.write(tty.ours, b"\x03")
        result = strict_json(process.stdout.read())
        tty.wait_for("^bough: interrupted$")
        assert process.wait() == 130 and tty.text().strip() == "bough: interrupted"
    assert result["search"]["end"] == "cancelled" and result["branches"][0]["text"]


def test_lines_have_a_bar_and_ctrl_c_keeps_the_finished_ones(toy, tmp_path):
    lines, results = tmp_path / "in.jsonl", tmp_path / "out.jsonl"
    lines.write_text('{"prompt": "a", "max_tokens": 1}\n\n?\n' + '{"prompt": "a"}\n' * 998)
    with run(toy[1], "--input", lines, "--output", results, *ENDLESS, columns=200) as (
        tty,
        process,
    ):
        tty.wait_for(
            r"^bough: .*line 3: .*\n \[ {20}\] 2 of 1000 lines, 32 running, \d+:\d\d left$"
        )
        tty.press_ctrl_c()
        assert process.wait() == 130 and "goes on from here" in tty.text()
        assert "running" not in tty.text()
    assert [strict_json(row)["status"] for row in results.read_text().splitlines()][:2] == [0, 2]
