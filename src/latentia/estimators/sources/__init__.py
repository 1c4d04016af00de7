"""Tables that are read a part at a time: mapped arrays, Parquet files, lazy frames and Dask."""

from latentia.estimators.sources.deferred import Deferred
from latentia.estimators.sources.opening import by_parts, deferred_labels, on_part, open_table
from latentia.estimators.sources.source import Part, Source

__all__ = ["Deferred", "Part", "Source", "by_parts", "deferred_labels", "on_part", "open_table"]
