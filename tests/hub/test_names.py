"""What a model's name means, and which of a repository's files it picks."""

import os

import pytest

from .checkpoint import Checkpoint

GGUFS = [
    "m-Q4_K_M.gguf",
    "m.Q4_K.gguf",
    "m-BF16.gguf",
    "mmproj-m-f16.gguf",
    "m-fp16.gguf",
    "m-Q4_0_4_4.gguf",
    "m_q4_0.gguf",
    "Q6_K/a model #1?.gguf",
    "m-f16-UD-Q4_K_XL.gguf",
    "imatrix.gguf",
]


def ggufs(*names):
    return {name: b"GGUF" + name.encode() for name in names}


@pytest.mark.parametrize(
    "name", ["nope.gguf", "./x/y", "models/foo.gguf", "/no/such", "a/b/c", "../o/r", "o/..", "o/r?"]
)
def test_a_missing_path_is_not_looked_up(bough, hub, name):
    assert f"{name}: no such file" in bough.refusal(name)
    assert hub.requests == []
    assert not bough.cache.exists()


def test_a_file_is_returned_as_it_is_if_it_is_a_model(bough):
    model = bough.pull(bough.save(Checkpoint().files())).read_bytes()
    bough.save({"a:b.gguf": model, "notes.txt": b"no model"}, "files")
    assert bough.run("pull", "files/a:b.gguf") == "files/a:b.gguf\n"
    assert "files/notes.txt" in bough.refusal("files/notes.txt")


def test_a_folder_with_ggufs(bough):
    assert bough.run("pull", bough.save(ggufs("x.gguf")) + "/") == "model/x.gguf\n"
    assert bough.run("pull", bough.save(ggufs("x-f16.gguf")) + ":f16") == "model/x-f16.gguf\n"
    assert "no GGUF file and no model.safetensors" in bough.refusal(bough.save({"a": b""}, "other"))


def test_a_folder_is_imported_again_only_when_it_changes(bough):
    first = bough.pull(bough.save(Checkpoint().files()))
    content = first.read_bytes()
    bough.save({"README.md": b"new"})
    assert bough.pull(str(bough.folder / "model") + "/") == first
    assert bough.stderr == ""

    bough.save(Checkpoint(seed=1).files())
    os.utime(bough.folder / "model/model.safetensors", (1, 1))
    assert bough.pull("model").read_bytes() != content
    assert bough.cached() == ["q8_0.gguf"]


def test_quant_names(bough, hub):
    assert "'q9'; the choices are f32, f16, bf16, q8_0" in bough.refusal("o/r:q9")
    assert "'../x'; the choices" in bough.refusal("o/r", "--quant=../x")
    assert "asks for f16, but the quant option for q4_0" in bough.refusal("o/r:f16", "-qq4_0")
    assert hub.requests == []
    hub.files = Checkpoint().files()
    assert "can't be imported as iq2_xs" in bough.refusal("o/r:iq2_xs")
    assert hub.ranges_asked("model.safetensors") == []
    assert bough.pull("o/r:F16", "--quant=f16").name == "f16.gguf"


@pytest.mark.parametrize(
    ("quant", "file"),
    [("q4_k_m", 0), ("q4_k", 1), ("bf16", 2), ("f16", 4), ("q4_0", 6), ("q6_k", 7), ("q4_k_xl", 8)],
)
def test_the_gguf_is_chosen_by_quant(bough, hub, quant, file):
    hub.files, hub.page_size = ggufs(*GGUFS), 3
    assert bough.pull("o/r:" + quant).read_bytes() == hub.files[GGUFS[file]]


def test_without_a_match_the_files_are_listed(bough, hub):
    hub.files = ggufs(*GGUFS)
    message = bough.refusal("o/r")
    assert "o/r has no q8_0 file" in message
    assert "m-Q4_K_M.gguf, m.Q4_K.gguf, m-BF16.gguf, m-fp16.gguf" in message
    hub.files = ggufs("a-q8_0.gguf", "b-q8_0.gguf")
    assert "several q8_0 files" in bough.refusal("o/r")


@pytest.mark.parametrize("name", ["m-Q4_K_M.gguf", "plain.gguf"])
def test_the_only_gguf_is_the_default(bough, hub, name):
    hub.files = ggufs(name, "mmproj-f16.gguf", "imatrix.gguf")
    path = bough.pull("o/r")
    assert path.read_bytes() == hub.files[name]
    hub.requests.clear()
    assert bough.pull("o/r") == path
    assert hub.requests == []
    assert "has no q8_0 file" in bough.refusal("o/r:q8_0")


def test_a_split_gguf_appears_whole_or_not_at_all(bough, hub):
    names = [f"Q8_0/m-Q8_0-0000{part}-of-00003.gguf" for part in (1, 2, 3)]
    hub.files = ggufs(*names[:2])
    for _ in range(2):
        assert f"lacks the file {names[2]}" in bough.refusal("o/r")
    hub.files = ggufs(*names)
    path = bough.pull("o/r")
    parts = [path.with_name(path.name.replace("00001", f"0000{part}")) for part in (1, 2, 3)]
    assert [part.read_bytes() for part in parts] == list(hub.files.values())
    assert len(bough.cached()) == 3


def test_a_gguf_is_preferred_to_safetensors_and_whole_to_split(bough, hub):
    hub.files = Checkpoint().files() | ggufs("m-f16-00001-of-00002.gguf", "m-f16.gguf", "q4_0.gguf")
    assert bough.pull("o/r:f16").read_bytes() == hub.files["m-f16.gguf"]
    assert bough.pull("o/r").stat().st_size > 100_000


def test_listed_names_that_leave_the_repository_are_ignored(bough, hub):
    hub.files = ggufs("../m-q8_0.gguf", "/m-q8_0.gguf", "a/../m-q8_0.gguf", "m\n-q8_0.gguf")
    assert "no GGUF file" in bough.refusal("o/r")
    assert len(hub.requests) == 1


def test_where_the_cache_is(bough, hub):
    hub.files = ggufs("m-q8_0.gguf")
    env = {"BOUGH_CACHE": "", "HOME": str(bough.folder), "XDG_CACHE_HOME": str(bough.folder / "x")}
    assert bough.pull("o/r") == bough.cache / "models/o/r/q8_0.gguf"
    assert bough.pull("o/r", **env) == bough.folder / "x/bough/models/o/r/q8_0.gguf"
    env["XDG_CACHE_HOME"] = ""
    assert bough.pull("o/r", **env) == bough.folder / ".cache/bough/models/o/r/q8_0.gguf"
