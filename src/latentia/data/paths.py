"""Paths that users give. All of them are on this machine."""

import os
import re
from pathlib import Path

_URL = re.compile(r"[A-Za-z][A-Za-z0-9+.:-]+:[/\\]")  # one letter would be a Windows drive


def local(path: str | os.PathLike[str]) -> Path:
    """Refuse a URL. As a path to write to, s3://bucket would become a folder named "s3:"."""
    if url := _URL.match(os.fspath(path)):
        raise ValueError(
            f"{url[0][:-1]}// starts a URL, and Latentia reads and writes only local files. "
            "Give a path on this machine."
        )
    return Path(path)
