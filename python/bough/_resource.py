"""Objects that own something in C.

A pointer frees its object when the last reference to it goes, and a call in progress has one. So
closing an object never pulls it from under a call. What runs at a collection is built in wherever
it can be, since Python drops a KeyboardInterrupt that strikes there.
"""

import threading
import weakref
from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeVar

from ._calls import Poll, Then, call
from ._convert import wrong_type
from ._native import CData, ffi
from .errors import BusyError, ClosedError

T = TypeVar("T")

# Each object's pointer, or None once it is closed. In the object itself, a pointer could join a
# garbage cycle, and be freed ahead of a __del__ that still uses it; this way that finds it closed.
_pointers: dict[weakref.ref[Any], CData] = {}


def owned(free: Callable[[CData], None]) -> Callable[[CData], CData]:
    """For the `then` of a call that makes an object."""
    return lambda pointer: ffi.gc(pointer, free)


class Resource:
    """An object of the library that any threads may share."""

    def __init__(self, pointer: CData) -> None:
        self._key = weakref.ref(self, _pointers.pop)
        _pointers[self._key] = pointer

    @classmethod
    def _adopt(cls, pointer: CData) -> Self:
        self = cls.__new__(cls)
        Resource.__init__(self, pointer)
        return self

    @classmethod
    def _pointer_of(cls, value: object, name: str, optional: bool = False) -> CData:
        if value is None and optional:
            return ffi.NULL
        if not isinstance(value, cls):
            raise wrong_type(name, f"a {cls.__name__}", value)
        return value._pointer

    @property
    def _pointer(self) -> CData:
        pointer = _pointers.get(self._key)
        if pointer is None or self._key() is None:
            raise ClosedError(f"the {type(self).__name__} is closed")
        return pointer

    @property
    def closed(self) -> bool:
        """Whether `close` has been called."""
        return self._key() is None or _pointers.get(self._key) is None

    def close(self) -> None:
        """Frees it now, and not when it is collected. What was made from it goes on working."""
        if not self.closed:
            _pointers[self._key] = None

    def __enter__(self) -> Self:
        _ = self._pointer
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> NoReturn:
        raise TypeError(f"a {type(self).__name__} cannot be copied or pickled")


class ExclusiveResource(Resource):
    """An object of the library that takes one call at a time."""

    def __init__(self, pointer: CData, poll: Poll | None = None) -> None:
        super().__init__(pointer)
        self._poll = poll
        self._users: list[object] = []  # the first has it
        self._lent_to: int | None = None  # a thread that may call although it is in use

    def _hold(self, action: Callable[[CData], T], may_nest: bool = True) -> T:
        """Runs `action` on the pointer, while nothing else can use it.

        This is no context manager, because KeyboardInterrupt can strike at the start of __exit__
        and leave the object in use for good. Python does not raise it inside this `finally` before
        the call has been made.
        """
        me, lent_to = object(), None
        try:
            self._users.append(me)
            if self._users[0] is not me:
                if self._lent_to != threading.get_ident() or not may_nest:
                    raise BusyError(
                        f"the {type(self).__name__} is in use, by another thread or by the call "
                        "that this callback runs in"
                    )
                lent_to, self._lent_to = self._lent_to, None
            pointer = self._pointer
            self._begin_call()
            return action(pointer)
        finally:
            if lent_to is not None:
                self._lent_to = lent_to
            self._users.remove(me)

    def _begin_call(self) -> None:
        if self._poll:
            self._poll.begin_call()

    def _lend(self, action: Callable[[], T]) -> T:
        """While it is held, lets `action` call it. Other threads stay out."""
        try:
            self._lent_to = threading.get_ident()
            return action()
        finally:
            self._lent_to = None

    def _reserve(self, action: Callable[[], T]) -> T:
        """Keeps other threads out between the calls that `action` makes."""
        return self._hold(lambda _: self._lend(action))

    def _call(self, function: CData, *args: CData, then: Then = None) -> CData:
        """As `call`, with the pointer first. `then` can safely copy what the function lends."""
        return self._hold(lambda pointer: call(function, pointer, *args, then=then))

    def close(self) -> None:
        """Frees it now, and not when it is collected. Raises BusyError while it is in use."""

        def free(pointer: CData) -> None:
            _pointers[self._key] = None
            ffi.release(pointer)  # even if a traceback still refers to it

        if not self.closed:
            self._hold(free, may_nest=False)
