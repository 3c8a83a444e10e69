"""How a branch picks tokens, and how likely its picks were."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from ._calls import Hook, callback
from ._convert import (
    AnyFloats,
    Floats,
    Integers,
    c_options,
    expect,
    float_array,
    integer,
    read_array,
    read_struct,
)
from ._native import CData, ffi, lib


@dataclass(frozen=True, kw_only=True, slots=True)
class Sampling:
    """A sampler's settings. After grammar, bias and steer, its stages run in this order.

    A `top_k` of 0 is off, and a `temperature` of 0 is greedy. `ignore_end` bans the tokens that end
    generation. Without a `seed` a new root gets a fresh one, and any other branch keeps its own.
    """

    penalty_window: int = 64
    repeat_penalty: float = 1.0
    frequency_penalty: float = 0.0
    presence_penalty: float = 0.0
    top_k: int = 40
    typical_p: float = 1.0
    top_p: float = 0.95
    min_p: float = 0.05
    temperature: float = 0.8
    ignore_end: bool = False
    seed: int | None = None


def c_sampling(sampling: Sampling) -> CData:
    fields = dataclasses.fields(Sampling)
    expect(sampling, Sampling, "sampling")
    values = {field.name: getattr(sampling, field.name) for field in fields}
    return c_options(lib.bough_sampling_init, has_seed=sampling.seed is not None, **values)


def derive_seed(seed: int, index: int) -> int:
    """The seed that the index-th of several forks gets: a hash of both numbers."""
    return int(lib.bough_seed_derive(integer(seed, "the seed"), integer(index, "the index")))


@dataclass(frozen=True, slots=True)
class Metrics:
    """In nats, over the tokens that were accepted with logits; `bough_metrics` in the header."""

    n_scored: int
    logprob: float
    perplexity: float
    filtered_perplexity: float
    last_logprob: float
    last_probability: float


@dataclass(frozen=True, slots=True)
class Choice:
    """A token that may come next. `adjusted` is `logprob` as bias, steer and penalties move it."""

    token: int
    logprob: float
    adjusted: float


@dataclass(frozen=True, slots=True)
class Choices:
    """Some tokens, and the logarithm of the sum of exp(adjusted) over all that could be picked."""

    choices: list[Choice]
    log_mass: float


def read_choices(choices: CData, n: int) -> list[Choice]:
    return [read_struct(Choice, choices[i]) for i in range(n)]


@dataclass(frozen=True, slots=True, eq=False)
class SteerInfo:
    """Where a pick is made: the `Branch.id`, all tokens before it, and how many were accepted."""

    branch: int
    tokens: Integers
    n_accepted: int


Steer: TypeAlias = Callable[[Floats, SteerInfo], AnyFloats | None]
"""Edits the logits in place, or returns new ones. Minus infinity takes a token out."""


def _leave_no_token(variables: dict[str, Any]) -> None:
    """So that the branch picks nothing, and not a token that its steer never saw."""
    n_bytes = variables["info"].n_vocab * ffi.sizeof("float")
    np.frombuffer(ffi.buffer(variables["row"], n_bytes), np.float32).fill(-np.inf)


@callback("bough_steer_fn", undo=_leave_no_token)
def run_steer(info: CData, row: CData, user: CData) -> None:
    steer = Hook.find(user)
    logits = read_array(row, info.n_vocab, np.float32)
    tokens = read_array(info.tokens, info.n_tokens, np.int32)
    returned = steer(logits, SteerInfo(info.branch, tokens, info.n_accepted))
    edited = float_array(logits if returned is None else returned, "a steer's logits", 1)
    if len(edited) != info.n_vocab:
        raise ValueError(f"a steer must give {info.n_vocab} logits, not {len(edited)}")
    ffi.memmove(row, edited, edited.nbytes)
