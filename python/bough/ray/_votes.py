"""Joins the parts of a vote."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace

from ..search import Candidate

Side = tuple[bool, bool, bool, str | None]


def _side(reply: Candidate) -> Side:
    """Replies vote together if these agree. The first three rank above the votes."""
    return reply.passed, reply.finish != "none", reply.complete, reply.answer


def join_votes(parts: Iterable[list[Candidate]]) -> list[Candidate]:
    """Counts and ranks as one search over all of the samples does."""
    replies: dict[tuple[object, ...], Candidate] = {}
    weights: dict[Side, float] = defaultdict(float)
    for part in parts:
        # Each reply bears the weight of its whole side.
        for side, weight in {_side(reply): reply.weight for reply in part}.items():
            weights[side] += weight
        for reply in part:
            key = (reply.finish, *_side(reply), *reply.tokens)
            earlier = replies.get(key, replace(reply, n_samples=0))
            replies[key] = replace(earlier, n_samples=earlier.n_samples + reply.n_samples)

    return sorted(
        (replace(reply, weight=weights[_side(reply)]) for reply in replies.values()),
        key=lambda reply: (*_side(reply)[:3], reply.weight, reply.answer is not None, reply.score),
        reverse=True,
    )
