"""`bough run --image` beside llama.cpp's own program, on the same files. It takes minutes."""

import re
import shutil
import struct
import subprocess
from pathlib import Path

import pytest
from program import ROOT, bough, strict_json

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct:f32"  # the type that an SSE3 build is quickest in
PICTURE = ROOT / "examples" / "shapes.png"
MAX_TOKENS = 32

# llama-mtmd-cli has "User: " before a picture. The model's own template has no space there.
TEMPLATE = (
    "<|im_start|>{% for m in messages %}{{ m.role | capitalize }}:{{ m.content }}"
    "<end_of_utterance>\n{% endfor %}{% if add_generation_prompt %}Assistant:{% endif %}"
)


def edge_key(edge):
    return b"clip.vision.preproc_image_size" + struct.pack("<II", 4, edge)  # 4 is the type uint32


def with_edge(projector, edge, path):
    """llama-mtmd-cli has no option for fewer tiles than the file's 17."""
    content = projector.read_bytes()
    assert content.count(edge_key(2048)) == 1
    path.write_bytes(content.replace(edge_key(2048), edge_key(edge)))
    return path


def stock(*args):
    program = shutil.which("llama-mtmd-cli")
    assert program, "llama-mtmd-cli is not on PATH"
    command = [program, "--jinja", "--chat-template", TEMPLATE, "--no-warmup", "--perf", "-v"]
    done = subprocess.run([*command, *map(str, args)], capture_output=True, text=True, check=True)
    n_prompt = re.search(r"prompt eval time =.*/ +(\d+) tokens", done.stderr)
    return int(n_prompt[1]), done.stdout.strip()


@pytest.mark.parametrize(
    ("edge", "question", "words"),
    [(0, "Describe the picture in one sentence.", "red circle"), (1024, "What is blue?", "square")],
    ids=["one tile", "five tiles"],
)
def test_the_prompt_and_the_greedy_text_are_the_same(edge, question, words, tmp_path):
    model = Path(bough("pull", MODEL).stdout.splitlines()[0])
    projector = with_edge(model.with_name("mmproj-f32.gguf"), edge, tmp_path / "mmproj.gguf")
    shared = ("-m", model, "--mmproj", projector, "--image", PICTURE, "--temp", 0)

    ours = strict_json(bough("run", *shared, "--max-tokens", MAX_TOKENS, "--json", question).stdout)
    text = ours["branches"][0]["text"].strip()
    print(f"{ours['prompt_tokens']} tokens: {text}")
    assert words in text.lower()
    assert (ours["prompt_tokens"], text) == stock(*shared, "-n", MAX_TOKENS, "-p", question)
