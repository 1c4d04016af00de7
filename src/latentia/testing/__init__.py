"""Checks for a model or a family of your own."""

from latentia.testing.families import check_family
from latentia.testing.models import check_model

__all__ = ["check_family", "check_model"]
