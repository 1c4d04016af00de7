"""The note in a Parquet file that says which of its columns are pandas' index."""

import json
from collections.abc import Sequence

import pyarrow as pa

_UNNAMED = "__index_level_0__"


def is_unnamed(name: str) -> bool:
    return name.startswith(("__index_level_", "__null_dask_index"))


def read(schema: pa.Schema, n_rows: int) -> dict[str, range | None]:
    """The index's columns. Of evenly spaced numbers pandas stores no column, but their range."""
    index: dict[str, range | None] = dict.fromkeys(filter(is_unnamed, schema.names))
    for level in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(level, dict):
            name = _UNNAMED if level["name"] is None else str(level["name"])
            numbers = range(level["start"], level["stop"], level["step"])
            # A file that was cut from a larger table may still have that table's note.
            if len(numbers) == n_rows and name not in schema.names:
                index[name] = numbers
        elif level in schema.names:
            index[level] = None
    return index


def only_counts_rows(name: str, numbers: range | None) -> bool:
    """Whether it is the index that pandas gives a table that has none."""
    return name == _UNNAMED and numbers is not None and numbers == range(len(numbers))


def noted(schema: pa.Schema, index: Sequence[str]) -> pa.Schema:
    """The schema, with the note that these columns are the index."""
    if not index:
        return schema
    kind = {"pandas_type": "object", "numpy_type": "object", "metadata": None}
    columns = [
        {"name": None if is_unnamed(name) else name, "field_name": name, **kind} for name in index
    ]
    note = {"index_columns": list(index), "columns": columns, "column_indexes": []}
    return schema.with_metadata({"pandas": json.dumps(note)})
