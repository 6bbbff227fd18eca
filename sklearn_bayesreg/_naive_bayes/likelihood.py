"""What every kind of column group offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy import sparse

from .._input.patterns import with_data
from .._typing import Array, Matrix
from ..families import Family
from ..regularizer import posterior_mean
from .search import best_n0
from .totals import ColumnTotals
from .values import Values, row_chunks

#: Log-likelihoods with a row a class and a column a row of data, up to a constant in each column.
Scorer: TypeAlias = Callable[[Values], Array]
#: The same for fixed training rows, each left out of its own class, as a function of n0.
HeldOutScorer: TypeAlias = Callable[[float], Array]
TINY = 1e-100


@dataclass(frozen=True)
class ColumnPrior:
    """What is given about a column group's prior. None stands for "learn it"."""

    n0: float | None = None
    #: One number or one a column. Equal shares are a single 1.
    mean: Array | None = None
    variance: Array | None = None
    #: Learn n0 by plain marginal likelihood.
    ml: bool = False


class Columns(ABC):
    """A column group's statistics under a prior mean. By default that is the classes' pool."""

    #: The raw θ of each class, and the prior's.
    raw: Array
    prior_mean: Array
    #: The columns that can tell classes apart. The others were constant in training.
    varied: Array
    #: Gaussian values are clipped to this many standard deviations beyond the classes' means.
    reach = np.inf
    #: The share of each class's Gaussian variance that is replaced by the classes' average.
    pooling = 0.0

    def __init__(self, family: Family, totals: ColumnTotals, prior: ColumnPrior) -> None:
        self.family, self.totals, self.prior = family, totals, prior
        self.size = totals.size

    @property
    def centre(self) -> float:
        """The n0 at which a typical class is shrunk about halfway."""
        return float(self.size.mean()) + 1

    def posterior(self, n0: float) -> Array:
        """Return each class's θ: Theorem 2."""
        return posterior_mean(self.family, self.prior_mean, n0, self.raw, self.size)

    def means(self, theta: Array) -> Array:
        """Return a copy of the means in θ."""
        return np.array(theta[..., 0] if self.family.has_variance else theta)

    @abstractmethod
    def scorer(self, n0: float) -> Scorer:
        """Return the function that scores new rows."""

    @abstractmethod
    def held_out(self, values: Values, codes: Array, removed: Array) -> HeldOutScorer:
        """Prepare to score training rows with `removed` of their weight out of their class."""

    @abstractmethod
    def log_density(self, n0: float, values: Values) -> Array:
        """Return each row's log-likelihood in the first class, without the base measure."""

    def softened(
        self, values: Values, codes: Array, removed: Array, loss: Callable[[Array], float]
    ) -> "Columns":
        """Return the variant whose held-out scores have the least `loss`."""
        return self

    def interior(self, theta: Array) -> Array:
        """Move θ off the edge of the domain, where n0 = 0 may put it."""
        low, high = self.family.bounds
        return np.clip(theta, np.nextafter(low + TINY, high), np.nextafter(high - TINY, low))

    def evidence(self, n0: float) -> float:
        """Return the log marginal likelihood, up to a constant."""
        normalizer = self.family.log_normalizer
        after = normalizer(self.size + n0, self.interior(self.posterior(n0)))
        before = normalizer(n0, self.interior(self.prior_mean))
        return float((after - before).sum(0) @ self.varied)

    def likeliest_n0(self) -> float:
        """Learn n0 from the statistics alone."""
        if not self.varied.any():
            return 1.0
        return best_n0(lambda n0: -self.evidence(n0), self.centre, self.centre / 10, self.prior.ml)


def product(weights: Array, data: Matrix) -> Array:
    """Return `weights @ data.T` less its first row, which saves a class's work."""
    contrast = weights[1:] - weights[0]
    result = np.zeros((len(weights), data.shape[0]))
    if sparse.issparse(data):
        result[1:] = (data @ contrast.T).T
    else:
        for rows in row_chunks(data):
            result[1:, rows] = contrast @ data[rows].astype(float, copy=False).T
    return result


class Entries:
    """The stored cells of CSR rows, each beside its class's total without that row."""

    def __init__(
        self, data: Matrix, totals: ColumnTotals, codes: Array, removed: Array, pooled: bool
    ) -> None:
        lengths = np.diff(data.indptr)
        self.rows = np.repeat(np.arange(len(codes)), lengths)
        self.columns = data.indices.astype(np.intp)
        self.cells = np.repeat(codes * data.shape[1], lengths) + self.columns
        self.removed = np.repeat(removed, lengths)
        own = self.removed * data.data
        total = totals.total.take(self.cells)
        self.rest = total - own
        self.rest[np.abs(self.rest) <= 1e-11 * np.abs(total)] = 0
        stored = data.data
        if pooled:  # a column that only this row has would be unseen without it
            everyone = totals.total.sum(0).take(self.columns)
            stored = stored * (np.abs(everyone - own) > 1e-11 * np.abs(everyone))
        self.data = with_data(data, stored)
        parts = stored, np.arange(len(stored), dtype=data.indptr.dtype), data.indptr
        #: Its product with a number for each entry gives each row's sum of value × number.
        self.by_row = sparse.csr_array(parts, shape=(len(codes), len(stored)))
