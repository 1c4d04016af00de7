"""Formats that give each column a type: JSON, Feather, Stata, SPSS and SAS."""

import io
import json
import re
from typing import Any, NamedTuple

import polars as pl

from latentia.cli.options import Reading, names
from latentia.cli.tables import notation

# JSON below a comment is refused as such, and not cut up at its commas.
_ABOVE_JSON = rb"(\xef\xbb\xbf)?\s*+([#/`].*+\s*+)*+"
# How the files of each format start.
_SIGNATURES = {
    "JSON Lines": _ABOVE_JSON + rb'\{\s*"',
    "JSON": _ABOVE_JSON + rb"\[\s*[\[\]{]",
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
        return Contents(_records(content, kind), {}, [])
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
    """Unlike polars' parser, Python's takes the NaN that Python writes, and names a bad line."""
    records = []
    for above, text in enumerate([content] if kind == "JSON" else content.splitlines()):
        try:
            records += [json.loads(text)] if text.strip() else []
        except json.JSONDecodeError as error:
            raise ValueError(
                f"line {above + error.lineno} is not {kind} ({error.msg}). {_RECORDS}"
            ) from None
        except RecursionError:
            raise ValueError(f"line {above + 1} is nested too deeply. {_RECORDS}") from None
    rows = records[0] if kind == "JSON" else records
    if not all(isinstance(row, dict) for row in rows):
        raise ValueError(f"it holds values that are not objects. {_RECORDS}")
    if len(rows) == 1 and all(isinstance(value, dict | list) for value in rows[0].values()):
        raise ValueError(f"it is one object with others inside. {_RECORDS}")
    keys = dict.fromkeys(key for row in rows for key in row)
    return pl.DataFrame([_column(key, [row.get(key) for row in rows]) for key in keys])


def _column(name: str, values: list[Any]) -> pl.Series:
    """Values of one plain type keep it. Others become text, to be read as that of CSV is."""
    kinds = set(map(type, values)) - {type(None)}
    exact = all(abs(value) < 2**53 for value in values if type(value) is int)
    if kinds in ({bool}, {str}) or (kinds <= {int, float} and exact):
        return pl.Series(name, values, pl.Float64 if float in kinds else None)
    cells = [
        value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
        for value in values
    ]
    return pl.Series(name, cells, pl.String)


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
