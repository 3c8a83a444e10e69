"""Writes inputs for fuzz_import to start from: python -m hub.fuzz_seed FOLDER, with tests/ on
the path."""

import sys
from pathlib import Path

from .checkpoint import Checkpoint, added, sentencepiece_tokenizer
from .encoders import Bert, Idefics3, as_files

# In the order of fuzz_import.c.
NAMES = [
    "config.json",
    "tokenizer.json",
    "tokenizer_config.json",
    "chat_template.json",
    "preprocessor_config.json",
    "modules.json",
    "1_Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "model.safetensors.index.json",
    "model.safetensors",
    "shard.safetensors",
]
SIZES = {"hidden_size": 8, "intermediate_size": 2, "num_hidden_layers": 1, "eos_token_id": 2}
ROPE = {
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 64,
}


def seed(model, sharded=False, beside=None):
    index = {"model.safetensors.index.json": {"weight_map": {"any": "shard.safetensors"}}}
    files = model.files("BF16") | as_files(index | (beside or {}))
    if sharded:
        files["shard.safetensors"] = files.pop("model.safetensors")
    return b"\n==\n".join(files.get(name, b"") for name in NAMES)


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for family, rope_type in [("Llama", "llama3"), ("Qwen2", "yarn"), ("Qwen3", "linear")]:
    rope = ROPE | {"rope_type": rope_type}
    small = Checkpoint(family, vocab_size=6, head_dim=2, rope_scaling=rope, **SIZES)
    small.settings = {"bos_token": "a", "add_bos_token": True, "chat_template": "x"}
    small.tokenizer["added_tokens"] = [added(4, "<s>")]
    small.tokenizer["model"] |= {"vocab": {"a": 0, "b": 1, "c": 2, "ab": 3}, "merges": ["a b"]}
    (folder / family).write_bytes(seed(small, sharded=family == "Qwen2"))
mistral = Checkpoint("Mistral", tie_word_embeddings=True, **SIZES)
mistral.tokenizer = sentencepiece_tokenizer()
(folder / "Mistral").write_bytes(seed(mistral))

SMALL = SIZES | {"max_position_embeddings": 8}
SENTENCES = {
    "sentence_bert_config.json": {"max_seq_length": 6},
    "config_sentence_transformers.json": {"prompts": {"q": "q: "}, "default_prompt_name": "q"},
}
for name, pooling in [
    ("old", {"pooling_mode_cls_token": True}),
    ("new", {"pooling_mode": ["mean"]}),
]:
    (folder / f"Bert-{name}").write_bytes(
        seed(Bert(**SMALL).pooled_by(**pooling), beside=SENTENCES)
    )
(folder / "Bert-classifier").write_bytes(seed(Bert(id2label={0: "a", 1: "b"}, **SMALL)))
template = {"chat_template.json": {"chat_template": "x"}}
(folder / "Idefics3").write_bytes(
    seed(Idefics3(SIZES | {"hidden_size": 4}, **SIZES), beside=template)
)
