"""An imported model that reads images: its text model, and its projector as stock mtmd runs it."""

import json

import numpy as np
import pytest

from .checkpoint import gguf_metadata
from .encoders import VISION, Idefics3
from .test_import import error_per_token

PIXELS = np.random.default_rng(0).integers(256, size=(16, 32, 3), dtype=np.uint8)
AROUND, WHOLE, LEFT, RIGHT = range(265, 269)
SMALL = {"hidden_size": 8, "intermediate_size": 2, "num_hidden_layers": 1}
PREPROCESSOR = "preprocessor_config.json"


def see(bough, name, pixels):
    """The text tokens of an image, and the rows of each tile."""
    (bough.folder / "image").write_bytes(pixels.tobytes())
    height, width = map(str, pixels.shape[:2])
    chunks = bough.stock("see", bough.pull(name), bough.projector(name), width, height, "image")
    tiles = [np.reshape(chunk["values"], (4, -1)) for chunk in chunks if chunk["values"]]
    return [token for chunk in chunks for token in chunk["tokens"]], tiles


@pytest.mark.parametrize("tied", [False, True])
def test_the_text_model_agrees_with_numpy(bough, tied):
    model = Idefics3(tie_word_embeddings=tied, rope_theta=500, rms_norm_eps=0.1)
    path = bough.pull(bough.save(model.files()), "--quant=f32")
    assert error_per_token(bough, path, model.text) < 0.005


@pytest.mark.parametrize(
    ("quant", "file_type", "tolerance"), [("f32", 0, 0.01), ("f16", 1, 0.02), ("q4_k_m", 7, 0.15)]
)
def test_the_projector_agrees_with_numpy(bough, quant, file_type, tolerance):
    model = Idefics3()
    name = bough.save(model.files("BF16")) + ":" + quant
    tokens, tiles = see(bough, name, PIXELS)
    assert tokens[:4] == [AROUND, LEFT, AROUND, RIGHT]
    assert tokens[-3:] == [AROUND, WHOLE, AROUND]
    assert len(tiles) == 3
    assert tiles[0] == pytest.approx(model.rows(PIXELS[:, :16]), abs=tolerance)
    assert tiles[1] == pytest.approx(model.rows(PIXELS[:, 16:]), abs=tolerance)
    assert gguf_metadata(bough.projector(name))["general.file_type"] == file_type


def test_without_splitting_or_normalising(bough):
    model = Idefics3()
    model.preprocessor |= {"do_image_splitting": False, "do_normalize": False}
    _, tiles = see(bough, bough.save(model.files()) + ":f32", PIXELS[:, :16])
    assert tiles == [pytest.approx(model.rows(PIXELS[:, :16]), abs=0.01)]


def test_the_processors_template_comes_before_the_tokenisers(bough):
    model = Idefics3()
    model.text.settings["chat_template"] = "tokeniser's"
    files = model.files() | {"chat_template.json": b'{"chat_template": "processor\'s"}'}
    assert gguf_metadata(bough.pull(bough.save(files)))["tokenizer.chat_template"] == "processor's"


def test_both_files_come_with_one_pull_and_either_is_made_again_offline(bough, hub):
    hub.files = Idefics3().files()
    model = bough.pull("o/r")
    assert bough.cached("*.gguf") == ["mmproj-q8_0.gguf", "q8_0.gguf"]
    hub.requests.clear()
    projector = bough.projector("o/r")
    assert projector == bough.projector(model)
    for path in model, projector:
        content = path.read_bytes()
        path.unlink()
        assert bough.projector("o/r") == projector
        assert path.read_bytes() == content
    assert bough.projector(bough.pull("o/r:f16")).name == "mmproj-f16.gguf"
    assert bough.projector(model) == projector
    assert hub.requests == []


def test_a_projector_that_a_kill_left_without_its_model_is_not_trusted(bough, hub):
    hub.files = Idefics3().files()
    bough.save({"mmproj-q8_0.gguf": b"of an older version"}, "cache/models/o/r")
    assert bough.projector("o/r").read_bytes().startswith(b"GGUF")


def test_a_folder_gets_a_lost_projector_back(bough):
    name = bough.save(Idefics3().files())
    bough.projector(name).unlink()
    assert bough.projector(name).is_file()


@pytest.mark.parametrize("name", ["model.norm.weight", VISION + "post_layernorm.bias"])
def test_damage_to_one_half_leaves_neither(bough, name):
    model = Idefics3()
    (model.text.tensors | model.tensors)[name][0] = np.nan
    assert "holds a NaN" in bough.refusal(bough.save(model.files()))
    assert bough.cached() == []


@pytest.mark.parametrize("name", [VISION + "head.probe", "model.other.weight"])
def test_a_tensor_that_neither_half_uses(bough, name):
    model = Idefics3()
    model.tensors[name] = np.ones(4)
    assert "no place for tensor " + name in bough.refusal(bough.save(model.files()))


def test_a_kernel_of_another_shape(bough):
    model = Idefics3()
    model.tensors[VISION + "embeddings.patch_embedding.weight"] = np.ones((32, 4, 4, 3))
    words = "[32, 4, 4, 3], but config.json implies [32, 3, 4, 4]"
    assert words in bough.refusal(bough.save(model.files()))


@pytest.mark.parametrize(
    ("part", "change", "words"),
    [
        ("vision", {"hidden_act": "relu"}, "hidden_act relu"),
        ("vision", {"num_channels": 1}, "num_channels"),
        ("vision", {"intermediate_size": 32}, "intermediate_size equal to hidden_size"),
        ("vision", {"patch_size": 16}, "not a multiple of patch_size times scale_factor"),
        ("vision", {"num_attention_heads": 3}, "not a multiple"),
        ("config", {"text_config": {"model_type": "mistral"}}, "text model of type mistral"),
        ("preprocessor", {"rescale_factor": 1}, "rescale_factor"),
        ("preprocessor", {"image_std": [1, 0, 1]}, "image_std must be three positive numbers"),
        ("preprocessor", {"image_mean": [1, 0]}, "image_mean must be three numbers"),
        ("preprocessor", {"max_image_size": {"longest_edge": 8}}, "max_image_size other than"),
        ("preprocessor", {"size": {"height": 8}}, "size must have a longest_edge"),
    ],
)
def test_refused_before_the_weights(bough, hub, part, change, words):
    model = Idefics3()
    getattr(model, part).update(change)
    hub.files = model.files()
    assert words in bough.refusal("o/r")
    assert hub.ranges_asked("model.safetensors") == []


def test_what_mtmd_needs_must_be_there(bough, hub):
    hub.files = Idefics3().files()
    del hub.files[PREPROCESSOR]
    assert f"o/r/{PREPROCESSOR}: no such file" in bough.refusal("o/r")
    hub.files["tokenizer.json"] = (
        json.dumps(Idefics3().text.tokenizer).replace("global", "").encode()
    )
    assert "lacks <global-img>" in bough.refusal("o/r")


def test_each_allocation_may_fail(bough, hub):
    name = bough.save(Idefics3(SMALL | {"hidden_size": 4}, **SMALL).files())
    assert "[       OK ]" in bough.helper(
        "pull_faults", hub.url, name, "own-cache", "each_allocation*"
    )
