"""A key and its random slopes, under one covariance.

The solver's priors are diagonal, so it works along the covariance's eigenvectors.
"""

from collections.abc import Sequence
from functools import partial
from typing import cast

import numpy as np

from .._typing import Array
from .blocks import Grouped
from .components import Component, Measures
from .criterion import Hyperprior
from .effects import Correlated, Effects
from .fixed_point import MAX_STEP
from .newton import Newton
from .prior import Pooled, Prior


class Rotation:
    def __init__(self, newton: Newton, blocks: list[int], shared: Correlated) -> None:
        self.newton, self.blocks, self.shared = newton, blocks, shared
        self.members, ones = newton.design.positions(blocks), np.ones(newton.design.n_rows)
        self.n_levels = len(self.members) // len(blocks)
        self._values = np.array(
            [cast(Grouped, newton.design.blocks[b]).weigh(ones) for b in blocks]
        )
        self.axes, self.variances = np.eye(len(blocks)), np.ones(len(blocks))

    @classmethod
    def find(cls, newton: Newton, effects: Sequence[Effects]) -> list["Rotation"]:
        groups: dict[Correlated, list[int]] = {}
        for at, own in enumerate(effects):
            if own.correlated is not None:
                groups.setdefault(own.correlated, []).append(at)
        return [cls(newton, blocks, shared) for shared, blocks in groups.items()]

    def align(self, covariance: Array) -> Array:
        """Turn the solver's blocks to this covariance's axes, and return their coefficients' n0."""
        variances, axes = np.linalg.eigh(covariance)
        variances, axes = np.maximum(variances[::-1], 1e-15 * variances[-1] + 1e-300), axes[:, ::-1]
        axes = axes * np.where((axes * self.axes).sum(0) < 0, -1, 1)  # keeps warm starts useful
        self.newton.rotate(self.blocks, axes.T @ self._values, axes.T @ self.axes)
        self.axes, self.variances, self.shared.covariance = axes, variances, covariance
        return np.repeat(1 / variances, self.n_levels)

    def marginal(self, values: Array) -> Array:
        """Average a value for each axis and level into one for each term, by their variances."""
        shares = self.axes**2 * self.variances
        return (shares / shares.sum(1)[:, None] @ values.reshape(len(shares), -1)).ravel()


class CovarianceStrength(Component):
    """The state is each term's log n0, and then the correlations on a scale without bounds.

    Each eigenvalue has a key's hyperprior, so that no direction is favoured.
    """

    def __init__(self, rotation: Rotation, prior: Prior, pooled: Pooled) -> None:
        self.rotation, n_levels = rotation, rotation.n_levels
        size, trust = pooled.size / n_levels + pooled.weak, pooled.informative and n_levels > 1
        hyperprior = Hyperprior(prior, size, pooled.weak, max(n_levels - 2, 0), float(trust))
        batches = np.split(rotation.members, len(rotation.blocks))
        super().__init__(batches, hyperprior, pooled, n_levels)
        self._below, self._entries = (np.tril_indices(self.n_batches, k) for k in (-1, 0))
        self._changes = np.zeros((len(self._entries[0]), self.n_batches, self.n_batches))
        for change, row, column in zip(self._changes, *self._entries, strict=True):
            change[row, column] = change[column, row] = 1

    def start(self, dispersion: float) -> Array:
        if (earlier := self.rotation.shared.covariance) is not None:
            return self._state(earlier)
        return self._state(np.eye(self.n_batches) * 2 / self.hyperprior.centre)

    def n0(self, state: Array) -> Array:
        root = np.eye(self.n_batches)
        root[self._below] = np.sinh(state[self.n_batches :])
        root *= (np.exp(-state[: self.n_batches] / 2) / np.linalg.norm(root, axis=1))[:, None]
        return self.rotation.align(root @ root.T)

    def shared_n0(self, state: Array, most: float) -> Array:
        return np.exp(state[: self.n_batches])

    def step(self, state: Array, fit: Measures, worth: float) -> tuple[Array, Array]:
        """Fisher scoring in the covariance relative to the present one, through its root."""
        rotation, (rows, columns) = self.rotation, self._entries
        evidence, information = self._likelihood(fit)
        pull, curvature = self.hyperprior.posterior(0.0, 0.0, 1 / rotation.variances, worth)
        slope = self.hyperprior.trust * evidence - np.diag(pull)
        self.log_n0_variance = self.hyperprior.log_n0_variance(
            information.diagonal()[rows == columns] + curvature
        )
        root = rotation.axes * np.sqrt(rotation.variances)
        rotation.shared.errors = partial(_errors, root, self._changes, evidence, information)
        # Where a variance wants to fall to zero, that pull is also its curvature.
        own = np.sqrt(curvature[rows] * curvature[columns]) + np.maximum(-slope[rows, rows], 0)
        information = self.hyperprior.trust * information + np.diag(own * (1 + (rows != columns)))
        slope = np.einsum("pab,ab->p", self._changes, slope)
        change = _inverse(information) @ slope
        if slope @ change < 1e-3 and not fit.newton.family.quadratic:
            change[:] = 0  # fits are too rough to place a variance that hardly matters
        factor = np.zeros(root.shape)
        factor[rows, columns] = change
        np.fill_diagonal(
            factor, np.clip(1 + factor.diagonal(), *np.exp([-MAX_STEP, MAX_STEP])) ** 0.5
        )
        step = self._state(root @ factor @ (root @ factor).T) - state
        return step * (slope @ change) / (step @ step + 1e-300), step

    def _likelihood(self, fit: Measures) -> tuple[Array, Array]:
        """Return the slope in the relative covariance, and the information about its entries."""
        newton, n, blocks = fit.newton, self.n_batches, self.rotation.blocks
        each = np.array([factor.level_credibility(blocks) for factor in fit.factors]).mean(0)
        spread = np.sqrt(self.rotation.variances)[:, None]
        pulls = newton.prior_gradient()[self.members].reshape(n, -1) * spread
        effects = (newton.coefficients + fit.skew)[self.members].reshape(n, -1) / spread
        paid = pulls @ effects.T / fit.dispersion
        products = (each.reshape(n * n, -1) @ each.reshape(n * n, -1).T).reshape(n, n, n, n)
        information = np.einsum("pbc,qda,abcd->pq", self._changes, self._changes, products)
        df = fit.free * each.sum(-1)
        shared = np.einsum("pab,ab->p", self._changes, df) / 2
        information = fit.free * information / 2 - np.outer(shared, shared) / fit.noise_information
        return ((paid + paid.T) / 2 - df) / 2, information

    def _state(self, covariance: Array) -> Array:
        """A variance stops where no level's data could show it, or rounding would."""
        variances, axes = np.linalg.eigh(covariance)
        least = 1e-7 / self.hyperprior.size + 1e-9 * variances[-1]
        covariance = axes * np.maximum(variances, least) @ axes.T
        root = np.linalg.cholesky(covariance)
        ratios = (root / root.diagonal()[:, None])[self._below]
        return np.concatenate([-np.log(covariance.diagonal()), np.arcsinh(ratios)])


def _errors(
    root: Array, changes: Array, evidence: Array, information: Array
) -> tuple[Array, Array]:
    entries, inverse = root @ changes @ root.T, _inverse(information)
    scores = inverse @ np.einsum("pab,ab->p", changes, evidence)
    return np.einsum("pab,pq,qcd->abcd", entries, inverse, entries), np.tensordot(
        scores, entries, 1
    )


def _inverse(information: Array) -> Array:
    scale = np.sqrt(information.diagonal() + 1e-150)
    scale = scale * scale[:, None]
    return np.linalg.inv(information / scale + 1e-9 * np.eye(len(scale))) / scale
