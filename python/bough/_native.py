"""Loads the shared libraries, with the declarations that the build made from their headers."""

import os
from pathlib import Path
from typing import Any, TypeAlias

import cffi  # type: ignore[import-untyped, unused-ignore]

CData: TypeAlias = Any
"""A C value, which cffi checks at run time."""

_FOLDER = Path(__file__).parent / "lib"

ffi: Any = cffi.FFI()
ffi.cdef((_FOLDER / "bough.cdef").read_text("utf-8"))

atomic_gc: Any = ffi._backend.gcp
"""`ffi.gc` without its Python frame, where an interrupt would drop, and so free, the result."""

# llama.cpp's OpenMP would end the process on meeting another package's copy, as conda's NumPy has.
os.environ.setdefault("KMP_DUPLICATE_LIB_OK", "TRUE")

# Never unloaded: the interpreter may free an object after it has cleared this module.
_MODE = os.RTLD_NOW | os.RTLD_NODELETE
lib: Any = ffi.dlopen(str(_FOLDER / "libbough.so"), _MODE)
poll_lib: Any = ffi.dlopen(str(_FOLDER / "libbough_poll.so"), _MODE)
