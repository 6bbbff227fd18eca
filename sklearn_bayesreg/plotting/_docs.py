"""Docstring entries that the displays share."""

import re
import textwrap
from typing import TypeVar

T = TypeVar("T")

_ENTRIES = {
    "estimator": """\
estimator : estimator
    A fitted regression estimator, such as ``ConjugateBernoulli`` or ``ConjugateGaussian``.""",
    "term": """\
term : column name, position or tuple, default=None
    The term to draw. May be left out when the model has at most one key.""",
    "class_of_interest": """\
class_of_interest : label, default=None
    The class whose share a multinomial's plot shows; by default the last of ``classes_``.""",
    "ax": """\
ax : matplotlib Axes, default=None
    Where to draw; by default on a new figure.""",
    "canvas": """\
ax_ : matplotlib Axes
    The axes drawn on.
figure_ : matplotlib Figure
    Their figure.""",
}


def with_shared_entries(documented: T) -> T:
    """Replace each docstring line like `{ax}` with that entry, at the line's indentation."""
    documented.__doc__ = re.sub(
        r"^( *)\{(\w+)\}$",
        lambda line: textwrap.indent(_ENTRIES[line[2]], line[1]),
        documented.__doc__ or "",
        flags=re.MULTILINE,
    )
    return documented
