"""The examples in the manual, the docstrings and examples/ run."""

import doctest
import re
import runpy
import shlex
from pathlib import Path

import matplotlib
import pytest

import latentia as lt
from latentia.cli import main

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_page(page, monkeypatch):
    monkeypatch.chdir(ROOT)
    text = page.read_text(encoding="utf-8")
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {"__name__": "page"})
    for command in re.findall(r"^latentia (.*)$", text, re.MULTILINE):
        assert main(shlex.split(command)) == 0
    for link in re.findall(r"\]\(([^)#]+)", text):
        assert (page.parent / link).exists()


@pytest.mark.parametrize(
    "estimator", [n for n in lt.__all__ if n[0].isupper() and n != "DataWarning"]
)
def test_docstring(estimator):
    (example,) = doctest.DocTestFinder(recurse=False).find(getattr(lt, estimator))
    result = doctest.DocTestRunner().run(example)
    assert result.attempted > result.failed == 0


def test_iris_covariances(tmp_path, capsys):
    matplotlib.use("agg")
    runpy.run_path(str(ROOT / "examples/iris_covariances.py"))["main"](tmp_path / "iris.png")
    assert re.findall(r"test accuracy (.*)%", capsys.readouterr().out) == [
        "92.1",
        "89.5",
        "100.0",
        "100.0",
    ]
    assert (tmp_path / "iris.png").stat().st_size > 10_000
