"""How people write numbers, and cells that have none."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

MISSING = (
    *("", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "\\n", "?"),
    *("#n/a", "#na", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"),  # of formulas
    *("#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!", "#unknown!"),
)
# Among text, these may be categories.
MISSING_NUMBER = (
    *("none", "nil", "missing", "unknown", "nd", "n.d.", "k.a.", "#nv", "#wert!"),
    *(".", "..", "...", "-", "--", "---", "\u2013", "\u2014"),
)
_ANY_MISSING = frozenset(MISSING + MISSING_NUMBER)
MARKS = {"point": ".", "comma": ","}
UNIT = "[%$€£¥₹]"


def _pattern(mark: str) -> str:
    """A number with this decimal mark, perhaps with a unit. Accounts write -5 as (5) or 5-."""
    between = rf"[{',' if mark == '.' else '.'}'\u2019 \u00a0\u202f\u2009]"
    whole = rf"[1-9][0-9]{{0,2}}(?:{between}[0-9]{{3}})+|[0-9]+"
    if mark == ".":
        whole += "|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}"  # lakhs
    digits = rf"(?:(?:{whole})(?:[{mark}][0-9]*)?|[{mark}][0-9]+)(?:[eE][-+]?[0-9]+)?"
    amount, sign = rf"(?:{UNIT}\s?)?{digits}(?:\s?{UNIT})?", r"[-+\u2212]"
    signed = rf"{sign}?(?:{amount}|(?i:inf|infinity))|{UNIT}\s?{sign}{digits}"
    return rf"^(?:{signed}|\({amount}\)|{amount}-)$"


PATTERNS = {mark: _pattern(mark) for mark in ".,"}
ANY_NUMBER = "|".join(PATTERNS.values())
_ANY_NUMBER = re.compile(ANY_NUMBER)
_SURE_FRACTION = re.compile(
    r"-?(?![1-9][0-9]{0,2}[.,][0-9]{3}$)[0-9]+([.,])[0-9]+([eE][-+]?[0-9]+)?"
)


class Notation(NamedTuple):
    """How a column writes its numbers."""

    mark: str = "."
    prefix: str = ""
    suffix: str = ""

    def write(self, values: pl.Series) -> pl.Series:
        text = values.cast(pl.String).str.strip_suffix(".0")
        if self.mark != ".":
            text = text.str.replace(".", self.mark, literal=True)
        return (self.prefix + text + self.suffix).alias(values.name)


def is_number(cell: str) -> bool:
    return bool(_ANY_NUMBER.match(cell))


def is_missing(cell: str) -> bool:
    return cell.lower() in _ANY_MISSING


def numbers_among(items: list[str]) -> list[float]:
    """The items of an option, such as --missing, that are plain numbers."""
    return pl.Series(items, dtype=pl.String).cast(pl.Float64, strict=False).drop_nulls().to_list()


def folded(text: pl.Series) -> pl.Series:
    """What the spellings of one category have in common: no case, extra space or last dot."""
    text = text.str.normalize("NFKC").str.to_lowercase()
    return text.str.replace_all(r"\s+", " ").str.strip_chars_end(".")


def parse(text: pl.Series, mark: str) -> pl.Series:
    """Trimmed cells as floats; null where a cell is no number with this decimal mark."""
    if not text.str.contains(rf"[^-0-9{mark}]|-$").any():
        return text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    bare = text.str.replace_many(["(", "\u2212"], ["-", "-"]).str.replace("^(.+)-$", "-$1")
    bare = bare.str.replace_all(rf"[^-+0-9A-Za-z{mark}]", "").str.replace(",", ".", literal=True)
    return bare.cast(pl.Float64, strict=False).set(~fits(text, mark), None)


def plain_mark(cells: Iterable[str | None]) -> str | None:
    """The mark in the first cell that is a plain fraction and cannot be thousands."""
    fractions = filter(None, map(_SURE_FRACTION.fullmatch, filter(None, cells)))
    return next((fraction[1] for fraction in fractions), None)


def parse_plain(text: pl.Series, decimal: str | None) -> pl.Series | None:
    """Floats, with null for each cell that is not plain; None if the column needs a closer look."""
    mark = plain_mark(text[:1000].to_list())
    if mark is None:
        whole = text.cast(pl.Int64, strict=False)
        return None if text.str.contains("^0[0-9]").any() else whole.cast(pl.Float64)
    if mark != MARKS.get(decimal or "", mark):
        return None
    if mark == ",":
        if text.str.contains(".", literal=True).any():
            return None
        text = text.str.replace(",", ".", literal=True)
    return text.cast(pl.Float64, strict=False)


def fits(text: pl.Series, mark: str) -> pl.Series:
    return text.str.contains(PATTERNS[mark]).fill_null(False)


def proven_mark(text: pl.Series) -> str | None:
    """The decimal mark of most of the cells that can be read in one way only.

    1,5 and 1.234,5 are such cells, but 1,234 is not.
    """
    for cells in (text[:1000], text[1000:]):  # the first rows nearly always settle it
        cells = cells.filter(cells.str.contains("[.,]"))
        if cells.is_empty():  # the patterns are slow to compile
            continue
        points, commas = fits(cells, ".").sum(), fits(cells, ",").sum()
        if points != commas:
            return "." if points > commas else ","
    return None


def are_codes(text: pl.Series) -> bool:
    """Whether the cells are digits whose leading zeros matter, as in 00137 or a postcode."""
    padded = text.str.contains("^0[0-9]+$").sum()
    if padded < 2 or text.str.contains("^[-+]|[.,]").any():
        return False
    lengths = text.drop_nulls().str.len_bytes().unique()
    return 10 * padded > text.count() or (len(lengths) == 1 and lengths[0] >= 5)


def measure(text: pl.Series) -> str:
    """What most cells have after their number, such as " kg" or "°C"; often nothing."""
    first = text.drop_nulls()[:1000]
    found = first.str.extract(r"^[-+]?[0-9][0-9.,]*((?: \pL|\s?°)[\pL/²³]{0,7})$").drop_nulls()
    usual = "".join(found.mode()[:1])
    return usual if 2 * (found == usual).sum() > len(first) else ""
