"""Getting a model's file."""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from ._calls import Hook, call, callback
from ._convert import FilePath, c_options, c_path, expect, handed_over, read_enum, read_string
from ._native import CData, ffi, lib


@dataclass(frozen=True, slots=True)
class Progress:
    """How far a pull is with the file `item`, in bytes. `total` is 0 when it is unknown."""

    stage: Literal["wait", "download", "import", "quantize"]
    item: str
    done: int
    total: int


@dataclass(frozen=True, kw_only=True)
class Hub:
    """Where models come from. None takes the environment's setting, as the command line does.

    `quant` is "q8_0", "f16", "q4_k_m" or the like, for a name that has none. `progress` is called
    often, and stops the pull by raising; what was downloaded is kept for the next one.
    """

    quant: str | None = None
    cache_dir: FilePath | None = None
    endpoint: str | None = None
    token: str | None = field(default=None, repr=False)
    progress: Callable[[Progress], object] | None = None


@callback("bough_pull_progress_fn", failure=False)
def _report(stage: int, item: CData, done: int, total: int, user: CData) -> bool:
    name = read_string(item) if item else ""
    Hook.find(user)(Progress(read_enum("bough_pull_stage", stage), name, done, total))
    return True


def _take_path(path: CData) -> Path | None:
    return Path(os.fsdecode(ffi.string(handed_over(path)))) if path else None


def _pull(function: CData, name: FilePath, hub: Hub | None) -> Path | None:
    hub = Hub() if hub is None else expect(hub, Hub, "hub")
    # There is always a callback, since Ctrl-C is noticed in it.
    hook = Hook((lambda _: None) if hub.progress is None else hub.progress, "progress")
    options = c_options(
        lib.bough_pull_options_init,
        quant=hub.quant,
        cache_dir=None if hub.cache_dir is None else c_path(hub.cache_dir, "cache_dir"),
        endpoint=hub.endpoint,
        token=hub.token,
        progress=_report,
        progress_user=hook.user,
    )
    path: Path | None = call(function, c_path(name, "the name"), options, then=_take_path)
    return path


def pull(name: FilePath, hub: Hub | None = None) -> Path:
    """The GGUF file for a GGUF file, a folder of safetensors or "owner/repo[:quant]" on the hub.

    It is downloaded and imported unless it is in the cache.
    """
    path = _pull(lib.bough_pull, name, hub)
    assert path is not None
    return path


def pull_projector(name: FilePath, hub: Hub | None = None) -> Path | None:
    """The file of the model's vision encoder, or None if it has none."""
    return _pull(lib.bough_pull_projector, name, hub)
