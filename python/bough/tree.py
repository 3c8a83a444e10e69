"""A tree: one model context, and the calls that advance many of its branches in one pass."""

import functools
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeAlias, get_args

import numpy as np

from . import drawing
from ._calls import Hook, Poll, call
from ._convert import (
    NO_TOKEN,
    Bytes,
    FilePath,
    Floats,
    Tokens,
    boolean,
    c_floats,
    c_options,
    c_path,
    c_tokens,
    count,
    expect,
    flag,
    handed_over,
    listed,
    raw_bytes,
    read_bytes,
    read_struct,
)
from ._native import CData, ffi, lib
from ._resource import ExclusiveResource
from .branch import Branch, Content
from .chat import Template
from .draft import Drafter
from .errors import InvalidError
from .generation import Chunk, Completion, Generation
from .grammar import Format, Grammar, compiled
from .model import Model
from .profiling import Cost, Part
from .sampling import Sampling, c_sampling
from .snapshot import CacheType, Snapshot
from .tracker import Stop, as_tracker
from .vocab_map import vocab_map_options

Batch: TypeAlias = Iterable[Branch | None]
"""Branches of one tree, each at most once. None is skipped."""


@dataclass(frozen=True, slots=True)
class TreeInfo:
    """A tree's sizes, and the pressure on them; `bough_tree_info` in the header."""

    n_cells: int
    n_cells_used: int
    n_cells_free: int
    n_sequences: int
    n_sequences_used: int
    n_batch: int
    n_microbatch: int
    n_threads: int
    n_vocab: int
    n_branches: int
    n_resident: int
    kernels: str
    max_bias_entries: int
    n_bias_rebuilds: int
    n_parked_bytes: int
    n_logits_bytes: int
    n_replayed: int


@dataclass(frozen=True, slots=True)
class Verified:
    """How many of a branch's guesses were decoded, and how many tokens it gained."""

    n_checked: int
    n_accepted: int


def _free_tree(
    searches: dict[int, list[CData]],
    tree: CData,
    is_finalizing: Callable[[], bool] = sys.is_finalizing,
) -> None:
    if is_finalizing():  # the searches may have been freed first, and this module cleared
        return
    for search, *_ in searches.values():
        lib.bough_search_stop(search)
    searches.clear()
    lib.bough_tree_free(tree)


def _sizes(values: Iterable[int] | None, n: int, name: str) -> CData:
    if values is None:
        return ffi.NULL
    sizes = [count(value, f"each of {name}") for value in listed(values, name)]
    _check_length(sizes, n, name)
    return ffi.new("size_t[]", sizes)


def _check_length(values: Sequence[object], n: int, name: str) -> None:
    if len(values) != n:
        raise ValueError(f"{name} must be one for each of {n} branches, not {len(values)}")


class Tree(ExclusiveResource):
    """One model context with its cache, and all of the branches in it. One thread at a time.

    A decoded token takes one of `n_cells` (the model's context, but at most 4,096), however many
    branches share it. `n_sequences` (32) branches decode in one pass, and any number may live.
    `should_abort` is asked at the start of a decode and 20 times a second, and true fails it with
    AbortedError. The other options are those of `bough_tree_options` in the header, and None takes
    the default that is given there.
    """

    def __init__(
        self,
        model: Model,
        *,
        n_cells: int | None = None,
        n_sequences: int | None = None,
        n_batch: int | None = None,
        n_microbatch: int | None = None,
        n_threads: int | None = None,
        cache_type: CacheType = "f16",
        kernels: str = "auto",
        should_abort: Callable[[], object] | None = None,
        max_bias_entries: int | None = None,
        vocab_map: Tokens | None = None,
        max_parked_bytes: int | None = None,
        max_logits_bytes: int | None = None,
        checkpoint_interval: int | None = None,
        keep_cells: bool = False,
    ) -> None:
        poll = Poll(should_abort)
        options = c_options(
            lib.bough_tree_options_init,
            n_cells=n_cells,
            n_sequences=n_sequences,
            n_batch=n_batch,
            n_microbatch=n_microbatch,
            n_threads=n_threads,
            cache_type=cache_type,
            kernels=kernels,
            max_bias_entries=max_bias_entries,
            max_parked_bytes=max_parked_bytes,
            max_logits_bytes=max_logits_bytes,
            checkpoint_interval=checkpoint_interval,
            keep_cells=keep_cells,
            **vocab_map_options(vocab_map),
            **poll.options,
        )
        self._model = expect(model, Model, "the model")._share()
        self._n_vocab = self._model.info.n_vocab
        self._template: Template | None = None
        self._roots: dict[int, None] = {}  # oldest first
        self._steers: dict[int, Hook] = {}  # by branch
        self._unit_hooks: set[Hook] = set()  # a rewind can bring back any tracker that was set

        # A running search has branches here, so it has to be stopped before the tree is freed, and
        # while the tree is held. One that is collected, on whatever thread, only leaves word.
        # That is its ticket, a weak reference, which can no longer be hashed by then.
        self._searches: dict[int, list[CData]] = {}  # by id(ticket): a pointer, and what it needs
        self._abandoned: list[object] = []

        free = functools.partial(_free_tree, self._searches)
        args = (self._model._pointer, options)
        super().__init__(call(lib.bough_tree_create, *args, then=lambda c: ffi.gc(c, free)), poll)

    def close(self) -> None:
        """Frees the cache and ends all branches and searches. Raises BusyError while in use."""
        super().close()
        self._model.close()
        self._template = None
        self._steers.clear()
        self._unit_hooks.clear()

    def _begin_call(self) -> None:
        super()._begin_call()
        while self._abandoned:
            self._stop_search(self._abandoned[0])
            del self._abandoned[0]

    def _stop_search(self, ticket: object) -> None:
        if (key := id(ticket)) in self._searches:
            lib.bough_search_stop(self._searches[key][0])
            del self._searches[key]

    def _handle(self, branch: Branch | None) -> int:
        if branch is None:
            return 0
        if expect(branch, Branch, "each branch")._tree is not self:
            raise InvalidError(f"{branch!r} belongs to another tree")
        return branch.id

    def _handles(self, branches: Batch) -> list[int]:
        return [self._handle(branch) for branch in listed(branches, "the branches")]

    def _add_root(self, handle: int) -> Branch:
        self._roots[handle] = None
        return Branch(self, handle)

    def _forget_ended(self) -> None:
        for handle in [*self._steers]:
            if not Branch(self, handle).alive:
                self._steers.pop(handle, None)

    def _tracker_pointer(self, stop: Stop | None) -> CData:
        if stop is None:
            return ffi.NULL
        tracker = as_tracker(stop)
        if tracker._hook:
            self._unit_hooks.add(tracker._hook)
        return tracker._pointer

    # ---- Reading ----

    @property
    def model(self) -> Model:
        """Its model, which stays usable whatever has been closed but the tree."""
        return self._open_model._share()

    @property
    def _open_model(self) -> Model:
        _ = self._pointer
        return self._model

    @property
    def template(self) -> Template:
        """The model's chat template, which `Branch.chat` uses."""
        if self._template is None or self._template.closed:
            self._template = Template(self._open_model)
        return self._template

    @property
    def info(self) -> TreeInfo:
        """Its sizes, and the pressure on them."""
        return read_struct(TreeInfo, self._call(lib.bough_tree_get_info))

    @property
    def roots(self) -> list[Branch]:
        """The branches with no parent, oldest first."""
        _ = self._pointer
        return [root for handle in [*self._roots] if (root := Branch(self, handle)).alive]

    def __iter__(self) -> Iterator[Branch]:
        """All branches, depth first."""
        return (branch for root in self.roots for branch in root.walk())

    def set_profiling(self, on: bool) -> None:
        """Starts `costs` from zero, or stops adding to them. It slows each pass a little."""
        self._call(lib.bough_tree_set_profiling, int(boolean(on, "on")))

    @property
    def costs(self) -> dict[Part, Cost]:
        """Where the passes have spent their time while profiling was on."""
        numbers = {part: getattr(lib, f"BOUGH_PART_{part.upper()}") for part in get_args(Part)}
        return {
            part: read_struct(Cost, self._call(lib.bough_tree_get_cost, number))
            for part, number in numbers.items()
        }

    def count_cells(self, branches: Batch) -> int:
        """The cells that these take together, parked or not. A shared one counts once."""
        handles = self._handles(branches)
        return int(self._call(lib.bough_tree_count_cells, handles, len(handles)))

    def has_bias(self, branches: Batch) -> bool:
        """Whether any of these has a bias."""
        handles = self._handles(branches)
        return bool(self._call(lib.bough_tree_has_bias, handles, len(handles)))

    def __repr__(self) -> str:
        return f"<bough.Tree of {self._model._name!s}{' (closed)' if self.closed else ''}>"

    def draw(self) -> drawing.Drawing:
        """A picture of its branches, to print or to show in a notebook."""
        info = self.info
        title = f"{info.n_branches:,} branches in {info.n_cells_used:,} of {info.n_cells:,} cells"
        return drawing.draw_branches(title, self.roots)

    def _repr_html_(self) -> str | None:
        return None if self.closed else self.draw()._repr_html_()

    # ---- Growing ----

    def root(
        self,
        prompt: Content | None = None,
        *,
        sampling: Sampling | None = None,
        grammar: Grammar | Format | None = None,
        stop: Stop | None = None,
        start_position: int = 0,
    ) -> Branch:
        """Starts a branch with no parent, and prefills any `prompt` as it is, with no template.

        Its forks inherit the `sampling`, the `grammar` and the `stop` strings or tracker.
        """
        options = c_options(
            lib.bough_root_options_init,
            sampling=None if sampling is None else c_sampling(sampling),
            grammar=compiled(grammar, self._open_model),
            tracker=self._tracker_pointer(stop),
            start_position=start_position,
        )
        root: Branch = self._call(lib.bough_branch_create, options, then=self._add_root)
        try:
            if prompt is not None:
                root.prefill(prompt)
        except BaseException:
            root.close()
            raise
        return root

    def generate(
        self,
        branches: Iterable[Branch],
        max_tokens: int = 256,
        *,
        grammar: Grammar | Format | None = None,
        stop: Stop | None = None,
        drafter: Drafter | None = None,
        jump_forward: bool = False,
    ) -> list[Completion]:
        """Lets each branch go on until it ends or has `max_tokens` more, all in one pass a step.

        A `grammar` or `stop` replaces each branch's own, and is removed when its reply has ended.
        A `drafter` guesses tokens, which changes the speed and not the text. With `jump_forward`,
        text that a grammar forces takes no steps. After an exception, each branch has what it had
        gained, and a further call without `grammar` and `stop` goes on from there.
        """
        given = listed(branches, "the branches")
        return self._reserve(
            lambda: Generation(self, given, max_tokens, grammar, stop, drafter, jump_forward).run()
        )

    def stream(
        self,
        branches: Iterable[Branch],
        max_tokens: int = 256,
        *,
        grammar: Grammar | Format | None = None,
        stop: Stop | None = None,
        drafter: Drafter | None = None,
        jump_forward: bool = False,
    ) -> Iterator[Chunk]:
        """As `generate`, but gives each branch's text as it comes, in whole characters."""
        given = listed(branches, "the branches")
        return Generation(self, given, max_tokens, grammar, stop, drafter, jump_forward).stream()

    def step(self, branches: Batch) -> list[int | None]:
        """Decodes what they have pending in one pass, and has each accept a token, which is given.

        If one has no token to pick, the others have still moved on when NoTokenError is raised.
        """
        handles = self._handles(branches)
        tokens = ffi.new("bough_token[]", len(handles))
        self._call(lib.bough_tree_generate, handles, len(handles), tokens)
        return [None if token == NO_TOKEN else token for token in tokens]

    # ---- Decoding ----

    def decode_each(self, branches: Batch, tokens: Tokens) -> None:
        """Decodes one token for each branch, in one pass."""
        handles, each = self._handles(branches), c_tokens(tokens)
        _check_length(each, len(handles), "the tokens")
        self._call(lib.bough_tree_decode_each, handles, each, len(handles))

    def decode(self, runs: Iterable[tuple[Branch | None, Tokens]], *, logits: bool = True) -> None:
        """Decodes a run of any length for each branch, in as few passes as fit.

        A run has to start with its branch's pending tokens.
        """
        self._decode(runs, flag(lib.BOUGH_DECODE_NO_LOGITS, not logits), scores=False)

    def score(self, runs: Iterable[tuple[Branch | None, Tokens]]) -> list[Floats]:
        """As `decode`, and gives the log-probability of each token under the raw logits before it.

        The first is NaN if the branch had no logits.
        """
        return self._decode(runs, 0, scores=True)

    def _decode(
        self, runs: Iterable[tuple[Branch | None, Tokens]], flags: int, scores: bool
    ) -> list[Floats]:
        pairs = [(self._handle(branch), c_tokens(run)) for branch, run in listed(runs, "the runs")]
        logprobs = [np.full(len(run) * scores, np.nan, np.float32) for _, run in pairs]
        array = [
            (handle, run, len(run), flags, c_floats(room) if scores else ffi.NULL)
            for (handle, run), room in zip(pairs, logprobs, strict=True)
        ]
        self._call(lib.bough_tree_decode, array, len(array))
        return logprobs

    def flush(self, branches: Batch) -> None:
        """Decodes their pending tokens together."""
        handles = self._handles(branches)
        self._call(lib.bough_tree_flush, handles, len(handles))

    def jump_forward(
        self, branches: Batch, max_tokens: Iterable[int] | None = None, *, decode: bool = True
    ) -> list[int]:
        """Has each accept the text that its grammar forces, and gives how many tokens that was."""
        handles = self._handles(branches)
        limits = _sizes(max_tokens, len(handles), "max_tokens")
        flags, gains = flag(lib.BOUGH_JUMP_NO_DECODE, not decode), ffi.new("size_t[]", len(handles))
        self._call(lib.bough_tree_jump_forward, handles, len(handles), flags, limits, gains)
        return list(gains)

    def verify(self, guesses: Iterable[tuple[Branch | None, Tokens]]) -> list[Verified]:
        """`step` with guesses of what follows: a branch goes on picking while they were right."""
        pairs = [
            (self._handle(branch), c_tokens(run)) for branch, run in listed(guesses, "guesses")
        ]
        array = ffi.new("bough_guess[]", [(handle, run, len(run)) for handle, run in pairs])
        self._call(lib.bough_tree_verify, array, len(array))
        return [read_struct(Verified, guess) for guess in array]

    def speculate(
        self, branches: Batch, drafter: Drafter, max_tokens: Iterable[int] | None = None
    ) -> list[int]:
        """One `verify` with the drafter's guesses. Gives how many tokens each branch gained."""
        handles = self._handles(branches)
        limits = _sizes(max_tokens, len(handles), "max_tokens")
        gains = ffi.new("size_t[]", len(handles))
        args = (handles, len(handles), limits, gains)
        expect(drafter, Drafter, "the drafter")._hold(
            lambda pointer: self._call(lib.bough_tree_speculate, pointer, *args)
        )
        return list(gains)

    def park(self) -> None:
        """Moves every branch out of the cache. Each comes back when it is used."""
        self._call(lib.bough_tree_park)

    # ---- Snapshots ----

    def _save_options(self, top: Branch | None, note: Bytes) -> CData:
        data = raw_bytes(note, "the note")
        return c_options(
            lib.bough_save_options_init,
            top=self._handle(top),
            note=ffi.from_buffer(data) if data else None,
            n_note_bytes=len(data),
        )

    def save(self, path: FilePath, *, top: Branch | None = None, note: Bytes = b"") -> None:
        """Writes every branch, or `top` and all below it, by rename. Steers are not saved."""
        self._call(lib.bough_tree_save, c_path(path), self._save_options(top, note))

    def to_bytes(self, *, top: Branch | None = None, note: Bytes = b"") -> bytes:
        """What `save` would write."""

        def take(pointer: CData, n_bytes: int) -> bytes:
            return read_bytes(handed_over(pointer), n_bytes)

        options = self._save_options(top, note)
        return bytes(self._call(lib.bough_tree_save_memory, options, then=take))

    def load(self, snapshot: Snapshot | FilePath | Bytes) -> list[Branch]:
        """Adds a snapshot's branches, and gives them depth first, so that a root comes first."""
        if not isinstance(snapshot, Snapshot):
            with Snapshot(snapshot) as opened:
                return self.load(opened)
        handles = ffi.new("bough_branch[]", len(snapshot))
        snapshot._hold(lambda pointer: self._call(lib.bough_tree_load, pointer, handles))
        branches = [Branch(self, handle) for handle in handles]
        self._roots.update((branch.id, None) for branch in branches if branch.parent is None)
        return branches
