"""Grammars, against the cases of tests/data and against pydantic's validation."""

import datetime
import enum
import json
import pickle
import subprocess
import sys

import numpy as np
import pytest
from program import ROOT
from pydantic import BaseModel, Field

import bough

KINDS = {"gbnf": bough.GBNF, "regex": bough.Regex, "schema": bough.Schema}


class Soil(enum.Enum):
    CLAY = "clay"
    SAND = "sand"


class Bed(BaseModel):
    soil: Soil
    dug: datetime.date | None


class Garden(BaseModel):
    name: str = Field(pattern="^[a-z]{1,5}$")
    area: int = Field(ge=3, le=70)
    beds: list[Bed] = Field(min_length=1, max_length=2)


def test_the_shared_cases():
    cases = list(map(json.loads, (ROOT / "tests/data/grammar.jsonl").read_bytes().splitlines()))
    assert len(cases) > 40
    for case in cases:
        source = KINDS[case["kind"]](case["source"])
        if "error" in case:
            with pytest.raises(bough.Error) as caught:
                bough.Grammar(source)
            assert case["error"] in str(caught.value), case["id"]
            continue
        grammar = bough.Grammar(source)
        assert all(map(grammar.matches, case["accept"])), case["id"]
        assert not any(map(grammar.matches, case["reject"])), case["id"]


@pytest.mark.parametrize("order", ["mask_first", "sample_first"])
def test_random_weights_write_what_pydantic_accepts(tree, root, order):
    root.set_grammar(bough.Schema(Garden, max_blanks=0))
    root.set_grammar_order(order)
    assert root.info.grammar_order == order
    replies = tree.generate(root.forks(3), jump_forward=True)
    assert len({repr(Garden.model_validate_json(reply.text)) for reply in replies}) == 3


def test_a_class_a_dict_and_a_text_are_schemas():
    good = '{"soil": "clay", "dug": "2024-02-29"}'
    schema = Bed.model_json_schema()
    for source in (Bed, schema, pickle.loads(pickle.dumps(bough.Schema(json.dumps(schema))))):
        grammar = bough.Grammar(source)
        assert grammar.matches(good) and not grammar.matches(good.replace("2024", "2023"))
        assert grammar.matches(good[:-1] + ', "more": 1}') is (source is not Bed)


def test_a_bad_grammar_leaves_the_old_one(root, caplog):
    root.set_grammar(bough.Regex("ab"))
    with pytest.raises(bough.GrammarError, match="line 2"):
        root.set_grammar(bough.GBNF('root ::= a\na ::= ("x"'))
    hard = {"type": "string", "pattern": r"(a+)\1"}
    with pytest.raises(bough.UnsupportedError, match="pattern"):
        root.set_grammar(hard)
    assert root.generate().text == "ab"
    root.set_grammar(bough.Schema(hard, lenient=True))
    assert "pattern" in caplog.text


def test_a_matcher_on_another_runtimes_tokens():
    pieces = [b"<end>", b"<go>", b"a", b"ab", b"c", b"\xc3", *[b"z"] * 30, b"b"]
    vocabulary = bough.Vocabulary(pieces, control=[1], end=[0])
    matcher = bough.Matcher(bough.Grammar(bough.Regex("abé?"), vocabulary))
    assert [*np.flatnonzero(matcher.mask())] == [2, 3] and matcher.forced_bytes() == b"ab"
    matcher.accept(2)
    fork = matcher.fork()
    fork.accept("b")
    with pytest.raises(bough.NoTokenError):
        matcher.accept(b"bc")
    assert [*np.flatnonzero(matcher.mask())] == [36] and not matcher.complete
    assert [*np.flatnonzero(fork.mask())] == [0, 5] and fork.complete and fork.allows(5)

    for lazy, trigger in [({"triggers": "zz"}, "czz"), ({"trigger_tokens": [1]}, 1)]:
        source = bough.Regex("c", after_trigger=True, **lazy)
        matcher = bough.Matcher(bough.Grammar(source, vocabulary))
        assert matcher.waiting
        matcher.accept(trigger)
        assert not matcher.waiting and [*np.flatnonzero(matcher.mask())] == [4]


def test_pydantic_is_not_needed():
    script = "import sys; sys.modules['pydantic'] = None; import bough; bough.Grammar({})"
    subprocess.run([sys.executable, "-B", "-c", script], check=True)
