"""The posterior of several terms: normal on the link scale, reported in conjugate shape."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import ndtr
from sklearn.utils import gen_batches

from .._data.integers import factorize
from .._data.scaling import ScaledColumns, Scaling
from .._typing import Array, Matrix
from .covariance import Covariance
from .design import Blocks
from .learning import Learner
from .posterior import Posterior, Rows

#: A level's tie to another is kept if it carries this share of the level's variance.
_STRONG_TIE = 0.0031416


@dataclass
class Doubt:
    """One channel's coefficients as `loadings @ a + ties @ b + √own × c`, for normal a, b, c."""

    #: Of every coefficient but wide slopes.
    loadings: Array
    #: Among all levels, though only large keys' have any.
    ties: Matrix
    #: Of every coefficient.
    own: Array

    @classmethod
    def build(cls, covariance: Covariance, dispersion: float, extra_loadings: Array) -> Self:
        blocks = covariance.blocks
        own, end = np.zeros(blocks.size), blocks.intercept + 1
        own[: blocks.n_large], own[end:] = covariance.large_variance, covariance.wide_variance
        ties = None
        if covariance.factor is not None:
            ties = covariance.factor.copy()
            ties.data *= covariance.pivots[ties.indices] ** -0.5
            ties.data *= ties.data**2 > _STRONG_TIE * np.repeat(
                own[: blocks.n_large], np.diff(ties.indptr)
            )
            ties.eliminate_zeros()
            ties.resize((blocks.n_levels, blocks.n_levels))
            own[: blocks.n_levels] -= (ties**2).sum(1)
            ties *= np.sqrt(dispersion)
        loadings = np.hstack([covariance.loadings * np.sqrt(dispersion), extra_loadings[:end]])
        return cls(loadings, ties, np.maximum(own, 0) * dispersion)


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
    doubts: list[Doubt]
    #: Of an unseen level's effect: a row a key term.
    unseen_variance: Array
    prior_weights: Array
    term_penalties: Array

    @classmethod
    def build(cls, learner: Learner, n0: Array, scaling: Scaling | None) -> Self:
        objective, terms, family = learner.objective, learner.terms, learner.family
        point, blocks = objective.point, objective.design.blocks
        # Averaged over its posterior, the prior's variance 1 / n0 exceeds that at the mode.
        loosen = 1 + np.where(np.isinf(n0), 0, learner.log_n0_covariance.diagonal())
        objective.factorize(terms.spread(loosen, 1.0))
        variances = learner.variances()
        if not terms.learned.any():
            learner.update_dispersion(variances, profile=False)
        dispersion = learner.dispersion
        responses = np.zeros((len(n0), *variances.shape))
        for term, response in learner.responses.items():
            responses[term] = response
        values, vectors = np.linalg.eigh(learner.log_n0_covariance)
        root = (vectors * np.sqrt(np.maximum(values, 0)))[:, values > 1e-12]
        doubts = [
            Doubt.build(covariance, dispersion, responses[:, :, channel].T @ root)
            for channel, covariance in enumerate(objective.covariances)
        ]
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
            doubts=doubts,
            unseen_variance=unseen_variance[: len(blocks.keys)],
            prior_weights=1 - learner.credibilities(variances / terms.spread(loosen, 1.0)).mean(1),
            term_penalties=terms.sums(point.divergences()),
        )

    def intercept(self) -> Array:
        return self.baseline - self.scaling.centre @ self.slopes if self.scaling else self.baseline

    def penalties(self) -> Array:
        return self.term_penalties

    def mean(self, rows: Rows) -> Array:
        return self._mean(self._eta(rows))

    def strength(self, rows: Rows) -> Array:
        variance = self._variance(rows) + self._unseen(
            rows.levels, [level < 0 for level in rows.levels]
        )
        return self._strength(self.mean(rows), variance)

    def level_estimates(self, term: int) -> tuple[Array, Array, Array]:
        mean = self._mean(self.baseline + self.effects[term][:-1])
        levels = [np.full(len(mean), -1)] * len(self.effects)
        levels[term] = np.arange(len(mean))
        strength = self._strength(mean, self._variance(Rows(len(mean), levels)))
        return mean, strength, self.prior_weights[self.blocks.keys[term]]

    def slope_errors(self) -> Array:
        """Return the slopes' posterior standard deviations, in the user's units."""
        assert self.scaling is not None
        block = self.blocks.slopes
        variances = [
            doubt.own[block] + (0 if self.blocks.wide else np.square(doubt.loadings[block]).sum(1))
            for doubt in self.doubts
        ]
        errors = np.sqrt(np.column_stack(variances) * self._own_share(self.prior_mean))
        return errors * self.scaling.inverse_range[:, None]

    def prob_greater(self, first: Rows, second: Rows) -> Array:
        variance = self._variance(first, second)
        for a, b in (first, second), (second, first):
            apart = [(x < 0) & (x != y) for x, y in zip(a.levels, b.levels, strict=True)]
            variance += self._unseen(a.levels, apart)
        means = self.mean(first), self.mean(second)
        # Each channel's variance is that of its own class against the rest.
        a, b = (self.family.channel_link(mean) for mean in means)
        return ndtr((a - b) / np.sqrt(np.maximum(variance, 1e-300)))

    def sample(self, rows: Rows, n_samples: int, rng: np.random.Generator) -> Array:
        blocks, eta = self.blocks, self._eta(rows)
        keys, numeric = self._keys(rows), self._numeric(rows)
        noise = np.zeros((rows.n_rows, n_samples, len(self.doubts)))
        for channel, doubt in enumerate(self.doubts):
            parts = [self._loaded(doubt, keys, numeric, rows.n_rows, 1.0)]
            if keys is not None:
                parts.append(_scaled_columns(keys, doubt.own))
                parts += [] if doubt.ties is None else [keys @ doubt.ties]
            for part in parts:
                part = _used_columns(part) if sparse.issparse(part) else part
                noise[:, :, channel] += part @ rng.standard_normal((part.shape[1], n_samples))
            if numeric and blocks.wide:
                errors = np.sqrt(doubt.own[blocks.slopes, None])
                noise[:, :, channel] += numeric.apply(
                    errors * rng.standard_normal((numeric.width, n_samples))
                )
        for level, variance in zip(rows.levels, self.unseen_variance, strict=True):
            new, inverse = factorize(level[level < 0])
            draws = np.sqrt(variance) * rng.standard_normal((len(new), *noise.shape[1:]))
            noise[level < 0] += draws[inverse]
        return self._mean(eta + noise.swapaxes(0, 1) * np.sqrt(self._own_share(self._mean(eta))))

    def _own_share(self, mean: Array) -> Array | float:
        """A class's odds against the rest vary with its own η and theirs; this much is its own."""
        return 1 - mean if self.family.vector else 1.0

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

    def _keys(self, rows: Rows) -> Matrix:
        return self.blocks.one_hot(rows.levels, rows.n_rows) if rows.levels else None

    def _numeric(self, rows: Rows) -> ScaledColumns | None:
        if self.scaling is None or rows.numeric is None:
            return None
        return ScaledColumns(rows.numeric, self.scaling)

    def _loaded(
        self,
        doubt: Doubt,
        keys: Matrix,
        numeric: ScaledColumns | None,
        n_rows: int,
        intercept: float,
    ) -> Array:
        blocks = self.blocks
        result = np.tile(intercept * doubt.loadings[blocks.intercept], (n_rows, 1))
        if keys is not None:
            result += keys @ doubt.loadings[: blocks.n_levels]
        if numeric and not blocks.wide:
            result += numeric.apply(doubt.loadings[blocks.slopes])
        return result

    def _variance(self, rows: Rows, minus: Rows | None = None) -> Array:
        """Return the variance of η, or of its difference between two sets of rows."""
        blocks, result = self.blocks, np.zeros((rows.n_rows, len(self.doubts)))
        for batch in gen_batches(rows.n_rows, max(2**19 // self.doubts[0].loadings.shape[1], 256)):
            part = rows[batch]
            keys, numeric = self._keys(part), self._numeric(part)
            if minus is not None and keys is not None:
                keys = keys - self._keys(minus[batch])
            if minus is not None and self.scaling:
                uncentred = Scaling(np.zeros(len(self.slopes)), self.scaling.inverse_range)
                numeric = ScaledColumns(part.numeric - minus[batch].numeric, uncentred)
            for doubt, variance in zip(self.doubts, result[batch].T, strict=True):
                loaded = self._loaded(doubt, keys, numeric, part.n_rows, float(minus is None))
                variance += np.einsum("ij,ij->i", loaded, loaded)
                if keys is not None:
                    variance += abs(keys) @ doubt.own[: blocks.n_levels]
                    if doubt.ties is not None:
                        variance += ((keys @ doubt.ties) ** 2).sum(1)
                if numeric and blocks.wide:
                    variance += numeric.row_squares(doubt.own[blocks.slopes])
        return result


def _scaled_columns(keys: Matrix, variances: Array) -> Matrix:
    parts = keys.data * np.sqrt(variances[keys.indices]), keys.indices, keys.indptr
    return sparse.csr_array(parts, keys.shape)


def _used_columns(matrix: Matrix) -> Matrix:
    """Drop empty columns, so that a draw costs what the rows touch and not what the model holds."""
    used, indices = factorize(matrix.indices)
    return sparse.csr_array((matrix.data, indices, matrix.indptr), (matrix.shape[0], len(used)))
