"""Snapshots between the server and the commands."""

import re

import pytest
from branching import SNAPSHOTS, STORY, Branch, ids_of, paths_of, plant, upload, without_ids
from program import bough, strict_json
from variants import write_variant


@pytest.fixture(scope="module")
def grown(server):
    """With appended text, settings at two levels, an ended leaf and a rewound parent."""
    root = plant(server, seed=2, temperature=1.9, stop=["zzz"], logit_bias={"300": -3})
    root.append(text=" there")
    root.generate(max_tokens=4, ignore_eos=True)
    ended, held = root.fork(n=2)
    ended.say(" The end.")
    held.settings(regex="[0-9]{9} fin")
    held.generate(max_tokens=3)
    root.fork(at=2)[0].generate(max_tokens=3, ignore_eos=True)
    root.rewind(at=4)
    return root


def test_a_download_comes_up_as_it_was_and_goes_on_alike(server, grown):
    (copy,) = upload(server, grown.download())
    assert copy.id != grown.id and without_ids(copy.tree()) == without_ids(grown.tree())
    (twin,) = upload(server, copy.download())
    first, second = ([c["text"] for c in root.grow()["choices"]] for root in (copy, twin))
    assert first == second and re.fullmatch("[0-9]{6} fin", first[0]) and len(first) == 2

    held = Branch(server, grown.get()["children"][1])
    (part,) = upload(server, held.download())
    assert (part.text(), part.get()["settings"]) == (held.text(), held.get()["settings"])


def test_the_commands_open_a_download(server, grown, quick_model, tmp_path):
    path = tmp_path / "tree.bough"
    path.write_bytes(grown.download())
    assert "The end." in bough("inspect", path).stdout
    explored = bough("explore", "-m", quick_model, "-t", 1, "-q", path, stdin=b"show 1\n")
    assert STORY + Branch(server, grown.get()["children"][0]).text() in explored.stdout
    run = bough("run", "-m", quick_model, "-t", 1, "--load", path, "--max-tokens", 16, "--json")
    (copy,) = upload(server, path.read_bytes())
    texts = [branch["text"] for branch in strict_json(run.stdout)["branches"]]
    assert texts[1:] == [choice["text"] for choice in copy.grow()["choices"]]


def test_a_file_of_run_comes_up_with_its_grammar(server, quick_model, tmp_path):
    path = tmp_path / "run.bough"
    flags = ["-m", quick_model, "-t", 1, "--raw", "-n", 2, "--save", path, "--json", STORY]
    for max_tokens, finish in (3, None), (9, "stop"):
        run = bough("run", *flags, "--regex", "[0-9]{5}", "--max-tokens", max_tokens)
        (root,) = upload(server, path.read_bytes())
        tree = root.tree()
        assert tree["prompt"] == STORY
        leaves = [Branch(server, id) for id in root.get()["children"]]
        for leaf, branch in zip(leaves, strict_json(run.stdout)["branches"], strict=True):
            shown = leaf.get()
            assert (shown["text"], ids_of(shown["tokens"])) == (branch["text"], branch["tokens"])
            assert sum(t["logprob"] for t in shown["tokens"]) == pytest.approx(
                branch["logprob"], abs=1e-3
            )
            assert shown["finish_reason"] == finish
            assert shown["settings"]["format"] == {"kind": "regex", "source": None}
            leaf.generate()
            assert re.fullmatch("[0-9]{5}", leaf.text())


def test_a_file_of_explore_gives_a_tree_for_each_root(server, quick_model, tmp_path):
    path = tmp_path / "explored.bough"
    script = f"type {STORY}\npick 1 2\ngenerate 3\nnew\ntype Two\ngenerate 2\nsave {path}\n"
    bough("explore", "-m", quick_model, "-t", 1, "-q", "--seed", 1, stdin=script.encode())
    trees = [root.tree() for root in upload(server, path.read_bytes())]
    assert [tree["prompt"] for tree in trees] == [STORY, "Two"]
    assert [[len(path) for path in paths_of(tree).values()] for tree in trees] == [
        [0, 4, 4],
        [0, 2],
    ]


def test_a_bad_upload_changes_nothing(server, grown, tmp_path):
    other, foreign = write_variant(tmp_path / "other.gguf", n_layers=2), tmp_path / "other.bough"
    bough("run", "-m", other, "-t", 1, "--max-tokens", 1, "--save", foreign, "Hi")
    other.unlink()
    good = grown.download()
    flipped = good[:999] + bytes([good[999] ^ 1]) + good[1000:]
    before = server.metric("branches")
    for cause, data in {
        "empty": b"",
        "not a snapshot": b'{"prompt": "This is JSON, and long enough for a head."}',
        "truncated": good[:-9],
        "checksum": flipped,
        "different model": foreign.read_bytes(),
    }.items():
        assert cause in server.error(400, SNAPSHOTS, data)["message"]
    assert server.metric("branches") == before
