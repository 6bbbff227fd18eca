"""The posterior of several terms: normal on the link scale, reported in conjugate shape."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import ndtr

from .._input.integers import factorize
from .._typing import Array
from .blocks import Design, Grouped
from .covariance import Covariance
from .posterior import Posterior


@dataclass
class NormalPosterior(Posterior):
    #: Where each block's coefficients lie. The last block is the intercept.
    slices: list[slice]
    coefficients: Array
    #: How far the data, rather than the prior, set each coefficient.
    credibility: Array
    #: One a channel, or what computes them when they are first needed.
    uncertainty: list[Covariance] | Callable[[], list[Covariance]]
    #: Of an unseen level's effect: a row a block.
    unseen_variance: Array
    #: One a block.
    penalties: Array
    free_intercept: bool
    #: The prior's precision for each coefficient: behind the estimates, and behind the covariances,
    #: which allow for doubt about a learned prior. Files of version 1 lack them.
    precisions: tuple[Array, Array] | None = None

    @property
    def covariances(self) -> list[Covariance]:
        if callable(self.uncertainty):
            self.uncertainty = self.uncertainty()
        return self.uncertainty

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"uncertainty": self.covariances}  # lets go of the training rows

    def mean(self, rows: Design) -> Array:
        return self._mean(rows.apply(self.coefficients))

    def link(self, rows: Design) -> Array:
        return rows.apply(self.coefficients)

    def strength(self, rows: Design, mean: Array) -> Array:
        variance = self._variance(rows) + (0.0 if rows.unknown is None else rows.unknown)
        for codes, unseen_variance in self._keys(rows):
            variance[codes < 0] += unseen_variance
        return self._strength(mean, variance)

    def effects(self, block: int) -> Array:
        return self.coefficients[self.slices[block]]

    def prior_weights(self, block: int) -> Array:
        return 1 - self.credibility[self.slices[block]]

    def baseline(self) -> Array:
        return self.coefficients[-1]

    def penalty(self, block: int) -> float:
        return float(self.penalties[block])

    def link_errors(self, rows: Design) -> Array:
        """Return the standard deviation of each row's η."""
        return np.sqrt(self._variance(rows) * self.family.own_share(self.prior_mean))

    def variances(self, block: int) -> Array:
        """Return the variances of a block's coefficients."""
        at = self.slices[block]
        variances = np.column_stack([covariance.variances[at] for covariance in self.covariances])
        return variances * self.family.own_share(self.prior_mean)

    def prob_greater(self, first: Design, second: Design) -> Array:
        variance = self._variance(first, second)
        for (a, unseen_variance), (b, _) in zip(self._keys(first), self._keys(second), strict=True):
            variance += np.outer((a != b) * np.add(a < 0, b < 0, dtype=float), unseen_variance)
        variance += sum(rows.unknown for rows in (first, second) if rows.unknown is not None)
        # Each channel's variance is that of its own class against the rest.
        a, b = (self.family.channel_link(self.mean(rows)) for rows in (first, second))
        return ndtr((a - b) / np.sqrt(np.maximum(variance, 1e-300)))

    def sample(self, rows: Design, n_samples: int, rng: np.random.Generator) -> Array:
        eta = rows.apply(self.coefficients)
        noise = np.stack([c.draw(rows, n_samples, rng) for c in self.covariances], axis=-1)
        for codes, variance in self._keys(rows):
            new, inverse = factorize(codes[codes < 0])
            draws = np.sqrt(variance) * rng.standard_normal((len(new), *noise.shape[1:]))
            noise[codes < 0] += draws[inverse]
        if rows.unknown is not None:
            noise += np.sqrt(rows.unknown)[:, None] * rng.standard_normal(noise.shape)
        own_share = self.family.own_share(self._mean(eta))
        return self._mean(eta + noise.swapaxes(0, 1) * np.sqrt(own_share))

    def _keys(self, rows: Design) -> Iterator[tuple[Array, Array]]:
        for block, variance in zip(rows.blocks, self.unseen_variance, strict=True):
            if isinstance(block, Grouped):
                yield block.codes, variance

    def _mean(self, eta: Array) -> Array:
        return self.family.interior(self.family.inverse_link(eta))

    def _strength(self, mean: Array, link_variance: Array) -> Array:
        return 1 / np.maximum(link_variance * self.family.information(mean), 1e-300)

    def _variance(self, rows: Design, minus: Design | None = None) -> Array:
        return np.column_stack([c.row_variances(rows, minus) for c in self.covariances])
