"""Checked conversions between Python's values and C's. Whatever comes out of C is copied."""

import dataclasses
import functools
import json
import numbers
import operator
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from ._native import CData, ffi, lib

T = TypeVar("T")
N = TypeVar("N", bound=np.generic)

Floats: TypeAlias = NDArray[np.float32]
AnyFloats: TypeAlias = NDArray[np.floating[Any]]
Integers: TypeAlias = NDArray[np.int32]
Tokens: TypeAlias = Iterable[int] | NDArray[np.integer[Any]]
Bytes: TypeAlias = bytes | bytearray | memoryview
FilePath: TypeAlias = str | os.PathLike[str]

NO_TOKEN = -1
"""Stands for an embedding row among a branch's tokens."""

_INT32 = np.iinfo(np.int32)


def wrong_type(name: str, wanted: str, value: object) -> TypeError:
    return TypeError(f"{name} must be {wanted}, not {type(value).__name__}")


def expect(value: object, kind: type[T], name: str) -> T:
    if not isinstance(value, kind):
        raise wrong_type(name, f"a {kind.__name__}", value)
    return value


def listed(values: Iterable[T], name: str) -> list[T]:
    """A text is iterable too, but never what was meant."""
    if isinstance(values, str | bytes | bytearray | Mapping) or not isinstance(values, Iterable):
        raise wrong_type(name, "a list", values)
    return list(values)


# ---- Numbers ----


def integer(value: object, name: str) -> int:
    """cffi checks the range, but would cut the fraction off a NumPy float."""
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise wrong_type(name, "an integer", value)
    return int(value)


def count(value: int, name: str, most: int = _INT32.max) -> int:
    if not 0 <= integer(value, name) <= most:
        raise ValueError(f"{name} must be from 0 to {most}, not {value}")
    return int(value)


def real(value: object, name: str) -> float:
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise wrong_type(name, "a number", value)
    return float(value)


def boolean(value: object, name: str) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise wrong_type(name, "True or False", value)
    return bool(value)


def flag(bit: int, is_set: bool) -> int:
    return bit if boolean(is_set, "a switch") else 0


# ---- Text ----


def utf8(text: str, name: str) -> bytes:
    """For a text that goes with its length, and so may hold NUL."""
    return expect(text, str, name).encode()


def raw_bytes(data: Bytes, name: str) -> bytes:
    if not isinstance(data, Bytes):
        raise wrong_type(name, "bytes", data)
    return bytes(data)


def c_string(text: str | bytes, name: str) -> CData:
    data = text if isinstance(text, bytes) else utf8(text, name)
    if b"\0" in data:
        raise ValueError(f"{name} must not contain a NUL character")
    return ffi.new("char[]", data)


def c_strings(texts: str | Iterable[str], name: str) -> tuple[CData, int]:
    texts = [texts] if isinstance(texts, str) else listed(texts, name)
    strings = [c_string(text, name) for text in texts]
    return c_array("const char *[]", strings)


def c_path(path: FilePath, name: str = "the path") -> CData:
    return c_string(os.fsencode(path), name)


def c_json(value: object, name: str) -> CData:
    return c_string(json_text(value), name)


def json_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, allow_nan=False, default=_plain_json)


def _plain_json(value: object) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "model_dump"):  # such as a message from OpenAI's client
        return value.model_dump(mode="json", exclude_none=True)
    raise TypeError(f"{type(value).__name__} cannot be written as JSON")


def read_bytes(pointer: CData, n_bytes: int) -> bytes:
    return bytes(ffi.buffer(pointer, n_bytes)) if n_bytes else b""


def read_text(pointer: CData, n_bytes: int) -> str:
    return read_bytes(pointer, n_bytes).decode()


def read_string(pointer: CData) -> str:
    """Messages and names quote files, whose bytes can be anything."""
    return bytes(ffi.string(pointer)).decode(errors="replace")


# ---- Arrays ----


def int32_array(values: Tokens, name: str, n_axes: int = 1) -> Integers:
    if not isinstance(values, np.ndarray):
        items = [integer(value, f"each of {name}") for value in listed(values, name)]
        values = np.array(items, np.int64)
    if values.dtype.kind not in "iu":
        raise TypeError(f"{name} must be integers, not {values.dtype}")
    if values.ndim != n_axes:
        raise ValueError(f"{name} must have {n_axes} dimension(s), not the shape {values.shape}")
    if values.size and not _INT32.min <= int(values.min()) <= int(values.max()) <= _INT32.max:
        raise OverflowError(f"{name} must fit in 32 bits")
    return np.require(values, np.int32, ["C", "A", "E"])


def c_tokens(tokens: Tokens, name: str = "the tokens") -> CData:
    """Its own copy: the library checks ids before it uses them, and the GIL is released between."""
    return ffi.from_buffer("int32_t[]", int32_array(tokens, name).copy())


def float_array(values: AnyFloats, name: str, n_axes: int) -> Floats:
    """Copied only if it is not contiguous float32 already."""
    if expect(values, np.ndarray, name).dtype.kind != "f":
        raise TypeError(f"{name} must be floats, not {values.dtype}")
    if values.ndim != n_axes:
        raise ValueError(f"{name} must have {n_axes} dimension(s), not the shape {values.shape}")
    return np.require(values, np.float32, ["C", "A", "E"])


def c_floats(values: Floats) -> CData:
    return ffi.from_buffer("float[]", values)


def c_floats_in_place(values: Floats, name: str) -> CData:
    if expect(values, np.ndarray, name).dtype != np.float32:
        raise TypeError(f"{name} must be float32, not {values.dtype}")
    if not (values.flags.c_contiguous and values.flags.aligned and values.flags.writeable):
        raise ValueError(f"{name} must be contiguous and writable")
    return c_floats(values)


def read_array(pointer: CData, n: int, dtype: type[N]) -> NDArray[N]:
    array = np.empty(n, dtype)
    if n:
        ffi.memmove(array, pointer, array.nbytes)
    return array


def read_list(pointer: CData, n: int) -> list[Any]:
    """For numbers. Structs would still point into C."""
    return list(ffi.unpack(pointer, n)) if n else []


# ---- Ownership ----


def keeping(pointer: CData, *owners: object) -> CData:
    """The same pointer, which keeps alive what it points into."""
    return ffi.gc(pointer, functools.partial(operator.is_, owners))


def c_array(kind: str, items: Sequence[object]) -> tuple[CData, int]:
    """An array that keeps alive what its items point to, and its length.

    It is given as a pointer, since an array that has been through ffi.gc reports a random length.
    """
    return keeping((array := ffi.new(kind, items)) + 0, array, items), len(items)


def handed_over(pointer: CData) -> CData:
    """The same pointer, which frees the library's memory when it goes."""
    return ffi.gc(pointer, lib.bough_free)


def take_list(pointer: CData, n: int) -> list[Any]:
    return read_list(handed_over(pointer), n)


def take_text(pointer: CData, n_bytes: int) -> str:
    return read_text(handed_over(pointer), n_bytes)


# ---- Enums and structs ----


@functools.cache
def _enum_values(kind: CData) -> dict[str, int]:
    """BOUGH_CACHE_Q8_0 is "q8_0": a name less what it shares with its siblings."""
    first, *others = kind.relements
    ends = [i + 1 for i, character in enumerate(first) if character == "_"]
    start = max(end for end in ends if all(name.startswith(first[:end]) for name in others))
    return {name[start:].lower(): value for name, value in kind.relements.items()}


def c_enum(kind: CData, word: object, name: str) -> int:
    values = _enum_values(ffi.typeof(kind) if isinstance(kind, str) else kind)
    if expect(word, str, name) not in values:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, values))}, not {word!r}")
    return values[str(word)]


def read_enum(kind: CData, value: int) -> CData:
    values = _enum_values(ffi.typeof(kind) if isinstance(kind, str) else kind)
    return next(word for word, known in values.items() if known == value)


@functools.cache
def _field_types(struct: CData) -> dict[str, CData]:
    return {name: field.type for name, field in struct.fields}


def _c_field(kind: CData, value: object, name: str) -> CData:
    if kind.kind == "enum":
        return c_enum(kind, value, name)
    if kind.kind == "primitive":
        convert = {"_Bool": boolean, "float": real, "double": real}.get(kind.cname, integer)
        return convert(value, name)
    return value if isinstance(value, ffi.CData) else c_string(expect(value, str, name), name)


def c_options(init: CData, **values: object) -> CData:
    """The struct that `init` fills, with those of the values that are not None."""
    pointer = ffi.typeof(init).args[0]
    struct, kinds, kept = ffi.new(pointer), _field_types(pointer.item), []
    init(struct, ffi.sizeof(pointer.item))
    for name, value in values.items():
        if value is None:
            continue
        kept.append(_c_field(kinds[name], value, name))
        try:
            setattr(struct, name, kept[-1])
        except OverflowError:
            raise OverflowError(f"{name} must fit {kinds[name].cname}, unlike {value}") from None
    return keeping(struct, kept)


def _read_field(kind: CData, value: CData) -> object:
    if kind.kind == "enum":
        return read_enum(kind, value)
    if kind.cname == "float":
        return float(str(np.float32(value)))  # 0.8, as it was set, and not 0.800000011920929
    return read_string(value) if kind.kind == "pointer" else value


def read_struct(record: type[T], struct: CData, **given: object) -> T:
    """Fills a dataclass from the struct's fields of the same names, but for those `given`."""
    kinds = _field_types(ffi.typeof(struct))
    fields: Any = dataclasses.fields
    for field in fields(record):
        if field.name not in given:
            given[field.name] = _read_field(kinds[field.name], getattr(struct, field.name))
    return record(**given)
