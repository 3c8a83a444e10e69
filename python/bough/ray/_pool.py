"""Cuts a job into units, and puts what Ray's actors make of them back in order."""

import dataclasses
import itertools
import math
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Self, TypeVar

import ray
from ray.util.actor_pool import ActorPool

from .._convert import FilePath, boolean, expect, integer, json_text, listed, wrong_type
from ..chat import Messages
from ..errors import ClosedError, InvalidError
from ..hub import Hub
from ..sampling import Sampling
from ..search import Candidate
from ._votes import join_votes
from ._worker import Job, Result, Unit, Worker, failure

T = TypeVar("T")

MAX_BATCH = 128

# An actor always comes back, but a unit that kills every actor that takes it ends the job. Ray also
# spends retries on a lost node's actor in the quarter of a minute before it gives that node up.
ACTOR_OPTIONS = {"max_restarts": -1, "max_task_retries": 20}

# How far the other actors may run ahead of a slow unit, in units for each actor.
LEAD = 4


class Pool:
    """Ray actors that each hold the `model`, which every node has to find under that name.

    Call `ray.init` first. An actor takes `n_threads` of Ray's CPUs, and by default there are as
    many as the nodes have room for. This waits until all have loaded the model. `actor_options`,
    such as {"num_gpus": 1}, go to Ray, and any other options to each `Tree`.
    """

    def __init__(
        self,
        model: FilePath,
        *,
        n_actors: int | None = None,
        n_threads: int = 1,
        hub: Hub | None = None,
        actor_options: Mapping[str, Any] | None = None,
        **tree_options: Any,
    ) -> None:
        if not ray.is_initialized():
            raise InvalidError("Ray is not connected; call ray.init() first")
        _check_count(n_threads, "n_threads")
        options = {"num_cpus": n_threads, **ACTOR_OPTIONS, **(actor_options or {})}
        n_actors = _room_for(options) if n_actors is None else _check_count(n_actors, "n_actors")
        kind: Any = ray.remote(Worker)
        arguments = (model, hub, {"n_threads": n_threads, **tree_options})
        self._actors = [kind.options(**options).remote(*arguments) for _ in range(n_actors)]
        try:
            ray.get([actor.load.remote() for actor in self._actors])
        except BaseException:
            self.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Ends the actors, and with them any job."""
        while self._actors:
            actor = self._actors.pop()
            if ray.is_initialized():
                ray.kill(actor)

    @property
    def n_actors(self) -> int:
        """How many it has; 0 once it is closed."""
        return len(self._actors)

    def map(
        self,
        prompts: Iterable[Messages],
        *,
        prefix: Messages | None = None,
        raw: bool = False,
        sampling: Sampling | None = None,
        batch: int = 16,
        width: int = 1,
        max_tokens: int = 256,
        **search: Any,
    ) -> Iterator[Result]:
        """One `Result` for each prompt, in order. The prompts are read as they are needed.

        A prompt is a user's text or a list of messages. The `prefix`, a system message's text or
        a list of messages, comes before each and is read once. With `raw` both are plain texts, and
        no template is used. `batch` replies are decoded together. The other options are those of
        `Search`, such as `method`, `grammar` and `scorer`; by default, one reply is sampled.
        """
        if isinstance(prompts, str | bytes | Mapping) or not isinstance(prompts, Iterable):
            raise wrong_type("the prompts", "a list or another iterable of them", prompts)
        search |= {"width": _check_count(width, "width"), "max_tokens": max_tokens}
        job = self._start(prefix, raw, sampling, batch, search)
        snapshot = self._actors[0].read_prefix.remote(job)
        units = _units(prompts, max(batch // width, 1))
        parts = self._in_order(lambda actor, unit: actor.map.remote(job, snapshot, *unit), units)
        return itertools.chain.from_iterable(parts)

    def vote(
        self,
        prompt: Messages,
        width: int,
        *,
        raw: bool = False,
        sampling: Sampling | None = None,
        batch: int = 16,
        max_tokens: int = 256,
        **search: Any,
    ) -> list[Candidate]:
        """Reads the prompt once, and has `width` samples vote. Gives the replies, best first.

        The samples are drawn `batch` at a time. The other options are those of `Search`, such as
        `answer` and `confidence`, and hold for each batch by itself.
        """
        if unfit := {"method", "stop_early", "stop_on_pass"} & search.keys():
            raise InvalidError(f"a vote over a cluster does not take {', '.join(sorted(unfit))}")
        _check_count(width, "width")
        search |= {"method": "vote", "width": batch, "max_tokens": max_tokens}
        job = self._start(None, raw, sampling, batch, search)
        snapshot = self._actors[0].read_prompt.remote(job, json_text(prompt))
        units = (min(batch, width - first) for first in range(0, width, batch))
        return join_votes(
            self._in_order(lambda actor, unit: actor.vote.remote(job, snapshot, *unit), units)
        )

    def _start(
        self,
        prefix: Messages | None,
        raw: bool,
        sampling: Sampling | None,
        batch: int,
        search: dict[str, Any],
    ) -> "ray.ObjectRef[Job]":
        """Checks a job, and puts it in the object store."""
        self._check_open()
        _check_count(batch, "batch", MAX_BATCH)
        _check_count(search["max_tokens"], "max_tokens")
        sampling = Sampling() if sampling is None else expect(sampling, Sampling, "sampling")
        if sampling.seed is None:
            sampling = dataclasses.replace(sampling, seed=secrets.randbits(64))
        search = {"budget_seconds": math.inf} | search  # a slow node must not change a result
        job = ray.put(Job(_prefix(prefix, raw), raw, sampling, batch, search))
        ray.get(self._actors[0].check.remote(job))
        return job

    def _check_open(self) -> None:
        if not self._actors:
            raise ClosedError("the Pool is closed")

    def _in_order(
        self, send: Callable[[Any, tuple[int, T]], Any], units: Iterator[T]
    ) -> Iterator[Any]:
        """`send` has an actor work on a numbered unit, whose result comes back with that number.

        ActorPool.map would read all of the units first, and idle an actor behind a slow one.
        """
        pool = ActorPool(self._actors)
        finished: dict[int, Any] = {}
        n_sent = n_given = 0
        broken: Exception | None = None
        while True:
            self._check_open()
            while pool.has_free() and n_sent < n_given + LEAD * self.n_actors:
                try:
                    unit = next(units)
                except StopIteration:
                    break
                except Exception as error:
                    broken = error  # it comes after the results that are still out
                    break
                pool.submit(send, (n_sent, unit))
                n_sent += 1
            if n_given in finished:
                yield finished.pop(n_given)
                n_given += 1
            elif pool.has_next():
                number, result = pool.get_next_unordered()
                finished[number] = result
            elif broken:
                raise broken
            else:
                return


def _check_count(value: int, name: str, most: float = math.inf) -> int:
    if integer(value, name) < 1:
        raise InvalidError(f"{name} must be at least 1, not {value}")
    if value > most:
        raise InvalidError(f"{name} must be at most {most}, not {value}")
    return value


def _room_for(options: Mapping[str, Any]) -> int:
    """How many such actors fit the cluster's nodes."""
    needs = {"CPU": options["num_cpus"], "GPU": options.get("num_gpus", 0)}
    needs = {name: n for name, n in (needs | options.get("resources", {})).items() if n}
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    n_actors = sum(int(min(node.get(name, 0) / n for name, n in needs.items())) for node in nodes)
    if n_actors == 0:
        raise InvalidError(f"no node of the cluster has an actor's {needs}")
    return n_actors


def _prefix(prefix: Messages | None, raw: bool) -> Messages:
    if boolean(raw, "raw"):
        return "" if prefix is None else expect(prefix, str, "a raw prefix")
    if isinstance(prefix, str):
        return [{"role": "system", "content": prefix}]
    return [] if prefix is None else listed(prefix, "the prefix")


def _units(prompts: Iterable[Messages], n_prompts: int) -> Iterator[Unit]:
    """If the iterable raises, the prompts that it has given still make a unit."""
    unit = Unit({}, [])
    try:
        for index, prompt in enumerate(prompts):
            try:
                unit.prompts[index] = json_text(prompt)
            except (TypeError, ValueError, RecursionError) as error:
                unit.refused.append(failure(index, error))
            if (index + 1) % n_prompts == 0:
                yield unit
                unit = Unit({}, [])
    except Exception:
        yield unit
        raise
    if unit.prompts or unit.refused:
        yield unit
