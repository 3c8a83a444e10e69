"""Reads a question once, lets eight branches answer it together, and prints the likeliest answer.

python examples/python/best_of_n.py HuggingFaceTB/SmolLM2-135M-Instruct "Why is the sky blue?"
"""

import sys

import bough

if len(sys.argv) != 3:
    sys.exit("usage: best_of_n.py MODEL QUESTION")
name, question = sys.argv[1:]

with bough.Model(name) as model, bough.Tree(model) as tree:
    root = tree.root()
    root.chat(question)
    replies = tree.generate(root.forks(8), max_tokens=24)
    print(tree.draw(), file=sys.stderr)

print(max(replies, key=lambda reply: reply.mean_logprob).text)
