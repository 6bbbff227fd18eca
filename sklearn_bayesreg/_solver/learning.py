"""Learning each term's n0 and the dispersion when there are several terms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.optimize import lsq_linear

from .._input.totals import times
from .._typing import Array
from ..families._regression import row_sums
from .dispersion import allow_for_small_levels, chi_square
from .leverage import row_variances
from .objective import Objective
from .prior import MAX_LOG_N0_VARIANCE, Pooled, Prior, evidence_slope

MAX_ROUNDS = 100
#: At this many times a typical level's data, plain marginal likelihood has reached infinity.
_CEILING = 1e5
#: The furthest that log n0 moves in one round.
_MAX_STEP = 2.5


@dataclass
class Terms:
    """The terms being fitted, in the order of their n0."""

    #: The term of each coefficient. A free or fixed intercept belongs to none: -1.
    owner: Array
    n0: Array
    learned: Array
    #: The data behind a typical coefficient, plus a weak prior's worth.
    centre: Array
    #: The least n0 to learn.
    floor: Array
    #: Coefficients that can say something about their term's n0.
    informative: Array
    #: Whether rows repeat enough to tell overdispersion from differences between levels.
    replicated: bool

    def spread(self, values: Array, intercept: float) -> Array:
        """Return a column with each coefficient's term's value."""
        return np.append(values, intercept)[self.owner, None]

    def sums(self, values: Array) -> Array:
        return np.bincount(self.owner + 1, values, len(self.n0) + 1)[1:]


class Learner:
    """Alternates the coefficients with Newton steps on the marginal likelihood in log n0."""

    def __init__(
        self,
        objective: Objective,
        terms: Terms,
        prior: Prior,
        pooled: Pooled,
        report: Callable[[str], None],
    ) -> None:
        self.objective, self.terms, self.prior, self.pooled = objective, terms, prior, pooled
        self.family, self.report = objective.family, report
        self.dispersion = prior.dispersion or pooled.variance
        counts_are_plain = prior.ml or objective.totals.single_trials or not terms.replicated
        self.learns_dispersion = prior.dispersion is None and (
            self.family.quadratic or not counts_are_plain
        )
        #: The posterior covariance of log n0, and how the coefficients follow each log n0.
        self.log_n0_covariance = np.zeros((len(terms.n0), len(terms.n0)))
        self.responses: dict[int, Array] = {}
        self.set_n0(terms.n0)

    def set_n0(self, n0: Array) -> None:
        self.terms.n0 = n0
        self.objective.n0 = self.terms.spread(n0, 0.0 if self.objective.free else 1.0)

    def learn(self, learned: Array) -> bool:
        """Learn the chosen terms' n0; return whether it settled."""
        terms, objective = self.terms, self.objective
        exact = self.prior.ml and self.family.quadratic
        chosen = np.flatnonzero(learned)
        limits = np.log([terms.floor[chosen], _CEILING * terms.centre[chosen]])
        step = slope = np.zeros(len(chosen))
        radius, gain = np.full(len(chosen), _MAX_STEP), np.inf
        for round_number in range(1, MAX_ROUNDS + 1):
            # The coefficients need be no more exact than n0 is so far.
            nats = 1e-12 if self.prior.ml else max(min(gain / 100, 1e-4 * len(terms.owner)), 1e-3)
            objective.minimize(nats * self.dispersion)
            objective.factorize()
            last_dispersion, last_slope = self.dispersion, slope
            slope, information = self._derivatives(chosen)
            self.report(f"round {round_number}: n0 {terms.n0}, dispersion {self.dispersion:.6g}")
            # Where the last step passed the maximum, go back no further than the secant's root.
            passed = (slope * last_slope < 0) & (step * last_slope > 0)
            back = np.abs(step * slope / np.where(passed, slope - last_slope, 1))
            radius = np.where(passed, back, np.maximum(radius, 0.05) * 4).clip(1e-9, _MAX_STEP)
            n0 = terms.n0.copy()
            low, high = np.clip(limits - np.log(n0[chosen]), -radius, radius)
            step = _bounded_step(slope, information, low, high)
            n0[chosen] *= np.exp(step)
            self.set_n0(n0)
            gain, largest = abs(float(step @ slope)), float(np.abs(step).max())
            settled = largest < 1e-6 if exact else gain < 0.02 or largest < 0.02
            # Without a hyperprior the likelihood may be flat and still rise toward infinity.
            settled &= not self.prior.ml or largest < 0.02
            steady = self.family.quadratic or abs(self.dispersion / last_dispersion - 1) < 0.02
            if settled and steady:
                self._record_doubt(chosen, information)
                return True
        return False

    def at_infinity(self) -> Array:
        return self.terms.learned & (self.terms.n0 > 0.99 * _CEILING * self.terms.centre)

    def credibilities(self, variances: Array) -> Array:
        """Return how far the data, rather than the prior, set each coefficient in each channel."""
        precision = np.column_stack([c.precision for c in self.objective.covariances])
        return np.clip(1 - precision * variances, 0, 1)

    def variances(self, n_known: int = 0) -> Array:
        return np.column_stack([c.variances(n_known) for c in self.objective.covariances])

    def update_dispersion(self, variances: Array, profile: bool) -> None:
        """Estimate the dispersion; `profile` asks for the Gaussian's likeliest value."""
        if not self.learns_dispersion:
            return
        objective, family = self.objective, self.family
        point, totals = objective.point, objective.totals
        squares, channels = chi_square(point, self.pooled.mean), totals.channels
        if profile and family.quadratic:
            squares += 2 * float(objective.n0[:, 0] @ point.divergences())
            used = float(objective.free and not self.prior.ml)
        elif objective.design.blocks.wide:
            weights = times(totals.size, family.variance(point.mean))
            used = np.vdot(weights, row_variances(objective)) / channels
        else:
            used = self.credibilities(variances).sum() / channels
        plain = self.pooled.noise(
            squares, family.free_parameters(channels) * (self.pooled.rows - used)
        )
        self.dispersion = allow_for_small_levels(objective, plain)

    def _derivatives(self, chosen: Array) -> tuple[Array, Array]:
        """Return the slope in log n0 of the log marginal likelihood, and its information."""
        objective, terms, family = self.objective, self.terms, self.family
        point, blocks = objective.point, objective.design.blocks
        variances = self.variances(self._n_fixed_effects())
        self.update_dispersion(variances, profile=True)
        dispersion, channels = self.dispersion, variances.shape[1]
        credibility = self.credibilities(variances) * terms.informative[:, None]
        weight = family.free_parameters(channels) / channels
        paid = objective.n0[:, 0] * point.divergences() / dispersion

        shares = weight * row_sums(credibility) / 2 - paid
        for term, block in enumerate(blocks.keys):
            if term in chosen and not family.quadratic:
                # Small counts are far from Gaussian, so each level is matched to a conjugate law.
                mean = family.interior(point.raised[block])
                strength = 1 / (variances[block] * family.variance(mean) * dispersion)
                prior = terms.n0[term] / dispersion, point.prior_mean
                shares[block] = evidence_slope(
                    family, *prior, point.coefficients[block], mean, strength
                )
        slope = terms.sums(shares * terms.informative)[chosen]

        # Average information couples the terms; the expected information bounds its diagonal.
        force = objective.n0 * point.pull * terms.informative[:, None]
        forces = [force * (terms.owner == term)[:, None] for term in chosen]
        responses = [objective.precondition(force) for force in forces]
        self.responses = dict(zip(chosen.tolist(), responses, strict=True))
        coupling = np.array([terms.sums(row_sums(force * r))[chosen] for r in responses])
        information = -coupling / (2 * dispersion)
        expected = weight * terms.sums(row_sums(credibility**2))[chosen] / 2
        total_paid = terms.sums(paid * terms.informative)[chosen]
        diagonal = np.maximum(information.diagonal() + total_paid, expected)
        np.fill_diagonal(information, diagonal)
        if family.quadratic and self.learns_dispersion:
            information -= 2 * np.outer(total_paid, total_paid) / self.pooled.rows
        information = _positive(information, diagonal)
        pull, curvature = self.prior.hyperprior(terms.n0[chosen], terms.centre[chosen])
        return slope + pull, information + np.diag(curvature)

    def _n_fixed_effects(self) -> int:
        """Plain likelihood maximises over the intercept and unpenalised slopes, as lme4 does."""
        design = self.objective.design
        if not (self.prior.ml and self.objective.free):
            return 0
        unpenalised = design.numeric and not design.blocks.wide and self.prior.n0[-1] == 0
        return 1 + (design.numeric.width if design.numeric and unpenalised else 0)

    def _record_doubt(self, chosen: Array, information: Array) -> None:
        values, vectors = np.linalg.eigh(information)
        values = np.maximum(values, 1 / MAX_LOG_N0_VARIANCE)
        self.log_n0_covariance[np.ix_(chosen, chosen)] = vectors / values @ vectors.T


def _positive(matrix: Array, diagonal: Array) -> Array:
    """Return the matrix with no eigenvalue below a twentieth, in units of `diagonal`."""
    units = np.sqrt(np.maximum(diagonal, 1e-30))
    values, vectors = np.linalg.eigh(matrix / np.outer(units, units))
    return vectors * np.maximum(values, 0.05) @ vectors.T * np.outer(units, units)


def _bounded_step(slope: Array, information: Array, low: Array, high: Array) -> Array:
    """Return the step in log n0, within a box.

    The slope is nearly linear in n0 where n0 is too large, and in 1 / n0 where it is too small,
    so the Newton step is read as the share by which that quantity falls.
    """
    units = np.sqrt(information.diagonal())
    root = np.linalg.cholesky(information / np.outer(units, units))
    target = np.linalg.solve(root, slope / units)
    low, high = (-np.sign(bound) * np.expm1(-np.abs(bound)) for bound in (low, high))
    share = np.linalg.solve(root.T, target) / units
    if not np.all((low <= share) & (share <= high)):
        bounds = low * units, np.maximum(high, low + 1e-12) * units
        share = np.clip(lsq_linear(root.T, target, bounds, method="bvls").x / units, low, high)
    return -np.sign(share) * np.log1p(-np.abs(share))
