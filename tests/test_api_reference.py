"""The API reference has an entry for every public name. `make docs` checks that they resolve."""

import re
from pathlib import Path

import latentia as lt


def test_every_public_name_has_an_entry():
    page = (Path(__file__).parents[1] / "docs/api.md").read_text(encoding="utf-8")
    named = {
        part for path in re.findall(r"^::: (.*)", page, re.MULTILINE) for part in path.split(".")
    }
    assert set(lt.__all__) - named == set()
