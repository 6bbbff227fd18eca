"""What every fitted model can say about rows, whichever way it was solved."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._input.integers import factorize
from .._input.levels import Levels
from .._input.totals import Totals
from .._typing import Array, Matrix
from ..families._regression import RegressionFamily


@dataclass(frozen=True)
class Rows:
    """Rows to predict: a level of each key term, negative if unseen, and the numeric block."""

    n_rows: int
    levels: list[Array]
    numeric: Matrix = None

    def __getitem__(self, rows: Array | slice) -> "Rows":
        levels = [level[rows] for level in self.levels]
        numeric = None if self.numeric is None else self.numeric[rows]
        n_rows = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        return Rows(n_rows, levels, numeric)

    def distinct(self) -> tuple["Rows", Array]:
        """Return one row for each combination of levels, and each row's position among them."""
        if self.numeric is not None or not self.levels:
            return self, np.arange(self.n_rows)
        used, codes = zip(*map(factorize, self.levels), strict=True)
        combinations, inverse = Levels.learn(codes, list(map(len, used)))
        levels = [seen[at] for seen, at in zip(used, combinations.components(), strict=True)]
        return Rows(len(combinations), levels), inverse


@dataclass
class Posterior(ABC):
    """Means and strengths have a row for each row asked about, and a column a channel."""

    family: RegressionFamily
    #: One a term.
    n0: Array
    prior_mean: Array
    dispersion: float

    @abstractmethod
    def mean(self, rows: Rows) -> Array:
        """Return the prediction."""

    @abstractmethod
    def strength(self, rows: Rows, mean: Array) -> Array:
        """Return the strength of the conjugate distribution that describes each row's mean."""

    @abstractmethod
    def sample(self, rows: Rows, n_samples: int, rng: np.random.Generator) -> Array:
        """Draw the rows' means jointly, with the samples on a new first axis."""

    @abstractmethod
    def prob_greater(self, first: Rows, second: Rows) -> Array:
        """Return, pair by pair, the probability that the first row's mean is the greater."""

    @abstractmethod
    def level_estimates(self, term: int, by_level: Sequence[Totals]) -> tuple[Array, Array, Array]:
        """Return the mean, strength and weight of the prior for each level of a key term."""

    @abstractmethod
    def own_mean(self, term: int, level: int) -> Array:
        """Return the prior mean moved by one level's effect: the value that its prior acts on."""

    @abstractmethod
    def intercept(self) -> Array:
        """Return η where keys are unseen and numeric columns are zero."""

    @abstractmethod
    def penalties(self) -> Array:
        """Return what each term pays for each unit of its n0."""


class RowForecast:
    """The posterior of some rows, each part computed on first use."""

    def __init__(self, posterior: Posterior, rows: Rows) -> None:
        self.posterior, self.rows, self.dispersion = posterior, rows, posterior.dispersion

    @cached_property
    def mean(self) -> Array:
        return self.posterior.mean(self.rows)

    @cached_property
    def strength(self) -> Array:
        return self.posterior.strength(self.rows, self.mean)
