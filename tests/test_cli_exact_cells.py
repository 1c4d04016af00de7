"""A cell that a sheet or a float cannot hold is written as text."""

from datetime import UTC, date, datetime, time
from decimal import Decimal

import numpy as np
import polars as pl
import pytest
from python_calamine import CalamineWorkbook
from shell import latentia, saved

import latentia as lt
from latentia.cli.tables import blocks, parts

LONG = "0.12345678901234567890123"


@pytest.fixture(params=["predict", "impute"])
def written(request, tmp_path):
    """What a command writes for a file whose column `x` is modelled."""
    model = lt.GaussianMixture.from_parameters([1.0], [[0]], [[[1]]], columns=["x"])
    lt.save(model, tmp_path / "model.json")

    def run(path, suffix):
        given = [tmp_path, path] if request.param == "predict" else [path, "--model", tmp_path]
        result = latentia(request.param, *given, "--out", out := tmp_path / f"out{suffix}")
        assert result.code == 0, result.err
        return out

    return run


def second_column(path):
    with CalamineWorkbook.from_path(path) as book:
        rows = book.get_sheet_by_index(0, load_merged_cells=False).to_python()
    return [row[1] for row in rows[1:]]


@pytest.mark.parametrize(
    "cells",
    [
        {date(1850, 3, 4): "1850-03-04", date(1900, 1, 1): "1900-01-01", date(1900, 3, 1): None},
        {
            datetime(1899, 12, 31, 6): "1899-12-31 06:00:00.000000",
            datetime(2020, 1, 2, 3, 4, 5, 6): "2020-01-02 03:04:05.000006",
            datetime(2020, 1, 2, 3, 4, 5, 6000): None,
        },
        {datetime(2020, 1, 2, tzinfo=UTC): "2020-01-02 00:00:00.000000+00:00"},
        {time(1, 2, 3): None, time(1, 2, 3, 4): "01:02:03.000004"},
        {0.1 + 0.2: None, 1e20: None, 5e-324: None, np.finfo(float).max: None, np.inf: "inf"},
        {10**15 - 1: None, 10**15 + 1: "1000000000000001", -(2**63): str(-(2**63))},
        {Decimal(LONG): LONG, Decimal("0.5"): None},
        dict.fromkeys(["#DIV/0!", "#N/A", "<r><t>a</t></r>", "_x0041_", "TRUE", "12"]),
    ],
    ids=["dates", "moments", "zones", "times", "floats", "integers", "decimals", "text"],
)
def test_typed_cells_in_a_sheet(cells, written, tmp_path):
    frame = pl.DataFrame({"x": 1.5, "cell": [*cells, None]})
    frame.write_parquet(tmp_path / "in.parquet")
    found = second_column(written(tmp_path / "in.parquet", ".xlsx"))
    assert found == [*(text or value for value, text in cells.items()), ""]


@pytest.mark.parametrize("others", [["1.5", "2.5"], ["1.5", "#DIV/0!"], ["1", "2"]])
@pytest.mark.parametrize(
    ("cell", "value"),
    [
        *((cell, cell) for cell in (LONG, "1234567890123456", "9" * 25, "1e999", "1e-999")),
        *(("0.30000000000000004", 0.1 + 0.2), (f"{0.1:.18e}", 0.1), ("2.50000000000000000", 2.5)),
    ],
)
def test_long_numbers_in_text(others, cell, value, written, tmp_path):
    cells = [*others, others[0], cell]
    path = saved(tmp_path, "x,cell\n" + "".join(f"1.5,{own}\n" for own in cells))
    expected = [own if own.startswith("#") else float(own) for own in cells[:-1]]
    assert second_column(written(path, ".xlsx")) == [*expected, value]
    assert pl.read_parquet(written(path, ".parquet"))["cell"][-1] == value


def test_one_long_number_in_a_large_file(written, tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "LARGE_BYTES", 1000)
    monkeypatch.setattr(blocks, "PART_BYTES", 9000)
    cells = ["2.50"] * 3000 + [LONG]
    path = saved(tmp_path, "x,cell\n" + "".join(f"1.5,{own}\n" for own in cells))
    assert pl.read_parquet(written(path, ".parquet"))["cell"].to_list() == cells
    assert np.load(written(path, ".npy"))[-1, 1] == float(LONG)
