"""Best-of-N, voting, beam search, MCTS and SMC."""

import inspect
import json
import math
import weakref
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Concatenate, Literal, ParamSpec, Self, TypeAlias

import numpy as np

from . import drawing
from ._calls import Hook, Then, call, callback
from ._convert import (
    boolean,
    c_options,
    c_string,
    expect,
    listed,
    read_list,
    read_struct,
    read_text,
    real,
    take_text,
    utf8,
    wrong_type,
)
from ._native import CData, atomic_gc, ffi, lib
from ._resource import ExclusiveResource, owned
from .errors import NoTokenError
from .grammar import Format, Grammar
from .tracker import Stop

if TYPE_CHECKING:
    from .branch import Branch
    from .tree import Tree

P = ParamSpec("P")

Verdict: TypeAlias = bool | float | tuple[bool, float]
"""Whether a reply passes, its score (higher is better), or both. No score leaves its likelihood."""


@dataclass(frozen=True, slots=True)
class Candidate:
    """A reply, or its beginning; `bough_candidate` in the header."""

    text: str
    tokens: list[int] = field(repr=False)
    answer: str | None
    logprob: float
    finish: Literal["none", "stop", "length"]
    complete: bool
    passed: bool
    score: float
    n_samples: int
    weight: float


@dataclass(frozen=True, slots=True)
class SearchInfo:
    """How far a search is, and why it ended; `bough_search_info` in the header."""

    end: Literal[
        "running", "finished", "decided", "passed", "tokens", "seconds", "cancelled", "failed"
    ]
    n_candidates: int
    n_running: int
    n_pruned: int
    n_steps: int
    n_tokens: int
    budget_tokens: int
    n_resamplings: int
    log_evidence: float
    seconds: float
    model_seconds: float
    scorer_seconds: float


def _c_pattern(regex: str | None) -> CData:
    if regex is None:
        return ffi.NULL
    text = c_string(expect(regex, str, "the answer's pattern"), "the answer's pattern")
    return call(lib.bough_answer_pattern_compile, text, then=owned(lib.bough_answer_pattern_free))


def find_answer(text: str, pattern: str | None = None) -> str | None:
    """The answer that a vote would count: the last match of a PCRE2 pattern, or its first group."""

    def read(answer: CData, n_bytes: int) -> str | None:
        return read_text(answer, n_bytes) if answer else None

    data = utf8(text, "the text")
    answer: str | None = call(
        lib.bough_answer_find, _c_pattern(pattern), data, len(data), then=read
    )
    return answer


def _read_candidates(pointers: CData, n: int) -> list[Candidate]:
    return [
        read_struct(
            Candidate,
            c,
            text=read_text(c.text, c.n_bytes),
            tokens=read_list(c.tokens, c.n_tokens),
            answer=read_text(c.answer, c.n_answer_bytes) if c.answer else None,
        )
        for c in (pointers[i][0] for i in range(n))
    ]


def _split(verdict: Verdict) -> tuple[bool, float]:
    if isinstance(verdict, bool | np.bool_):
        return bool(verdict), math.nan
    if isinstance(verdict, tuple) and len(verdict) == 2:
        return boolean(verdict[0], "whether a reply passes"), real(verdict[1], "a score")
    return True, real(verdict, "a scorer's result, unless it is a bool or (bool, number),")


@callback("bough_scorer_fn", failure=lib.BOUGH_EINVAL)
def _score(pointers: CData, n: int, user: CData) -> int:
    verdicts = listed(Hook.find(user)(_read_candidates(pointers, n)), "a batch scorer's result")
    if len(verdicts) != n:
        raise ValueError(f"the scorer gave {len(verdicts)} results for {n} candidates")
    for i, verdict in enumerate(verdicts):
        pointers[i].passed, pointers[i].score = _split(verdict)
    return int(lib.BOUGH_OK)


def _scorer_hook(
    tree: "Tree",
    each: Callable[[Candidate], Verdict] | None,
    together: Callable[[list[Candidate]], Iterable[Verdict]] | None,
) -> Hook | None:
    if each is not None and together is not None:
        raise ValueError("give a scorer or a batch_scorer, not both")
    given = together if each is None else each
    if given is None:
        return None
    if not callable(given):
        raise wrong_type("the scorer", "a function", given)

    def score(found: list[Candidate]) -> list[Verdict]:
        if together is not None:
            return listed(together(found), "a batch scorer's result")
        return [each(candidate) for candidate in found if each is not None]

    return Hook(lambda found: tree._lend(lambda: score(found)), "the scorer")


class Search(ExclusiveResource):
    """A search for good replies from the end of a branch, which does not change.

    It uses the branch's settings, seed, grammar, bias, steer and tracker; `grammar` and `stop`
    replace those for this search. `width` is the number of samples, beams, particles or leaves in a
    pass. `answer` is a PCRE2 pattern for `find_answer`.

    `scorer` gets each finished reply once and gives a `Verdict`; `batch_scorer` gets all of one
    step together. Either may use the tree. `progress` is called after each step, and may read the
    search or `stop` it. The other options are those of `bough_search_options` in the header.

    `Branch.search` makes one and runs it. Once it has ended, in any way, it holds no branch, and
    its results can be read even after the tree is closed.
    """

    def __init__(
        self,
        branch: "Branch",
        method: Literal["best", "vote", "beam", "mcts", "smc"] = "best",
        *,
        width: int = 8,
        max_tokens: int = 256,
        answer: str | None = None,
        grammar: Grammar | Format | None = None,
        stop: Stop | None = None,
        scorer: Callable[[Candidate], Verdict] | None = None,
        batch_scorer: Callable[[list[Candidate]], Iterable[Verdict]] | None = None,
        progress: Callable[["Search"], object] | None = None,
        scores_unfinished: bool = False,
        stop_on_pass: bool = False,
        stop_early: bool = False,
        budget_tokens: int | None = None,
        budget_seconds: float = 600.0,
        length_penalty: float = 1.0,
        confidence: bool = False,
        prune_margin: float = 0.0,
        prune_after: int = 8,
        diversity: float = 0.0,
        max_children: int = 8,
        exploration: float = 1.5,
        no_rollouts: bool = False,
        resample_below: float = 0.5,
    ) -> None:
        from .branch import Branch  # which imports this module

        tree, pattern = expect(branch, Branch, "the branch").tree, _c_pattern(answer)
        if progress is not None and not callable(progress):
            raise wrong_type("progress", "a function", progress)
        hook = _scorer_hook(tree, scorer, batch_scorer)
        options = c_options(
            lib.bough_search_options_init,
            method=method,
            width=width,
            max_tokens=max_tokens,
            answer=pattern,
            scorer=hook and _score,
            scorer_user=hook and hook.user,
            scores_unfinished=scores_unfinished,
            stop_on_pass=stop_on_pass,
            stop_early=stop_early,
            budget_tokens=budget_tokens,
            budget_seconds=budget_seconds,
            length_penalty=length_penalty,
            confidence=confidence,
            prune_margin=prune_margin,
            prune_after=prune_after,
            diversity=diversity,
            max_children=max_children,
            exploration=exploration,
            no_rollouts=no_rollouts,
            resample_below=resample_below,
        )
        self._ticket, self._progress = weakref.ref(self, tree._abandoned.append), progress
        self._tree: Tree | None = tree  # while it runs, like the next
        self._hooks = [hook, tree._steers.get(branch.id)]

        def register(made: CData) -> CData:
            # Each step is one that no interrupt can split. One that did could leave the tree with a
            # freed search, or a running search to free itself after the tree.
            entry = tree._searches[id(self._ticket)] = [made, pattern, self._ticket]
            entry.extend(map(atomic_gc, [made], [lib.bough_search_free]))
            return entry[-1]

        with branch.fork(detached=True, steer=True) as start:
            if grammar is not None:
                start.set_grammar(grammar)
            if stop is not None:
                start.set_tracker(stop)
            super().__init__(start._call(lib.bough_search_create, options, then=register))

    def _running_in(self) -> "Tree | None":
        return self._tree if self._tree and id(self._ticket) in self._tree._searches else None

    def _call(self, function: CData, *args: CData, then: Then = None) -> CData:
        own, tree = super()._call, self._running_in()
        if tree is None:
            return own(function, *args, then=then)
        return tree._hold(lambda _: own(function, *args, then=then))

    def step(self) -> bool:
        """One forward pass, and what follows from it. Tells whether it is still running."""
        self._call(lib.bough_search_step)
        if self._progress:
            self._progress(self)
        if self.info.end != "running":
            self.stop()
        return self._tree is not None

    def run(self) -> Self:
        """Steps until it has ended. An exception ends it too, with the best that it had."""

        def steps() -> None:
            try:
                while self.step():
                    pass
            finally:
                self.stop()

        tree = self._running_in()
        self._hold(lambda _: None)  # its own scorer gets no further
        if tree:
            tree._reserve(steps)
        return self

    def stop(self) -> None:
        """Ends it now."""
        if tree := self._running_in():
            self._hold(lambda _: tree._hold(lambda _: tree._stop_search(self._ticket)))
        self._tree, self._hooks, self._progress = None, [], None

    def close(self) -> None:
        """Ends it, and frees its results."""
        if not self.closed:
            self.stop()
        super().close()

    @property
    def info(self) -> SearchInfo:
        """How far it is, and why it ended."""
        return read_struct(SearchInfo, self._call(lib.bough_search_get_info))

    @property
    def candidates(self) -> list[Candidate]:
        """The different replies so far, best first."""
        return list(self._call(lib.bough_search_get_candidates, then=_read_candidates))

    @property
    def best(self) -> Candidate:
        """The first candidate, which need not have `passed`. NoTokenError if there is none yet."""
        found: list[Candidate] = self._call(
            lib.bough_search_get_candidates, then=lambda c, n: _read_candidates(c, min(n, 1))
        )
        if not found:
            raise NoTokenError("the search has no candidate")
        return found[0]

    @property
    def branches(self) -> "list[Branch]":
        """Those that its next step decodes. `Tree.flush` those of several searches together."""
        from .branch import Branch

        tree, handles = self._tree, self._call(lib.bough_search_get_branches, then=read_list)
        return [Branch(tree, handle) for handle in handles] if tree else []

    def explored(self) -> list[dict[str, Any]]:
        """The nodes of all that it has tried, each after its parent; see docs/search.md."""
        text = self._call(lib.bough_search_write_tree, lib.BOUGH_SEARCH_JSON, then=take_text)
        return list(json.loads(text)["nodes"])

    def to_dot(self) -> str:
        """The same for Graphviz."""
        return str(self._call(lib.bough_search_write_tree, lib.BOUGH_SEARCH_DOT, then=take_text))

    def draw(self) -> drawing.Drawing:
        """The same as a picture, to print or to show in a notebook."""
        info = self.info
        title = f"{info.n_candidates:,} candidates from {info.n_tokens:,} tokens; {info.end}"
        return drawing.draw_explored(title, self.explored())

    def _repr_html_(self) -> str | None:
        return None if self.closed else self.draw()._repr_html_()


def run_at_once(
    make: "Callable[Concatenate[Branch, P], Search]",
) -> "Callable[Concatenate[Branch, P], Search]":
    """Makes `Branch.search`, so that the many parameters are written once."""

    def search(branch: "Branch", /, *args: P.args, **options: P.kwargs) -> Search:
        """Makes a `Search` from the end of this branch, runs it, and gives it for its results."""
        return make(branch, *args, **options).run()

    vars(search)["__signature__"] = inspect.signature(make).replace(return_annotation=Search)
    search.__qualname__ = "Branch.search"
    return search
