"""A table as the user wrote it, and what its columns mean."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import polars as pl

from latentia.cli.options import Reading, names
from latentia.cli.tables import notation
from latentia.cli.tables.delimited import Dialect
from latentia.engine import Array

_FEW_VALUES = 12
_MANY_WORDS = 20


class MixedColumnError(ValueError):
    """A column has so many kinds of text among its numbers that these are not slips."""


def plain_text(text: pl.Series) -> pl.Series:
    """Cells without stray spaces or our own guard against formulas, and in one Unicode form."""
    text = text.str.strip_chars()
    if text.str.contains(r"^'|[^ -~]").any():
        text = text.str.replace(r"^'([-=+@])", "$1").str.normalize("NFC").str.strip_chars("\0")
    return text


@dataclass(frozen=True)
class Table:
    """A column of `cells` is untouched text, or has the type that the file gave it."""

    cells: pl.DataFrame
    header: list[str]  # as written; the names in `cells` are trimmed, and none is empty
    lines: Array
    blank: Array  # the rows with nothing in any cell
    options: Reading
    unit: str = "line"
    notes: list[str] = field(default_factory=list)
    dialect: Dialect = field(default_factory=Dialect)
    has_types: bool = False  # whether the format tells text from numbers in every column
    index: tuple[str, ...] = ()  # the columns that pandas saved as its index
    context: "Table | None" = None  # for a part of a file: the rows that settle its notation
    positions: Array | None = None  # for a sample: each row's number among those not blank
    fitted_to_commas: bool = False  # whether the model that this file is for knew 1.234 as 1234
    codes: dict[str, dict[str, Any]] = field(default_factory=dict)  # those of value labels

    def line(self, row: int) -> str:
        return f"{self.unit} {self.lines[row]}"

    def without_blank_rows(self) -> Self:
        if not self.blank.any():
            return self
        return self.rows(~self.blank)

    def rows(self, chosen: slice | Array) -> Self:
        """Some rows, by a slice or a mask."""
        return replace(
            self,
            cells=self.cells[chosen] if isinstance(chosen, slice) else self.cells.filter(chosen),
            lines=self.lines[chosen],
            blank=self.blank[chosen],
            positions=None if self.positions is None else self.positions[chosen],
        )

    def detached(self) -> Self:
        """Text that is picked from a column keeps all of that column's memory, unless copied."""
        return replace(self, cells=pl.read_ipc(self.cells.write_ipc(None).getvalue()))

    @cached_property
    def in_context(self) -> "Table":
        """A part below its context, so that the rules decide as they do in any other part."""
        return self if self.context is None else joined([self.context, self])

    def find(self, name: str, asker: str) -> str:
        """The column of this name, or the only one that differs in case and spacing alone."""
        if name in self.cells.columns:
            return name
        alike = [own for own in self.cells.columns if _spelling(own) == _spelling(name)]
        if len(alike) != 1:
            known = ", ".join(map(repr, self.cells.columns[:20]))
            raise ValueError(f"{asker}: there is no column {name!r}. The file has {known}.")
        return alike[0]

    def typed(self, name: str) -> pl.Series:
        """Numbers if the cells are mostly numbers, and then an odd cell is an error; else text."""
        column = self.cells[name]
        if column.dtype.is_numeric():
            return self.numbers(name)
        if column.dtype in (pl.Categorical, pl.Enum):
            return self.words(name).cast(column.dtype)
        if column.dtype not in (pl.String, pl.Null):
            return column
        if (values := self._plain_numbers(name)) is not None:
            return self._without_codes(values)
        cleaned = self.text(name, among_numbers=True)
        text = cleaned.drop_nulls()
        if notation.are_codes(text):
            return cleaned.cast(pl.Categorical)
        if notation.measure(text) and text.n_unique() > _FEW_VALUES:
            return self.numbers(name)
        numeric = text.cast(pl.Float64, strict=False).is_not_null()
        if not numeric.all():
            numeric |= text.str.contains(notation.ANY_NUMBER)
        numbers, words = text.filter(numeric), text.filter(~numeric)
        n_words = words.n_unique()
        if 10 * len(words) > len(text) and n_words > _MANY_WORDS and len(numbers) >= len(words):
            raise MixedColumnError(self._odd(name, self.text(name).is_in([words[0]])))
        if len(numbers) >= max(len(words), 1) or numbers.n_unique() > max(n_words, _FEW_VALUES):
            return self._without_codes(self._parse(name, cleaned))
        text = self.words(name)
        truth = text.str.to_lowercase()
        return truth == "true" if truth.drop_nulls().is_in(["true", "false"]).all() else text

    def text(self, name: str, among_numbers: bool = False) -> pl.Series:
        """The column as trimmed text, null where it is missing."""
        text = plain_text(self.cells[name].cast(pl.String))
        return text.set(self._is_missing(text, among_numbers), None)

    def words(self, name: str) -> pl.Series:
        """The text, with each category spelled as it first is in the file."""
        if self.context is not None:
            return self.in_context.words(name).tail(len(self.cells))
        column = self.cells[name]
        declared = column.dtype in (pl.Categorical, pl.Enum)  # then NA is one of the categories
        text = column.cast(pl.String) if declared else self.text(name)
        if self.options.keep_case:
            return text
        spellings = text.drop_nulls().unique(maintain_order=True)
        keys = notation.folded(spellings)
        if (first := keys.is_first_distinct()).all():
            return text
        usual = keys.replace_strict(keys.filter(first), spellings.filter(first))
        return text.replace(spellings, usual)

    def numbers(self, name: str) -> pl.Series:
        """The column as floats, null where it is missing. Any other cell is an error."""
        column = self.cells[name]
        if self.context is not None and column.dtype == pl.String:
            return self.in_context.numbers(name).tail(len(column))
        ready = column.dtype.is_numeric() or column.dtype == pl.Boolean
        values = column.cast(pl.Float64) if ready else self._plain_numbers(name)
        if values is None:
            values = self._parse(name, self.text(name, among_numbers=True))
        return self._without_codes(values)

    def like(self, name: str, kind: pl.DataType) -> pl.Series:
        """The column with the type that `typed` or `categories` found for it in other rows."""
        column = self.cells[name]
        if kind == pl.Float64:
            return self.numbers(name)
        if kind == pl.String:
            return self.words(name)
        if column.dtype in (pl.Categorical, pl.Enum):
            return self.words(name).cast(kind)
        if column.dtype != pl.String:
            return column
        if kind == pl.Boolean:
            return self.text(name).str.to_lowercase() == "true"
        return self.text(name, among_numbers=True).cast(kind)

    def categories(self, name: str) -> pl.Series:
        """Numbers if they all are, so that 10 sorts after 9; otherwise text."""
        try:
            column = self.typed(name)
        except ValueError:
            return self.words(name)
        return column if column.null_count() == self.text(name).null_count() else self.words(name)

    def unit_of(self, name: str) -> str:
        """What the column's numbers are written with, such as kg, $ or %; often nothing."""
        if self.cells[name].dtype != pl.String:
            return ""
        text = self.cells[name].drop_nulls()
        if not text.str.contains("[^-+0-9.,eE ]").any():
            return ""
        text = self.text(name, among_numbers=True)
        signs = text.str.extract(f"({notation.UNIT})").drop_nulls()
        return notation.measure(text).strip() or "".join(signs.mode().sort()[:1])

    def notation_of(self, name: str) -> notation.Notation:
        """How to write a number into a column of text."""
        if self.context is not None:
            return self.context.notation_of(name)
        text = self.text(name, among_numbers=True)
        first = "".join(text.drop_nulls()[:1])
        prefix = re.match(rf"{notation.UNIT}\s?|", first.lstrip("-+("))
        suffix = re.search(rf"(\s?{notation.UNIT})?$", first.rstrip(")"))
        assert prefix is not None
        assert suffix is not None
        measure = notation.measure(text)
        mark = self._proven_mark(text.str.strip_suffix(measure)) or self.mark
        return notation.Notation(mark, prefix[0], suffix[0] or measure)

    @property
    def mark(self) -> str:
        """The decimal mark for new numbers."""
        if self.context is not None:
            return self.context.mark
        return notation.MARKS.get(self.options.decimal or "") or self._file_mark or "."

    @cached_property
    def _file_mark(self) -> str | None:
        """The decimal mark, if the columns of numbers that show one agree."""
        marks = {self.dialect.mark}
        for column in self.cells.select(pl.col(pl.String)):
            first = column.drop_nulls()[:1000].str.strip_chars()
            if 2 * first.str.contains(notation.ANY_NUMBER).sum() >= len(first):
                marks.add(notation.proven_mark(column.str.strip_chars()) or "")
        marks.discard("")
        return marks.pop() if len(marks) == 1 else None

    def _proven_mark(self, text: pl.Series) -> str | None:
        return notation.MARKS.get(self.options.decimal or "") or notation.proven_mark(text)

    def _is_missing(self, text: pl.Series, among_numbers: bool) -> pl.Series:
        usual = notation.MISSING + notation.MISSING_NUMBER * among_numbers
        spellings = {*usual, *names(self.options.missing.lower())}
        # One file may have NA for a region in one column, and for a missing number in another.
        spellings -= set(names(self.options.not_missing.lower())) - {"na" * among_numbers}
        return text.str.to_lowercase().is_in(list(spellings)).fill_null(False)

    def _without_codes(self, values: pl.Series) -> pl.Series:
        """Null for NaN, and for numbers that --missing names, such as -999."""
        if self.options.missing:
            named = values.is_in(notation.numbers_among(names(self.options.missing)))
            values = values.set(named.fill_null(False), None)
        return values.fill_nan(None)

    def _plain_numbers(self, name: str) -> pl.Series | None:
        """The fast path, for a column with nothing but digits, a decimal mark and missing cells."""
        column = self.cells[name]
        values = (
            notation.parse_plain(column, self.options.decimal)
            if column.dtype == pl.String
            else None
        )
        if values is not None and values.null_count() > column.null_count():
            others = column.filter(values.is_null()).drop_nulls().unique()
            return values if self._is_missing(others, among_numbers=True).all() else None
        return values

    def _parse(self, name: str, text: pl.Series) -> pl.Series:
        text = text.str.strip_suffix(notation.measure(text))
        mark = self._proven_mark(text) or self._unproven_mark(name, text)
        values = notation.parse(text, mark)
        if values.null_count() > text.null_count():
            stated = f" with --decimal {self.options.decimal}" if self.options.decimal else ""
            wrong = values.is_null() & text.is_not_null()
            raise ValueError(self._odd(name, wrong, f"is not a number{stated}"))
        if text.str.contains(notation.UNIT).any():
            units = text.str.extract(f"({notation.UNIT})")
            # An amount may go without its currency, but 0.5 is not 0.5%.
            units = units.fill_null("") if (units == "%").any() else units
            units = units.set((values == 0).fill_null(True), None)
            if units.n_unique() - units.has_nulls() > 1:
                usual = units.drop_nulls().mode().sort()[0]
                raise ValueError(self._odd(name, units != usual, "has another unit than the rest"))
        if not self.options.decimal:
            self._refuse_slips(name, text, values, mark)
        return values

    def _unproven_mark(self, name: str, text: pl.Series) -> str:
        """The mark of a column whose cells, like 1,234, may all be read in two ways."""
        either = text.str.contains("[.,]") & notation.fits(text, ".") & notation.fits(text, ",")
        if not either.any():
            return "."
        row = either.arg_true()[0]
        if self._file_mark == ",":
            self.notes.append(
                f"Read {text[row]!r} in column {name!r} as {notation.parse(text, ',')[row]:g}, "
                "since other columns have decimal commas."
            )
        if self._file_mark:
            return self._file_mark
        # 1.234 is the plain way to write a fraction, but not after semicolons, nor beside 950.
        hundreds = text.str.contains("^-?[0-9]{3}$").any()
        unclear = self.dialect.separator == ";" or hundreds or text.str.contains(",").any()
        if not (unclear or self.fitted_to_commas):
            return "."
        raise ValueError(
            f"Column {name!r} has {text[row]!r} in {self.line(row)}, and nothing in the file "
            "tells whether that mark separates thousands or decimals. Name the decimal mark with "
            "--decimal point or --decimal comma."
        )

    def _refuse_slips(self, name: str, text: pl.Series, values: pl.Series, mark: str) -> None:
        """Among 3.6 and 1.85, a cell 3,333 has the wrong mark rather than thousands."""
        other = "," if mark == "." else "."
        doubtful = text.str.contains(rf"^-?[0-9]{{1,3}}[{other}][0-9]{{3}}$").fill_null(False)
        sure = values.filter(~doubtful).drop_nulls().abs()
        if doubtful.any() and (sure % 1 != 0).any():
            largest: Any = sure.max()
            if (slips := doubtful & (values.abs() > 10 * largest)).any():
                problem = "may have the wrong decimal mark (--decimal overrules this)"
                raise ValueError(self._odd(name, slips, problem))

    def _odd(self, name: str, wrong: pl.Series, problem: str = "is not a number") -> str:
        row, others = wrong.arg_true()[0], int(wrong.sum()) - 1
        more = f", and {others:,} more such cell{'s' * (others > 1)}" * (others > 0)
        return (
            f"Column {name!r} has {str(self.cells[name][row])[:40]!r} in {self.line(row)}, which "
            f"{problem}{more}. Correct it, name it in --missing, or, when fitting, use --ignore "
            f"or --family {shlex.quote(f'{name}=categorical')}."
        )


def joined(tables: Sequence[Table]) -> Table:
    """Parts of one file, one below the other."""
    if len(tables) == 1:
        return tables[0]
    positions = [table.positions for table in tables if table.positions is not None]
    return replace(
        tables[0],
        cells=pl.concat([table.cells for table in tables], how="vertical_relaxed"),
        lines=np.concatenate([table.lines for table in tables]),
        blank=np.concatenate([table.blank for table in tables]),
        positions=np.concatenate(positions) if len(positions) == len(tables) else None,
    )


def _spelling(name: str) -> str:
    return re.sub(r"[\s_]+", "", plain_text(pl.Series([name]))[0]).casefold()
