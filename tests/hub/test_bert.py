"""Imported encoders, as stock llama.cpp runs them, against numpy."""

import json
import os

import numpy as np
import pytest

from .checkpoint import added, gguf_metadata
from .encoders import MODULES, PIECES, Bert, module, template

TEXT = "Ferning, by a CAFÉ\u4e2d#7"
PIECES_OF_TEXT = ["fern", "##ing", ",", "b", "##y", "a", "cafe", "\u4e2d", "#", "[UNK]"]
TOKENS = [PIECES.index(piece) for piece in ["[CLS]", *PIECES_OF_TEXT, "[SEP]"]]
POOLING, LENGTH = "1_Pooling/config.json", "sentence_bert_config.json"


def output(bough, bert, quant="f32"):
    [result] = bough.stock("embed", bough.pull(bough.save(bert.files()), "-q", quant), input=TEXT)
    assert result["tokens"] == TOKENS
    return np.array(result["values"])


@pytest.mark.parametrize(
    ("pooling", "rows"),
    [
        (None, slice(None)),
        ({"pooling_mode_cls_token": False, "pooling_mode_mean_tokens": True}, slice(None)),
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, [0]),
        ({"pooling_mode": "lasttoken"}, [-1]),
        ({"pooling_mode": ["cls"]}, [0]),
    ],
)
def test_pooling_agrees_with_numpy(bough, pooling, rows):
    bert = Bert().pooled_by(**pooling) if pooling else Bert()
    assert output(bough, bert) == pytest.approx(bert.states(TOKENS)[rows].mean(0), abs=0.01)


@pytest.mark.parametrize("labels", [["score"], ["no", "maybe", "yes"]])
def test_a_classifier_agrees_with_numpy(bough, labels):
    bert = Bert(id2label=dict(enumerate(labels)))
    assert output(bough, bert) == pytest.approx(bert.logits(TOKENS), abs=0.01)
    assert gguf_metadata(bough.pull("model:f32"))["bert.classifier.output_labels"] == labels


@pytest.mark.parametrize(("quant", "tolerance"), [("f16", 0.01), ("q8_0", 0.1), ("q4_k_m", 0.6)])
def test_quantised(bough, quant, tolerance):
    bert = Bert(id2label=dict(enumerate("abc")), hidden_size=256, num_hidden_layers=1)
    assert output(bough, bert, quant) == pytest.approx(bert.logits(TOKENS), abs=tolerance)
    # Rows carry the difference between the types, so they are kept exactly.
    types = bert.tensors["embeddings.token_type_embeddings.weight"]
    assert types.astype("<f4").tobytes() in bough.pull("model:" + quant).read_bytes()


@pytest.mark.parametrize(
    ("of_tokenizer", "of_sentences", "n_context"),
    [(10**30, None, 48), (20, None, 20), (20, 30, 30), (20, 12, 12), (20, 512, 48)],
)
def test_the_longest_input_is_the_context(bough, of_tokenizer, of_sentences, n_context):
    bert = Bert().pooled_by(pooling_mode="mean")
    bert.settings["model_max_length"] = of_tokenizer
    bert.beside[LENGTH] = {"max_seq_length": of_sentences}
    assert output(bough, bert) == pytest.approx(bert.states(TOKENS).mean(0), abs=0.01)
    assert gguf_metadata(bough.pull("model:f32"))["bert.context_length"] == n_context


def test_the_way_of_saving_makes_no_difference(bough, hub):
    bert = Bert().pooled_by(pooling_mode="cls")
    bert.beside[LENGTH] = {"max_seq_length": 20}
    expected = bough.pull(bough.save(bert.files())).read_bytes()

    bert.prefix = "bert."
    bert.tensors["embeddings.position_ids"] = np.arange(48)[None]
    del bert.tensors["pooler.dense.weight"], bert.tensors["pooler.dense.bias"]
    frame = {"type": "BertProcessing", "cls": ["[CLS]", 2], "sep": ["[SEP]", 3]}
    bert.tokenizer["post_processor"] = frame
    hub.files = {
        name: data if "safetensors" in name else b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
        for name, data in bert.files("BF16").items()
    }
    assert bough.pull("o/r").read_bytes() == expected


def test_a_change_of_pooling_is_imported_again(bough):
    name = bough.save(Bert().pooled_by(pooling_mode="cls").files())
    assert gguf_metadata(bough.pull(name))["bert.pooling_type"] == 2
    bough.save({POOLING: json.dumps({"pooling_mode": "mean"}).encode()})
    os.utime(bough.folder / name / POOLING, (1, 1))
    assert gguf_metadata(bough.pull(name))["bert.pooling_type"] == 1


def test_a_piece_that_is_the_word_mark_does_not_start_words(bough):
    bert = Bert()
    bert.tokenizer["model"]["vocab"] |= {"##\u2581": len(PIECES), "##7": len(PIECES) + 1}
    assert bough.tokenize(bough.pull(bough.save(bert.files())), "7") == [PIECES.index("[UNK]")]


def test_what_a_gguf_cannot_hold_is_told(bough):
    bert = Bert().pooled_by(pooling_mode="mean")
    bert.tokenizer["added_tokens"].append(added(len(PIECES), "covid", special=False))
    prompts = {"prompts": {"query": "query: "}, "default_prompt_name": "query"}
    bert.beside["config_sentence_transformers.json"] = prompts
    bough.pull(bough.save(bert.files()))
    assert "start each input with 'query: '" in bough.stderr
    assert "added token 'covid'" in bough.stderr


def changed(file, change, key=None):
    files = Bert().pooled_by(pooling_mode_mean_tokens=True).files()
    text = json.loads(files.get(file, "{}"))
    if isinstance(change, list):
        text = change
    else:
        (text[key] if key else text).update(change)
    return files | {file: json.dumps(text).encode()}


@pytest.mark.parametrize(
    ("file", "change", "key", "words"),
    [
        ("config.json", {"position_embedding_type": "relative_key"}, None, "relative_key"),
        ("config.json", {"hidden_act": "relu"}, None, "hidden_act relu"),
        ("config.json", {"is_decoder": True}, None, "is_decoder"),
        ("config.json", {"auto_map": {"AutoModel": "own.Bert"}}, None, "auto_map"),
        ("modules.json", [*MODULES[:2], module("Dense", "2_Dense")], None, "Dense in '2_Dense'"),
        ("modules.json", [*MODULES, module("Dense", "3_Dense")], None, "Dense in '3_Dense'"),
        ("modules.json", [MODULES[0], module("Pooling", "../x")], None, "Pooling in '../x'"),
        ("modules.json", MODULES[:1], None, "without pooling"),
        (POOLING, {"pooling_mode": "max"}, None, "max pooling"),
        (POOLING, {"pooling_mode_cls_token": True}, None, "2 kinds of pooling"),
        ("tokenizer.json", {"lowercase": False}, "normalizer", "lowercase is false"),
        ("tokenizer.json", {"strip_accents": False}, "normalizer", "strip_accents is false"),
        ("tokenizer.json", {"clean_text": False}, "normalizer", "clean_text is false"),
        ("tokenizer_config.json", {"do_lower_case": False}, None, "do_lower_case is false"),
        ("tokenizer_config.json", {"tokenize_chinese_chars": False}, None, "Chinese"),
        ("tokenizer.json", {"type": "Unigram"}, "model", "model is Unigram"),
        ("tokenizer.json", {"continuing_subword_prefix": ""}, "model", "subword_prefix"),
        ("tokenizer.json", {"pre_tokenizer": None}, None, "pre-tokeniser is missing"),
        (
            "tokenizer.json",
            {"pair": template("[CLS]", "A", "[SEP]", "B")},
            "post_processor",
            "post-",
        ),
    ],
)
def test_unsupported_is_refused_before_the_weights(bough, hub, file, change, key, words):
    hub.files = changed(file, change, key)
    message = bough.refusal("o/r")
    assert message.startswith("bough: o/r/" + file)
    assert words in message
    assert hub.ranges_asked("model.safetensors") == []


@pytest.mark.parametrize(
    ("file", "change", "key", "words"),
    [
        ("config.json", {"num_attention_heads": 5}, None, "not a multiple"),
        ("config.json", {"type_vocab_size": 3}, None, "[2, 64], but config.json implies [3, 64]"),
        ("config.json", {"architectures": ["BertForSequenceClassification"]}, None, "Pooling"),
        ("tokenizer.json", {"unk_token": "<unk>"}, "model", "'<unk>' is not in the vocabulary"),
        (POOLING, {"pooling_mode_mean_tokens": False}, None, "names no pooling"),
        (POOLING, [], None, "not hold a JSON object"),
        (LENGTH, {"max_seq_length": "256"}, None, "max_seq_length must be a whole number"),
        (LENGTH, {"max_seq_length": 2}, None, "leaves no room"),
    ],
)
def test_a_wrong_description(bough, file, change, key, words):
    assert words in bough.refusal(bough.save(changed(file, change, key)))
    assert bough.cached() == []


def test_each_allocation_may_fail(bough, hub):
    name = bough.save(Bert(num_hidden_layers=1).pooled_by(pooling_mode="mean").files())
    assert "[       OK ]" in bough.helper(
        "pull_faults", hub.url, name, "own-cache", "each_allocation*"
    )
