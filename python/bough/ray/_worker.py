"""What an actor does. Nothing here knows of Ray.

Logits move with the shape of a batch and the place of its cells. So each unit of work gets a new
tree whose sizes follow from the unit, and its result is the same on any actor, whatever ran before.
"""

import contextlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._convert import FilePath, wrong_type
from ..branch import Branch
from ..chat import Template
from ..errors import FullError, NoTokenError
from ..grammar import Grammar
from ..hub import Hub
from ..model import Model
from ..sampling import Sampling, derive_seed
from ..search import Candidate, Search
from ..snapshot import Snapshot
from ..tree import Tree

SnapshotBytes = NDArray[np.uint8]  # Ray hands over an array without copying it


@dataclass(frozen=True, slots=True)
class Result:
    """The candidates for the index-th prompt, best first; or why it has none."""

    index: int
    candidates: list[Candidate]
    error: str | None = None

    @property
    def best(self) -> Candidate:
        """The first candidate. NoTokenError if there is none."""
        if not self.candidates:
            raise NoTokenError(f"prompt {self.index} has no reply: {self.error or 'none was made'}")
        return self.candidates[0]


def failure(index: int, error: Exception) -> Result:
    """As text, since one exception that cannot be unpickled would cost the whole unit."""
    return Result(index, [], f"{type(error).__name__}: {error}")


@dataclass(frozen=True)
class Job:
    """What the units of one call have in common."""

    prefix: Any
    raw: bool
    sampling: Sampling  # with a seed, so that a retry repeats the first try
    batch: int
    search: dict[str, Any]  # for `Search`, with a width and max_tokens

    def seed_of(self, index: int) -> int:
        assert self.sampling.seed is not None
        return derive_seed(self.sampling.seed, index)


@dataclass(frozen=True)
class Unit:
    """Prompts in a row, as JSON and by their indices, and those that were no JSON."""

    prompts: dict[int, str]
    refused: list[Result]


class Worker:
    """Holds one model."""

    def __init__(self, name: FilePath, hub: Hub | None, tree_options: Mapping[str, Any]) -> None:
        self._source, self._tree_options = (name, hub), tree_options
        self._loaded: Model | None = None
        self._template: Template | None = None

    @property
    def _model(self) -> Model:
        # Not in __init__, whose exceptions reach the caller only as the death of an actor.
        if self._loaded is None:
            name, hub = self._source
            self._loaded = Model(name, hub=hub)
        return self._loaded

    def _tree(self, n_cells: int, n_replies: int) -> Tree:
        # Two more sequences hold the prefix and the prompt that is being read.
        sizes = {"n_cells": n_cells, "n_sequences": n_replies + 2}
        return Tree(self._model, **{**sizes, **self._tree_options})

    def _tokens(self, job: Job, prompt: object) -> list[int]:
        if job.raw:
            if not isinstance(prompt, str):
                raise wrong_type("a raw prompt", "a text", prompt)
            return self._model.tokenize(job.prefix + prompt, bos=True)
        if isinstance(prompt, str):
            prompt = [{"role": "user", "content": prompt}]
        if not isinstance(prompt, list) or not prompt:
            raise wrong_type("a prompt", "a text or a list of one or more messages", prompt)
        self._template = self._template or Template(self._model)
        return self._template.lay_out([*job.prefix, *prompt]).tokens

    def _room(self, job: Job, n_prompt: int, width: int) -> int:
        """The cells of a prompt and of its replies that grow at a time."""
        n_context = self._model.info.n_context
        n_reply: int = min(job.search["max_tokens"], n_context)
        return min(n_prompt, n_context) + min(width, job.batch) * n_reply

    def _snapshot(self, job: Job, tokens: list[int]) -> SnapshotBytes:
        with self._tree(min(len(tokens), self._model.info.n_context) + 1, 1) as tree:
            tree.root(tokens, sampling=job.sampling)
            return np.frombuffer(tree.to_bytes(), np.uint8)

    def load(self) -> None:
        """Loads the model, and tries the tree's options."""
        self._tree(1, 1).close()

    def check(self, job: Job) -> None:
        """Raises what every prompt of the job would fail with."""
        with self._tree(self._room(job, 1, 1), 1) as tree:
            Search(tree.root([0], sampling=job.sampling), **job.search).close()

    def read_prefix(self, job: Job) -> SnapshotBytes:
        """What all prompts start with: the prefix, and the template's text up to the user's."""
        one, other = self._tokens(job, "a"), self._tokens(job, "B")
        return self._snapshot(job, one[: _n_common(one, other)])

    def read_prompt(self, job: Job, prompt: str) -> SnapshotBytes:
        return self._snapshot(job, self._tokens(job, json.loads(prompt)))

    def vote(
        self, job: Job, snapshot: SnapshotBytes, number: int, width: int
    ) -> tuple[int, list[Candidate]]:
        with (
            Snapshot(snapshot.data) as saved,
            self._tree(self._room(job, saved.info.n_tokens, width), width) as tree,
        ):
            (root,) = tree.load(saved)
            root.reseed(job.seed_of(number))
            options: dict[str, Any] = {**job.search, "width": width}
            return number, root.search(**options).candidates

    def map(
        self, job: Job, snapshot: SnapshotBytes, number: int, unit: Unit
    ) -> tuple[int, list[Result]]:
        results, prompts = [*unit.refused], {}
        for index, prompt in unit.prompts.items():
            try:
                prompts[index] = self._tokens(job, json.loads(prompt))
            except Exception as error:
                results.append(failure(index, error))

        with Snapshot(snapshot.data) as saved:
            prefix, width = saved.tokens(0), job.search["width"]
            n_cells = len(prefix) + sum(
                self._room(job, len(tokens) - _n_common(tokens, prefix), width)
                for tokens in prompts.values()
            )
            with self._tree(n_cells + 1, job.batch) as tree:
                (root,) = tree.load(saved)
                results += _search_together(job, root, prompts)
        return number, sorted(results, key=lambda result: result.index)


def _n_common(one: list[int], other: list[int]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((i for i, (a, b) in pairs if a != b), min(len(one), len(other)))


def _search_together(job: Job, root: Branch, prompts: Mapping[int, Sequence[int]]) -> list[Result]:
    """Runs one search for each prompt, all in one pass a step. One that fails ends alone."""
    options, results, running = job.search.copy(), [], {}
    if options.get("grammar") is not None:  # compiled once, so that the prompts share its masks
        options["grammar"] = Grammar(options["grammar"], root.tree.model)

    for index, tokens in prompts.items():
        try:
            with root.fork() as branch:
                branch.set_prompt(tokens)
                branch.reseed(job.seed_of(index))
                running[index] = Search(branch, **options)
        except Exception as error:
            results.append(failure(index, error))
    root.prune()

    while running:
        # Where they don't fit the cache together, each search makes a pass of its own.
        with contextlib.suppress(FullError):
            root.tree.flush([branch for search in running.values() for branch in search.branches])
        for index, search in list(running.items()):
            try:
                if search.step():
                    continue
                results.append(Result(index, search.candidates))
            except Exception as error:
                results.append(failure(index, error))
            running.pop(index).close()
    return results
