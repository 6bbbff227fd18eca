"""Which columns of X are keys, numbers and exposure, and what the model's terms are called."""

import reprlib
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np

from .._typing import TermName
from .table import Table

SLOPES = "slopes"


@dataclass(frozen=True)
class Layout:
    """Column positions by role. `terms` maps each key term's name to its columns."""

    terms: dict[TermName, tuple[int, ...]]
    numeric: Sequence[int]
    exposure: int | None

    @classmethod
    def resolve(
        cls,
        table: Table,
        categorical_features: Any,
        exposure: Any = None,
        more: Sequence[tuple[int, ...]] | None = None,
    ) -> Self:
        """With `more` keys, if only none, the columns are for terms, and dates are numbers."""
        labels = table.labels
        exposure_at = None if exposure is None else locate(exposure, labels, "exposure")
        groups: list[tuple[int, ...]]
        if isinstance(categorical_features, str) and categorical_features in ("from_dtype", "all"):
            every = categorical_features == "all"
            found = range(table.n_columns) if every else table.key_positions(times=more is not None)
            groups = [(at,) for at in found if at != exposure_at]
        else:
            groups = _listed_keys(categorical_features, labels)
        groups += [new for new in more or () if set(new) not in map(set, groups)]
        taken = {at for group in groups for at in group}
        if exposure_at in taken:
            raise ValueError(f"Column {exposure!r} cannot be both the exposure and a key.")
        numeric: Sequence[int] = range(table.n_columns)
        if taken or exposure_at is not None:
            numeric = [at for at in numeric if at not in taken and at != exposure_at]
        terms: dict[TermName, tuple[int, ...]] = {
            labels[group[0]] if len(group) == 1 else tuple(labels[at] for at in group): group
            for group in groups
        }
        if numeric and SLOPES in terms:
            raise ValueError(f"{SLOPES!r} names the numeric columns' term; rename that key column.")
        return cls(terms, numeric, exposure_at)

    @property
    def key_columns(self) -> list[int]:
        return sorted({at for group in self.terms.values() for at in group})

    def key_labels(self) -> dict[int, Any]:
        """Return each key column's name or position."""
        return {
            at: label
            for name, group in self.terms.items()
            for at, label in zip(group, name if isinstance(name, tuple) else [name], strict=True)
        }

    def key_names(self) -> dict[int, str]:
        """Name each key column in a message."""
        return {at: f"Column {label!r} of X" for at, label in self.key_labels().items()}

    @property
    def term_names(self) -> list[TermName]:
        """Key terms, then the slopes. With no key, the slopes' n0 is also the intercept's."""
        return [*self.terms, *([SLOPES] if self.numeric or not self.terms else [])]


def locate(column: Any, labels: Sequence[str | int], parameter: str) -> int:
    """Return the position of a column given by name or position."""
    if isinstance(column, str):
        if column in labels:
            return labels.index(column)
        known = f"X has {labels[:20]}"
        if isinstance(labels, range):
            known = (
                "X has no column names (a pipeline keeps them with set_output(transform='pandas'))"
            )
        raise ValueError(f"{parameter} names the column {column!r}, but {known}.")
    if isinstance(column, bool) or not isinstance(column, Integral):
        raise ValueError(
            f"{parameter} takes the names or positions of columns of X, not their values; got "
            f"{reprlib.repr(column)}." + " A joint key is a tuple." * isinstance(column, list)
        )
    if not -len(labels) <= int(column) < len(labels):
        raise ValueError(f"{parameter} has position {column}, but X has {len(labels)} columns.")
    return int(column) % len(labels)


def _listed_keys(listed: Any, labels: Sequence[str | int]) -> list[tuple[int, ...]]:
    if isinstance(listed, str | dict | set) or not np.iterable(listed):
        raise ValueError(
            "categorical_features must be 'from_dtype', 'all' or a list of column names, "
            f"positions and tuples of them; got {listed!r}."
        )
    entries = list(listed)
    if len(entries) == len(labels) and all(isinstance(e, bool | np.bool_) for e in entries):
        entries = np.flatnonzero(entries).tolist()
    groups = [
        tuple(
            locate(column, labels, "categorical_features")
            for column in (entry if isinstance(entry, tuple) else [entry])
        )
        for entry in entries
    ]
    distinct = {frozenset(group) for group in groups if 0 < len(group) == len(set(group))}
    if len(distinct) < len(groups):
        raise ValueError(f"categorical_features has an empty or repeated key: {listed!r}.")
    return groups
