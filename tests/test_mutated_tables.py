"""A damaged table is fitted, or refused in one line. It never ends in a traceback or in NaN."""

import gzip
import io
import zipfile

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from shell import latentia, saved

TABLE = pl.DataFrame(
    {
        "x": np.random.default_rng(0).normal(50, 9, 12).round(2),
        "count": [3, 1, None, 8, 21, 13, 5, 2, 34, 0, 55, 4],
        "kind": ["a", 'b "c"', "é,\nf"] * 4,
    }
)
PIECES = [
    *(bytes([byte]) for byte in b"\0\r\n\t ,;\"'.-e9\x7f\x80\xff"),
    *(b"", b"\xef\xbb\xbf", b"\xff\xfe", b"1e999", b"nan", b"inf", b"9" * 30, b"\xff" * 4),
]


def written(write):
    write(buffer := io.BytesIO())
    return buffer.getvalue()


TEXT = TABLE.write_csv()
FILES = {
    "csv": TEXT.encode(),
    "european": TABLE.write_csv(separator=";", decimal_comma=True).encode("cp1252"),
    "utf-16": TABLE.write_csv(separator="\t").encode("utf-16"),
    "gzip": gzip.compress(TEXT.encode(), mtime=0),
    "npy": written(lambda buffer: np.save(buffer, TABLE[:, :2].to_numpy())),
    "parquet": written(TABLE.write_parquet),
    "xlsx": written(TABLE.write_excel),
}


def damaged(content, draw):
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.integers(0, len(content)))
        how, piece = draw(st.integers(0, 9)), draw(st.sampled_from(PIECES))
        if how == 0:
            content = content[:at]
        elif how == 1:
            content = content[:at] + content[max(at - 20, 0) :]
        else:
            content = content[:at] + piece + content[at + len(piece) * (how > 3) :]
    return content


def with_a_damaged_sheet(content, draw):
    """The archive's checksums would stop any damage to its own bytes."""
    with (
        zipfile.ZipFile(io.BytesIO(content)) as old,
        zipfile.ZipFile(buffer := io.BytesIO(), "w") as new,
    ):
        for name in old.namelist():
            part = old.read(name)
            new.writestr(name, damaged(part, draw) if name.endswith("sheet1.xml") else part)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content", [b"\x1f", b"\xc2\xa0\n", FILES["npy"].replace(b"}", b" ")], ids=range(3)
)
def test_blank_text_and_a_damaged_header_are_refused(content, tmp_path):
    assert latentia("fit", saved(tmp_path, content)).refusal().startswith("latentia: error: ")


@pytest.mark.filterwarnings("ignore:Reading `.npy`")
@pytest.mark.parametrize("form", FILES)
@settings(max_examples=15, phases=[Phase.generate])
@given(data=st.data())
def test_a_damaged_table_is_fitted_or_refused(form, data, tmp_path_factory):
    damage = with_a_damaged_sheet if form == "xlsx" else damaged
    path = saved(tmp_path_factory.getbasetemp(), damage(FILES[form], data.draw), "damaged")
    result = latentia("fit", path, "-k", "1", "--json")
    if result.code:
        assert (result.code, result.out) == (2, "")
        assert result.err.splitlines()[-1].startswith("latentia: error: ")
    else:
        assert np.isfinite([result.json()[figure] for figure in ("log_likelihood", "bic")]).all()
        assert latentia("impute", path, "-k", "1").code in (0, 2)
