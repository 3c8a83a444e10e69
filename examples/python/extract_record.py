"""Extracts a record from a text. The reply is held to the class's schema, so it always parses.

python examples/python/extract_record.py HuggingFaceTB/SmolLM2-135M-Instruct \
    "Maria Lopez is a 34-year-old nurse who lives in Lisbon."
"""

import sys

from pydantic import BaseModel, Field

import bough


class Person(BaseModel):
    name: str = Field(max_length=40)
    age: int = Field(ge=0, le=130)
    job: str = Field(max_length=40)
    city: str = Field(max_length=40)


if len(sys.argv) != 3:
    sys.exit("usage: extract_record.py MODEL TEXT")
name, text = sys.argv[1:]

with bough.Model(name) as model, bough.Tree(model) as tree:
    branch = tree.root(sampling=bough.Sampling(temperature=0))
    branch.chat(f"{text}\n\nGive the name, age, job and city of this person as JSON.")
    reply = branch.generate(grammar=Person, jump_forward=True)

if not reply.complete:
    sys.exit(f"the record was cut off: {reply.text}")
print(repr(Person.model_validate_json(reply.text)))
