"""Fitted estimators in files that hold no pickle and open in every later release."""

from ._files import load, save

__all__ = ["load", "save"]
