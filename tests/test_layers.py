"""Each #include keeps to the table of layers in docs/architecture.md, which this reads."""

import re
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
PROGRAMS = ("cli/", "examples/", "server/")
ENGINE_HEADERS = re.compile(r"(llama|ggml|gguf|mtmd)\b.*\.h")


def read_layers():
    """Each folder's row in the table, from the top."""
    page = (ROOT / "docs" / "architecture.md").read_text("utf-8")
    rows = re.findall(r"^\| (`.*?) \|", page.split("## Layers")[1].split("\n## ")[0], re.MULTILINE)
    return {folder: i for i, row in enumerate(rows) for folder in re.findall(r"`(.*?)`", row)}


LAYERS = read_layers()


def layer_of(path):
    folders = [folder for folder in LAYERS if path.startswith(folder)]
    assert folders, f"{path} is in no layer of docs/architecture.md"
    return max(folders, key=len)


def locate(source, name):
    """Where the header is in the project, or else its name as written."""
    for folder in (source.parent, ROOT / "src", ROOT / "server", ROOT / "cli", ROOT):
        if (folder / name).is_file():
            return (folder / name).resolve().relative_to(ROOT).as_posix()
    return name


def includes():
    for top in ("src/", *PROGRAMS):
        for source in sorted((ROOT / top).rglob("*")):
            if source.suffix not in (".c", ".h", ".cu"):
                continue
            text = source.read_text("utf-8")
            for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', text, re.MULTILINE):
                yield source.relative_to(ROOT).as_posix(), locate(source, name)


def broken_rule(source, header):
    ours = layer_of(source)
    if ENGINE_HEADERS.fullmatch(header) and ours != "src/engine/":
        return "only src/engine/ includes llama.cpp"
    if not header.startswith(("src/", *PROGRAMS)):
        return None
    theirs = layer_of(header)
    if theirs != ours and LAYERS[theirs] <= LAYERS[ours]:
        return "a layer includes only those below it"
    if ours in PROGRAMS and theirs not in PROGRAMS:
        return "programs use the public header alone"
    if ours == "src/search/" and theirs not in (ours, "src/base/"):
        return "searches use the tree through the public header alone"
    if source.startswith("src/sample/bias") and not header.startswith(
        ("src/sample/bias", "src/base/")
    ):
        return "the bias batch is built with src/base/ alone too"
    return None


def test_each_include_keeps_to_the_layers():
    found = list(includes())
    assert ("src/tree/tree.h", "src/engine/model.h") in found
    assert {layer_of(source) for source, _ in found} == set(LAYERS)
    assert [(*pair, rule) for pair in found if (rule := broken_rule(*pair))] == []


def test_each_rule_can_be_broken():
    for source, header, words in [
        ("src/base/a.c", "src/tree/tree.h", "below"),
        ("src/chat/a.c", "src/hub/files.h", "below"),
        ("server/sched/a.c", "cli/flags.h", "below"),
        ("cli/a.c", "src/base/util.h", "programs"),
        ("src/tree/a.c", "ggml-backend.h", "llama.cpp"),
        ("src/search/a.c", "src/tree/tree.h", "searches"),
        ("src/sample/bias.c", "src/sample/softmax.h", "bias batch"),
    ]:
        assert words in broken_rule(source, header)
