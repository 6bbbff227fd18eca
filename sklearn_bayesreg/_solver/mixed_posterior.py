"""The posterior of several terms: normal on the link scale, reported in conjugate shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy.special import ndtr

from .._input.integers import factorize
from .._input.scaled_columns import ScaledColumns
from .._input.scaling import Scaling
from .._input.totals import Totals
from .._typing import Array
from .design import Blocks, Design
from .doubt import Doubt
from .learning import Learner
from .leverage import wide_scale
from .posterior import Posterior, Rows


@dataclass
class MixedPosterior(Posterior):
    blocks: Blocks
    scaling: Scaling | None
    #: η where keys are unseen and numeric columns are at their centres.
    baseline: Array
    #: For each key term, its levels' effects and then a row of zeros for unseen keys.
    effects: list[Array]
    #: In the user's units.
    slopes: Array
    #: For each key term, the terms that it is nested in, with each level's level there.
    parents: list[dict[int, Array]]
    doubts: list[Doubt]
    #: Of an unseen level's effect: a row a key term.
    unseen_variance: Array
    prior_weights: Array
    term_penalties: Array
    #: Whether any prior stayed behind when the intercept strayed.
    free_intercept: bool

    @classmethod
    def build(
        cls, learner: Learner, n0: Array, scaling: Scaling | None, parents: list[dict[int, Array]]
    ) -> Self:
        objective, terms, family = learner.objective, learner.terms, learner.family
        point, blocks = objective.point, objective.design.blocks
        # Averaged over its posterior, the prior's variance 1 / n0 exceeds that at the mode.
        loosen = 1 + np.where(np.isinf(n0), 0, learner.log_n0_covariance.diagonal())
        objective.factorize(terms.spread(loosen, 1.0))
        variances = learner.variances()
        learner.update_dispersion(variances, profile=learner.prior.ml and bool(terms.learned.any()))
        dispersion = learner.dispersion
        point.free_rows()
        responses = np.zeros((len(n0), *variances.shape))
        for term, response in learner.responses.items():
            responses[term] = response
        values, vectors = np.linalg.eigh(learner.log_n0_covariance)
        root = (vectors * np.sqrt(np.maximum(values, 0)))[:, values > 1e-12]
        doubts = [Doubt.build(covariance, dispersion) for covariance in objective.covariances]
        for channel, doubt in enumerate(doubts):
            moves = responses[:, : blocks.intercept + 1, channel].T @ root
            doubt.loadings = np.hstack([doubt.loadings, moves])
            if blocks.wide:
                doubt.wide_scale = wide_scale(objective, channel)
        if not objective.design.has_intercept:
            for doubt in doubts:
                doubt.loadings[blocks.intercept] = 0

        coefficients = family.identify(point.coefficients) * terms.spread(np.isfinite(n0), True)
        unseen = np.where(n0 > 0, terms.n0 / loosen, family.weak_strength(point.prior_mean))
        unseen_variance = dispersion / np.outer(unseen, family.variance(point.prior_mean))
        if family.quadratic:
            unseen_variance[n0 == 0] = max(learner.pooled.variance - dispersion, 0) / max(
                (n0 == 0).sum(), 1
            )
        origin, fixed = objective.totals.origin, learner.prior.mean
        return cls(
            family=family,
            n0=n0,
            prior_mean=family.interior(point.prior_mean + origin) if fixed is None else fixed,
            dispersion=dispersion,
            blocks=blocks,
            scaling=scaling,
            baseline=point.anchor + origin + coefficients[blocks.intercept],
            effects=[np.pad(coefficients[block], [(0, 1), (0, 0)]) for block in blocks.keys],
            slopes=coefficients[blocks.slopes] * (scaling.inverse_range[:, None] if scaling else 0),
            parents=parents,
            doubts=doubts,
            unseen_variance=unseen_variance[: len(blocks.keys)],
            prior_weights=(1 - learner.credibilities(variances).mean(1))
            * terms.spread(n0 > 0, 1)[:, 0],
            term_penalties=terms.sums(point.divergences()),
            free_intercept=not point.tied,
        )

    def intercept(self) -> Array:
        return self.baseline - self.scaling.centre @ self.slopes if self.scaling else self.baseline

    def penalties(self) -> Array:
        return self.term_penalties

    def mean(self, rows: Rows) -> Array:
        return self._mean(self._eta(rows))

    def strength(self, rows: Rows, mean: Array) -> Array:
        variance = self._variance(rows) + self._unseen(
            rows.levels, [level < 0 for level in rows.levels]
        )
        return self._strength(mean, variance)

    def level_estimates(self, term: int, by_level: Sequence[Totals]) -> tuple[Array, Array, Array]:
        blocks, n_levels = self.blocks, len(by_level[term])
        own = {term: np.arange(n_levels)} | self.parents[term]
        rows = Rows(n_levels, [own.get(at, np.full(n_levels, -1)) for at in range(len(by_level))])
        mean = self._mean(self.baseline + sum(self.effects[at][own[at]] for at in own))
        # The data fix the intercept only together with the other keys' average effect. Counting
        # doubt about that split would widen every level alike and hide their differences.
        shares = np.zeros(blocks.intercept + 1)
        for at, (block, totals) in enumerate(zip(blocks.keys, by_level, strict=True)):
            shares[block] = 0 if at in own else totals.size / totals.size.sum()
        design, variances = self._design(rows), []
        for doubt in self.doubts:
            loadings = doubt.loadings.copy()
            loadings[blocks.intercept] += shares @ loadings
            variances.append(replace(doubt, loadings=loadings).row_variances(design))
        strength = self._strength(mean, np.column_stack(variances))
        return mean, strength, self.prior_weights[blocks.keys[term]]

    def own_mean(self, term: int, level: int) -> Array:
        return self._mean(self.family.natural(self.prior_mean) + self.effects[term][level])

    def slope_errors(self) -> Array:
        """Return the slopes' posterior standard deviations, in the user's units."""
        assert self.scaling is not None
        variances = np.column_stack([doubt.slope_variances(self.blocks) for doubt in self.doubts])
        errors = np.sqrt(variances * self.family.own_share(self.prior_mean))
        return errors * self.scaling.inverse_range[:, None]

    def prob_greater(self, first: Rows, second: Rows) -> Array:
        variance = self._variance(first, second)
        for own, other in (first, second), (second, first):
            apart = [(x < 0) & (x != y) for x, y in zip(own.levels, other.levels, strict=True)]
            variance += self._unseen(own.levels, apart)
        means = self.mean(first), self.mean(second)
        # Each channel's variance is that of its own class against the rest.
        a, b = (self.family.channel_link(mean) for mean in means)
        return ndtr((a - b) / np.sqrt(np.maximum(variance, 1e-300)))

    def sample(self, rows: Rows, n_samples: int, rng: np.random.Generator) -> Array:
        design, eta = self._design(rows), self._eta(rows)
        noise = np.stack([doubt.draw(design, n_samples, rng) for doubt in self.doubts], axis=-1)
        for level, variance in zip(rows.levels, self.unseen_variance, strict=True):
            new, inverse = factorize(level[level < 0])
            draws = np.sqrt(variance) * rng.standard_normal((len(new), *noise.shape[1:]))
            noise[level < 0] += draws[inverse]
        return self._mean(
            eta + noise.swapaxes(0, 1) * np.sqrt(self.family.own_share(self._mean(eta)))
        )

    def _eta(self, rows: Rows) -> Array:
        if self.scaling:
            eta = rows.numeric @ self.slopes
            eta += self.intercept()
        else:
            eta = np.tile(self.baseline, (rows.n_rows, 1))
        for level, effect in zip(rows.levels, self.effects, strict=True):
            eta += effect.take(np.maximum(level, -1), axis=0)
        return eta

    def _mean(self, eta: Array) -> Array:
        return self.family.interior(self.family.inverse_link(eta))

    def _strength(self, mean: Array, link_variance: Array) -> Array:
        return 1 / np.maximum(link_variance * self.family.variance(mean), 1e-300)

    def _unseen(self, levels: list[Array], unseen: list[Array]) -> Array | float:
        return np.column_stack(unseen) @ self.unseen_variance if levels else 0.0

    def _design(self, rows: Rows, minus: Rows | None = None) -> Design:
        """Return the rows' model matrix, or its difference from another's."""
        keys, X, scaling = self.blocks.one_hot(rows.levels, rows.n_rows), rows.numeric, self.scaling
        if minus is not None and keys is not None:
            keys = keys - self.blocks.one_hot(minus.levels, minus.n_rows)
        if minus is not None and scaling:
            X, scaling = X - minus.numeric, Scaling(0 * scaling.centre, scaling.inverse_range)
        numeric = ScaledColumns(X, scaling) if scaling and X is not None else None
        return Design(self.blocks, rows.n_rows, keys, numeric, has_intercept=minus is None)

    def _variance(self, rows: Rows, minus: Rows | None = None) -> Array:
        design = self._design(rows, minus)
        return np.column_stack([doubt.row_variances(design) for doubt in self.doubts])
