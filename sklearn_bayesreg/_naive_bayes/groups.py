"""Which family models each column of X, for densities and naive Bayes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
from narwhals.dependencies import get_pandas

from .._input.layout import locate
from .._input.table import Table
from .._typing import TermName
from ..families import Family, Multinomial, get_family
from ..families._shaped import ShapedFamily

CATEGORICAL = "categorical"


@dataclass(frozen=True)
class ColumnGroup:
    """Columns that share a family and an n0. A categorical column is a group of its own."""

    #: The family's name, or a categorical column's label.
    term: TermName
    family: Family
    positions: Sequence[int]
    categorical: bool = False

    def __repr__(self) -> str:
        family = CATEGORICAL if self.categorical else repr(self.family)
        return f"{family} for columns {list(self.positions[:20])}"


def column_family(family: Any) -> Family:
    """Return the family that a name or an object stands for, when it models columns."""
    found = get_family(family).with_free_variance()
    if isinstance(found, ShapedFamily) and found.unknown:
        given = ", ".join(f"{name}=..." for name in vars(found))
        raise ValueError(
            f"A column's shape is not learned here. Give it, as in "
            f"families.{type(found).__name__}({given})."
        )
    if found.vector and not (found.has_variance or found.has_trials):
        raise ValueError(f"A custom family must have a scalar statistic here; {found!r} does not.")
    return found


def resolve_groups(
    table: Table, family: Any, earlier: tuple[ColumnGroup, ...] = ()
) -> tuple[ColumnGroup, ...]:
    """Read naive Bayes's `family`: one for all columns, or a mapping from family to columns.

    In a stream the `earlier` groups stand, because dtypes can change from batch to batch.
    """
    if not isinstance(family, Mapping):
        chosen = _choice(family)
        by_family = {chosen: range(table.n_columns)} if chosen else {}
    else:
        by_family = _listed(table, family)
    if earlier:
        _check_unchanged(by_family, earlier)
        return earlier
    if sum(map(len, by_family.values())) < table.n_columns:
        by_family = _with_the_rest(table, by_family)
    groups = [
        ColumnGroup(table.labels[at], Multinomial(), (at,), categorical=True)
        for at in by_family.pop(CATEGORICAL, ())
    ]
    for found, positions in by_family.items():
        every = len(positions) == table.n_columns
        groups += [ColumnGroup(found.name, found, range(len(positions)) if every else positions)]
    terms = [group.term for group in groups]
    if len(set(terms)) < len(terms):
        raise ValueError(
            f"Two terms would share a name, among {terms[-20:]}. Rename the categorical column, "
            "or give each custom family a name of its own."
        )
    return tuple(sorted(groups, key=lambda group: group.positions[0]))


def _check_unchanged(by_family: dict[Any, Any], earlier: tuple[ColumnGroup, ...]) -> None:
    for family, positions in by_family.items():
        same = [g for g in earlier if (CATEGORICAL if g.categorical else g.family) == family]
        if len(same) == 1 and same[0].positions == positions:
            continue
        if not set(positions) <= {at for group in same for at in group.positions}:
            raise ValueError(f"family differs from the earlier batches', which had {earlier}.")


def _choice(family: Any) -> Any:
    """Return a family, CATEGORICAL, or None for "auto"."""
    if isinstance(family, str) and family in ("auto", CATEGORICAL):
        return None if family == "auto" else family
    if not isinstance(family, Family):
        try:
            family = get_family(family)
        except ValueError as error:
            raise ValueError(
                f"{error} It may also be 'auto', 'categorical' or a mapping from family to columns."
            ) from None
    return column_family(family)


def _listed(table: Table, mapping: Mapping[Any, Any]) -> dict[Any, Any]:
    by_family: dict[Any, list[int]] = {}
    for family, columns in mapping.items():
        several = np.iterable(columns) and not isinstance(columns, str)
        located = [locate(c, table.labels, "family") for c in (columns if several else [columns])]
        by_family.setdefault(_choice(family), []).extend(located)
    named = [at for positions in by_family.values() for at in positions]
    if len(set(named)) < len(named):
        repeated = int(np.bincount(named).argmax())
        raise ValueError(f"{table.describe(repeated)} is named more than once in family.")
    return {family: tuple(sorted(at)) for family, at in by_family.items() if family and at}


def _with_the_rest(table: Table, by_family: dict[Any, Any]) -> dict[Any, Any]:
    """Keys are categorical, sparse columns with no negative value multinomial, others Gaussian."""
    taken = {at for positions in by_family.values() for at in positions}
    keys = [at for at in table.key_positions() if at not in taken]
    taken.update(keys)
    numeric: Sequence[int] = range(table.n_columns)
    if taken:
        numeric = [at for at in numeric if at not in taken]
    counts = False
    if table.is_sparse:
        stored = (table.array[:, numeric] if taken else table.array).data
        counts = np.fmin.reduce(stored.real, initial=0) >= 0
    elif numeric and not isinstance(table.frame, nw.DataFrame | None):
        dtypes = table.frame.dtypes.iloc[numeric]
        if all(isinstance(d, get_pandas().SparseDtype) and d.fill_value == 0 for d in dtypes):
            counts = not (table.frame.iloc[:, numeric].sparse.to_coo().data < 0).any()
    result = dict(by_family)
    numeric_family = column_family("multinomial" if counts else "gaussian")
    for family, positions in (CATEGORICAL, keys), (numeric_family, numeric):
        if len(positions) == table.n_columns:
            result[family] = positions
        elif positions:
            result[family] = tuple(sorted([*result.get(family, ()), *positions]))
    return result
