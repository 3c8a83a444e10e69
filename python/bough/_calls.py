"""Calls into the library, and its calls back.

cffi releases the GIL for each call. An exception cannot pass through C, so one that a callback
raises waits here until the call has returned. That includes KeyboardInterrupt, which Python raises
in whatever callback runs next.
"""

import atexit
import collections
import functools
import itertools
import logging
import threading
import time
import weakref
from collections.abc import Callable
from types import TracebackType
from typing import Any, ClassVar, TypeAlias

from . import errors
from ._convert import integer, read_string, wrong_type
from ._native import CData, ffi, lib, poll_lib

Then: TypeAlias = Callable[..., Any] | None

POLL_SECONDS = 0.05
EXIT_WAIT_SECONDS = 10

_ERRORS = {
    kind.status: kind
    for kind in vars(errors).values()
    if isinstance(kind, type) and issubclass(kind, errors.Error) and "status" in vars(kind)
}

_raised: dict[int, BaseException] = {}  # by thread
_calling: list[int] = []  # the thread of each call in progress
_exiting: list[int] = []  # the thread that ends the interpreter, once it does
_log_lines: collections.deque[tuple[int, str]] = collections.deque()


# ---- Calls ----


@functools.cache
def _parameters(signature: CData, n_given: int) -> tuple[list[int], list[CData], list[int]]:
    """Which of the given ones are integers; the types of the results; a struct's size, if due."""
    given, rest = signature.args[:n_given], signature.args[n_given:]
    integers = [i for i, kind in enumerate(given) if kind.kind == "primitive"]
    integers = [i for i in integers if given[i].cname not in ("float", "double")]
    results = [kind for kind in rest if kind.kind == "pointer"]
    return integers, results, [ffi.sizeof(results[-1].item)] if len(rest) > len(results) else []


def call(function: CData, *args: CData, then: Then = None) -> CData:
    """Calls a function that returns a status, and raises for a failure.

    The parameters after `args` are its results. They go to `then`, whose result is returned, or
    without `then` the first one is.
    """
    integers, kinds, size = _parameters(ffi.typeof(function), len(args))
    for i in integers:
        if type(args[i]) is not int:
            integer(args[i], "an id, count or seed")
    results = [ffi.new(kind) for kind in kinds]
    thread = threading.get_ident()
    try:
        _calling.append(thread)
        if _exiting:
            _end_if_daemon()
        status = function(*args, *results, *size)
    finally:
        _calling.remove(thread)
    try:
        if status != lib.BOUGH_OK:
            kind = _ERRORS.get(read_string(lib.bough_status_name(status)), errors.Error)
            if thread in _raised:
                return None  # the failure is only how the callback's exception got out
            raise kind(read_string(lib.bough_last_error()))
        values = [result[0] for result in results]
        return then(*values) if then else values[0] if values else None
    finally:
        if _log_lines:
            _pass_on_log()
        if thread in _raised:
            raise _raised.pop(thread)


# ---- Callbacks ----


class Hook:
    """A user's function, which C knows by a number. Once it is collected, that finds nothing."""

    _numbers = itertools.count(1)
    _by_number: ClassVar[dict[int, Callable[[], "Hook | None"]]] = {}

    def __init__(self, function: Callable[..., Any], name: str) -> None:
        if not callable(function):
            raise wrong_type(name, "a function", function)
        number = next(self._numbers)
        self.function, self.user = function, ffi.cast("void *", number)
        self._by_number[number] = weakref.ref(self, functools.partial(self._by_number.pop, number))

    @classmethod
    def find(cls, user: CData) -> Callable[..., Any]:
        """After one callback of a call has raised, the later ones fail without being run."""
        if threading.get_ident() in _raised:
            raise errors.AbortedError
        hook = cls._by_number.get(int(ffi.cast("uintptr_t", user)), lambda: None)()
        if hook is None:
            raise errors.InvalidError("the callback has been collected; set it again")
        return hook.function


def callback(
    signature: str, failure: object = None, undo: Callable[[dict[str, Any]], None] | None = None
) -> Callable[[Callable[..., Any]], CData]:
    """Makes a C function. If it raises, it returns `failure` after `undo` has seen its variables.

    A `try` in its body would miss the usual KeyboardInterrupt, which comes before its first line.
    """

    def on_error(_: object, error: BaseException, traceback: TracebackType | None) -> None:
        _raised.setdefault(threading.get_ident(), error.with_traceback(traceback))
        if undo and traceback:
            undo(traceback.tb_frame.f_locals)

    return lambda function: ffi.callback(signature, function, failure, on_error)


@callback("bough_abort_fn", failure=True)
def _should_abort(user: CData) -> bool:
    _end_if_daemon()
    return bool(Hook.find(user)())


class Poll:
    """Gives Python a turn during a long call, for its signal handlers and for `should_abort`."""

    def __init__(self, should_abort: Callable[[], object] | None) -> None:
        self._is_users = should_abort is not None
        self._hook = Hook((lambda: False) if should_abort is None else should_abort, "should_abort")
        self._state = ffi.new("bough_poll *", (_should_abort, self._hook.user, POLL_SECONDS))
        self.options = {
            "should_abort": poll_lib.bough_poll_at_intervals,
            "abort_user": self._state,
        }

    def begin_call(self) -> None:
        if self._is_users:
            self._state.due = 0


# ---- The log ----

_LEVELS = {
    lib.BOUGH_LOG_DEBUG: logging.DEBUG,
    lib.BOUGH_LOG_INFO: logging.INFO,
    lib.BOUGH_LOG_WARNING: logging.WARNING,
    lib.BOUGH_LOG_ERROR: logging.ERROR,
}
_ENGINE_PREFIX = "llama.cpp: "
_own_log, _engine_log = logging.getLogger("bough"), logging.getLogger("bough.llama")
_engine_log.addHandler(logging.NullHandler())  # it warns of much that is as intended


@callback("bough_log_fn")
def _log(level: int, line: CData, _: CData) -> None:
    """Handlers run later, since the library may hold a lock now."""
    _log_lines.append((level, read_string(line)))


def _pass_on_log() -> None:
    while True:
        try:
            level, line = _log_lines.popleft()
        except IndexError:
            return
        log = _engine_log if line.startswith(_ENGINE_PREFIX) else _own_log
        log.log(_LEVELS[level], "%s", line.removeprefix(_ENGINE_PREFIX))


lib.bough_set_log(_log, ffi.NULL)


# ---- The interpreter's end ----


def _end_if_daemon() -> None:
    if _exiting and threading.get_ident() not in _exiting:
        raise SystemExit  # which ends a thread silently


@atexit.register
def _wait_for_daemons() -> None:
    """A daemon thread that went on decoding would crash once llama.cpp's statics are destroyed."""
    _exiting.append(threading.get_ident())
    deadline = time.monotonic() + EXIT_WAIT_SECONDS
    while _calling and time.monotonic() < deadline:
        time.sleep(0.005)
    lib.bough_set_log(ffi.NULL, ffi.NULL)
