"""Which projector goes with a GGUF, and how the cache keeps the two together."""

import pytest

from .checkpoint import Checkpoint
from .test_download import DATA, FILE, OTHER_DATA, start_held, stop
from .test_names import ggufs

PROJECTOR = "mmproj-m-f16.gguf"

# The model, its projector, and the other files.
CHOICES = [
    ["m-Q4_K_M.gguf", "mmproj-other-f16.gguf"],
    ["m-Q4_K_M.gguf", "m.MMPROJ.gguf", "._mmproj.gguf", "mmproj.txt"],
    ["m-Q4_K_M.gguf", "m-projector-f16.gguf"],
    ["m-Q4_K_M.gguf", "mmproj-F16.gguf", "mmproj-BF16.gguf", "mmproj-F32.gguf"],
    ["m-Q4_K_M.gguf", "mmproj-m-Q8_0.gguf", "mmproj-m-f16.gguf", "mmproj-m-Q4_0.gguf"],
    ["m-BF16.gguf", "mmproj-m-BF16.gguf", "mmproj-m-Q8_0.gguf", "mmproj-m-f16.gguf"],
    ["VL-2B-f16.gguf", "mmproj-vl_2b-f32.gguf", "mmproj-VL-12B-f16.gguf", "mmproj-model-f16.gguf"],
    ["VL-2B-it-f16.gguf", "mmproj-VL-2B-it-f32.gguf", "mmproj-VL-2B-f16.gguf"],
    ["VL-2B-f16.gguf", "mmproj-model-f32.gguf", "mmproj-VL-7B-f16.gguf"],
]
CHOICES_IN_FOLDERS = [
    ["a/m-f16.gguf", "a/mmproj-f32.gguf", "mmproj-f16.gguf", "b/mmproj-f16.gguf"],
    ["m-f16.gguf", "mmproj/vision-f16.gguf"],
]


@pytest.mark.parametrize("names", CHOICES + CHOICES_IN_FOLDERS, ids=lambda names: names[1])
def test_the_choice_in_a_repository(bough, hub, names):
    hub.files = ggufs(*sorted(names))
    assert bough.pull("o/r").read_bytes() == hub.files[names[0]]
    assert len(hub.requests) == 3
    assert bough.projector("o/r").read_bytes() == hub.files[names[1]]
    assert len(hub.requests) == 3


@pytest.mark.parametrize("names", CHOICES, ids=lambda names: names[1])
def test_the_choice_beside_a_file_and_in_a_folder(bough, names):
    bough.save(ggufs(*names), ".")
    assert bough.projector(names[0]) == bough.projector(".") == bough.folder / names[1]


def test_a_projector_is_never_the_model_nor_its_own(bough, hub):
    hub.files = ggufs("mmproj-m-q8_0.gguf")
    assert "no GGUF file" in bough.refusal("o/r")
    assert bough.projector(bough.save(hub.files) + "/mmproj-m-q8_0.gguf") is None


@pytest.mark.parametrize(
    "rivals", [["mmproj-a-f16.gguf", "mmproj-b-f32.gguf"], ["mmproj-f16.gguf", "mmproj.F16.gguf"]]
)
def test_a_doubt_is_told_and_leaves_the_model_usable(bough, hub, rivals):
    hub.files = ggufs(FILE, *rivals)
    assert bough.pull("o/r").read_bytes() == hub.files[FILE]
    assert "several projectors" in bough.stderr
    for name in "o/r", bough.save(hub.files):
        bough.projector(name, code=2)
        assert all(rival in bough.stderr for rival in rivals)


@pytest.mark.parametrize("files", [ggufs(FILE), Checkpoint().files()], ids=["gguf", "safetensors"])
def test_a_text_model_has_none_and_needs_no_hub_to_say_so(bough, hub, files):
    hub.files = files
    model = bough.pull("o/r")
    hub.requests.clear()
    assert [bough.projector(name) for name in ("o/r", model, bough.save(files))] == [None] * 3
    assert hub.requests == []


def test_quants_share_a_download(bough, hub):
    parts = [f"Q4_0/m-Q4_0-0000{i}-of-00002.gguf" for i in (1, 2)]
    hub.files = ggufs(FILE, PROJECTOR, *parts)
    for name in "o/r", "o/r:q4_0":
        projector = bough.projector(name)
        assert projector.read_bytes() == hub.files[PROJECTOR]
        assert bough.projector(bough.pull(name)) == projector
    assert len(hub.ranges_asked(PROJECTOR)) == 1


def test_two_models_of_a_repository_keep_their_own(bough, hub):
    hub.files = ggufs("a-q8_0.gguf", "b-q4_0.gguf", "mmproj-a-f16.gguf", "mmproj-b-f16.gguf")
    models = [bough.pull("o/r"), bough.pull("o/r:q4_0")]
    found = [bough.projector(name).read_bytes() for name in ["o/r", "o/r:q4_0", *models]]
    assert found == [b"GGUFmmproj-a-f16.gguf", b"GGUFmmproj-b-f16.gguf"] * 2


def test_a_cache_that_has_the_model_alone(bough, hub):
    hub.files = {FILE: DATA, PROJECTOR: OTHER_DATA}
    bough.save({"models/o/r/q8_0.gguf": DATA}, "cache")
    assert (bough.pull("o/r").read_bytes(), hub.requests) == (DATA, [])
    assert bough.projector("o/r").read_bytes() == OTHER_DATA
    assert hub.ranges_asked(FILE) == []


@pytest.mark.parametrize("has_source", [True, False])
def test_a_cached_import_that_does_not_say_it_is_text_only(bough, hub, has_source):
    hub.files = Checkpoint().files()
    bough.save({"q8_0.gguf": DATA}, "cache/models/o/r")
    if has_source:
        bough.save(hub.files, "cache/models/o/r/source")
    before = bough.cached()
    assert bough.projector("o/r") is None
    assert (hub.requests == []) == has_source
    assert (hub.ranges_asked("model.safetensors"), bough.cached()) == ([], before)
    assert bough.pull("o/r").read_bytes() == DATA


def test_a_repository_that_gains_or_loses_its_projector(bough, hub):
    for names in [FILE], [FILE, PROJECTOR], [FILE]:
        hub.files = ggufs(*names)
        model = bough.pull("o/r")
        assert (bough.projector("o/r") is not None) == (PROJECTOR in names)
        model.unlink()


@pytest.mark.parametrize("held", [PROJECTOR, FILE])
def test_killed_in_either_file(bough, hub, held):
    hub.files = {FILE: DATA, PROJECTOR: OTHER_DATA}
    stop(start_held(bough, hub, held))
    assert "q8_0.gguf" not in bough.cached()
    assert bough.pull("o/r").read_bytes() == DATA
    hub.listing_answer = (500,)
    assert bough.projector("o/r").read_bytes() == OTHER_DATA
    for name in hub.files:
        assert hub.ranges_asked(name) == [None, "bytes=100000-"][: 1 + (name == held)]


@pytest.mark.parametrize(
    ("served", "words"), [(b"<html>", "not a GGUF"), (None, "HTTP status 404")]
)
def test_a_projector_that_fails_leaves_no_model_without_it(bough, hub, served, words):
    hub.listed = {FILE: DATA, PROJECTOR: b"<html>"}
    hub.files = {FILE: DATA} | ({PROJECTOR: served} if served else {})
    message = bough.refusal("o/r")
    assert PROJECTOR in message
    assert words in message
    assert bough.cached("*.gguf") == []


def test_a_second_pull_waits_for_both_files(bough, hub):
    hub.files = {FILE: DATA, PROJECTOR: OTHER_DATA}
    first = start_held(bough, hub, PROJECTOR)
    second = bough.start("pull", "o/r")
    assert "waiting" in second.stderr.readline()
    hub.release.set()
    assert first.communicate(timeout=60)[0] == second.communicate(timeout=60)[0] != ""
    assert bough.projector("o/r").read_bytes() == OTHER_DATA
    assert [hub.ranges_asked(name) for name in hub.files] == [[None], [None]]


def test_each_allocation_may_fail(bough, hub):
    hub.files = ggufs(FILE, PROJECTOR)
    assert "[       OK ]" in bough.helper(
        "pull_faults", hub.url, "o/r", "own-cache", "each_allocation*"
    )
