"""The work of `bough bench grammar`, done by llguidance and XGrammar.

A peer gets the vocabulary and the tokens that `bough bench grammar --export` prints. It runs in a
process of its own, which is replaced if it hangs or crashes on a schema. Its engine is called with
no Python wrapper in between, and what such a call costs is measured and taken off each timing.
"""

import gc
import importlib
import importlib.util
import json
import multiprocessing
import os
import statistics
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from multiprocessing.connection import Connection
from time import perf_counter_ns
from typing import Any, Protocol

import numpy as np
from harness import Json
from numpy.typing import NDArray

# As in cli/bench_grammar.c, a schema gets the worst of its instances', which is the last here.
VERDICTS = ("passed", "wrongly_rejected", "refused", "wrongly_accepted")


@dataclass(frozen=True)
class Vocabulary:
    tokens: list[bytes]
    end: int
    tokenizer_json: str  # the path of the model's tokenizer.json

    def new_mask(self) -> NDArray[np.int32]:
        return np.zeros((1, (len(self.tokens) + 31) // 32), np.int32)


class Engine(Protocol):
    mask: NDArray[np.int32]
    matcher: Any

    def compile(self, schema: str) -> None:
        """Makes the first matcher, or raises RuntimeError."""

    def restart(self) -> None:
        """Goes back to the start, and keeps whatever has been cached."""

    def fill(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        """The native call that makes a mask, and its arguments."""

    def accept(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        """The native call that accepts a token, and its arguments after the token."""

    def failed(self) -> bool: ...

    def idle(self) -> Callable[[], object]:
        """A native call that does next to nothing."""


class LLGuidance:
    """With its defaults: flexible white space, its slices, nothing lenient, and the model's own
    tokeniser, with which it skips the work of a mask wherever the next token is forced."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.api = importlib.import_module("llguidance")
        with open(vocabulary.tokenizer_json, encoding="utf-8") as file:
            self.tokenizer = self.api.LLTokenizer(file.read(), eos_token=vocabulary.end)
        for token, text in enumerate(vocabulary.tokens):
            assert self.tokenizer.decode_bytes([token]) == text, f"token {token} differs"
        self.mask = vocabulary.new_mask()

    def compile(self, schema: str) -> None:
        # This is what grammar_from_json_schema() gives, without parsing the schema a second time.
        grammar = f'{{"grammars": [{{"json_schema": {schema}}}]}}'
        self.matcher = self.api.LLMatcher(self.tokenizer, grammar, log_level=0)
        if self.failed():
            raise RuntimeError(self.matcher.get_error())

    def restart(self) -> None:
        self.matcher.reset()

    def fill(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.matcher.unsafe_compute_mask_ptr, (self.mask.ctypes.data, self.mask.nbytes)

    def accept(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.matcher.consume_token, ()

    def failed(self) -> bool:
        return bool(self.matcher.is_error())

    def idle(self) -> Callable[[], object]:
        return self.matcher.is_error  # type: ignore[no-any-return]


class XGrammar:
    """Any white space, one thread, its cache on, and additional properties as the standard has
    them. It makes most masks while compiling."""

    dynamic = False

    def __init__(self, vocabulary: Vocabulary) -> None:
        # The package's own __init__ imports PyTorch, so only its bindings are loaded.
        spec = importlib.util.find_spec("xgrammar")
        assert spec
        sys.modules["xgrammar"] = importlib.util.module_from_spec(spec)
        importlib.import_module("xgrammar.load_binding")
        self.api = importlib.import_module("xgrammar.tvm_ffi_binding._ffi_api")

        with open(vocabulary.tokenizer_json, encoding="utf-8") as file:
            control = {added["id"] for added in json.load(file)["added_tokens"]}
        # An empty token is how it is told of a control token.
        tokens = [b"" if i in control else text for i, text in enumerate(vocabulary.tokens)]
        raw, n_threads, cache, no_limit = 0, 1, True, -1
        info = self.api.TokenizerInfo(tokens, raw, len(tokens), [vocabulary.end], False)
        self.compiler = self.api.GrammarCompiler(info, n_threads, cache, no_limit, self.dynamic)
        self.mask = vocabulary.new_mask()
        self.tensor = importlib.import_module("tvm_ffi").from_dlpack(self.mask)

    def compile(self, schema: str) -> None:
        any_whitespace, strict, any_order = True, False, False
        grammar = self.compiler.compile_json_schema(
            schema, any_whitespace, None, None, strict, None, any_order
        )
        self.matcher = self.api.GrammarMatcher(grammar, None, False, -1, None)

    def restart(self) -> None:
        self.matcher.reset()

    def fill(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.matcher.fill_next_token_bitmask, (self.tensor, 0, False)

    def accept(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return self.matcher.accept_token, (False,)

    def failed(self) -> bool:
        return False  # it raises

    def idle(self) -> Callable[[], object]:
        return self.matcher.is_terminated  # type: ignore[no-any-return]


class DynamicXGrammar(XGrammar):
    """The same, but each mask is made when it is first needed, as the other engines do."""

    dynamic = True


@dataclass
class Result:
    verdict: str = "passed"
    compile_ns: int | None = None
    mask_ns: list[float] = field(default_factory=list)
    lost: bool = False  # to a hang or a crash

    def worsen(self, verdict: str) -> None:
        self.verdict = max(self.verdict, verdict, key=VERDICTS.index)


def overhead_ns(engine: Engine) -> float:
    """What Python and the clock add to one timed call."""
    engine.compile("{}")
    call, times = engine.idle(), []
    for _ in range(10_000):
        start = perf_counter_ns()
        call(*())
        times.append(perf_counter_ns() - start)
    return statistics.median(times)


def walk(engine: Engine, tokens: list[int], call_ns: float, times: list[float]) -> bool:
    """Whether all the tokens are allowed, one after the other."""
    engine.restart()
    (fill, fill_args), (accept, accept_args) = engine.fill(), engine.accept()
    words = memoryview(engine.mask[0])
    for token in tokens:
        start = perf_counter_ns()
        fill(*fill_args)
        times.append(perf_counter_ns() - start - call_ns)
        if not words[token // 32] >> token % 32 & 1:
            return False
        args = (token, *accept_args)
        start = perf_counter_ns()
        accepted = accept(*args)
        times[-1] += perf_counter_ns() - start - call_ns
        if not accepted:
            return False
    return True


def try_schema(engine: Engine, case: Json, end: int, call_ns: float) -> Result:
    result, schema = Result(), json.dumps(case["schema"])
    try:
        start = perf_counter_ns()
        engine.compile(schema)
        result.compile_ns = perf_counter_ns() - start
        for test in case["tests"]:
            allowed = walk(engine, [*test["tokens"], end], call_ns, result.mask_ns)
            if engine.failed():
                raise RuntimeError
            if allowed != test["valid"]:
                result.worsen("wrongly_accepted" if allowed else "wrongly_rejected")
    except (RuntimeError, ValueError):
        result.worsen("refused")
    return result


Maker = Callable[[Vocabulary], Engine]


def work(make: Maker, vocabulary: Vocabulary, cases: list[Json], pipe: Connection) -> None:
    # XGrammar warns of each keyword that it leaves out. Python's own errors still get through.
    sys.stderr = os.fdopen(os.dup(2), "w")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    engine = make(vocabulary)
    gc.disable()
    call_ns = overhead_ns(engine)
    pipe.send(call_ns)
    for case in cases:
        engine.matcher = None  # freeing it is no part of compiling
        pipe.send(try_schema(engine, case, vocabulary.end, call_ns))


def supervise(
    make: Maker, vocabulary: Vocabulary, cases: list[Json], timeout_s: float, calls_ns: list[float]
) -> Iterator[Result]:
    """Results up to the end of the cases, or up to and including the first that is lost."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe(duplex=False)
    process = context.Process(target=work, args=(make, vocabulary, cases, theirs))
    process.start()
    theirs.close()
    try:
        calls_ns.append(ours.recv())  # a peer that can't start ends the run
        for _ in cases:
            try:
                if not ours.poll(timeout_s):
                    raise EOFError
                yield ours.recv()
            except EOFError:
                yield Result("refused", lost=True)
                return
    finally:
        process.kill()
        process.join()


def summary_us(times_ns: list[float]) -> Json:
    us = np.array(times_ns or [np.nan]) / 1e3
    p50, p99 = np.percentile(us, [50, 99])
    return {"mean": us.mean(), "p50": p50, "p99": p99, "count": len(times_ns)}


def measure(make: Maker, vocabulary: Vocabulary, cases: list[Json], timeout_s: float) -> Json:
    """The figures of `bough bench grammar --json`. A lost schema is refused, and adds no time."""
    results: list[Result] = []
    calls_ns: list[float] = []
    while len(results) < len(cases):
        results += list(supervise(make, vocabulary, cases[len(results) :], timeout_s, calls_ns))
    counts = Counter(result.verdict for result in results)
    return {
        "schemas": len(results),
        **{verdict: counts[verdict] for verdict in VERDICTS},
        "mask_us": summary_us([ns for result in results for ns in result.mask_ns]),
        "compile_us": summary_us([r.compile_ns for r in results if r.compile_ns is not None]),
        "lost": sum(result.lost for result in results),
        "timeout_s": timeout_s,
        "call_us": statistics.median(calls_ns) / 1e3,
    }
