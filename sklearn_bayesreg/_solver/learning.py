"""Learning the priors of several terms, by Fisher scoring with Anderson acceleration."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from .._typing import Array
from ..families._regression import row_sums
from .closed_form import Evidence
from .criterion import Hyperprior, evidence_slope, key_hyperprior, replication
from .dispersion import allow_for_small_levels, chi_square
from .effects import Effects
from .factorization import Factorization
from .hessian import Hessian, Partition
from .newton import Newton
from .penalties import Conjugate
from .prior import Pooled, Prior
from .search import rise

MAX_ROUNDS = 100
#: The degrees of freedom of a heavy-tailed prior.
_TAILS = 4.0
#: The furthest that log n0 moves in one round.
_MAX_STEP = 2.5
#: n0 is learned as if this share of the variance of y were noise, or rounding would decide it.
_LEAST_NOISE = 1e-6
#: Beside other terms, a key that nothing tells from noise is shrunk this much more than alone.
_UNPROVEN = 30.0
#: An n0 is 0 at this share of a coefficient's data, and infinite at its inverse.
_TINY = 1e-11


@dataclass(frozen=True)
class Component:
    """A learned n0."""

    term: int
    #: Positions among all the coefficients.
    members: Array
    unit: float
    hyperprior: Hyperprior


class Learner:
    """The state is log n0 for each component, then each heavy-tailed coefficient's log ratio."""

    def __init__(
        self,
        newton: Newton,
        effects: Sequence[Effects],
        prior: Prior,
        pooled: Pooled,
        report: Callable[[str], None],
    ) -> None:
        self.newton, self.effects, self.prior, self.pooled = newton, effects, prior, pooled
        self.family, self.report, design = newton.family, report, newton.design
        self.components: list[Component] = []
        #: Each coefficient's n0 where that is given, and elsewhere NaN.
        self.given = np.full(design.width, np.nan)
        tails = []
        for term, (own, at) in enumerate(zip(effects, design.slices, strict=True)):
            if own.n0 is not None:
                self.given[at] = own.n0
                continue
            for batch in own.batches:
                if own.levels is None:
                    size = batch.unit * (batch.size + pooled.weak)
                    peers, trust = len(batch.members) - 1, float(pooled.informative)
                    hyperprior = Hyperprior(prior, size, peers, trust)
                else:
                    hyperprior = key_hyperprior(self.family, own.levels, prior, pooled)
                    hyperprior = replace(hyperprior, unproven=_UNPROVEN)
                members = at.start + batch.members
                self.components.append(Component(term, members, batch.unit, hyperprior))
                tails += [members] * (batch.heavy_tailed and len(members) > 1)
        self.tails = np.concatenate([*tails, np.zeros(0, dtype=np.intp)])
        self.data = np.repeat(
            [pooled.size / b.width for b in design.blocks], [b.width for b in design.blocks]
        )
        self.keys = [term for term, own in enumerate(effects) if own.levels is not None]
        self.dispersion = prior.dispersion or pooled.variance
        self.credibility = np.zeros(newton.coefficients.shape)
        self.log_n0_variance = np.zeros(len(self.components))
        # Plain likelihood maximises over unpenalised terms, as lme4 does, and so holds them fixed.
        self._random: Partition | None = None
        if prior.ml and self.components:
            random = [at for at in newton.order if self.given[design.slices[at]].any()]
            self._random = Partition.choose(design, random, newton.flops)
        self._conditional: list[Factorization] = []
        self.set_state(self._start())

    def set_state(self, state: Array) -> None:
        self.state, n0 = state, self.given.copy()
        for component, log_n0 in zip(self.components, state, strict=False):
            n0[component.members] = np.exp(log_n0)
        n0[self.tails] *= np.exp(state[len(self.components) :])
        self.n0 = n0
        self.newton.n0 = np.where(n0 > 0, np.minimum(n0, self.data / _TINY), _TINY * self.data)

    def learn(self) -> bool:
        """Move to the best priors; return whether they settled.

        A column that varies mostly between levels competes with their key, and each may have a
        maximum where it explains the data. So keys then start both weak and strong.
        """
        start, contested = self.state, any(b.contested for e in self.effects for b in e.batches)
        keys = [at for at, c in enumerate(self.components) if c.term in self.keys]
        if not (contested and keys):
            return self._climb()
        ends = []
        for strength in (
            1e-2 * np.exp(start[keys]),
            1e2 * self.data[[self.components[at].members[0] for at in keys]],
        ):
            state = start.copy()
            state[keys] = np.log(strength)
            self.set_state(state)
            ends.append((self._climb(), self.state))
        (_, weak), (settled, strong) = ends
        if np.abs(weak - strong).max() < 1:
            return settled

        def slope_along(share: float) -> float:
            self.set_state(strong + share * (weak - strong))
            return float(self._derivatives(1e-3)[0] @ (weak - strong))

        self.set_state(weak if rise(slope_along, 0, 1) > 0 else strong)
        return self._climb()

    def is_infinite(self, component: int) -> bool:
        """Return whether plain likelihood has switched a component off."""
        data = self.data[self.components[component].members[0]]
        return self.prior.ml and self.state[component] > np.log(1e6 * data)

    def measure(self, staleness: float) -> None:
        """Find each coefficient's credibility at the present fit."""
        newton = self.newton
        if not newton.ranks.any():
            newton.ranks[:] = newton.coefficients[:, -1]
        if not (self.family.quadratic and newton.is_factorized()):
            newton.factorize(staleness)
        factors = newton.factors
        if self._random is not None:
            if not (self.family.quadratic and self._conditional):
                hessians = [Hessian(self._random, w) for w in newton.channel_weights()]
            else:
                hessians = [factor.hessian for factor in self._conditional]
            parts = zip(hessians, newton.precision().T, strict=True)
            factors = self._conditional = [Factorization(*part, newton.ranks) for part in parts]
        self.credibility = np.column_stack([factor.credibility() for factor in factors])

    def update_dispersion(self, profile: bool) -> None:
        """`profile` asks for the Gaussian's likeliest value, and not its residuals' mean square."""
        newton, family, pooled = self.newton, self.family, self.pooled
        trust = self._trust_in_dispersion()
        if not trust:
            return
        squares, used = chi_square(newton.point, pooled.mean), self.credibility.mean(1).sum()
        if profile and family.quadratic:
            squares += 2 * float(newton.n0 @ newton.penalty_values())
            used = 0.0 if self.prior.ml else self.credibility[self.n0 == 0].sum()
        degrees = family.free_parameters(self.credibility.shape[1]) * (pooled.rows - used)
        self.dispersion = pooled.dispersion(squares, degrees)
        if profile and not self.prior.ml:
            self.dispersion = max(self.dispersion, _LEAST_NOISE * pooled.variance)
        if not family.quadratic:
            keys = [
                (self.effects[term].levels.rows, *self._levels(term))  # type: ignore[union-attr]
                for term in self.keys
            ]
            self.dispersion = 1 + trust * (
                allow_for_small_levels(family, self.dispersion, keys) - 1
            )

    def _trust_in_dispersion(self) -> float:
        """Overdispersed counts look like differences between levels, unless those repeat."""
        totals = self.newton.totals
        if self.prior.dispersion is not None or self.family.quadratic:
            return float(self.prior.dispersion is None)
        if self.prior.ml or totals.single_trials:
            return 0.0
        if self.family.has_trials and not (totals.size > totals.rows * (1 + 1e-9)).any():
            return 0.0
        levels = [own.levels for own in self.effects if own.levels is not None]
        return min((replication(level.rows) for level in levels), default=1.0)

    def _start(self) -> Array:
        """Each key starts where it would end alone, and other terms start weak."""
        state = np.zeros(len(self.components) + len(self.tails))
        for at, component in enumerate(self.components):
            levels, n0 = self.effects[component.term].levels, 10 * component.unit * self.pooled.weak
            if levels is not None:
                alone = replace(self.prior, n0=(None,), ml=False)
                n0 = Evidence(self.family, levels, alone).best_n0()
            state[at] = np.log(n0)
        return state

    def _climb(self) -> bool:
        n_shared, exact = len(self.components), self.prior.ml and self.family.quadratic
        history: list[tuple[Array, Array]] = []
        gain = np.inf
        for round_number in range(1, MAX_ROUNDS + 1):
            # The coefficients need be no more exact than n0 is so far.
            slope, step = self._derivatives(1e-12 if exact else np.clip(gain / 100, 1e-4, 1.0))
            self.report(
                f"round {round_number}: n0 {np.exp(self.state[:n_shared])}, "
                f"dispersion {self.dispersion:.6g}"
            )
            history = [*history[-5:], (self.state, step)]
            weights = np.sqrt(np.abs(slope) / np.maximum(np.abs(step), 1e-300))
            move = _anderson(history, weights)
            if move @ slope <= 0:
                history, move = history[-1:], step
            move = move.clip(-_MAX_STEP, _MAX_STEP)
            self.set_state(self.state + move)
            gain = max(move @ slope, step @ slope) / 2
            largest = max(np.abs(step).max(), np.abs(move).max())
            if largest < (1e-6 if exact else 0.02) or (gain < 0.002 and not self.prior.ml):
                return True
        return False

    def _derivatives(self, nats: float) -> tuple[Array, Array]:
        """Fit to within `nats`; return the criterion's slope, and a step for each value alone."""
        newton, family, n_shared = self.newton, self.family, len(self.components)
        if family.quadratic:
            newton.factorize()
        newton.minimize(nats * self.dispersion, 1e-10 * self.pooled.information)
        self.measure(staleness=0.02)
        self.update_dispersion(profile=True)
        channels = self.credibility.shape[1]
        share = family.free_parameters(channels) / channels
        df = share * row_sums(self.credibility)
        paid = 2 * newton.n0 * newton.penalty_values() / self.dispersion
        slope, step = np.zeros((2, len(self.state)))
        for at, component in enumerate(self.components):
            members, n0 = component.members, float(np.exp(self.state[at]))
            own_df, own_paid = max(df[members].sum(), 0.0), paid[members].sum()
            evidence = (own_df - own_paid) / 2
            if component.term in self.keys and not family.quadratic:
                evidence = self._key_evidence(component.term, n0, share)
            if family.has_trials:
                # A trial's variance cannot grow with other effects' uncertainty, as the normal
                # approximation has it do. Crossed keys of small levels would shrink too far.
                others = df.sum() - (own_df if component.term in self.keys else 0.0)
                leverage = max(others / (share * channels) - 1, 0.0) / self.pooled.size
                evidence -= min(leverage, 1.0) * own_df / 2
            information = share * np.square(self.credibility[members]).sum() / 2
            slope[at], information = component.hyperprior.posterior(
                evidence, information, n0, self._weak(component)
            )
            self.log_n0_variance[at] = component.hyperprior.log_n0_variance(information)
            slope[at] *= not (self.is_infinite(at) and slope[at] > 0)
            step[at] = _scoring_step(slope[at], information)
        # Fellner and Schall's update, with the tails' degrees of freedom on both sides.
        above = np.maximum(df[self.tails], 0) + _TAILS
        below = paid[self.tails] + _TAILS * np.exp(self.state[n_shared:])
        slope[n_shared:], step[n_shared:] = (above - below) / 2, np.log(above / below)
        return slope, step

    def _key_evidence(self, term: int, n0: float, share: float) -> float:
        """Small counts are far from normal, so a level is conjugate given the other terms.

        Their uncertainty then enters as it does for a normal.
        """
        newton, at = self.newton, self.newton.design.slices[term]
        mean, information, precision = self._levels(term)
        strength = n0 * (1 + information / precision) / self.dispersion
        given_others = evidence_slope(
            self.family,
            n0 / self.dispersion,
            newton.prior_mean,
            newton.coefficients[at],
            mean,
            strength,
        )
        lost = information / (information + precision) - self.credibility[at]
        return float(given_others.sum() - share * lost.sum() / 2)

    def _levels(self, term: int) -> tuple[Array, Array, Array]:
        """Return a key's own means, and the data's and the prior's precision for each level."""
        newton, at = self.newton, self.newton.design.slices[term]
        penalty = newton.penalties[term]
        assert isinstance(penalty, Conjugate)
        information = np.column_stack([hessian.diagonal[at] for hessian in newton.hessians])
        precision = newton.n0[at, None] * penalty.curvature()
        return self.family.interior(penalty.mean), information, precision

    def _weak(self, component: Component) -> float:
        """Return what one observation is worth, when finer keys' effects are part of its noise."""
        n_levels = len(component.members) if component.term in self.keys else 0
        finer = sum(
            np.exp(-log_n0)
            for other, log_n0 in zip(self.components, self.state, strict=False)
            if other.term in self.keys and len(other.members) > n_levels
        )
        return float(component.unit / (1 / self.pooled.weak + finer))


def _scoring_step(slope: float, information: float) -> float:
    """Return the step in log n0 that Fisher scoring takes in the variance, or else in n0."""
    return float(np.sign(slope) * min(np.log1p(abs(slope) / max(information, 1e-300)), _MAX_STEP))


def _anderson(history: Sequence[tuple[Array, Array]], weights: Array) -> Array:
    """Return the move to the mix of earlier states whose steps come nearest to cancelling."""
    states, steps = (np.array(values) for values in zip(*history, strict=True))
    changes = np.diff(steps, axis=0)
    mix = np.linalg.lstsq((changes * weights).T, steps[-1] * weights, rcond=1e-3)[0]
    return steps[-1] - mix @ (np.diff(states, axis=0) + changes)
