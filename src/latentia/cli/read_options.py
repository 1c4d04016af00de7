"""How the file of a fit was read. It is saved with the model, so later files are read alike."""

import csv
import io
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from latentia.cli.options import Reading, names
from latentia.cli.tables import notation
from latentia.cli.tables.table import Table
from latentia.saving import text

_KEY = "reading"


class Habits(NamedTuple):
    missing: str = ""
    not_missing: str = ""
    decimal: str = ""  # as the option gave it
    mark: str = "."
    separator: str = ""
    keep_case: bool = False
    units: dict[str, str] | None = None  # of the columns that had one; None if that is not known

    def save(self, model: Path) -> None:
        saved = document(model) | {_KEY: self._asdict()}
        model.write_bytes((text.render(saved) + "\n").encode(errors="backslashreplace"))

    def added_to(self, options: Reading) -> tuple[Reading, list[str]]:
        """The options with the fit's spellings, but for any that they name themselves."""
        given = names(options.missing.lower()) + names(options.not_missing.lower())
        notes = []
        for field in ("missing", "not_missing"):
            if more := [name for name in names(getattr(self, field)) if name.lower() not in given]:
                both = _listed(names(getattr(options, field)) + more)
                options = replace(options, **{field: both})  # type: ignore[arg-type]
                notes.append(f"As in the fit: --{field.replace('_', '-')} {_listed(more)}")
        if self.keep_case and not options.keep_case:
            options = replace(options, keep_case=True)
            notes.append("As in the fit: --keep-case")
        return options, notes

    def applied(self, table: Table) -> Table:
        """The fit's --decimal holds for text like the fit's. Other files have to show their own."""
        options, notes = table.options, table.notes
        alike = table.unit == "line" and table.dialect.separator == self.separator
        if alike and self.decimal in notation.MARKS and not options.decimal:
            options = replace(options, decimal=self.decimal)  # type: ignore[arg-type]
            notes = [*notes, f"As in the fit: --decimal {self.decimal}"]
        return replace(table, options=options, notes=notes, fitted_to_commas=self.mark == ",")


def of(table: Table, fitted: pl.DataFrame) -> Habits:
    own = table.options
    units = {c.name: table.unit_of(c.name) for c in fitted if c.dtype.is_numeric()}
    return Habits(
        missing=own.missing,
        not_missing=own.not_missing,
        decimal=own.decimal or "",
        mark=table.mark,
        separator=table.dialect.separator,
        keep_case=own.keep_case,
        units={name: unit for name, unit in units.items() if unit},
    )


def document(model: Path) -> dict[str, Any]:
    """A file that has been loaded as a model already. A pipe cannot be read again."""
    return text.parse(model.read_bytes()) if model.is_file() else {}


def load(model: Path) -> Habits:
    saved = document(model).get(_KEY, {})
    if not isinstance(saved, dict):
        raise ValueError(f"Cannot load {model}: {_KEY!r} must be an object.")
    known = {field: saved[field] for field in Habits._fields if field in saved}
    for field, value in known.items():
        if field == "units":
            right = isinstance(value, dict) and all(isinstance(u, str) for u in value.values())
        else:
            right = type(value) is type(Habits._field_defaults[field])
        if not right:
            raise ValueError(f"Cannot load {model}: {field!r} in {_KEY!r} has the wrong type.")
    return Habits(**known)


def _listed(items: list[str]) -> str:
    csv.writer(line := io.StringIO()).writerow(items)
    return line.getvalue().rstrip("\r\n")
