"""One exception for each status of the library. Its text is the library's own message."""

from typing import ClassVar


class Error(Exception):
    """A call failed, and changed nothing unless its documentation says otherwise."""

    status: ClassVar[str] = "BOUGH_UNKNOWN"
    """The name of the C status, such as "BOUGH_EFULL"."""


class InvalidError(Error, ValueError):
    """An argument is invalid."""

    status = "BOUGH_EINVAL"


class ClosedError(InvalidError):
    """The object has been closed."""


class BusyError(InvalidError):
    """The object is in use: by another thread, or by the call that this callback runs in."""


class NoMemoryError(Error, MemoryError):
    """Memory ran out."""

    status = "BOUGH_ENOMEM"


class FileError(Error, OSError):
    """A file could not be read or written."""

    status = "BOUGH_EIO"


class NotFoundError(FileError, FileNotFoundError):
    """There is no such file or model."""

    status = "BOUGH_ENOTFOUND"


class FormatError(Error, ValueError):
    """The input is damaged or of another format."""

    status = "BOUGH_EFORMAT"


class UnsupportedError(Error):
    """The model, schema or format asks for something that bough cannot do."""

    status = "BOUGH_EUNSUPPORTED"


class NetworkError(Error, ConnectionError):
    """A download failed."""

    status = "BOUGH_ENETWORK"


class LimitError(Error):
    """The input is past a limit."""

    status = "BOUGH_ELIMIT"


class AbortedError(Error):
    """The `should_abort` function stopped the call."""

    status = "BOUGH_EABORTED"


class EngineError(Error):
    """llama.cpp failed."""

    status = "BOUGH_EENGINE"


class StaleError(Error):
    """The branch has ended."""

    status = "BOUGH_ESTALE"


class ChildrenError(Error):
    """The branch has children."""

    status = "BOUGH_ECHILDREN"


class DivergedError(Error):
    """The parent has moved since the fork."""

    status = "BOUGH_EDIVERGED"


class FullError(Error):
    """The cache is full."""

    status = "BOUGH_EFULL"


class ContextError(Error):
    """The input is longer than the model's context."""

    status = "BOUGH_ECONTEXT"


class NoLogitsError(Error):
    """The branch has no logits."""

    status = "BOUGH_ENOLOGITS"


class NoTokenError(Error):
    """No token is allowed, or not this one."""

    status = "BOUGH_ENOTOKEN"


class PendingError(Error):
    """An accepted token has to be decoded first."""

    status = "BOUGH_EPENDING"


class PoisonedError(Error):
    """The branch's state was lost in a failed decode; `Branch.replay` restores it."""

    status = "BOUGH_EPOISONED"


class GrammarError(Error, ValueError):
    """The grammar is broken, or nothing satisfies it."""

    status = "BOUGH_EGRAMMAR"
