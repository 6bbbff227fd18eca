"""Bad values in a lazy frame, found row by row in the query that sums the good ones."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import narwhals as nw
import numpy as np

from .._typing import Array

#: The most faults that one expression tests: engines overflow their stacks on deep ones.
_DEPTH = 16


class Fault(NamedTuple):
    rows: nw.Expr
    message: str
    advice: str = ""


def number_faults(values: nw.Expr, name: str, is_float: bool, signed: bool) -> list[Fault]:
    """Missing comes first, because engines differ on how it compares with numbers."""
    missing = values.is_null() | values.is_nan() if is_float else values.is_null()
    faults = [Fault(missing, f"{name} contains NaN (a missing value)")]
    if is_float:
        faults.append(Fault(values.abs() == np.inf, f"{name} contains infinity"))
    if not signed:
        faults.append(Fault(values < 0, f"{name} contains a negative value"))
    return faults


def fault_codes(faults: Sequence[Fault]) -> dict[str, nw.Expr]:
    """Return columns to group by, so that faulty rows form groups of their own."""
    return {name: _first_fault(some) for name, some in _by_column(faults).items()}


def raise_first(faults: Sequence[Fault], groups: nw.DataFrame[Any], counts: Array) -> None:
    """Refuse the data if any group has a fault. `counts` are the groups' numbers of rows."""
    for name, some in _by_column(faults).items():
        codes = groups.get_column(name).to_numpy()
        if len(codes) and (first := int(codes.min())) < len(some):
            count = int(counts[codes == first].sum())
            _, message, advice = some[first]
            raise ValueError(f"{message}, in {count:,} row{'s' * (count > 1)}.{advice}")


def _by_column(faults: Sequence[Fault]) -> dict[str, Sequence[Fault]]:
    return {f"fault{at}": faults[at : at + _DEPTH] for at in range(0, len(faults), _DEPTH)}


def _first_fault(faults: Sequence[Fault]) -> nw.Expr:
    """Return the position of each row's first fault, or `len(faults)` if it has none."""
    # Plain arithmetic, because Dask shuffles the rows to align the branches of a `when`.
    *earlier, code = ((~fault.rows.fill_null(False)).cast(nw.Int32) for fault in faults)
    for passes in reversed(earlier):
        code = (code + 1) * passes
    return code
