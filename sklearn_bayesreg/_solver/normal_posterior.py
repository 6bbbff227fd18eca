"""The posterior of several terms: normal on the link scale, reported in conjugate shape."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, cast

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
    #: Each key with correlated slopes: their blocks, and a root of their correlation matrix.
    correlated: Sequence[tuple[list[int], Array]] = ()
    #: The log marginal likelihood without `Fitted.log_base`, or what computes it when needed.
    evidence: float | Callable[[], float] = np.nan
    #: The dispersion that the priors' n0 are relative to.
    learned_with: float | None = None

    @property
    def covariances(self) -> list[Covariance]:
        if callable(self.uncertainty):
            self.uncertainty = self.uncertainty()
        return self.uncertainty

    @property
    def log_evidence(self) -> float:
        if callable(self.evidence):
            self.evidence = self.evidence()
        return self.evidence

    def __getstate__(self) -> dict[str, Any]:
        """Working these out lets go of the training rows."""
        return vars(self) | {"uncertainty": self.covariances, "evidence": self.log_evidence}

    def mean(self, rows: Design) -> Array:
        return self.mean_at(rows.apply(self.coefficients))

    def link(self, rows: Design) -> Array:
        return rows.apply(self.coefficients)

    def strength(self, rows: Design, mean: Array) -> Array:
        variance = self._variance(rows) + (0.0 if rows.unknown is None else rows.unknown)
        for _, loadings in self._unseen(rows):
            variance += loadings**2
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
        for (a, ours), (b, theirs) in zip(
            *(self._unseen(r, True) for r in (first, second)), strict=True
        ):
            variance += np.where((a == b)[:, None], (ours - theirs) ** 2, ours**2 + theirs**2)
        variance += sum(rows.unknown for rows in (first, second) if rows.unknown is not None)
        # Each channel's variance is that of its own class against the rest.
        a, b = (self.family.channel_link(self.mean(rows)) for rows in (first, second))
        return ndtr((a - b) / np.sqrt(np.maximum(variance, 1e-300)))

    def sample(self, rows: Design, n_samples: int, rng: np.random.Generator) -> Array:
        eta = rows.apply(self.coefficients)
        noise = np.stack([c.draw(rows, n_samples, rng) for c in self.covariances], axis=-1)
        for codes, loadings in self._unseen(rows):
            new, inverse = factorize(codes[codes < 0])
            draws = rng.standard_normal((len(new), *noise.shape[1:]))
            noise[codes < 0] += loadings[codes < 0, None] * draws[inverse]
        if rows.unknown is not None:
            noise += np.sqrt(rows.unknown)[:, None] * rng.standard_normal(noise.shape)
        own_share = self.family.own_share(self.mean_at(eta))
        return self.mean_at(eta + noise.swapaxes(0, 1) * np.sqrt(own_share))

    def _unseen(self, rows: Design, every: bool = False) -> Iterator[tuple[Array, Array]]:
        """Yield codes, and the rows' loadings on a standard normal draw for each unseen level."""
        groups = {at: ([at], np.ones((1, 1))) for at in range(len(rows.blocks))}
        for blocks, root in self.correlated:
            groups |= dict.fromkeys(blocks, ([], root[:0])) | {blocks[0]: (blocks, root)}
        for at, (blocks, root) in groups.items():
            if blocks and isinstance(key := rows.blocks[at], Grouped) and (every or key.has_unseen):
                spreads = [
                    cast(Grouped, rows.blocks[own]).weigh(
                        np.outer(key.codes < 0, np.sqrt(self.unseen_variance[own]))
                    )
                    for own in blocks
                ]
                yield from ((key.codes, own) for own in np.tensordot(root.T, spreads, 1))

    def _strength(self, mean: Array, link_variance: Array) -> Array:
        return 1 / np.maximum(link_variance * self.family.information(mean), 1e-300)

    def _variance(self, rows: Design, minus: Design | None = None) -> Array:
        return np.column_stack([c.row_variances(rows, minus) for c in self.covariances])
