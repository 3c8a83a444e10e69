"""Imported weights against a numpy forward pass, and what the importer refuses."""

import json

import numpy as np
import pytest

from .checkpoint import Checkpoint, gguf_metadata, pack, unpack

PROMPT = "The quick brown fox jumps over a lazy dog, again and again."
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 64,
}
YARN = {"type": "yarn", "factor": 4, "original_max_position_embeddings": 64}
Q_PROJ = "model.layers.1.self_attn.q_proj.weight"


def error_per_token(bough, path, checkpoint):
    """Samples some branches, and gives the worst difference from numpy in their scores."""
    flags = ["--raw", "--json", "--ignore-eos", "-n4", "--max-tokens=4", "--seed=1", "-t1"]
    result = json.loads(bough.run("run", "-m", path, *flags, PROMPT))
    prompt = [*b"T", 256, *PROMPT[3:].encode()]
    assert result["prompt_tokens"] == len(prompt)
    errors = []
    for branch in result["branches"]:
        tokens = branch["tokens"]
        rows = checkpoint.logprobs(prompt + tokens)[len(prompt) - 1 :]
        errors.append(abs(rows[range(4), tokens].sum() - branch["logprob"]) / 4)
    return max(errors)


@pytest.mark.parametrize(
    "config",
    [
        {},
        {"tie_word_embeddings": True, "num_key_value_heads": 4},
        {"head_dim": 32, "rope_theta": 500, "rms_norm_eps": 0.1},
        {"attention_bias": True, "mlp_bias": True},
        {"rope_scaling": {"type": "linear", "factor": 4}},
        {"rope_scaling": LLAMA3},
        {"rope_scaling": YARN},
        {"rope_parameters": {"rope_type": "default", "rope_theta": 500}},
        {"rope_parameters": LLAMA3 | {"rope_theta": 500}},
        {"family": "Mistral", "sliding_window": None},
        {"family": "Qwen2", "rope_scaling": YARN, "sliding_window": 8},
        {"family": "Qwen3", "head_dim": 32, "tie_word_embeddings": True},
    ],
    ids=lambda config: ",".join(config),
)
def test_agrees_with_numpy(bough, config):
    checkpoint = Checkpoint(**config)
    path = bough.pull(bough.save(checkpoint.files()), "--quant=f32")
    assert error_per_token(bough, path, checkpoint) < 0.005


def test_the_comparison_sees_a_wrong_rope(bough):
    path = bough.pull(bough.save(Checkpoint().files()), "--quant=f32")
    assert error_per_token(bough, path, Checkpoint(rope_scaling=LLAMA3)) > 0.05


@pytest.mark.parametrize(
    ("quant", "file_type", "bits", "tolerance"),
    [("f16", 1, 16, 0.01), ("BF16", 32, 16, 0.05), ("q8_0", 7, 8.5, 0.1), ("q5_k_m", 17, 6, 0.3)],
)
def test_quantised(bough, quant, file_type, bits, tolerance):
    checkpoint = Checkpoint(hidden_size=256, intermediate_size=256)
    path = bough.pull(bough.save(checkpoint.files("BF16")) + ":" + quant)
    n_weights = sum(tensor.size for tensor in checkpoint.tensors.values())
    assert path.stat().st_size * 8 / n_weights == pytest.approx(bits, rel=0.05)
    assert gguf_metadata(path)["general.file_type"] == file_type
    assert error_per_token(bough, path, checkpoint) < tolerance


@pytest.mark.parametrize("quant", ["q8_0", "q6_k"])
def test_rows_that_are_not_whole_blocks(bough, quant):
    checkpoint = Checkpoint(intermediate_size=50)
    path = bough.pull(bough.save(checkpoint.files()), "--quant", quant)
    assert error_per_token(bough, path, checkpoint) < 0.1


def test_the_way_of_saving_makes_no_difference(bough):
    checkpoint = Checkpoint()
    template = {"chat_template.jinja": b"one\ntwo\n"}
    plain = checkpoint.files() | template
    windows = {
        name: data if "safetensors" in name else b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
        for name, data in plain.items()
    }
    ways = [windows, checkpoint.files("F16") | template, checkpoint.files("BF16", 3) | template]
    expected = bough.pull(bough.save(plain)).read_bytes()
    for i, files in enumerate(ways):
        assert bough.pull(bough.save(files, f"way{i}")).read_bytes() == expected


def test_a_tied_matrix_may_be_stored_under_either_name_or_both(bough):
    checkpoint = Checkpoint(tie_word_embeddings=True)
    expected = bough.pull(bough.save(checkpoint.files())).read_bytes()
    checkpoint.tensors["lm_head.weight"] = checkpoint.tensors["model.embed_tokens.weight"]
    checkpoint.tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = np.ones(8)
    assert bough.pull(bough.save(checkpoint.files(), "both")).read_bytes() == expected
    del checkpoint.tensors["model.embed_tokens.weight"]
    assert bough.pull(bough.save(checkpoint.files(), "head")).read_bytes() == expected


@pytest.mark.parametrize(
    ("family", "window", "n_context"),
    [("Mistral", 32, 32), ("Mistral", None, 8192), ("Llama", 32, 8192)],
)
def test_a_sliding_window_limits_the_context(bough, family, window, n_context):
    checkpoint = Checkpoint(family, sliding_window=window, max_position_embeddings=8192)
    path = bough.pull(bough.save(checkpoint.files()))
    assert gguf_metadata(path)["llama.context_length"] == n_context


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"architectures": ["GPT2LMHeadModel"]}, "GPT2LMHeadModel can't be imported"),
        ({"architectures": None, "model_type": "t5"}, "t5 can't be imported"),
        ({"rope_scaling": {"type": "dynamic", "factor": 2}}, "rope scaling dynamic"),
        ({"rope_scaling": {"factor": 2}}, "rope scaling without a type"),
        ({"rope_scaling": YARN | {"beta_fast": 16}}, "beta_fast"),
        ({"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ({"hidden_act": "gelu"}, "hidden_act gelu"),
        ({"quantization_config": {"quant_method": "awq"}}, "quantization_config"),
    ],
)
def test_unsupported_is_refused_before_the_weights(bough, hub, change, words):
    checkpoint = Checkpoint()
    checkpoint.config |= change
    hub.files = checkpoint.files()
    message = bough.refusal("o/r")
    assert message.startswith("bough: o/r/config.json")
    assert words in message
    assert "use a GGUF" in message
    assert hub.ranges_asked("model.safetensors") == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"hidden_size": None}, "config.json has no hidden_size"),
        ({"hidden_size": "64"}, "hidden_size must be a whole number"),
        ({"num_attention_heads": 0}, "num_attention_heads must be"),
        ({"num_key_value_heads": 3}, "not a multiple"),
        ({"num_hidden_layers": 513}, "above 512"),
        ({"vocab_size": 2**24}, "vocab_size is above"),
        ({"head_dim": 15}, "must be even"),
        ({"rms_norm_eps": -1}, "rms_norm_eps must be a positive number"),
        ({"eos_token_id": 272}, "no eos_token_id"),
        ({"intermediate_size": 32}, "has shape [96, 64], but config.json implies [32, 64]"),
        ({"num_hidden_layers": 3}, "model.layers.2.input_layernorm.weight is missing"),
        ({"num_hidden_layers": 1}, "no place for tensor model.layers.1."),
    ],
)
def test_a_wrong_config(bough, change, words):
    checkpoint = Checkpoint()
    checkpoint.config |= change
    assert words in bough.refusal(bough.save(checkpoint.files()))


def with_entry(**change):
    def damage(file):
        header, data = unpack(file)
        header[Q_PROJ] |= change
        return pack(header, data)

    return damage


def without(name):
    return lambda file: pack(
        {k: v for k, v in unpack(file)[0].items() if k != name}, unpack(file)[1]
    )


@pytest.mark.parametrize(
    ("name", "damage", "words"),
    [
        ("model.safetensors", lambda file: b"", "cut short"),
        ("model.safetensors", lambda file: file[:100], "cut short inside its header"),
        ("model.safetensors", lambda file: file[:-1], "cut short: it has"),
        ("model.safetensors", lambda file: b"<html>Sign in</html>", "not a safetensors file"),
        ("model.safetensors", lambda file: pack([], b""), "not a JSON object"),
        ("model.safetensors", lambda file: b"version https://git-lfs.github.com/", "git lfs pull"),
        ("model.safetensors", with_entry(data_offsets=[8, 4]), "bad offsets"),
        ("model.safetensors", with_entry(data_offsets=[0, 2**64]), "bad offsets"),
        ("model.safetensors", with_entry(data_offsets=[4, 16388]), "overlap"),
        ("model.safetensors", with_entry(dtype="F16"), "don't fit its shape and type"),
        ("model.safetensors", with_entry(dtype="F8_E4M3"), "F8_E4M3"),
        ("model.safetensors", with_entry(shape=[4096]), "has shape [4096]"),
        ("model.safetensors", without("lm_head.weight"), "lm_head.weight is missing"),
        ("config.json", lambda file: file[:-1], "not valid JSON: line"),
        ("config.json", lambda file: file.decode().encode("utf-16"), "not UTF-8"),
        ("tokenizer.json", lambda file: b"[]", "not hold a JSON object"),
    ],
)
def test_a_damaged_file_is_named(bough, name, damage, words):
    files = Checkpoint().files()
    message = bough.refusal(bough.save(files | {name: damage(files[name])}))
    assert f"model/{name}" in message
    assert words in message
    assert bough.cached() == []


@pytest.mark.parametrize(("value", "words"), [(np.nan, "a NaN"), (1e5, "too large for f16")])
def test_a_weight_that_cannot_be_stored(bough, value, words):
    checkpoint = Checkpoint()
    checkpoint.tensors[Q_PROJ][3, 5] = value
    message = bough.refusal(bough.save(checkpoint.files()) + ":f16")
    assert Q_PROJ in message
    assert words in message
    assert bough.cached() == []


def test_shards_must_be_there_and_in_the_folder(bough):
    files = Checkpoint().files(n_shards=2)
    name, index = "model-00002-of-00002.safetensors", "model.safetensors.index.json"
    bough.save({name: files.pop(name)}, ".")
    assert f"model/{name}: no such file" in bough.refusal(bough.save(files))
    files[index] = files[index].replace(name.encode(), b"../" + name.encode())
    assert "is not a file in its folder" in bough.refusal(bough.save(files))
