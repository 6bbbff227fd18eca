"""What reports need to know of the training rows: averages over groups of them, and no row."""

from dataclasses import dataclass

import numpy as np

from .._typing import Array
from ..families._regression import RegressionFamily


@dataclass(frozen=True)
class Cells:
    """Groups of rows, each standing in for its members when their η all move alike."""

    #: Their shares of the data.
    weight: Array
    #: The link of each one's mean, with a column a channel.
    eta: Array
    #: How far that moves for a unit of η: under 1 where the link bends across its rows.
    response: Array

    def means(self, family: RegressionFamily, shift: Array, at: Array | slice) -> Array:
        """Return the means of some cells, with their rows' η moved by `shift`."""
        return family.inverse_link(self.eta[at] + self.response[at, None] * shift)

    def mean(self, family: RegressionFamily, shift: Array) -> Array:
        """Return the mean over all cells at one shift."""
        return self.weight @ self.means(family, shift, slice(None))

    def overall(self, family: RegressionFamily) -> tuple[Array, Array]:
        """Return `average` with no shift."""
        return self.average(family, np.zeros((1, self.eta.shape[1])))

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
    #: Any part of the term's effect that the background keeps, with a column a channel.
    kept: Array | None
    #: Each stratum's share in the background's average row, likewise.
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
    #: Likewise, those rows' variance over what it would be if each level's rows were all alike.
    unevenness: dict[int, Array]
