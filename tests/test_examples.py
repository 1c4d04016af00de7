"""The short examples print the published results, and the figures can be drawn."""

import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("defect_rate", ["rate 0.0700, standard error 0.0180", "information 0.0000"]),
        ("heights", ["known: women 164.7 cm, men 178.0", "hidden: women 165.6 cm, men 179.1"]),
        ("kmeans_limit", ["0.001: the means are within 0.0000"]),
        ("linkage", ["0.608247423", "0.6268215, standard error 0.05147", "convergence 0.1328"]),
        ("abo", ["0.2136, standard error 0.01352", "0.7363, standard error 0.01446"]),
    ],
)
def test_example(name, expected, capsys):
    runpy.run_path(str(ROOT / f"examples/{name}.py"))
    printed = capsys.readouterr().out
    for text in expected:
        assert text in printed


def test_the_figures(tmp_path):
    runpy.run_path(str(ROOT / "docs/images/how_em_works.py"))["main"](tmp_path)
    drawn = {path.name for path in tmp_path.iterdir()}
    assert drawn == {path.name for path in ROOT.glob("docs/images/em-*.png")}
