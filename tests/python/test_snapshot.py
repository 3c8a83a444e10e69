"""Snapshots, to and from the program."""

import pytest
from program import ROOT, strict_json
from program import bough as run

import bough


def test_python_goes_on_with_the_programs_tree(tree, cli, tmp_path):
    whole = cli("run", "-n", 3, "--max-tokens", 9, "--ignore-eos")["branches"]
    cli("run", "-n", 3, "--max-tokens", 4, "--ignore-eos", "--save", tmp_path / "tree")
    root, *leaves = tree.load(tmp_path / "tree")
    assert tree.roots == [root] and root.children == leaves
    assert [r.tokens for r in tree.generate(leaves, 5)] == [b["tokens"][4:] for b in whole]


def test_the_program_reads_pythons_tree(tree, root, tmp_path):
    tree.generate(root.forks(2), 4)
    tree.save(tmp_path / "tree", note=b"\0mine")
    assert (tmp_path / "tree").read_bytes() == tree.to_bytes(note=b"\0mine")
    known = strict_json(run("inspect", "--json", tmp_path / "tree").stdout)["branches"]
    with bough.Snapshot(tmp_path / "tree") as snapshot:
        assert [saved.parent for saved in snapshot] == [None, 0, 0]
        assert (snapshot.info.note, snapshot.info.vocab_map) == (b"\0mine", None)
        for i, branch in enumerate(tree):
            saved = snapshot[i]
            assert (saved.sampling, saved.metrics) == (branch.sampling, branch.metrics)
            assert (snapshot.tokens(i), snapshot.text(i)) == (branch.tokens, branch.text)
            assert snapshot.tokens(i, saved.n_inherited) == known[i]["tokens"]


def test_a_subtree_in_memory_is_safe_from_its_buffer(make_tree, tree, root):
    child = root.fork()
    child.generate(2, grammar=bough.Regex("[a-z]{9}"))
    buffer = bytearray(tree.to_bytes(top=child))
    snapshot = bough.Snapshot(buffer)
    buffer.clear()
    (copy,) = make_tree().load(snapshot)
    assert snapshot[-1].grammar_kind == "regex" and copy.generate().text == child.generate().text


def test_damage_and_other_models_are_named(tree, root, still_works, tmp_path):
    with pytest.raises(bough.FormatError, match="truncated"):
        tree.load(tree.to_bytes()[:-9])
    with pytest.raises(bough.InvalidError, match="different model"):
        tree.load(ROOT / "tests/data/version1.snapshot")
    with pytest.raises(FileNotFoundError, match="absent"):
        tree.load(tmp_path / "absent")
    with pytest.raises(OSError, match="absent"):
        tree.save(tmp_path / "absent" / "tree")
