"""A polars lazy frame. Every call that polars marks as unstable belongs in this module."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from latentia.estimators.sources.local import Stored

if TYPE_CHECKING:
    import polars as pl


def is_lazy(X: Any) -> bool:
    return hasattr(X, "collect_batches")


class Lazy(Stored):
    def __init__(self, frame: "pl.LazyFrame") -> None:
        import polars as pl  # it is slow to import

        self.frame = frame
        n_rows = frame.select(pl.len()).collect(engine="streaming").item()
        self.shape = n_rows, len(frame.collect_schema())

    def frames(self, size: int) -> Iterator["pl.DataFrame"]:
        return iter(self.frame.collect_batches(chunk_size=size))

    def collect(self) -> "pl.DataFrame":
        return self.frame.collect()
