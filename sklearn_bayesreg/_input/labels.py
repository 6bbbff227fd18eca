"""Class labels, and refusals that show which ones are at fault."""

import reprlib
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Self

import numpy as np

from .._typing import Array
from .columns import MAX_MAGNITUDE, Column, check_finite, distinct_values, is_missing, quoted

#: The most labels that one message lists.
_LISTED = 6


@dataclass(frozen=True)
class Labels:
    """Distinct labels, and each row's position among them."""

    found: Array
    codes: Array
    #: False for an engine's groups, whose positions would mean nothing to the user.
    numbered: bool = True

    @classmethod
    def read(cls, column: Column, name: str, numbered: bool = True) -> Self:
        """Return the labels of a column, sorted."""
        has_zone = hasattr(column.dtype, "tz")  # which NumPy's times would lose
        found, codes = distinct_values(np.asarray(column, object) if has_zone else column)
        given = cls(found, codes, numbered)
        if found.dtype.kind in "OMm" and any(missing := list(map(is_missing, found))):
            raise ValueError(
                f"{name} contains NaN or another missing label: {given.listed(missing)}."
            )
        if found.dtype == object:
            is_text = np.array([isinstance(label, str) for label in found], dtype=bool)
            if is_text.any() and not is_text.all():
                fewer = ~is_text if is_text[codes].mean() > 0.5 else is_text
                raise ValueError(
                    f"Unknown label type: {name} mixes strings with other labels: "
                    f"{given.listed(fewer)}."
                )
            if not is_text.any() or getattr(column.dtype, "kind", "") == "U":
                found = np.array([float(x) if isinstance(x, Decimal) else x for x in found])
        if found.dtype.kind == "c":
            raise ValueError(f"Complex data not supported, as in {name}.")
        if found.dtype.kind == "f":
            if not (np.abs(found) <= np.float64(MAX_MAGNITUDE)).all():
                check_finite(found[codes], name)
            if (fractions := found != np.round(found)).any():
                raise ValueError(
                    f"Unknown label type: {name} is continuous: {given.listed(fractions)}. A "
                    "classifier takes labels or counts; for rates, pass "
                    "binomial_counts(successes, trials)."
                )
        classes, order = np.unique(found, return_inverse=True)
        is_sorted = np.array_equal(order, np.arange(len(order)))
        return cls(classes, codes if is_sorted else order.take(codes), numbered)

    def listed(self, chosen: Any = slice(None)) -> str:
        """List labels for a message. The rarest come first, since those are likeliest strays."""
        positions = np.arange(len(self.found))[chosen]
        positions = positions[np.argsort(np.bincount(self.codes)[positions], kind="stable")]
        shown = [
            quoted(self.found[at])
            + f" (first at row {np.argmax(self.codes == at)})" * self.numbered
            for at in positions[:_LISTED]
        ]
        more = len(positions) - len(shown)
        return ", ".join(shown) + f" and {more:,} more" * (more > 0)

    def positions(self, classes: Array) -> Array:
        """Return where each row's label stands among the classes."""
        try:
            positions = class_positions(self.found, classes)
        except UnknownLabels as error:
            if not self.numbered:
                raise
            row = int(np.argmax(np.isin(self.codes, error.positions)))
            raise UnknownLabels(self.found, error.positions, classes, row) from None
        is_same = np.array_equal(positions, np.arange(len(positions)))
        return self.codes if is_same else positions.take(self.codes)


class UnknownLabels(ValueError):
    """The labels at these `positions` among those `found` are not classes."""

    def __init__(
        self, found: Array, positions: list[int], classes: Array, row: int | None = None
    ) -> None:
        super().__init__(found, positions, classes, row)
        self.positions, self.row = positions, row
        self.labels, self.classes = found[positions].tolist(), classes.tolist()
        self.all_unknown = len(positions) == len(found)

    def __str__(self) -> str:
        where = "" if self.row is None else f" (first at row {self.row})"
        return (
            f"y has {reprlib.repr(self.labels)}{where}, which the classes "
            f"{reprlib.repr(self.classes)} do not have. With partial_fit, declare every label as "
            "classes in the first call."
        )


def class_positions(labels: Array, classes: Array) -> Array:
    """Return where each label stands among the classes."""
    known = {label: at for at, label in enumerate(classes.tolist())}
    unknown = [at for at, label in enumerate(labels.tolist()) if label not in known]
    if unknown:
        raise UnknownLabels(labels, unknown, classes)
    return np.array([known[label] for label in labels.tolist()], dtype=np.intp)


def complete_classes(found: Array) -> Array:
    """A lone 0, 1, False or True implies the other."""
    if len(found) == 1 and found.dtype.kind in "biuf" and found[0] in (0, 1):
        return np.array([0, 1], dtype=found.dtype)
    return found
