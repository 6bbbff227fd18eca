"""y and sample_weight given as names of X's columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import narwhals as nw

from .columns import holds_keys
from .table import Table, as_frame
from .targets import BinomialColumns


@dataclass(frozen=True)
class Roles:
    """Positions in a frame. The columns that no argument names are the features."""

    features: list[int]
    targets: list[int]
    weight: int | None

    @classmethod
    def assign(cls, columns: Sequence[Any], targets: Sequence[str], sample_weight: Any) -> Self:
        positions = [_position(name, columns, "y") for name in targets]
        weight = None
        if isinstance(sample_weight, str):
            weight = _position(sample_weight, columns, "sample_weight")
        if len({*positions, weight}) <= len(positions):
            raise ValueError(f"y and sample_weight must name each column once; y is {targets}.")
        features = [at for at in range(len(columns)) if at != weight and at not in positions]
        if not features:
            raise ValueError("X has no column left once those of y and sample_weight are removed.")
        return cls(features, positions, weight)


def listed_names(y: Any) -> list[str]:
    """Return y as a list of column names, if it has the form of one."""
    if isinstance(y, str):
        return [y]
    if isinstance(y, BinomialColumns):
        return y.names
    is_text = isinstance(y, list | tuple) and all(isinstance(entry, str) for entry in y)
    return list(y) if is_text else []


def split_named(X: Any, y: Any, sample_weight: Any, n_features: int | None) -> tuple[Any, Any, Any]:
    """Return X, y and sample_weight, with named columns moved out of an eager frame.

    `n_features` is the width of the training X, if there has been one.
    """
    y_is_named = isinstance(y, str | BinomialColumns)
    is_named = y_is_named or isinstance(sample_weight, str)
    if not is_named and not isinstance(y, list | tuple):
        return X, y, sample_weight
    frame = as_frame(X)
    if frame is None:
        if is_named:
            raise ValueError("y and sample_weight can name columns only if X is a data frame.")
        return X, y, sample_weight
    table, columns = Table(X), list(frame.columns)
    spare = None if n_features is None else len(columns) - n_features
    spare = spare and spare - isinstance(sample_weight, str)
    targets = listed_names(y) if y_is_named else _count_columns(y, table, spare)
    if not targets and not is_named:
        return X, y, sample_weight
    roles = Roles.assign(columns, targets, sample_weight)
    if isinstance(y, BinomialColumns):
        y = y.read(*(_select(frame, at) for at in roles.targets))
    elif targets:
        y = _select(frame, roles.targets if len(targets) > 1 else roles.targets[0])
    if roles.weight is not None:
        sample_weight = _select(frame, roles.weight)
    return _select(frame, roles.features), y, sample_weight


def _count_columns(y: Any, table: Table, spare: int | None) -> list[str]:
    """Return the columns that y lists, or nothing if it lists labels."""
    columns = list(table.frame.columns)
    names = listed_names(y) if isinstance(y, list | tuple) and len(y) < len(columns) else []
    known = [name in columns for name in names]
    if len(names) != table.n_rows:
        return names if any(known) else []
    if not all(known) or len(set(names)) < len(names) or spare == 0:
        return []
    if any(holds_keys(table.column(columns.index(name))) for name in names):
        return []
    if spare is None:
        raise ValueError(
            f"y={names} could be a label for each row of X, or the names of its count columns. "
            "Pass labels as an array, or the counts as a frame of their own."
        )
    return names


def _position(name: str, columns: Sequence[Any], argument: str) -> int:
    if columns.count(name) != 1:
        found = "more than one" if name in columns else f"{list(columns[:20])}"
        raise ValueError(f"{argument} names the column {name!r}, but X has {found}.")
    return columns.index(name)


def _select(frame: Any, at: int | list[int]) -> Any:
    """By position, because Polars reads some names as patterns."""
    if not isinstance(frame, nw.DataFrame):
        return frame.iloc[:, at]
    return (
        frame.get_column(frame.columns[at]) if isinstance(at, int) else frame[:, at]
    ).to_native()
