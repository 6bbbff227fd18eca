"""Docstring entries that several classes or methods share."""

import re
import textwrap
from collections.abc import Mapping
from typing import TypeVar

T = TypeVar("T")


def fill_docs(documented: T, entries: Mapping[str, str]) -> T:
    """Replace each docstring line like `{ax}` with that entry, at the line's indentation."""
    documented.__doc__ = re.sub(
        r"^( *)\{(\w+)\}$",
        lambda line: textwrap.indent(entries[line[2]], line[1]),
        documented.__doc__ or "",
        flags=re.MULTILINE,
    )
    return documented
