"""The errors that leafseg raises for problems that the user can put right."""

from collections.abc import Iterable
from difflib import get_close_matches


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
