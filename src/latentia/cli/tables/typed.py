"""Formats that give each column a type: JSON, Feather, Stata, SPSS and SAS."""

import codecs
import io
import re
from typing import Any, NamedTuple

import polars as pl

from latentia.cli.options import Reading, names
from latentia.cli.tables import notation

# How the files of each format start.
_SIGNATURES = {
    "JSON Lines": rb'(\xef\xbb\xbf)?\s*\{\s*"',
    "JSON": rb"(\xef\xbb\xbf)?\s*\[\s*[\[\]{]",
    "Feather": rb"ARROW1\0\0|FEA1\0",
    "Stata": rb"<stata_dta>|[h-s][\x01\x02]\x01",
    "SPSS": rb"\$FL[23]",
    "SAS": rb"\0{12}\xc2\xea\x81\x60",
    "SAS transport": rb"HEADER RECORD\*{7}LIB",
}
_RECORDS = "Each row has to be an object, in one array or each on a line of its own."


class Contents(NamedTuple):
    frame: pl.DataFrame
    codes: dict[str, dict[str, Any]]  # for a column of value labels, the code of each
    notes: list[str]


def format_of(content: bytes) -> str | None:
    return next((name for name, start in _SIGNATURES.items() if re.match(start, content)), None)


def read(content: bytes, kind: str, options: Reading) -> Contents:
    if kind.startswith("JSON"):
        return Contents(_records(content.removeprefix(codecs.BOM_UTF8), kind), {}, [])
    if kind == "Feather":
        return Contents(pl.read_ipc(content), {}, [])

    import pyreadstat  # slow to import, and other formats do without it

    readers: dict[str, Any] = {
        "Stata": pyreadstat.read_dta,
        "SPSS": pyreadstat.read_sav,
        "SAS": pyreadstat.read_sas7bdat,
        "SAS transport": pyreadstat.read_xport,
    }
    try:
        frame, meta = readers[kind](
            io.BytesIO(content), encoding=options.encoding or None, output_format="polars"
        )
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, OverflowError) as error:
        raise ValueError(f"it cannot be read as a {kind} file: {error}") from None
    return _labelled(frame, meta.variable_value_labels, options)


def _records(content: bytes, kind: str) -> pl.DataFrame:
    reader: Any = pl.read_json if kind == "JSON" else pl.read_ndjson
    try:
        frame = reader(io.BytesIO(content), infer_schema_length=None)
    except pl.exceptions.PolarsError as error:
        cause = str(error).partition("\n")[0][:200]
        raise ValueError(f"it cannot be read as {kind}: {cause}. {_RECORDS}") from None
    if kind != "JSON" and len(frame) == 1 and any(own.is_nested() for own in frame.dtypes):
        raise ValueError(f"it is one JSON object. {_RECORDS}")
    return frame


def _labelled(frame: pl.DataFrame, labels: dict[str, dict[Any, str]], options: Reading) -> Contents:
    """Labels replace a column's codes if each has its own. A scale may label only its ends."""
    missing = names(options.missing.lower())
    numbers, codes, notes = notation.numbers_among(missing), {}, []
    for name, own in labels.items():
        column = frame[name]
        named = [code for code in own if own[code].lower() in missing or code in numbers]
        values = [value for value in column.drop_nulls().unique().sort() if value not in named]
        known = {own[value]: value for value in values if own.get(value)}
        column = column.replace([value for value in column.unique() if value in named], None)
        if known and len(known) == len(values):
            codes[name] = known
            column = column.replace_strict(values, list(known), default=None)
            column = column.cast(pl.Enum(list(known)))
        elif known and column.dtype.is_numeric():
            some = ", ".join(f"{code:g} {label!r}" for label, code in list(known.items())[:5])
            notes.append(f"Read column {name!r} as numbers, since only some have labels: {some}.")
        frame = frame.with_columns(column)
    return Contents(frame, codes, notes)
