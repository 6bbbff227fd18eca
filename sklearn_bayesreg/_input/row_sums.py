"""What the likelihood needs of the rows themselves, beyond each group's totals."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from .._typing import Array
from ..families import NegativeBinomial
from ..families._power import PowerFamily
from ..families._regression import RegressionFamily
from .batches import IN_CACHE, batches
from .targets import Observations
from .totals import constant, is_constant, times


@dataclass(frozen=True)
class RowSums:
    """Sums over all the rows, weighted as the totals are. NaN where they cannot be had."""

    #: For labels and counts, of `log h`.
    log_base: float = np.nan
    #: For amounts, of `size × rate ** (2 − power)`; at a power of 2, of `log rate`.
    moment: float = np.nan
    #: For measurements, of the logs of relative weights.
    log_weights: float = np.nan

    @classmethod
    def read(cls, family: RegressionFamily, observed: Observations) -> Self:
        sums: Counter[str] = Counter()
        plain = is_constant(observed.weight)
        if not (observed.are_labels or (plain and family.quadratic)):
            for batch in batches(len(observed.weight), IN_CACHE):
                rows = observed.take(batch)
                weight, channels = None if plain else rows.weight, list(rows.values.T)
                if family.has_trials and not family.vector:
                    channels.append(rows.sizes() - channels[0])
                found = summands(family, weight, rows.size, channels, _ARRAYS)
                sums.update({name: values.sum() for name, values in found.items()})
        return cls.of(family, sums, observed.relative)

    @classmethod
    def of(cls, family: RegressionFamily, sums: Mapping[str, float], relative: bool) -> Self:
        """Choose among the totals of `summands`, once it is known how the weights are read."""
        return cls(
            float(np.nan if family.needs_rows else sums.get("log_base", 0)),
            float(np.nan if family.needs_rows else sums.get("moment", 0)),
            float(sums.get("log_weights", 0) * relative),
        )

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(add, vars(self).values(), vars(other).values()))

    def scaled(self, factor: float) -> Self:
        return type(self)(*(value * factor for value in vars(self).values()))

    def in_units(self, importance: float, precision: float, rows: float) -> Self:
        """As `Totals.in_units`, for this many rows."""
        size = importance * precision
        return type(self)(
            self.log_base / size,
            self.moment / size,
            (self.log_weights - rows * np.log(precision)) / importance,
        )


@dataclass(frozen=True)
class Functions:
    """What `summands` needs beyond arithmetic, for arrays or for an engine's expressions."""

    log: Callable[[Any], Any]
    log_factorial: Callable[[Any], Any]
    #: Replaces zeros by ones.
    nonzero: Callable[[Any], Any]


def summands(
    family: RegressionFamily, weight: Any, size: Any, channels: Sequence[Any], use: Functions
) -> dict[str, Any]:
    """Return each row's part of the sums. A weight or size of None is one."""
    y, found = channels[0], {}
    some: Any = 1.0 if size is None else use.nonzero(size)
    if family.has_trials:
        found["log_base"] = use.log_factorial(size) - add_up([*map(use.log_factorial, channels)])
    elif family.needs_rows or family.quadratic:
        pass
    elif isinstance(family, PowerFamily):
        p = family.exponent
        found["moment"] = use.log(use.nonzero(y)) if p == 2 else y ** (2 - p) * some ** (p - 1)
    elif isinstance(family, NegativeBinomial):
        start = some * family.theta
        before = float(gammaln(start + 1)) if size is None else use.log_factorial(start)
        rising = use.log_factorial(y + start) - before
        found["log_base"] = rising - use.log(y / start + 1) - use.log_factorial(y)
    else:
        found["log_base"] = use.log_factorial(y) * -1
        if size is not None:
            found["log_base"] += y * use.log(some)
    if weight is None:
        return found
    found = {name: values * weight for name, values in found.items()}
    if family.measured:
        found["log_weights"] = use.log(use.nonzero(weight))
    return found


def add_up(terms: Sequence[Any]) -> Any:
    """In halves, which keeps an engine's expression shallow."""
    half = len(terms) // 2
    return add_up(terms[:half]) + add_up(terms[half:]) if half else terms[0]


def _log_factorial(values: Array) -> Array:
    """Small whole numbers are looked up, which is several times quicker."""
    if (largest := values.max()) < len(values) and values.min() >= 0:
        whole = values.astype(np.intp, copy=False)
        if whole is values or np.array_equal(whole, values):
            return gammaln(np.arange(1, largest + 2)).take(whole)
    return gammaln(values + 1.0)


_ARRAYS = Functions(np.log, _log_factorial, lambda values: np.where(values == 0, 1.0, values))


@dataclass(frozen=True)
class Outcomes:
    """Rows as the likelihood counts them: so many copies of a total over a size."""

    copies: Array
    size: Array
    total: Array
    #: Turns the log density of the positive totals into that of y.
    log_weights: float = 0.0

    @classmethod
    def of(cls, observed: Observations, as_sizes: bool, unit: float) -> Self:
        """Weights count in this `unit`. They multiply the size if `as_sizes`, or else the row."""
        weight, size, y = observed.weight, observed.sizes(), observed.values[:, 0].astype(float)
        if len(kept := np.flatnonzero(times(weight, size))) < len(y):
            weight, size, y = weight[kept], size[kept], y[kept]
        if unit != 1:
            weight = weight / unit
        if as_sizes:
            return cls(
                constant(1.0, len(y)), weight * size, weight * y, np.log(weight[y > 0]).sum()
            )
        return cls(weight, size, y)
