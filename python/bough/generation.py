"""The loop that takes branches to the ends of their replies."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from ._convert import count, expect
from .draft import Drafter
from .errors import FullError, InvalidError, NoTokenError
from .grammar import Format, Grammar
from .tracker import Cursor, Stop, as_tracker

if TYPE_CHECKING:
    from .branch import Branch
    from .tree import Tree

MAX_CHARACTER_BYTES = 4


@dataclass(frozen=True, slots=True)
class Completion:
    """What one call added to a branch.

    `text` ends before any stop string, and `tokens` and their `logprob` (under the raw logits)
    leave out the end token. `finish` is "length" if the reply was cut off by `max_tokens`, the
    context or the cache. `complete` says that its grammar, if any, lets it end here.
    """

    text: str
    tokens: list[int] = field(repr=False)
    logprob: float
    finish: Literal["stop", "length"]
    complete: bool
    branch: "Branch" = field(repr=False, compare=False)

    def __str__(self) -> str:
        return self.text

    @property
    def mean_logprob(self) -> float:
        """Ranks replies of different lengths. Minus infinity for an empty one."""
        return self.logprob / len(self.tokens) if self.tokens else -np.inf


@dataclass(frozen=True, slots=True)
class Chunk:
    """More text and tokens of the index-th branch. Its last chunk has the `completion`."""

    index: int
    text: str
    tokens: list[int]
    completion: Completion | None


class _Reply:
    """One branch's progress."""

    def __init__(self, index: int, branch: "Branch", first: int, room: int) -> None:
        self.index, self.branch, self.first, self.room = index, branch, first, room
        self.has_tracker = branch.boundary.has_tracker
        self.tokens: list[int] = []
        self.n_tokens_given = 0
        self.pieces: list[str] = []
        self.has_end_token = False
        self.completion: Completion | None = None
        # The branch can end inside a character, and the text then starts with all of that.
        _, self.cursor = branch.read(max(first - MAX_CHARACTER_BYTES, 0))

    @property
    def stopped(self) -> bool:
        return self.has_tracker and self.branch.boundary.stopped

    def read(self, final: bool) -> None:
        text, self.cursor = self.branch.read(self.cursor, final=final, stop=True)
        if self.has_end_token:  # which has a text unless it is a control token
            last = Cursor(self.first + len(self.tokens))
            text = text.removesuffix(self.branch.read(last, final=True)[0])
        self.pieces.append(text)

    def finish(self, has_ended: bool) -> None:
        branch, n_tokens = self.branch, len(self.tokens)
        if n_tokens:
            self.read(final=True)
        logprobs = branch.logprobs(n_tokens + self.has_end_token)[:n_tokens]
        self.completion = Completion(
            "".join(self.pieces),
            self.tokens,
            float(np.nansum(logprobs, dtype=np.float64)),
            "stop" if has_ended or self.stopped or branch.must_end() else "length",
            branch.info.complete,
            branch,
        )

    def chunk(self) -> Chunk:
        if not self.completion:
            self.read(final=False)
        tokens, self.n_tokens_given = self.tokens[self.n_tokens_given :], len(self.tokens)
        return Chunk(self.index, self.pieces[-1] if self.pieces else "", tokens, self.completion)


class Generation:
    """A step takes the first replies that are open, as many as there are sequences.

    The library would take all of them, in waves, but each would then be parked at every step.
    """

    def __init__(
        self,
        tree: "Tree",
        branches: "list[Branch]",
        max_tokens: int,
        grammar: Grammar | Format | None,
        stop: Stop | None,
        drafter: Drafter | None,
        jumps: bool,
    ) -> None:
        self.tree, self.model, self.jumps = tree, tree._open_model, jumps
        self.drafter = None if drafter is None else expect(drafter, Drafter, "the drafter")
        self.sets_grammar, self.sets_tracker = grammar is not None, stop is not None
        count(max_tokens, "max_tokens")
        seen: dict[int, int] = {}
        for i, handle in enumerate(tree._handles(branches)):
            if not handle:
                raise TypeError("each branch must be a Branch, not NoneType")
            if seen.setdefault(handle, i) != i:
                raise InvalidError(f"branches {seen[handle]} and {i} are the same")
        infos = [branch.info for branch in branches]

        if grammar is not None and not isinstance(grammar, Grammar):
            grammar = Grammar(grammar, self.model)
        tracker = None if stop is None else as_tracker(stop)
        for branch in branches:
            if grammar:
                branch.set_grammar(grammar)
            if tracker:
                branch.set_tracker(tracker)

        sizes, n_context = tree.info, self.model.info.n_context
        self.width = sizes.n_sequences
        self.replies = []
        for i, (branch, info) in enumerate(zip(branches, infos, strict=True)):
            # The last token is never decoded, so it needs neither a position nor a cell.
            free = min(n_context - info.position - info.n_pending, sizes.n_cells - info.n_tokens)
            reply = _Reply(i, branch, info.n_tokens, min(max_tokens, max(free + 1, 0)))
            has_ended = info.n_pending > 0 and self.model.is_end(branch._pending()[-1])
            if has_ended or reply.stopped or not reply.room:
                self.finish(reply, has_ended)
            self.replies.append(reply)
        self.open = {reply.index: reply for reply in self.replies if not reply.completion}

    def finish(self, reply: _Reply, has_ended: bool) -> None:
        reply.finish(has_ended)
        if reply.completion and reply.completion.finish == "stop":
            if self.sets_grammar:
                reply.branch.set_grammar(None)
            if self.sets_tracker:
                reply.branch.set_tracker(None)

    def take(self, reply: _Reply, tokens: list[int]) -> None:
        reply.has_end_token = bool(tokens) and self.model.is_end(tokens[-1])
        reply.tokens += tokens[: len(tokens) - reply.has_end_token]
        if reply.has_end_token or len(reply.tokens) >= reply.room or reply.stopped:
            self.finish(reply, reply.has_end_token)

    def take_new(self, batch: list[_Reply]) -> None:
        for reply in batch:
            self.take(reply, reply.branch.tokens_from(reply.first + len(reply.tokens)))

    def advance(self, batch: list[_Reply]) -> None:
        if self.jumps:
            self.tree.jump_forward(*_branches_and_room(batch), decode=False)
            self.take_new(batch)
            batch = [reply for reply in batch if not reply.completion]
        branches, room = _branches_and_room(batch)
        try:
            if self.drafter:
                self.tree.speculate(branches, self.drafter, room)
                self.take_new(batch)
                return
            tokens = self.tree.step(branches)
        except NoTokenError:
            # With the end tokens banned, this is how a branch meets the end of its grammar.
            self.take_new(batch)
            stuck = [r for r in batch if not r.completion and not r.branch.info.n_pending]
            if not stuck or not all(reply.branch.must_end() for reply in stuck):
                raise
            for reply in stuck:
                self.finish(reply, has_ended=True)
            return
        for reply, token in zip(batch, tokens, strict=True):
            self.take(reply, [] if token is None else [token])

    def step(self) -> list[_Reply]:
        """One pass of the model. Gives the replies that took part."""
        batch = list(itertools.islice(self.open.values(), self.width))
        try:
            self.advance(batch)
        except FullError:
            if len(batch) == 1:
                raise
            self.width = len(batch) * 3 // 4
        for reply in batch:
            if reply.completion:
                del self.open[reply.index]
        return batch

    def run(self) -> list[Completion]:
        while self.open:
            self.step()
        return [reply.completion for reply in self.replies if reply.completion]

    def stream(self) -> Iterator[Chunk]:
        chunks = [reply.chunk() for reply in self.replies if reply.completion]
        while True:
            yield from (chunk for chunk in chunks if chunk.text or chunk.tokens or chunk.completion)
            if not self.open:
                return
            chunks = self.tree._reserve(lambda: [reply.chunk() for reply in self.step()])


def _branches_and_room(batch: list[_Reply]) -> "tuple[list[Branch], list[int]]":
    return [reply.branch for reply in batch], [reply.room - len(reply.tokens) for reply in batch]
