"""The encoder's y, whose family may have to be told from its values."""

import re
from typing import Any

import numpy as np

from .._base.parameters import is_word
from .._input.columns import (
    Column,
    as_column,
    as_floats,
    distinct_values,
    holds_keys,
    is_missing,
    is_written_number,
)
from .._input.dataset import describe_exposure, read_exposure
from .._input.labels import Labels
from .._input.layout import Layout
from .._input.table import Table, as_frame
from .._input.targets import (
    Observations,
    read_classes,
    read_counts,
    read_measurements,
    read_positive,
)
from .._typing import Array
from ..families import Bernoulli, Gamma, Gaussian, Multinomial, Poisson, get_family
from ..families._regression import RegressionFamily

#: More distinct whole numbers than this could as well be counts or measurements.
MAX_GUESSED_CLASSES = 20

_FRACTION = re.compile(r"[.,]\d*[1-9]|[eE]-")


def choose_family(
    family: Any, y: Any, has_exposure: bool, classes: Array | None
) -> RegressionFamily:
    """Return the family that is asked for, or else the one that y and the settings point to."""
    if not is_word(family, "auto"):
        chosen = get_family(family)
        if not isinstance(chosen, RegressionFamily):
            raise ValueError(f"The encoder takes the families of the estimators; got {family!r}.")
        return chosen
    if has_exposure:
        return Poisson()
    n_classes = _count_classes(y) if classes is None else len(classes)
    if n_classes is None:
        return Gaussian()
    return Bernoulli() if n_classes <= 2 else Multinomial()


def refuse_stream(family: Any) -> None:
    """Raise if a stream cannot learn this family's shape."""
    found = get_family(family)
    if isinstance(found, RegressionFamily) and found.needs_rows:
        name = found.row_parameter
        raise ValueError(
            f"Learning {name} needs the rows themselves, but partial_fit keeps only totals. Give "
            f"it, as in family=families.{type(found).__name__}({name}=1.5)."
        )


def observe(
    family: RegressionFamily,
    y: Any,
    weight: Array,
    table: Table,
    layout: Layout,
    classes: Array | None,
) -> Observations:
    """Read y as this family's observations."""
    if layout.exposure is not None and (
        family.has_trials or family.quadratic or isinstance(family, Gamma)
    ):
        raise ValueError(
            "exposure applies to family='poisson', 'tweedie' or 'negative_binomial', "
            f"not {family.name!r}."
        )
    if family.has_trials:
        return read_classes(y, weight, binary=not family.vector, classes=classes)
    if classes is not None:
        raise ValueError(f"family={family.name!r} takes no classes; pass sample_weight by name.")
    if family.quadratic:
        return read_measurements(y, weight)
    if isinstance(family, Gamma):
        return read_positive(y, weight)
    return read_counts(y, weight, read_exposure(table, layout), describe_exposure(table, layout))


def _count_classes(y: Any) -> int | None:
    """Return None for measurements. A y that is malformed is left for its reader to refuse."""
    frame = as_frame(y)
    column = as_column(y) if frame is None else frame
    if len(column.shape) == 2:
        if column.shape[1] != 1:
            return column.shape[1]
        column = Table(column).column(0)
    if len(column.shape) != 1 or not len(column):
        return None
    if holds_keys(column):
        labels = Labels(*distinct_values(column))
        _refuse_written_numbers(labels)
        return len(labels.found)
    by_position: Any = getattr(column, "iloc", column)
    if not _is_whole(by_position[:100]):  # usually enough, and much cheaper
        return None
    distinct = distinct_values(column)[0]
    if not _is_whole(distinct):
        return None
    count = len(np.unique(distinct))
    if count > MAX_GUESSED_CLASSES:
        raise ValueError(
            f"y holds {count:,} distinct whole numbers, which could be measurements, counts or "
            "classes. Set family to 'gaussian', 'poisson' or 'multinomial'."
        )
    return count


def _refuse_written_numbers(labels: Labels) -> None:
    """Text is not taken for classes if the numbers that it spells would not be."""
    written = np.array([is_written_number(label) for label in labels.found], dtype=bool)
    numbers = labels.found[written]
    if written[labels.codes].mean() <= 0.5 and written.mean() <= 0.5:
        return
    if len(numbers) <= MAX_GUESSED_CLASSES and not any(map(_FRACTION.search, numbers)):
        return
    strays = ~written & [not is_missing(label) for label in labels.found]
    shown = f"beside {labels.listed(strays)}" if strays.any() else f"such as {str(numbers[0])!r}"
    raise ValueError(
        f"y holds {len(numbers):,} distinct numbers as text, {shown}. Convert y to numbers, or "
        "if these are classes, set family to 'bernoulli' or 'multinomial'."
    )


def _is_whole(column: Column) -> bool:
    numbers = as_floats(column, "y")
    return np.array_equal(numbers, np.rint(numbers))
