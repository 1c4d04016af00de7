"""A fitted model as one self-contained web page."""

from latentia.report.page import html

__all__ = ["html"]
