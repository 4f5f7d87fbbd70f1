"""Errors whose message is written for a user."""

from collections.abc import Iterator
from contextlib import contextmanager


class ShambaError(Exception):
    """Names the subject, the fact and the next step. Commands print it as it is."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional library into the command that installs it."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise ShambaError(
            f"This needs {error.name}, which is not installed. "
            f"In Shamba's folder, run: pip install '.[{extra}]'"
        ) from error
