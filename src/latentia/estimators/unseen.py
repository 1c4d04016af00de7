"""Categories and symbols that a fitted model has not seen."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from latentia.estimators.inputs import DataWarning

DISCOUNT = 0.5  # in a score, such a value is this many times as likely as the rarest known one
# Not a filter of warnings, which would hold for all threads.
_refused = ContextVar("refused", default=False)


class UnseenError(Exception):
    """Rows that were read under `refusing` have such a value."""


def report(message: str) -> None:
    if _refused.get():
        raise UnseenError(message)
    warnings.warn(message, DataWarning, stacklevel=3)


@contextmanager
def refusing() -> Iterator[None]:
    token = _refused.set(True)
    try:
        yield
    finally:
        _refused.reset(token)
