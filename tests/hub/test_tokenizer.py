"""Imported vocabularies, as llama.cpp then uses them."""

import json

import pytest

from .checkpoint import BYTE_LEVEL, MARK, Checkpoint, added, gguf_metadata, sentencepiece_tokenizer

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
DIGITS = {"type": "Digits", "individual_digits": True}
ADDS_BOS = {"type": "TemplateProcessing", "single": [{"SpecialToken": {"id": "<s>"}}]}


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": steps}


def split_by(pattern):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated"}
    return sequence(split, BYTE_LEVEL | {"use_regex": False})


@pytest.fixture
def checkpoint():
    return Checkpoint()


@pytest.mark.parametrize(
    ("pre_tokenizer", "ignore_merges", "name", "digits"),
    [
        (BYTE_LEVEL, False, "gpt-2", [*b"00", 260]),
        (sequence(DIGITS, BYTE_LEVEL), False, "smollm", [*b"00123"]),
        (split_by(LLAMA3_PATTERN), True, "llama-bpe", [*b"00123"]),
        (split_by(LLAMA3_PATTERN.replace("{1,3}", "")), False, "qwen2", [*b"00123"]),
    ],
)
def test_byte_level(bough, checkpoint, pre_tokenizer, ignore_merges, name, digits):
    checkpoint.tokenizer["pre_tokenizer"] = pre_tokenizer
    checkpoint.tokenizer["model"]["ignore_merges"] = ignore_merges
    path = bough.pull(bough.save(checkpoint.files()))
    assert gguf_metadata(path)["tokenizer.ggml.pre"] == name
    tokens = bough.tokenize(path, "hello é</s><word>00123")
    assert tokens == [258, *"o é".encode(), 262, 264, *digits]


@pytest.mark.parametrize(
    ("scheme", "start"), [(None, [265]), ("always", [265]), ("never", [260])], ids=str
)
def test_sentencepiece(bough, scheme, start):
    checkpoint = Checkpoint(bos_token_id=1, eos_token_id=2)
    checkpoint.tokenizer = sentencepiece_tokenizer()
    if scheme:
        step = {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": False}
        checkpoint.tokenizer |= {"normalizer": None, "pre_tokenizer": step}
    path = bough.pull(bough.save(checkpoint.files()))
    expected = [*start, 264, 259, *(3 + byte for byte in "é\n".encode()), 263, 2]
    assert bough.tokenize(path, "abc é\nab</s>") == expected


def test_merges_may_be_pairs(bough, checkpoint):
    expected = bough.pull(bough.save(checkpoint.files())).read_bytes()
    model = checkpoint.tokenizer["model"]
    model["merges"] = [merge.split() for merge in model["merges"]]
    assert bough.pull(bough.save(checkpoint.files(), "pairs")).read_bytes() == expected


def test_added_tokens_and_padding(bough, hub, checkpoint):
    checkpoint.tokenizer["added_tokens"] += [added(265, "<|turn|>", False), added(272, "<over>")]
    checkpoint.settings["added_tokens_decoder"] = {"266": {"content": "<late>", "special": True}}
    hub.files = checkpoint.files()
    metadata = gguf_metadata(bough.pull("o/r"))
    assert bough.stderr.count("'<over>' has no embedding") == 1
    assert metadata["tokenizer.ggml.tokens"][264:268] == [
        "<word>",
        "<|turn|>",
        "<late>",
        "[PAD267]",
    ]
    assert metadata["tokenizer.ggml.token_type"][260:] == [1, 3, 3, 3, 4, 3, 3, 5, 5, 5, 5, 5]


def test_end_tokens_come_from_all_three_files(bough, checkpoint):
    checkpoint.settings["eos_token"] = {"content": "<stop>"}
    generation = {"generation_config.json": json.dumps({"eos_token_id": [263, 264]}).encode()}
    metadata = gguf_metadata(bough.pull(bough.save(checkpoint.files() | generation)))
    ids = [metadata[f"tokenizer.ggml.{role}_token_id"] for role in ("bos", "eos", "eot", "eom")]
    assert ids == [261, 263, 264, 262]


@pytest.mark.parametrize(
    ("post_processor", "setting", "expected"),
    [
        (None, None, False),
        (ADDS_BOS, None, True),
        ({"type": "Sequence", "processors": [BYTE_LEVEL, ADDS_BOS]}, None, True),
        (ADDS_BOS, False, False),
        (None, True, True),
    ],
)
def test_add_bos(bough, checkpoint, post_processor, setting, expected):
    checkpoint.tokenizer["post_processor"] = post_processor
    checkpoint.settings["add_bos_token"] = setting
    metadata = gguf_metadata(bough.pull(bough.save(checkpoint.files())))
    assert metadata["tokenizer.ggml.add_bos_token"] is expected


@pytest.mark.parametrize(
    ("setting", "files"),
    [
        ("right", {}),
        ([{"name": "tools", "template": "wrong"}, {"name": "default", "template": "right"}], {}),
        ("wrong", {"chat_template.jinja": b"right"}),
    ],
)
def test_chat_template(bough, hub, checkpoint, setting, files):
    checkpoint.settings["chat_template"] = setting
    hub.files = checkpoint.files() | files
    metadata = gguf_metadata(bough.pull("o/r"))
    assert metadata["tokenizer.chat_template"] == "right"
    assert "tokenizer.chat_template.tool_use" not in metadata


@pytest.mark.parametrize(
    ("setting", "files"),
    [
        ([{"name": "default", "template": "a"}, {"name": "tool_use", "template": "b\n"}], {}),
        ("a", {"additional_chat_templates/tool_use.jinja": b"\xef\xbb\xbfb\r\n"}),
    ],
)
def test_chat_template_for_tools(bough, hub, checkpoint, setting, files):
    checkpoint.settings["chat_template"] = setting
    hub.files = checkpoint.files() | files
    metadata = gguf_metadata(bough.pull("o/r"))
    assert metadata["tokenizer.chat_template"] == "a"
    assert metadata["tokenizer.chat_template.tool_use"] == "b\n"


@pytest.mark.parametrize(
    ("change", "model_change", "words"),
    [
        ({"pre_tokenizer": split_by(r"\w+")}, {}, r"[Split \w+, ByteLevel]"),
        ({"pre_tokenizer": BYTE_LEVEL | {"add_prefix_space": True}}, {}, "[ByteLevel]"),
        ({"normalizer": {"type": "Lowercase"}}, {}, "normaliser [Lowercase]"),
        ({}, {"type": "Unigram"}, "the model Unigram"),
        ({}, {"end_of_word_suffix": "</w>"}, "end_of_word_suffix"),
        ({}, {"vocab": {"a": 272}}, "not below vocab_size, 272"),
        ({}, {"vocab": {"a": 1, "b": 1}}, "token 1 is both 'a' and 'b'"),
        ({"added_tokens": [added(270, "he")]}, {}, "'he' is both token 256 and token 270"),
        ({}, {"merges": ["he"]}, "merge 0 is not a pair"),
        ({}, {"merges": ["h e", "x y"]}, "merge 1 is not a token"),
        (sentencepiece_tokenizer() | {"pre_tokenizer": None}, {"vocab": {"<s>": 1}, "merges": []},
         "byte token <0x00> is missing"),
    ],
)  # fmt: skip
def test_refused_before_the_weights(bough, hub, checkpoint, change, model_change, words):
    checkpoint.tokenizer |= change
    checkpoint.tokenizer["model"] |= model_change
    hub.files = checkpoint.files()
    message = bough.refusal("o/r")
    assert "o/r/tokenizer.json" in message
    assert words in message
    assert hub.ranges_asked("model.safetensors") == []
