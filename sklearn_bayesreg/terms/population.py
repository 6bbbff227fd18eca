"""What reports need to know of the training rows: averages over groups of them, and no row."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from .._input.totals import sum_by, times
from .._typing import Array
from ..families._regression import RegressionFamily, row_sums


@dataclass(frozen=True)
class Cells:
    """Groups of rows, each standing in for its members when their η all move alike."""

    #: Their shares of the data.
    weight: Array
    #: The link of each one's mean, with a column a channel.
    eta: Array
    #: How far that moves for a unit of η: under 1 where the link bends across its rows.
    response: Array

    @classmethod
    def of(cls, family: RegressionFamily, mean: Array, size: Array, codes: Array) -> Self:
        """Group rows of these means and sizes. Empty groups are left out."""
        weight = sum_by(codes, size, n_cells := codes.max() + 1)
        used = weight > 0
        weight, totals = weight[used], sum_by(codes, times(size, mean), n_cells)[used]
        pooled, response = family.interior(totals / weight[:, None]), np.ones(len(weight))
        if family.has_trials:
            spread = sum_by(codes, times(size, row_sums(family.variance(mean))), n_cells)[used]
            response = np.minimum(spread / weight / row_sums(family.variance(pooled)), 1)
        return cls(weight / weight.sum(), family.link(pooled), response)

    def means(self, family: RegressionFamily, shift: Array, at: Array | slice) -> Array:
        """Return the means of some cells, with their rows' η moved by `shift`."""
        return family.inverse_link(self.eta[at] + self.response[at, None] * shift)

    def average(self, family: RegressionFamily, shift: Array) -> tuple[Array, Array]:
        """Return the mean over all cells for each row of `shift`, and its derivative in η."""
        mean, slope = np.zeros((2, *shift.shape))
        for at, (weight, response) in enumerate(zip(self.weight, self.response, strict=True)):
            own = self.means(family, shift, slice(at, at + 1))
            mean += weight * own
            slope += weight * response * family.mean_slope(own)
        return mean, slope


@dataclass(frozen=True)
class Strata:
    """The rows by their values in a term's other columns, which are binned if they are numbers."""

    #: Each stratum's value, by column. A joint key needs none: its levels say.
    values: dict[int, Array]
    cells: Cells
    #: The part of the term's effect that the background keeps, and each stratum's share in the
    #: background's average row. Both have a column a channel.
    kept: Array
    share: Array


@dataclass(frozen=True)
class Background:
    """The rows, with the effects of some columns replaced by one constant."""

    constant: Array
    cells: Cells
    #: The rows' part of the model matrix, averaged by `mean_slope`; None for the population's.
    row: Array | None
    #: By the position of each term that reads other columns too.
    strata: dict[int, Strata]


@dataclass(frozen=True)
class Population:
    """The rows as they were fitted."""

    cells: Cells
    #: Their part of the model matrix, averaged by `mean_slope`, with a column a channel.
    row: Array
    #: Their total size, in the posterior's units.
    size: float
    #: By the positions of the columns. A column with only a small slope needs none.
    backgrounds: dict[tuple[int, ...], Background]
    #: By a key's position among the terms: the mean of an average level on each level's rows.
    expected: dict[int, Array]
