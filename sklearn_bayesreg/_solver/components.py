"""The learned strengths: how each starts, and how it steps toward the criterion's maximum."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array
from .closed_form import Evidence
from .criterion import Hyperprior, evidence_slope, excess_noise, key_hyperprior
from .effects import Batch, Effects
from .factorization import Factorization
from .fixed_point import MAX_STEP
from .newton import Newton
from .prior import Pooled, Prior

#: The degrees of freedom of a heavy-tailed prior.
_TAILS = 4.0
#: Beside other terms, a key that nothing tells from noise is shrunk this much more than alone.
_UNPROVEN = 30.0


@dataclass(frozen=True)
class Measures:
    """What one fit shows. Arrays have an entry for each coefficient."""

    newton: Newton
    factors: list[Factorization]
    dispersion: float
    #: Averaged over the channels, of which `free` can vary.
    credibility: Array
    free: int
    #: Twice the penalty over the dispersion, which the right n0 makes equal to the df.
    paid: Array
    #: The df of the whole fit, for each trial or unit of size, and for each row.
    df_per_trial: float
    df_per_row: float

    def overcount(self, df: float, own: float, size: float) -> float:
        """Return what the normal approximation adds to the slope of a term with these df.

        It lets a trial's variance grow with other effects' uncertainty, which it cannot do.
        Crossed keys of small levels would be shrunk too far.
        """
        leverage = np.clip(self.df_per_trial - (own + 1) / size, 0, 1)
        return float(leverage * df / 2) * self.newton.family.has_trials


class Component(ABC):
    """Coefficients that share a learned n0. Its state starts with log n0."""

    #: The variance of log n0, as of the last step.
    log_n0_variance = 0.0

    def __init__(self, term: int, members: Array, hyperprior: Hyperprior, pooled: Pooled) -> None:
        self.term, self.members, self.hyperprior, self.pooled = term, members, hyperprior, pooled

    @abstractmethod
    def start(self, dispersion: float) -> Array:
        """Return the first state, given a guess at the dispersion."""

    def n0(self, state: Array) -> Array:
        return np.exp(state[0])

    @abstractmethod
    def step(self, state: Array, fit: Measures, weak: float) -> tuple[Array, Array]:
        """Return the criterion's slope, and a step that takes the other components as fixed."""

    def jump(self, state: Array, fit: Measures, weak: float) -> float:
        """Return how far log n0 is from a higher maximum, if one can be seen from here."""
        return 0.0


class KeyStrength(Component):
    def __init__(
        self, term: int, at: slice, key: Effects, newton: Newton, prior: Prior, pooled: Pooled
    ) -> None:
        assert key.levels is not None
        hyperprior = key_hyperprior(newton.family, key.levels, prior, pooled)
        super().__init__(term, np.r_[at], replace(hyperprior, unproven=_UNPROVEN), pooled)
        alone = Evidence(newton.family, key.levels, replace(prior, n0=(None,), ml=False))
        self._levels = key.levels
        #: The n0 and dispersion of this key alone.
        self._n0 = alone.best_n0()
        self.dispersion = alone.dispersion(self._n0, alone.prior_mean(self._n0), profile=True)
        #: The variance that it explains and that no key nested in it does.
        self.explained = self.dispersion / self._n0 * (not key.has_children)

    def start(self, dispersion: float) -> Array:
        """A key starts with the variance that it would have alone."""
        return np.log([self._n0 * dispersion / self.dispersion])

    def step(self, state: Array, fit: Measures, weak: float) -> tuple[Array, Array]:
        newton, n0, credibility = fit.newton, float(np.exp(state[0])), fit.credibility[self.members]
        df = fit.free * credibility.sum()
        if newton.family.quadratic:
            evidence = (df - fit.paid[self.members].sum()) / 2
        else:
            # Small counts are far from normal, so a level is conjugate given the other terms.
            # Their uncertainty then enters as it does for a normal.
            mean, data, prior = newton.levels(self.term)
            strength, effects = n0 * (1 + data / prior), newton.coefficients[self.members]
            evidence = evidence_slope(
                newton.family,
                n0 / fit.dispersion,
                newton.prior_mean,
                effects,
                mean,
                strength / fit.dispersion,
            ).sum()
            evidence -= (fit.free * (data / (data + prior)).mean(1).sum() - df) / 2
            evidence -= fit.overcount(df, credibility.sum(), self.pooled.size)
        evidence += fit.free * excess_noise(self._levels, credibility) @ (1 - credibility) / 2
        information = fit.free * (credibility @ credibility) / 2
        slope, information = self.hyperprior.posterior(evidence, information, n0, weak)
        self.log_n0_variance = self.hyperprior.log_n0_variance(information)
        # Fisher scoring in the variance, where a hyperprior's pull is also its curvature.
        information += max(self.hyperprior.trust * evidence - slope, 0.0) + 1e-300
        return np.array([slope]), -np.log(
            np.clip([1 - slope / information], *np.exp([-MAX_STEP, MAX_STEP]))
        )


class NormalStrength(Component):
    """If heavy-tailed, its state goes on with the log ratio of each coefficient's own n0."""

    def __init__(self, term: int, at: slice, batch: Batch, prior: Prior, pooled: Pooled) -> None:
        size, peers = batch.unit * (batch.size + pooled.weak), len(batch.members) - 1
        hyperprior = Hyperprior(prior, size, peers, float(pooled.informative))
        super().__init__(term, at.start + batch.members, hyperprior, pooled)
        self.unit, self.heavy_tailed = batch.unit, batch.heavy_tailed and peers > 0
        # With fewer rows than coefficients, a large one is more often noise.
        self._tails = _TAILS * max(len(batch.members) / pooled.rows, 1)

    def start(self, dispersion: float) -> Array:
        centre = self.hyperprior.centre(self.unit * self.pooled.weak)
        return np.r_[np.log(centre / 2), np.zeros(len(self.members) * self.heavy_tailed)]

    def n0(self, state: Array) -> Array:
        return np.exp(state[0] + state[1:]) if self.heavy_tailed else np.exp(state[0])

    def step(self, state: Array, fit: Measures, weak: float) -> tuple[Array, Array]:
        """Climbs to the maximum of a model in which each coefficient's data stay as they are."""
        credibility, paid = fit.credibility[self.members].clip(0, 1), fit.paid[self.members]
        move, slopes = np.zeros(len(state)), []
        for _ in range(10):
            own, cost = _rescaled(credibility, paid, self.n0(move))
            df, n0 = fit.free * own, float(np.exp(state[0] + move[0]))
            evidence = (df.sum() - cost.sum()) / 2 - fit.overcount(
                df.sum(), own.mean(), self.pooled.size
            )
            above = below = np.ones(0)
            if self.heavy_tailed:
                # Each coefficient's own n0 is at its mode; Laplace's term integrates it out.
                evidence += (
                    df**2 / (self._tails + df**2) @ np.minimum(1 - own, max(1 - fit.df_per_row, 0))
                )
                above, below = df + self._tails, cost + self._tails * np.exp(state[1:] + move[1:])
            slope, information = self.hyperprior.posterior(
                evidence, df @ own / 2, n0, self.unit * weak
            )
            slopes.append(np.r_[slope, (above - below) / 2])
            shared = np.sign(slope) * np.log1p(abs(slope) / (information + 1e-300))
            shared = np.clip(move[0] + shared, -MAX_STEP, MAX_STEP) - move[0]
            move += np.r_[shared, np.log(above / below)]  # Fellner and Schall's update
            if abs(shared) < 0.01 * abs(move[0]):
                break
        self.log_n0_variance = self.hyperprior.log_n0_variance(information)
        return slopes[0], move

    def jump(self, state: Array, fit: Measures, weak: float) -> float:
        """Along the eigenvectors of its shrinkage, the likelihood is known for every n0 at once."""
        grid, newton = np.linspace(-18, 18, 73), fit.newton
        precision, slope = newton.precision()[self.members], np.zeros(len(grid))
        standard = newton.coefficients[self.members] * np.sqrt(precision / fit.dispersion)
        for factor, effects in zip(fit.factors, standard.T, strict=True):
            if (matrix := factor.shrinkage_matrix(self.members)) is None:
                return 0.0
            shrinkage, axes = np.linalg.eigh(matrix)
            own, cost = _rescaled(
                1 - shrinkage.clip(1e-15, 1), (effects @ axes) ** 2, np.exp(grid)[:, None]
            )
            slope += (own * fit.free / len(fit.factors) - cost).sum(1) / 2
        slope = self.hyperprior.posterior(slope, 0.0, np.exp(state[0] + grid), self.unit * weak)[0]
        best = grid[(slope.cumsum() - slope / 2).argmax()]
        return best if abs(best) > MAX_STEP else 0.0


def _rescaled(credibility: Array, paid: Array, factor: Array) -> tuple[Array, Array]:
    """Return independent coefficients' credibility and payment at `factor` times their n0."""
    total = credibility + factor * (1 - credibility)
    return credibility / total, paid * factor / total**2
