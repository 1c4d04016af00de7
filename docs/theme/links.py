"""A MkDocs hook. Pages link to files in the repository, such as ../examples/abo.py.

The built site has no repository beside it, so it gets a copy of each, as plain text.
"""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

LINK = re.compile(r"\]\(\.\./([^)#]+)[^)]*\)")


def on_files(files: Files, config: Any) -> None:
    pages = files.documentation_pages()
    for path in {path for page in pages for path in LINK.findall(page.content_string)}:
        source = Path(config.docs_dir).parent / path
        if source.is_file():  # otherwise the link is reported as broken
            files.append(File.generated(config, f"files/{path}.txt", abs_src_path=str(source)))


def on_page_markdown(markdown: str, **_: Any) -> str:
    return LINK.sub(r"](files/\1.txt)", markdown)
