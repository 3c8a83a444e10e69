"""Pictures of trees, as text and as HTML. Each node shows the text that it adds to its parent's."""

import collections
import html
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from ._convert import NO_TOKEN, Integers

if TYPE_CHECKING:
    from .branch import Branch
    from .sampling import Metrics
    from .snapshot import Snapshot

T = TypeVar("T")

MAX_NODES = 300
TEXT_WIDTH, HTML_WIDTH = 72, 400  # characters of a node's text

# Inline, since notebooks drop style sheets; in greys that suit a light theme and a dark one.
_LINE = "1px solid #8889"
_GUIDE = "flex:none;width:.9em;margin-left:.6em;"
_TEXT = (
    "min-width:0;padding:.1em .5em;border-radius:.3em;white-space:pre-wrap;"
    "overflow-wrap:anywhere;unicode-bidi:isolate;font-family:monospace;"
)
_BACKGROUNDS = {"": "background:#8882", "best": "background:#3a63", "faint": "opacity:.55"}


@dataclass(frozen=True, slots=True)
class Node:
    text: str
    note: str
    emphasis: str = ""


@dataclass(frozen=True, slots=True, repr=False)
class Drawing:
    """A picture of a tree. `str` gives it as text, and a notebook shows it as HTML."""

    title: str
    rows: list[tuple[tuple[bool, ...], Node]]  # for it and its ancestors: whether siblings follow
    is_cut: bool

    def _footer(self) -> str:
        return f"only the first {len(self.rows)} are shown" if self.is_cut else ""

    def __str__(self) -> str:
        lines = [self.title]
        for more, node in self.rows:
            guides = "".join("│  " if follows else "   " for follows in more[:-1])
            elbow = "" if not more else "├─ " if more[-1] else "└─ "
            lines.append(f'{guides}{elbow}"{_visible(node.text, TEXT_WIDTH)}"  {node.note}')
        return "\n".join(line for line in [*lines, self._footer()] if line)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        rows = "".join(_html_row(more, node) for more, node in self.rows)
        title, footer = (
            f'<div style="opacity:.7;padding:.2em 0">{html.escape(text)}</div>' if text else ""
            for text in (self.title, self._footer())
        )
        # The classes keep Jupyter's MathJax from reading what lies between two dollar signs.
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="font-size:13px;line-height:1.45;'
            f'overflow-x:auto">{title}{rows}{footer}</div>'
        )


def _visible(text: str, width: int) -> str:
    """One line, in which no character acts on a terminal or turns the text around it."""
    if len(text) > width:
        text = f"{text[: width // 2]} … {text[-(width // 2) :]}"
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def _html_row(more: tuple[bool, ...], node: Node) -> str:
    guides = [_GUIDE + (f"border-left:{_LINE}" if follows else "") for follows in more[:-1]]
    parts = [f'<div style="{style}"></div>' for style in guides]
    if more:
        rest = f"flex:1;border-left:{_LINE}" if more[-1] else ""
        parts.append(
            f'<div style="{_GUIDE}display:flex;flex-direction:column">'
            f'<div style="height:.95em;border-left:{_LINE};border-bottom:{_LINE}"></div>'
            f'<div style="{rest}"></div></div>'
        )
    text = html.escape(_visible(node.text, HTML_WIDTH)) or "&nbsp;"
    parts.append(
        '<div style="display:flex;align-items:baseline;gap:.7em;padding:.12em 0;min-width:20em">'
        f'<div style="{_TEXT}{_BACKGROUNDS[node.emphasis]}">{text}</div>'
        f'<div style="flex:none;opacity:.65;font-size:.9em">{html.escape(node.note)}</div></div>'
    )
    return f'<div style="display:flex">{"".join(parts)}</div>'


def _draw(
    title: str,
    roots: Sequence[T],
    children: Callable[[T], Sequence[T]],
    describe: Callable[[T], Node],
) -> Drawing:
    def walk() -> Iterator[tuple[tuple[bool, ...], T]]:
        stack: list[tuple[tuple[bool, ...], T]] = [((), root) for root in reversed(roots)]
        while stack:
            more, item = stack.pop()
            yield more, item
            below = children(item)
            stack += [((*more, i > 0), child) for i, child in enumerate(reversed(below))]

    found = list(itertools.islice(walk(), MAX_NODES + 1))
    rows = [(more, describe(item)) for more, item in found[:MAX_NODES]]
    return Drawing(title, rows, len(found) > MAX_NODES)


def n_common(first: Integers, second: Integers) -> int:
    n = min(len(first), len(second))
    differences = np.flatnonzero(first[:n] != second[:n])
    return int(differences[0]) if len(differences) else n


def _note(own: Sequence[int], first: int, n_parents: int, metrics: "Metrics") -> str:
    n_rows = sum(token == NO_TOKEN for token in own)
    n_tokens = len(own) - n_rows
    parts = [f"{n_tokens:,} token{'' if n_tokens == 1 else 's'}"]
    if n_rows:
        parts.append(f"{n_rows:,} rows")
    if first < n_parents:
        parts.append(f"from token {first:,}")
    if math.isfinite(metrics.perplexity):
        parts.append(f"perplexity {metrics.perplexity:.2f}")
    return ", ".join(parts)


def draw_branches(title: str, roots: "Sequence[Branch]") -> Drawing:
    tops = set(roots)

    def describe(branch: "Branch") -> Node:
        parent, tokens = None if branch in tops else branch.parent, branch.tokens
        before = parent.tokens if parent else []
        first = n_common(np.array(tokens, np.int32), np.array(before, np.int32))
        text, _ = branch.read(first, final=True, control=True)
        return Node(text, _note(tokens[first:], first, len(before), branch.metrics))

    return _draw(title, roots, lambda branch: branch.children, describe)


def _by_parent(parents: Sequence[int | None]) -> dict[int | None, list[int]]:
    children = collections.defaultdict(list)
    for index, parent in enumerate(parents):
        children[parent].append(index)
    return children


def draw_snapshot(snapshot: "Snapshot") -> Drawing:
    branches = [snapshot[i] for i in range(min(len(snapshot), MAX_NODES + 1))]
    children = _by_parent([branch.parent for branch in branches])

    def describe(index: int) -> Node:
        branch = branches[index]
        first = branch.n_inherited
        n_parents = 0 if branch.parent is None else branches[branch.parent].n_tokens
        note = _note(snapshot.tokens(index, first), first, n_parents, branch.metrics)
        return Node(snapshot.text(index, first, control=True), note)

    info = snapshot.info
    title = f"{info.n_branches:,} branches in {info.n_cells:,} cells, {info.n_bytes:,} bytes"
    return _draw(title, children[None], children.__getitem__, describe)


def draw_explored(title: str, nodes: Sequence[dict[str, Any]]) -> Drawing:
    children = _by_parent([node["parent"] for node in nodes])

    def describe(index: int) -> Node:
        node = nodes[index]
        if node["parent"] is None:
            return Node("…", "the prompt", "faint")
        parts = [] if node["state"] == "inner" else [node["state"]]
        if node["visits"] > 1:
            parts.append(f"{node['visits']:,} visits")
        if node["score"] is not None:
            parts.append(f"score {node['score']:.2f}")
        if node["passed"] is False:
            parts.append("failed")
        emphasis = {"best": "best", "pruned": "faint"}.get(node["state"], "")
        return Node(node["text"], ", ".join(parts), emphasis)

    return _draw(title, children[None], children.__getitem__, describe)
