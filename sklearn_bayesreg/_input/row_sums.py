"""What the likelihood needs of the rows themselves, beyond each group's totals."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any, Self

import numpy as np
from scipy.special import gammaln

from .._typing import Array
from ..families import NegativeBinomial, Poisson
from ..families._power import PowerFamily
from ..families._regression import RegressionFamily
from .targets import Observations
from .totals import constant, is_constant, times


@dataclass(frozen=True)
class Outcomes:
    """Rows as the likelihood counts them: so many copies of a total over a size."""

    copies: Array
    size: Array
    total: Array

    @classmethod
    def of(cls, observed: Observations, as_sizes: bool, unit: float) -> Self:
        """Weights count in this `unit`. They multiply the size if `as_sizes`, or else the row."""
        weight, size, y = observed.weight, observed.sizes(), observed.values[:, 0].astype(float)
        if len(kept := np.flatnonzero(times(weight, size))) < len(y):
            weight, size, y = weight[kept], size[kept], y[kept]
        if unit != 1:
            weight = weight / unit
        if as_sizes:
            return cls(constant(1.0, len(y)), weight * size, weight * y)
        return cls(weight, size, y)


@dataclass(frozen=True)
class RowSums:
    """Sums over all the rows, weighted as the totals are. NaN where they cannot be had."""

    #: Of `log h`, for labels and counts.
    log_base: float = np.nan
    #: For amounts, of `size × rate ** (2 − power)`; at a power of 2, of `size × log rate`.
    moment: float = np.nan
    #: Of each row's size squared, and of the log of its weight if that is a precision.
    squared_sizes: float = np.nan
    log_weights: float = np.nan

    def __add__(self, other: Self) -> Self:
        return type(self)(*np.add(astuple(self), astuple(other)).tolist())

    def scaled(self, factor: float) -> Self:
        return type(self)(*np.multiply(astuple(self), factor).tolist())
