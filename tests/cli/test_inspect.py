"""`inspect`."""

import random
import re
import struct
import subprocess
from pathlib import Path

import pytest
from program import BOUGH, bough, refusal, strict_json

HELLO, COMMA, WORLD, END, LINE_BREAK, PARIS = 19556, 28, 905, 2, 198, 7042


@pytest.fixture
def save_tree(tmp_path, quick_model):
    """Takes a list of branches, each the index of its parent or -1 and then its tokens."""

    def save(branches, model=quick_model):
        lines = "".join(" ".join(map(str, branch)) + "\n" for branch in branches)
        program = Path(BOUGH).parent / "tests" / "cli" / "save_tree"
        subprocess.run([program, model, tmp_path / "tree"], input=lines, text=True, check=True)
        return tmp_path / "tree"

    return save


def drawing(*args):
    lines = bough("inspect", *args).stdout.split("\n\n", 1)[1].splitlines()
    return [re.sub(r", mean [^,:]+", "", line) for line in lines]


def test_a_small_forest(save_tree):
    path = save_tree([[-1, HELLO], [0, COMMA], [0, END], [1, WORLD, LINE_BREAK], [1], [-1, WORLD]])
    assert "6 branches, 4 leaves, 6 tokens" in bough("inspect", path).stdout
    assert drawing(path) == [
        "0 1 token: Hello",
        "├─ 1 1 token: ,",
        "│  ├─ 2 [0] 2 tokens:  world↵",
        "│  └─ 3 [1] 0 tokens",
        "└─ 4 [2] 1 token: <|im_end|>",
        "5 [3] 1 token:  world",
    ]
    assert drawing(path, "--top", 1) == [
        "1 1 token: ,",
        "├─ 2 [0] 2 tokens:  world↵",
        "└─ 3 [1] 0 tokens",
    ]
    assert drawing(path, "--depth", 0) == ["0 1 token, 4 below: Hello", "5 [3] 1 token:  world"]
    assert "has 6 branches" in refusal("inspect", path, "--top", 6)

    result = strict_json(bough("inspect", "--json", path, "--top", 1).stdout)
    assert result["snapshot"]["bytes"] == path.stat().st_size
    fields = ["index", "parent", "leaf", "inherited", "text", "tokens"]
    assert [[branch[field] for field in fields] for branch in result["branches"]] == [
        [1, 0, None, 1, ",", [COMMA]],
        [2, 1, 0, 2, " world\n", [WORLD, LINE_BREAK]],
        [3, 1, 1, 2, "", []],
    ]

    content = path.read_bytes()
    flipped = content[:-99] + bytes([content[-99] ^ 1]) + content[-98:]
    for damaged, cause in [(content[:999], "truncated"), (flipped, "checksum")]:
        path.write_bytes(damaged)
        message = refusal("inspect", path)
        assert str(path) in message and cause in message


def test_thousands_of_branches_and_a_deep_chain(save_tree):
    rng = random.Random(1)
    parents = [-1, *range(5000), *(rng.randrange(5001 + i) for i in range(3000))]
    path = save_tree([[parent] for parent in parents])
    branches = strict_json(bough("inspect", "--json", path).stdout)["branches"]
    lines = drawing(path)
    assert len(lines) == len(branches) == len(parents) and max(map(len, lines)) < 60

    depths = [0]
    for parent in parents[1:]:
        depths.append(depths[parent] + 1)
    assert sorted(branch["depth"] for branch in branches) == sorted(depths)
    for line, branch in zip(lines, branches, strict=True):
        skipped, guides, index = re.match(r"(?:\+(\d+) )?(\D*)(\d+)", line).groups()
        assert (int(skipped or 0) + len(guides) / 3, int(index)) == (
            branch["depth"],
            branch["index"],
        )


def test_text_stays_text_and_lines_are_bounded(save_tree, make_model):
    length = struct.pack("<Q", 7)
    paris, escape = "ĠParis".encode(), "ě[31m!".encode()  # in BPE's spelling, ě is ESC
    model = make_model(replace=(length + paris, length + escape))
    path = save_tree([[-1, PARIS, *[COMMA] * 100, PARIS]], model)
    (line,) = bough("inspect", path, "--width", 60).stdout.splitlines()[4:]
    assert len(line) == 60 and re.search(r": ␛\[31m!,+…,+␛\[31m!$", line)
    (branch,) = strict_json(bough("inspect", "--json", path).stdout)["branches"]
    assert branch["text"] == "\033[31m!" + "," * 100 + "\033[31m!"
