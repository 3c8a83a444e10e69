"""Questions about one text, and then a vote, on a Ray cluster that is running already.

python cluster.py [MODEL]
"""

import sys

import ray

from bough import Sampling
from bough.ray import Pool

NOTES = """Answer from these notes.
The ferns by the north wall are watered at dawn.
Tomatoes need six hours of sun.
The compost is turned every second Saturday."""
QUESTIONS = [
    "When are the ferns watered?",
    "How many hours of sun do tomatoes need?",
    "When is the compost turned?",
]

ray.init(address="auto")
with Pool(sys.argv[1] if sys.argv[1:] else "HuggingFaceTB/SmolLM2-135M-Instruct") as pool:
    # One actor reads the notes, and the others get them as a snapshot.
    for result in pool.map(
        QUESTIONS, prefix=NOTES, sampling=Sampling(temperature=0), max_tokens=16
    ):
        print(QUESTIONS[result.index], result.error or result.best.text)

    question = "What is the capital of Japan?"
    best, *_ = pool.vote(question, 32, answer=r"is (\w+)", sampling=Sampling(seed=1), max_tokens=10)
    print(f"{best.answer}, by {best.weight:.0f} of 32 votes")
