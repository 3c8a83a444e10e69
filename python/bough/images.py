"""Pictures, and the vision encoder that turns them into rows."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from ._calls import Poll, call
from ._convert import (
    Bytes,
    FilePath,
    c_options,
    c_path,
    handed_over,
    read_array,
    read_struct,
    wrong_type,
)
from ._native import CData, ffi, lib
from ._resource import ExclusiveResource, owned
from .errors import NotFoundError
from .hub import pull_projector
from .model import Model
from .segments import Image, read_segment

Pixels: TypeAlias = NDArray[np.uint8]


def _file_bytes(file: FilePath | Bytes) -> bytes:
    if isinstance(file, Bytes):
        return bytes(file)
    if not isinstance(file, str | os.PathLike):
        raise wrong_type("a picture", "a path, a file's bytes or an array of pixels", file)
    return Path(file).read_bytes()


def decode_image(file: FilePath | Bytes) -> Pixels:
    """A PNG or JPEG as [height, width, 3], upright, and laid over white where it is transparent."""

    def take(rgb: CData, width: int, height: int) -> Pixels:
        return read_array(handed_over(rgb), height * width * 3, np.uint8).reshape(height, width, 3)

    data = _file_bytes(file)
    pixels: Pixels = call(lib.bough_image_decode, data, len(data), then=take)
    return pixels


class Projector(ExclusiveResource):
    """A model's vision encoder: the file at `path`, or else the one that comes with the model.

    `max_edge` (pixels, before tiling) and `max_rows` bound the work for one picture. The other
    options are as for a `Tree`.
    """

    def __init__(
        self,
        model: Model,
        path: FilePath | None = None,
        *,
        max_edge: int | None = None,
        max_rows: int | None = None,
        n_threads: int | None = None,
        kernels: str = "auto",
        cpu_only: bool = False,
        should_abort: Callable[[], object] | None = None,
    ) -> None:
        pointer, poll = Model._pointer_of(model, "the model"), Poll(should_abort)
        options = c_options(
            lib.bough_projector_options_init,
            max_edge=max_edge,
            max_rows=max_rows,
            n_threads=n_threads,
            kernels=kernels,
            cpu_only=cpu_only,
            **poll.options,
        )
        path = pull_projector(model._name, model._hub) if path is None else path
        if path is None:
            raise NotFoundError(f"{model._name} is a text model: it has no projector")
        free = owned(lib.bough_projector_free)
        loaded = call(lib.bough_projector_load, pointer, c_path(path), options, then=free)
        super().__init__(loaded, poll)

    def encode(self, picture: FilePath | Bytes | Pixels) -> Image:
        """Encodes a PNG or JPEG, by its path or its bytes, or [height, width, 3] of uint8.

        This takes seconds on a CPU, so keep the result for further questions.
        """
        free = owned(lib.bough_image_free)
        if isinstance(picture, np.ndarray):
            if picture.dtype != np.uint8:
                raise TypeError(f"the pixels must be uint8, not {picture.dtype}")
            if picture.ndim != 3 or picture.shape[2] != 3:
                raise ValueError(f"the pixels must be [height, width, 3], not {picture.shape}")
            height, width, _ = picture.shape
            rgb = ffi.from_buffer("uint8_t[]", np.ascontiguousarray(picture))
            image = self._call(lib.bough_image_encode_rgb, rgb, width, height, then=free)
        else:
            data = _file_bytes(picture)
            image = self._call(lib.bough_image_encode, data, len(data), then=free)
        info = call(lib.bough_image_get_info, image)
        segments = tuple(read_segment(info.segments[i]) for i in range(info.n_segments))
        return read_struct(Image, info, segments=segments)
