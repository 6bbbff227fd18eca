"""Axes, and users' text on them. This is the only module that imports matplotlib."""

from typing import Any

import numpy as np

#: Stops matplotlib from reading `$`, `_` or `\` in keys and column names as markup.
AS_TYPED = {"parse_math": False, "usetex": False}
_MAX_CHARACTERS = 40


def get_axes(ax: Any, height: float | None = None) -> Any:
    """Return the given axes, or those of a new figure."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, which the 'plot' extra installs: run "
            'pip install ".[plot]" in a checkout of sklearn_bayesreg.'
        ) from error
    width, usual_height = plt.rcParams["figure.figsize"]
    return plt.subplots(figsize=(width, height or usual_height), layout="constrained")[1]


def set_labels(ax: Any, x: str, y: str) -> None:
    ax.set_xlabel(x, **AS_TYPED)
    ax.set_ylabel(y, **AS_TYPED)


def as_text(value: Any) -> str:
    """Return a key, class or term as one line. Long IDs keep both ends, where they differ."""
    if isinstance(value, tuple):
        return " / ".join(map(as_text, value))
    if value is None or value != value:
        return "(missing)"
    if isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, unit="auto")
    elif isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # `summary` gives integer keys as floats if one is missing
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    half = _MAX_CHARACTERS // 2
    return text if len(text) <= _MAX_CHARACTERS else f"{text[: half - 1]}…{text[-half:]}"
