"""Writes inputs for fuzz_import to start from: python tests/hub/fuzz_seed.py FOLDER"""

import json
import sys
from pathlib import Path

from checkpoint import Checkpoint, added, safetensors, sentencepiece_tokenizer

SIZES = {"hidden_size": 8, "intermediate_size": 2, "num_hidden_layers": 1, "eos_token_id": 2}
ROPE = {
    "factor": 8,
    "low_freq_factor": 1,
    "high_freq_factor": 4,
    "original_max_position_embeddings": 64,
}


def seed(checkpoint, sharded):
    checkpoint.settings = {"bos_token": "a", "add_bos_token": True, "chat_template": "x"}
    index = {"weight_map": {"any": "shard.safetensors"}}
    texts = [checkpoint.config, checkpoint.tokenizer, checkpoint.settings, index]
    weights = [b""] * sharded + [safetensors(checkpoint.tensors, "BF16")]
    return b"\n==\n".join([json.dumps(text).encode() for text in texts] + weights)


folder = Path(sys.argv[1])
folder.mkdir(parents=True, exist_ok=True)
for family, rope_type in [("Llama", "llama3"), ("Qwen2", "yarn"), ("Qwen3", "linear")]:
    rope = ROPE | {"rope_type": rope_type}
    small = Checkpoint(family, vocab_size=6, head_dim=2, rope_scaling=rope, **SIZES)
    small.tokenizer["added_tokens"] = [added(4, "<s>")]
    small.tokenizer["model"] |= {"vocab": {"a": 0, "b": 1, "c": 2, "ab": 3}, "merges": ["a b"]}
    (folder / family).write_bytes(seed(small, sharded=family == "Qwen2"))
mistral = Checkpoint("Mistral", tie_word_embeddings=True, **SIZES)
mistral.tokenizer = sentencepiece_tokenizer()
(folder / "Mistral").write_bytes(seed(mistral, sharded=False))
