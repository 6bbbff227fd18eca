"""A table of counts, a column a class, and the frames that could be misread as one."""

from typing import Any

import numpy as np

from .._typing import Array
from .columns import as_amounts
from .labels import class_positions
from .table import Table

_TOTALS = {"trials", "total", "attempts", "impressions"}


def read_count_table(
    target: Any, named: bool, classes: Array | None, ever_below: bool | None
) -> tuple[Array, Array]:
    """Return the counts, and the classes whose order their columns follow.

    If the rows are sums, `ever_below` says whether an original row had a second count below its
    first. Known `classes` are matched by name, and may be in any order.
    """
    if not named and target.dtype.kind != "f":
        raise ValueError(
            f"y is a 2-D array of {target.dtype}, which scikit-learn reads as multi-output labels. "
            "For a table of counts pass a data frame, a float array (y.astype(float)) or "
            "binomial_counts(successes, trials). cross_val_predict(method='predict_proba') turns "
            "a table into integer ranks, so loop over the folds yourself."
        )
    table = Table(target)
    names = np.array(list(target.columns)) if named else np.arange(table.n_columns)
    names = names.astype(object) if names.dtype.kind == "U" else names
    if len(set(names.tolist())) < len(names):
        raise ValueError(f"The count columns of y have duplicate names: {names.tolist()}.")
    names_the_classes = named and classes is None
    if classes is None:
        classes = np.sort(names)
    elif len(names) != len(classes):
        raise ValueError(f"y has {len(names)} count columns for {len(classes)} classes.")
    positions = class_positions(names, classes) if named else names
    counts = np.empty((table.n_rows, len(classes)), order="F")
    for at, (name, position) in enumerate(zip(names.tolist(), positions, strict=True)):
        counts[:, position] = as_amounts(table.column(at), f"Count column {name!r} of y")
    for at, name in enumerate(classes.tolist()):
        if str(name).lower() in _TOTALS and (counts[:, at] >= counts.sum(1) / 2).all():
            raise ValueError(
                f"Count column {name!r} of y looks like a total, but each column must count one "
                "class. Pass failures and successes, as binomial_counts(successes, trials) does."
            )
    if names_the_classes and len(classes) == 2:
        _check_two_classes(names.tolist(), counts, ever_below)
    return counts, classes


def _check_two_classes(names: list[Any], counts: Array, ever_below: bool | None) -> None:
    """Either mistake would reverse every ranking, and nothing later could notice it."""
    first, second = names
    if second < first:
        raise ValueError(
            f"The count columns of y, {first!r} and {second!r}, are not in sorted order. Classes "
            f"are sorted and the second is the success, which would be {first!r}. Say which it is "
            "with binomial_counts(successes, trials), or sort the columns."
        )
    if ever_below is None:
        ever_below = bool((counts[:, 1] < counts[:, 0]).any())
    if not ever_below and counts.any():
        raise ValueError(
            f"Count column {second!r} of y is never below {first!r}, so it could be the trials, "
            f"but each column must count one class. Pass binomial_counts({first!r}, "
            f"trials={second!r}) if it is, and otherwise binomial_counts(successes, trials) with "
            "the columns' sum as trials."
        )
