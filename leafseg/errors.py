"""The errors that leafseg raises for problems that the user can put right."""

import re
from collections.abc import Iterable
from difflib import get_close_matches

_NO_MEMORY = re.compile(
    "can't allocate memory|not enough memory|out of memory|Insufficient memory|bad_alloc"
    "|can't start new thread"
)


class LeafsegError(Exception):
    """Base class. The command line prints these as a message, with no traceback."""


class UsageError(LeafsegError, ValueError):
    """A name or an argument is wrong."""


class WeightsError(LeafsegError, RuntimeError):
    """Weights cannot be found, fetched, read or written."""


class DataError(LeafsegError, ValueError):
    """A photo, an annotation or a class list cannot be used."""


class TrainingError(LeafsegError, RuntimeError):
    """A run cannot start or go on."""


def suggest(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message about a misspelt name; empty if nothing is near."""
    near = get_close_matches(name.lower(), list(known), n=3)
    return f" Did you mean {', '.join(near)}?" if near else ""


def missing_extra(what: str, extra: str) -> UsageError:
    return UsageError(f'{what} needs the {extra!r} extra. Run: pip install "leafseg[{extra}]"')


def is_out_of_memory(error: BaseException) -> bool:
    """torch's allocators, oneDNN, OpenCV and threads say so only in their messages."""
    return isinstance(error, MemoryError) or (
        not isinstance(error, (LeafsegError, OSError)) and bool(_NO_MEMORY.search(str(error)))
    )
