"""Branches: sequences of tokens that share their beginnings."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np

from . import drawing
from ._calls import Hook, Then
from ._convert import (
    NO_TOKEN,
    AnyFloats,
    Floats,
    Integers,
    Tokens,
    c_enum,
    c_floats,
    c_floats_in_place,
    c_tokens,
    count,
    expect,
    flag,
    float_array,
    int32_array,
    integer,
    listed,
    read_array,
    read_list,
    read_struct,
    read_text,
    real,
)
from ._native import CData, ffi, lib
from .bias import BiasEntries, c_entries
from .chat import Messages, Template, Tool
from .draft import Drafter
from .errors import ClosedError, StaleError
from .generation import Completion
from .grammar import Format, Grammar, compiled
from .sampling import (
    Choice,
    Choices,
    Metrics,
    Sampling,
    Steer,
    c_sampling,
    read_choices,
    run_steer,
)
from .search import Search, run_at_once
from .segments import Image, Placed, Prompt, Rows, c_segments
from .snapshot import GrammarOrder, text_flags
from .tracker import Boundary, Cursor, Stop

if TYPE_CHECKING:
    from .tree import Tree

Content: TypeAlias = str | Tokens | Prompt | Image | Rows
"""What a branch can read."""


@dataclass(frozen=True, slots=True)
class BranchInfo:
    """A branch's state; `bough_branch_info` in the header. `parent` is an id, or 0."""

    parent: int
    n_children: int
    n_tokens: int
    n_pending: int
    position: int
    fork_head: int
    has_logits: bool
    resident: bool
    poisoned: bool
    has_grammar: bool
    complete: bool
    waiting: bool
    grammar_order: GrammarOrder
    has_steer: bool
    logits_edited: bool
    logits_dropped: bool


@dataclass(frozen=True, slots=True, eq=False)
class Scores:
    """For each token of a run, its log-probability and the likeliest tokens in its place."""

    logprobs: Floats
    top: list[list[Choice]]


class Branch:
    """A sequence of tokens in a tree, with its own sampler, grammar, bias and metrics.

    `Tree.root` and forks make them. The tree owns them: one lives until it is pruned, or its `with`
    block ends, and then raises StaleError. Two objects for one branch are equal.
    """

    __slots__ = ("_id", "_tree")

    def __init__(self, tree: "Tree", id: int) -> None:
        self._tree, self._id = tree, id

    def _call(self, function: CData, *args: CData, then: Then = None) -> CData:
        return self._tree._call(function, self._id, *args, then=then)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Branch) and (self._tree, self._id) == (other._tree, other._id)

    def __hash__(self) -> int:
        return hash(self._id)

    def __repr__(self) -> str:
        return f"<bough.Branch {self._id:#x}>"

    def __enter__(self) -> Self:
        _ = self.info
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # ---- Reading ----

    @property
    def tree(self) -> "Tree":
        """The tree that it is in."""
        return self._tree

    @property
    def id(self) -> int:
        """Its handle, which no other branch of the tree ever gets."""
        return self._id

    @property
    def alive(self) -> bool:
        """Whether it has not ended, by itself or with its tree."""
        try:
            self._call(lib.bough_branch_get_info)
        except (StaleError, ClosedError):
            return False
        return True

    @property
    def info(self) -> BranchInfo:
        """Its state."""
        return read_struct(BranchInfo, self._call(lib.bough_branch_get_info))

    @property
    def n_tokens(self) -> int:
        """How many tokens it has, from the root's first, pending ones included."""
        return int(self._call(lib.bough_branch_get_info).n_tokens)

    @property
    def parent(self) -> "Branch | None":
        """What it was forked from; None for a root."""
        handle = self._call(lib.bough_branch_get_info).parent
        return Branch(self._tree, handle) if handle else None

    @property
    def children(self) -> list["Branch"]:
        """Its forks, oldest first."""
        handles = self._call(lib.bough_branch_get_children, then=read_list)
        return [Branch(self._tree, handle) for handle in handles]

    def walk(self) -> Iterator["Branch"]:
        """Itself and all below it, depth first."""
        stack = [self]
        while stack:
            branch = stack.pop()
            stack += reversed(branch.children)
            yield branch

    @property
    def tokens(self) -> list[int]:
        """All of its tokens, the prompt's and the pending ones included. A row is NO_TOKEN."""
        return self.tokens_from(0)

    def tokens_from(self, first: int) -> list[int]:
        """Its tokens from an index on. That takes time for those alone."""
        return list(self._call(lib.bough_branch_get_tokens, first, then=read_list))

    @property
    def text(self) -> str:
        """All of its text, the prompt's included, without control tokens."""
        return self.read(final=True)[0]

    def read(
        self,
        start: Cursor | int = 0,
        *,
        final: bool = False,
        control: bool = False,
        stop: bool = False,
    ) -> tuple[str, Cursor]:
        """Its text from a token or a cursor on, in whole characters, and the cursor after that.

        An unfinished character is left for the next call or, if `final`, becomes U+FFFD. `control`
        spells out control tokens. With `stop` it ends before a stop string, or what may start one.
        """
        place = start if isinstance(start, Cursor) else Cursor(start)
        cursor = ffi.new("bough_text_cursor *", [integer(part, "the start") for part in place])
        flags = text_flags(final, control) | flag(lib.BOUGH_TEXT_STOP, stop)
        text = self._call(lib.bough_branch_get_text, cursor, flags, then=read_text)
        return text, Cursor(cursor.token, cursor.byte)

    def draw(self) -> drawing.Drawing:
        """A picture of it and all below it, to print or to show in a notebook."""
        return drawing.draw_branches("", [self])

    def _repr_html_(self) -> str | None:
        return self.draw()._repr_html_() if self.alive else None

    # ---- Forking and pruning ----

    def _adopt_fork(self, handle: int, detached: bool, steer: bool) -> "Branch":
        if steer and self._id in self._tree._steers:
            self._tree._steers[handle] = self._tree._steers[self._id]
        return self._tree._add_root(handle) if detached else Branch(self._tree, handle)

    def fork(self, *, logits: bool = True, detached: bool = False, steer: bool = False) -> "Branch":
        """A child that shares its cache, and picks what it would until one of them is reseeded.

        It inherits everything, but the `logits` and the `steer` function only as asked. A
        `detached` fork is a root.
        """
        handle = self._call(lib.bough_branch_fork, _fork_flags(logits, detached, steer))
        return self._adopt_fork(handle, detached, steer)

    def forks(
        self, n: int, *, logits: bool = True, detached: bool = False, steer: bool = False
    ) -> list["Branch"]:
        """`n` forks that diverge: the i-th has the seed `derive_seed(its own, i)`.

        Reseed it between two such calls that should not repeat each other.
        """
        handles = ffi.new("bough_branch[]", count(n, "n"))
        self._call(lib.bough_branch_fork_many, _fork_flags(logits, detached, steer), n, handles)
        return [self._adopt_fork(handle, detached, steer) for handle in handles]

    def prune(self, *, subtree: bool = False) -> None:
        """Ends a leaf or, with `subtree`, a branch and all below it."""
        has_children = subtree and self.info.n_children
        self._call(lib.bough_branch_prune_subtree if subtree else lib.bough_branch_prune)
        self._tree._roots.pop(self._id, None)
        self._tree._steers.pop(self._id, None)
        if has_children:
            self._tree._forget_ended()

    def close(self) -> None:
        """Ends it and all below it, unless it has ended."""
        with contextlib.suppress(StaleError, ClosedError):
            self.prune(subtree=True)

    def keep_only(self) -> None:
        """Ends every other branch of the tree, and makes this one a root."""
        self._call(lib.bough_branch_keep_only)
        self._tree._roots = {self._id: None}
        self._tree._forget_ended()

    def fast_forward(self, child: "Branch") -> None:
        """Takes over the whole state of a childless child, which ends. Nothing is decoded."""
        handle = self._tree._handle(expect(child, Branch, "the child"))
        self._call(lib.bough_branch_fast_forward, handle)
        self._tree._steers.pop(handle, None)

    def rewind(self, n_tokens: int) -> None:
        """Goes back to its first `n_tokens`, with grammar, penalties and metrics as they were.

        A negative number counts from the end. Its children are not affected.
        """
        if integer(n_tokens, "n_tokens") < 0:
            n_tokens = self.n_tokens - count(-n_tokens, "the tokens to undo", self.n_tokens)
        self._call(lib.bough_branch_rewind, n_tokens)

    def forget_accepts(self) -> None:
        """Makes what it has accepted as if prefilled: no penalties, metrics, grammar or tracker."""
        self._call(lib.bough_branch_forget_accepts)

    # ---- Reading prompts ----

    def _pending(self) -> list[int]:
        info = self._call(lib.bough_branch_get_info)
        return self.tokens_from(info.n_tokens - info.n_pending)

    def prefill(self, *contents: Content, logits: bool = True) -> Placed:
        """Reads texts, tokens, prompts, images or rows after all that it has, pending or not.

        A text stays text; it gets the model's BOS token if it comes first. Nothing here enters the
        grammar, penalties or metrics. If the call fails or is interrupted, none of it was read.
        """
        segments: list[Integers | Rows] = []
        is_first = self.n_tokens == 0
        for content in contents:
            if isinstance(content, str):
                content = self._tree._open_model.tokenize(
                    content, bos=is_first, continues=not is_first
                )
            parts = content.segments if isinstance(content, Prompt | Image) else [content]
            segments += [p if isinstance(p, Rows) else int32_array(p, "the tokens") for p in parts]
            is_first = False
        flags = flag(lib.BOUGH_DECODE_NO_LOGITS, not logits)
        runs = [segment for segment in segments if not isinstance(segment, Rows)]
        if len(runs) == len(segments):
            tokens = c_tokens(np.concatenate([np.array(self._pending(), np.int32), *runs]))
            self._call(lib.bough_branch_prefill, tokens, len(tokens), flags)
            n_tokens = sum(map(len, runs))
            return Placed(n_tokens, n_tokens)
        stream = c_segments(segments)
        self.flush()
        return read_struct(Placed, self._call(lib.bough_branch_place, *stream, flags))

    def chat(
        self,
        messages: Messages,
        *,
        tools: Iterable[Tool] | None = None,
        images: Iterable[Image] = (),
        variables: Mapping[str, Any] | None = None,
        template: Template | None = None,
    ) -> Prompt:
        """Reads messages in the model's chat format, up to where its reply starts.

        If it has tokens already, they are taken to end in a reply, and the messages are the next
        turn, from the user's on. The options are those of `Template.lay_out`.
        """
        chat = self._tree.template if template is None else expect(template, Template, "template")
        n_tokens = self.n_tokens
        prompt = chat.lay_out(
            messages, tools=tools, images=images, variables=variables, continues=n_tokens > 0
        )
        if n_tokens and self._tree._open_model.is_end(self.tokens_from(n_tokens - 1)[0]):
            self.rewind(n_tokens - 1)  # the template closes the reply in its own way
        self.prefill(prompt)
        return prompt

    def set_prompt(self, prompt: Prompt | Tokens) -> int:
        """Makes it hold just this prompt: rewinds to where the two differ, and reads the rest.

        Gives how many tokens were kept, which are none from the first picture on.
        """
        first, *rest = prompt.segments if isinstance(prompt, Prompt) else [prompt]
        if isinstance(first, Rows):
            first, rest = [], [first, *rest]
        tokens = int32_array(first, "the tokens")
        n_kept = drawing.n_common(tokens, int32_array(self.tokens, "its tokens"))
        self.rewind(n_kept)
        self.prefill(tokens[n_kept:], *rest)
        return n_kept

    # ---- Generating ----

    def generate(
        self,
        max_tokens: int = 256,
        *,
        grammar: Grammar | Format | None = None,
        stop: Stop | None = None,
        drafter: Drafter | None = None,
        jump_forward: bool = False,
    ) -> Completion:
        """`Tree.generate` for this branch alone."""
        return self._tree.generate(
            [self],
            max_tokens,
            grammar=grammar,
            stop=stop,
            drafter=drafter,
            jump_forward=jump_forward,
        )[0]

    def stream(
        self,
        max_tokens: int = 256,
        *,
        grammar: Grammar | Format | None = None,
        stop: Stop | None = None,
        drafter: Drafter | None = None,
        jump_forward: bool = False,
    ) -> Iterator[str]:
        """As `generate`, but gives the text as it comes, in whole characters."""
        chunks = self._tree.stream(
            [self],
            max_tokens,
            grammar=grammar,
            stop=stop,
            drafter=drafter,
            jump_forward=jump_forward,
        )
        return (chunk.text for chunk in chunks if chunk.text)

    search = run_at_once(Search)

    # ---- One token at a time ----

    def sample(self) -> int:
        """Picks a token and changes nothing, so asking twice gives the same one."""
        return int(self._call(lib.bough_branch_sample))

    def accept(self, token: int) -> None:
        """Commits to a token, for grammar, penalties and metrics. It is pending until decoded."""
        self._call(lib.bough_branch_accept, token)

    def decode(self, token: int) -> None:
        """Puts one token in the cache, which has to be the first pending one if there is any."""
        self._call(lib.bough_branch_decode, token)

    def flush(self) -> None:
        """Decodes its pending tokens, so that it has logits."""
        self._tree.flush([self])

    def replay(self) -> None:
        """Brings it into the cache now, with its logits. That cures a poisoned one."""
        self._call(lib.bough_branch_replay)

    def score(self, tokens: Tokens, *, n_top: int = 0) -> Scores:
        """Decodes tokens, and tells how likely each was, beside the `n_top` likeliest."""
        run = c_tokens(tokens)
        logprobs = np.empty(len(run), np.float32)
        top = ffi.new("bough_choice[]", len(run) * count(n_top, "n_top", self._tree._n_vocab))
        self.flush()
        self._call(lib.bough_branch_score, run, len(run), c_floats(logprobs), top, n_top)
        rows = (read_choices(top + i * n_top, n_top) for i in range(len(run)))
        return Scores(logprobs, [[c for c in row if c.token != NO_TOKEN] for row in rows])

    # ---- Settings ----

    @property
    def sampling(self) -> Sampling:
        """Its settings and seed. Setting them keeps the penalty history and the random stream."""
        return read_struct(Sampling, self._call(lib.bough_branch_get_sampling))

    @sampling.setter
    def sampling(self, sampling: Sampling) -> None:
        self._call(lib.bough_branch_set_sampling, c_sampling(sampling))

    def reseed(self, seed: int) -> None:
        """Restarts its random stream."""
        self._call(lib.bough_branch_reseed, seed)

    @property
    def bias(self) -> dict[int, float]:
        """A copy of what is added to its logits before each pick."""

        def read(entries: CData, n: int) -> dict[int, float]:
            return {entries[i].token: entries[i].value for i in range(n)}

        return dict(self._call(lib.bough_branch_get_bias, then=read))

    def set_bias(self, entries: BiasEntries | None) -> None:
        """Replaces its bias, or clears it. Minus infinity bans a token."""
        array = c_entries({} if entries is None else entries)
        self._call(lib.bough_branch_set_bias, array, len(array))

    def set_steer(self, steer: Steer | None) -> None:
        """Has `steer(logits, info)` edit the logits before each pick, after grammar and bias.

        It gets its own copy, and cannot use the tree. If it raises, the branch picks nothing.
        """
        if steer is None:
            self._call(lib.bough_branch_set_steer, ffi.NULL, ffi.NULL)
            self._tree._steers.pop(self._id, None)
        else:
            hook = Hook(steer, "steer")
            self._call(lib.bough_branch_set_steer, run_steer, hook.user)
            self._tree._steers[self._id] = hook

    def set_grammar(self, grammar: Grammar | Format | None) -> None:
        """Holds what it accepts from now on to a grammar, or to none. A bad one changes nothing."""
        self._call(lib.bough_branch_set_grammar, compiled(grammar, self._tree._open_model))

    def set_grammar_order(self, order: GrammarOrder) -> None:
        """Whether to mask before each pick, or only after an illegal one. A new grammar masks."""
        value = c_enum("bough_grammar_order", order, "the order")
        self._call(lib.bough_branch_set_grammar_order, value)

    def set_tracker(self, tracker: Stop | None) -> None:
        """Has a `Tracker`, or one for these stop strings, read what it accepts from now on."""
        self._call(lib.bough_branch_set_tracker, self._tree._tracker_pointer(tracker))

    @property
    def boundary(self) -> Boundary:
        """What its tracker has found."""
        found = self._call(lib.bough_branch_get_boundary)
        unit_end, stop_start = (Cursor(c.token, c.byte) for c in (found.unit_end, found.stop_start))
        return read_struct(Boundary, found, unit_end=unit_end, stop_start=stop_start)

    # ---- Logits ----

    def logits(self, tokens: Tokens | None = None) -> Floats:
        """A copy of its raw logits, or of those of some tokens."""
        if tokens is None:
            n = self._tree._n_vocab
            row: Floats = self._call(
                lib.bough_branch_get_logits, then=lambda lent: read_array(lent, n, np.float32)
            )
            return row
        ids = c_tokens(tokens)
        values = np.empty(len(ids), np.float32)
        self._call(lib.bough_branch_get_logits_at, ids, len(ids), c_floats(values))
        return values

    def set_logits(self, logits: AnyFloats) -> None:
        """Overwrites them until it moves on. Forks that shared them keep the old ones."""
        row = c_floats(float_array(logits, "the logits", 1))
        self._call(lib.bough_branch_set_logits, row, len(row))

    def merge_logits(self, sources: Iterable["Branch | None"], alpha: float) -> None:
        """Adds `alpha` times the sum of other branches' logits to its own."""
        handles = self._tree._handles(sources)
        self._call(lib.bough_branch_merge_logits, handles, len(handles), real(alpha, "alpha"))

    def drop_logits(self) -> None:
        """Saves their memory, unless they were edited. They are computed again on demand."""
        self._call(lib.bough_branch_drop_logits)

    def capture_logits(self) -> None:
        """Takes those of the engine's last pass again, which undoes any edits."""
        self._call(lib.bough_branch_capture_logits)

    def apply_mask(self, logits: Floats) -> None:
        """Writes minus infinity over a float32 row, for each token that its grammar forbids."""
        row = c_floats_in_place(logits, "the logits")
        if logits.ndim != 1:
            raise ValueError(f"the logits must be one row, not the shape {logits.shape}")
        self._call(lib.bough_branch_apply_mask, row, len(row))

    # ---- Metrics and priors ----

    @property
    def metrics(self) -> Metrics:
        """How likely the tokens were that it and its ancestors accepted."""
        return read_struct(Metrics, self._call(lib.bough_branch_get_metrics))

    def logprobs(self, n: int) -> Floats:
        """Those of its last `n` tokens under the raw logits; NaN for one that was not scored."""
        values = np.empty(count(n, "n", self.n_tokens), np.float32)
        self._call(lib.bough_branch_get_logprobs, c_floats(values), n)
        return values

    def entropy(self) -> float:
        """That of the next token, under the raw logits."""
        return float(self._call(lib.bough_branch_get_entropy))

    def surprisal(self, token: int) -> float:
        """Minus the log-probability of a next token, under the raw logits."""
        return float(self._call(lib.bough_branch_get_surprisal, token))

    def top_tokens(self, n: int, *, raw: bool = False) -> Choices:
        """The `n` likeliest that it could accept or, if `raw`, with no regard to anything else."""
        room = ffi.new("bough_choice[]", min(count(n, "n"), self._tree._n_vocab))
        args = (flag(lib.BOUGH_TOP_RAW, raw), room, len(room))
        n_found, log_mass = self._call(
            lib.bough_branch_get_top_tokens, *args, then=lambda *both: both
        )
        return Choices(read_choices(room, n_found), log_mass)

    def sample_many(self, draws: Iterable[tuple[int, int]]) -> Choices:
        """What it would sample at each place in a random stream: (seed, accepts since seeding)."""
        pairs = listed(draws, "the draws")
        places = [(integer(seed, "a seed"), integer(n, "a number of accepts")) for seed, n in pairs]
        room = ffi.new("bough_choice[]", len(places))
        log_mass = self._call(lib.bough_branch_sample_many, places, len(places), room)
        return Choices(read_choices(room, len(room)), log_mass)

    def priors(self) -> tuple[Integers, Floats]:
        """The tokens that its grammar allows, ascending, and their probabilities, of sum 1."""

        def read(tokens: CData, priors: CData, n: int) -> tuple[Integers, Floats]:
            return read_array(tokens, n, np.int32), read_array(priors, n, np.float32)

        tokens, priors = self._call(lib.bough_branch_get_priors, then=read)
        return tokens, priors

    def log_sum_exp(self) -> float:
        """Of the raw logits of the legal tokens; minus infinity with none."""
        return float(self._call(lib.bough_branch_get_log_sum_exp))

    def prior(self, token: int, log_sum_exp: float | None = None, *, checked: bool = True) -> float:
        """One token's. Pass `log_sum_exp` to ask for many; not `checked`, it counts as legal."""
        total = self.log_sum_exp() if log_sum_exp is None else real(log_sum_exp, "log_sum_exp")
        flags = flag(lib.BOUGH_PRIOR_UNCHECKED, not checked)
        return float(self._call(lib.bough_branch_get_prior, token, total, flags))

    def is_legal(self, token: int) -> bool:
        """Whether its grammar allows the token, and its logit is usable. Makes no mask."""
        return bool(self._call(lib.bough_branch_is_legal, token))

    def must_end(self) -> bool:
        """Whether it has a grammar that allows the end tokens and no other."""
        return bool(self._call(lib.bough_branch_must_end))


def _fork_flags(logits: bool, detached: bool, steer: bool) -> int:
    return (
        flag(lib.BOUGH_FORK_NO_LOGITS, not logits)
        | flag(lib.BOUGH_FORK_DETACHED, detached)
        | flag(lib.BOUGH_FORK_STEER, steer)
    )
