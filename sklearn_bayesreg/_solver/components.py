"""The learned strengths: how each starts, and how it steps toward the criterion's maximum."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, cast

import numpy as np

from .._typing import Array
from .balance import BalancedNewton
from .closed_form import Evidence
from .criterion import Hyperprior, excess_noise, key_hyperprior
from .effects import Effects
from .factorization import Factorization
from .fixed_point import MAX_STEP
from .held_levels import HeldLevels
from .joined_batches import JoinedBatches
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
    #: Twice the way from each coefficient's mode to its mean, with a column a channel.
    skew: Array
    #: The df of the whole fit, for each trial or unit of size, and for each row.
    df_per_trial: float
    df_per_row: float
    #: The Gaussian's information about its log noise variance, which follows each step; else inf.
    noise_information: float

    @cached_property
    def hidden(self) -> dict[int, float]:
        """By key, the evidence for a lower n0 that other keys' modes have taken up."""
        return self.newton.hidden_evidence() if isinstance(self.newton, BalancedNewton) else {}

    def overcount(self, df: Any, own: Any, size: float) -> Any:
        """Return what the normal approximation adds to the slope of a term with these df.

        It lets a trial's variance grow with other effects' uncertainty, which it cannot do.
        Crossed keys of small levels would be shrunk too far.
        """
        leverage = min(max(self.df_per_trial - (own + 1) / size, 0), 1)
        return leverage * df / 2 * self.newton.family.has_trials


class Component(ABC):
    """A block's learned strengths. Its state starts with log n0 for each of its batches."""

    #: The variance of each batch's log n0, as of the last step.
    log_n0_variance: Any = 0.0

    def __init__(
        self, batches: list[Array], hyperprior: Hyperprior, pooled: Pooled, n_levels: int
    ) -> None:
        """`n_levels` is 0 unless the coefficients are a key's."""
        self.hyperprior, self.pooled, self.n_levels = hyperprior, pooled, n_levels
        #: Positions among all the coefficients, and the batch of each.
        self.members, self.n_batches = np.concatenate(batches), len(batches)
        self.owner = np.repeat(np.arange(len(batches)), list(map(len, batches)))

    @abstractmethod
    def start(self, dispersion: float) -> Array:
        """Return the first state, given a guess at the dispersion."""

    def n0(self, state: Array) -> Array:
        return np.exp(state)[self.owner]

    def shared_n0(self, state: Array, most: float) -> Array:
        """Return each batch's n0. One above the `most` is switched off."""
        n0 = np.exp(state[: self.n_batches])
        return np.where(n0 > most, np.inf, n0)

    @abstractmethod
    def step(self, state: Array, fit: Measures, worth: float) -> tuple[Array, Array]:
        """Return the criterion's slope, and a step that takes the other batches as fixed.

        An observation has this `worth`, as finer keys' effects are part of its noise.
        """

    def jump(self, state: Array, fit: Measures, worth: float) -> Array:
        """Return the move to a much higher maximum, or zeros if none can be seen from here."""
        return np.zeros(len(state))


class KeyStrength(Component):
    #: If it starts afresh: the dispersion with this key alone, and the variance that it explains
    #: and that no key nested in it does.
    alone: float | None = None
    explained = 0.0
    #: About log n0, as of the last step.
    information = 0.0

    def __init__(
        self, term: int, at: slice, key: Effects, newton: Newton, prior: Prior, pooled: Pooled
    ) -> None:
        assert key.levels is not None
        hyperprior = key_hyperprior(newton.family, key.levels, prior, pooled)
        hyperprior, members = replace(hyperprior, unproven=_UNPROVEN), np.arange(at.start, at.stop)
        super().__init__([members], hyperprior, pooled, len(members))
        self.term, self._levels, self._earlier = term, key.levels, key.start
        if key.start is None:
            alone = Evidence(newton.family, key.levels, replace(prior, n0=(None,), ml=False))
            self._n0 = alone.best_n0(tolerance=0.01)
            self.alone = alone.dispersion(self._n0, alone.prior_mean(self._n0), profile=True)
            self.explained = self.alone / self._n0 * (not key.has_children)

    def start(self, dispersion: float) -> Array:
        """A key starts with the variance that it would have alone."""
        if self._earlier is not None:
            return np.log(self._earlier.shared_n0)
        return np.log([self._n0 * dispersion / cast(float, self.alone)])

    def step(self, state: Array, fit: Measures, worth: float) -> tuple[Array, Array]:
        newton, n0, credibility = fit.newton, float(np.exp(state[0])), fit.credibility[self.members]
        df = fit.free * credibility.sum()
        if newton.family.quadratic:
            evidence = (df - fit.paid[self.members].sum()) / 2
        else:
            # Small counts are far from normal, so a level is conjugate given the other terms.
            # Their uncertainty then enters as it does for a normal.
            mean, data, prior = newton.levels(self.term)
            effects, own = newton.coefficients[self.members], prior
            if isinstance(newton, BalancedNewton) and newton.learns_mean:
                effects, _, own = newton.centred_key(self.term)
                mean = newton.prior_mean * np.exp(effects)
            levels = HeldLevels(
                newton.family, newton.prior_mean, n0 / fit.dispersion, effects, mean, data / own
            )
            evidence = levels.slope
            evidence -= (fit.free * (data / (data + prior)).mean(1).sum() - df) / 2
            evidence -= fit.overcount(df, credibility.sum(), self.pooled.size)
            evidence -= fit.hidden.get(self.term, 0.0)
        evidence += fit.free * excess_noise(self._levels, credibility) @ (1 - credibility) / 2
        information = fit.free * (credibility @ credibility) / 2
        slope, information = self.hyperprior.posterior(evidence, information, n0, worth)
        self.log_n0_variance = self.hyperprior.log_n0_variance(information)
        information = max(information - (df / 2) ** 2 / fit.noise_information, information / 4)
        # Fisher scoring in the variance, where a hyperprior's pull is also its curvature.
        information += max(self.hyperprior.trust * evidence - slope, 0.0) + 1e-300
        self.information, ratio = information, max(1 - slope / information, np.exp(-MAX_STEP))
        step = max(-np.log(ratio), -MAX_STEP)
        if not newton.family.is_canonical:
            step = levels.shortened(step, slope, credibility)
        return np.array([slope]), np.array([step])


class NormalStrength(Component):
    """The state goes on with the log ratio of each heavy-tailed effect's own n0.

    An effect is one coefficient, or the gap between the two levels of a key.
    """

    def __init__(
        self, blocks: list[tuple[slice, Effects]], prior: Prior, pooled: Pooled, n_levels: int = 0
    ) -> None:
        self._batches = batches = JoinedBatches(blocks)
        weak, size = (batches.unit * own for own in (pooled.weak, batches.size + pooled.weak))
        hyperprior = Hyperprior(prior, size, weak, batches.counts - 1, float(pooled.informative))
        super().__init__(batches.members, hyperprior, pooled, n_levels)
        self._heavy = np.flatnonzero((batches.heavy_tailed & (batches.counts > 1))[batches.owner])
        # With fewer rows than coefficients, a large one is more often noise.
        self._tails = _TAILS * max(len(batches.owner) / pooled.rows, 1)

    def start(self, dispersion: float) -> Array:
        batches = self._batches
        shared = np.where(np.isnan(batches.earlier), self.hyperprior.centre / 2, batches.earlier)
        ratios = np.nan_to_num(batches.earlier_own / shared[batches.owner], nan=1.0)
        return np.log(np.concatenate([shared, ratios[self._heavy]]))

    def n0(self, state: Array) -> Array:
        return self._batches.spread(self._effect_n0(state))

    def _effect_n0(self, state: Array) -> Array:
        logs = state[self._batches.owner]
        logs[self._heavy] += state[self.n_batches :]
        return np.exp(logs)

    def step(self, state: Array, fit: Measures, worth: float) -> tuple[Array, Array]:
        """Climbs to the maximum of a model in which each effect's data stay as they are."""
        batches, pulls = self._batches, fit.newton.prior_gradient()
        paid = fit.paid + np.einsum("ik,ik->i", fit.skew, pulls) / fit.dispersion
        paid = np.maximum(batches.by_effect(paid[self.members]), 0)
        credibility = batches.by_effect(fit.credibility[self.members]).clip(0, 1)
        move, slopes, heavy, n = np.zeros(len(state)), [], self._heavy, self.n_batches
        for _ in range(10):
            own, cost = _rescaled(credibility, paid, self._effect_n0(move))
            df = fit.free * own
            shares = (df - cost) / 2
            # An effect's own n0 is at its mode; Laplace's term integrates it out.
            room = np.minimum(1 - own[heavy], max(1 - fit.df_per_row, 0))
            shares[heavy] += df[heavy] ** 2 / (self._tails + df[heavy] ** 2) * room
            evidence, squares = (np.bincount(batches.owner, x) for x in (shares, df * own))
            slope, information = self.hyperprior.posterior(
                evidence, squares / 2, np.exp(state[:n] + move[:n]), worth
            )
            above = df[heavy] + self._tails
            below = cost[heavy] + self._tails * np.exp(state[n:] + move[n:])
            slopes.append(np.concatenate([slope, (above - below) / 2]))
            shared = np.sign(slope) * np.log1p(np.abs(slope) / (information + 1e-300))
            shared = (move[:n] + shared).clip(-MAX_STEP, MAX_STEP) - move[:n]
            move += np.concatenate([shared, np.log(above / below)])  # Fellner and Schall's update
            move = move.clip(-MAX_STEP, MAX_STEP)
            if np.abs(shared).max() < 0.01 * np.abs(move[:n]).max():
                break
        self.log_n0_variance = self.hyperprior.log_n0_variance(information)
        return slopes[0], move

    def jump(self, state: Array, fit: Measures, worth: float) -> Array:
        """Along the eigenvectors of its shrinkage, the likelihood is known for every n0 at once."""
        grid, newton = np.linspace(-18, 18, 73)[:, None], fit.newton
        standard = newton.coefficients * np.sqrt(newton.precision() / fit.dispersion)
        slope, seen = np.zeros((len(grid), self.n_batches)), np.isnan(self._batches.earlier)
        for batch in np.flatnonzero(seen):
            members = self.members[self.owner == batch]
            matrices = [factor.shrinkage_matrix(members) for factor in fit.factors]
            if matrices[0] is None:
                seen[batch] = False
                continue
            # A class with no data of its own still moves with the others, so they are averaged.
            shrinkage, axes = np.linalg.eigh(np.mean(cast(list[Array], matrices), axis=0))
            # What the intercept can imitate, such as raising both of two levels, says nothing.
            paid = np.square(axes.T @ standard[members]).sum(1) * (shrinkage < 1 - 1e-8)
            own, cost = _rescaled(1 - shrinkage.clip(1e-15, 1), paid, np.exp(grid))
            slope[:, batch] = (own * fit.free - cost).sum(1) / 2
        n0 = np.exp(state[: self.n_batches] + grid)
        slope = self.hyperprior.posterior(slope, 0.0, n0, worth)[0]
        best = grid[(slope.cumsum(0) - slope / 2).argmax(0), 0]
        best *= seen & (np.abs(best) > MAX_STEP)
        return np.concatenate([best, np.zeros(len(self._heavy))])


def _rescaled(credibility: Array, paid: Array, factor: Array) -> tuple[Array, Array]:
    """Return independent coefficients' credibility and payment at `factor` times their n0."""
    total = credibility + factor * (1 - credibility)
    return credibility / total, paid * factor / total**2
