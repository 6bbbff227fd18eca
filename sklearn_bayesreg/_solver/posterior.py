"""What every fitted model can say about rows, whichever way it was solved."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Array
from ..families._regression import RegressionFamily
from .blocks import Design


@dataclass
class Posterior(ABC):
    """Rows come as a design: a block for each term, and then the intercept.

    Means and strengths have a row for each row asked about, and a column a channel.
    """

    family: RegressionFamily
    prior_mean: Array
    dispersion: float

    @abstractmethod
    def mean(self, rows: Design) -> Array:
        """Return the prediction."""

    def mean_at(self, eta: Array) -> Array:
        return self.family.interior(self.family.inverse_link(eta))

    def link(self, rows: Design) -> Array:
        """Return η."""
        return self.family.identify(self.family.link(self.family.interior(self.mean(rows))))

    @abstractmethod
    def strength(self, rows: Design, mean: Array) -> Array:
        """Return the strength of the conjugate distribution that describes each row's mean."""

    @abstractmethod
    def sample(self, rows: Design, n_samples: int, rng: np.random.Generator) -> Array:
        """Draw the rows' means jointly, with the samples on a new first axis."""

    @abstractmethod
    def prob_greater(self, first: Design, second: Design) -> Array:
        """Return, pair by pair, the probability that the first row's mean is the greater."""

    @abstractmethod
    def effects(self, block: int) -> Array:
        """Return a block's coefficients."""

    @abstractmethod
    def prior_weights(self, block: int) -> Array:
        """Return how far the prior, rather than the data, sets each of a block's coefficients."""

    @abstractmethod
    def baseline(self) -> Array:
        """Return η where no block has any effect."""

    @abstractmethod
    def penalty(self, block: int) -> float:
        """Return what a block pays for each unit of its n0."""


class RowForecast:
    """The posterior of some rows, each part computed on first use."""

    def __init__(self, posterior: Posterior, rows: Design) -> None:
        self.posterior, self.rows, self.dispersion = posterior, rows, posterior.dispersion

    @cached_property
    def mean(self) -> Array:
        return self.posterior.mean(self.rows)

    @cached_property
    def strength(self) -> Array:
        return self.posterior.strength(self.rows, self.mean)
