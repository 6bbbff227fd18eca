"""Learning the priors and the dispersion of several terms."""

from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from .._typing import Array
from .blocks import Columns, Grouped
from .components import Component, KeyStrength, Measures, NormalStrength
from .correlated import CovarianceStrength, Rotation
from .effects import Effects
from .factorization import Factorization
from .fixed_point import MAX_STEP, Anderson
from .mixing import Mixing
from .newton import Newton
from .pearson import LEAST_NOISE, fitted_dispersion, trust_in_dispersion
from .prior import Pooled, Prior
from .rivals import rival_ratio
from .search import rise
from .skew import determinant_slope, is_skewed, mean_shift

MAX_ROUNDS = 100
#: An n0 of 0 is computed as this share of a coefficient's data, and an infinite one as its inverse.
_TINY = 1e-11


class Learner:
    """Alternates fits of the coefficients with steps in the components' states, end to end."""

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
        #: Each coefficient's n0 where no component sets it, and the data that it typically has.
        self._given, self._data = np.zeros((2, design.width))
        in_pools = []
        for term, (own, at) in enumerate(zip(effects, design.slices, strict=True)):
            self._data[at] = pooled.size / own.block.width
            if own.correlated is not None:
                continue
            if own.n0 is not None:
                self._given[at] = own.n0
            elif own.levels is not None:
                self.components.append(KeyStrength(term, at, own, newton, prior, pooled))
            else:
                self._given[at] = isinstance(own.block, Columns) and own.block.scale == 0
                if any(batch.pool is not None for batch in own.batches):
                    in_pools.append((at, own))
                else:
                    n_levels = own.block.width * isinstance(own.block, Grouped)
                    self.components.append(NormalStrength([(at, own)], prior, pooled, n_levels))
        self.learned_keys = [c for c in self.components if isinstance(c, KeyStrength)]
        if in_pools:
            self.components.append(NormalStrength(in_pools, prior, pooled))
        self.rotations = Rotation.find(newton, effects)
        for rotation in self.rotations:
            if (given := rotation.shared.covariance) is None or rotation.shared.learned:
                self.components.append(CovarianceStrength(rotation, prior, pooled))
            else:
                self._given[rotation.members] = rotation.align(given)
        self.is_marginal = is_skewed(newton) and any(r.shared.marginal for r in self.rotations)
        self.keys = {term: own.levels for term, own in enumerate(effects) if own.levels is not None}
        self.dispersion = prior.dispersion or pooled.variance
        #: How many times the dispersion each row has, if that grows with its size.
        self.row_noise: Array | None = None
        self.credibility = np.zeros(design.width)
        self._factors: list[Factorization] = []
        starts = [component.start(self._first_dispersion) for component in self.components]
        edges = [0, *accumulate(map(len, starts))]
        #: Where each component's state is.
        self._slices = [slice(*pair) for pair in pairwise(edges)]
        #: The levels of each batch's key, if any, and the batch's place in the state.
        pairs = zip(self.components, edges, strict=False)
        batches = [(c.n_levels, head + at) for c, head in pairs for at in range(c.n_batches)]
        self._batch_levels, self._batch_slots = np.reshape(batches, (-1, 2)).astype(np.intp).T
        self._set_state(np.concatenate([*starts, []]))

    @property
    def mixing(self) -> Mixing:
        return [(rotation.members, rotation.axes) for rotation in self.rotations]

    def shared_n0(self) -> list[Array]:
        """Return each component's n0 for each batch. Plain likelihood may have switched it off."""
        most = 1e5 if self.prior.ml else np.inf
        return [c.shared_n0(own, most * self._data[c.members[0]]) for c, own in self._parts()]

    def learn(self) -> bool:
        """Move to the best priors; return whether they settled."""
        start, settled = self._state.copy(), self.climb()
        if not (ratios := self.rival_ratios()):
            return settled
        first = self._state
        start[list(ratios)] = first[list(ratios)] - np.log(list(ratios.values()))
        self._set_state(start)
        settled = self.climb()
        second = self._state
        if np.abs(second - first)[list(ratios)].max() < 1:  # it led back
            return settled

        def slope_along(share: float) -> float:
            self._set_state(first + share * (second - first))
            return float(self._step(self._fit(1e-3))[0] @ (second - first))

        self._set_state(second if rise(slope_along, 0, 1, 7) > 0 else first)
        return self.climb()

    def rival_ratios(self) -> dict[int, float]:
        """Return by place in the state what multiplies a key's variance at a better maximum."""
        newton = self.newton
        ratios = {
            at.start: rival_ratio(newton, component.term, block, self.dispersion, self.prior.ml)
            for at, component in zip(self._slices, self.components, strict=True)
            for block in newton.partition.core
            if isinstance(component, KeyStrength) and self.effects[block].contested
        }
        return {at: ratio for at, ratio in ratios.items() if ratio != 1}

    def measure(self, staleness: float) -> None:
        """Find each coefficient's credibility at the present fit."""
        newton = self.newton
        if not newton.ranks.any():
            newton.ranks[:] = newton.coefficients[:, -1]
        newton.factorize(staleness)
        # Plain likelihood maximises over unpenalised terms, as lme4 does.
        held = (self.n0 == 0) & bool((self.prior.ml and self.components) or self.is_marginal)
        self._factors = [f.holding(held) for f in newton.factors] if held.any() else newton.factors
        self.credibility = np.array([f.credibility() for f in self._factors]).mean(0) * ~held

    def update_dispersion(self, profile: bool) -> None:
        """`profile` asks for the Gaussian's likeliest value, and not its residuals' mean square."""
        newton, keys, prior = self.newton, self.keys, self.prior
        if trust := trust_in_dispersion(newton, keys, prior):
            self.dispersion, self.row_noise = fitted_dispersion(
                newton, keys, prior, self.pooled, self.n0, self.credibility, trust, profile
            )

    @cached_property
    def _first_dispersion(self) -> float:
        """What the keys leave of the variance, though their parts may overlap."""
        keys = [key for key in self.learned_keys if key.alone]
        if not keys or self.prior.dispersion is not None:
            return self.prior.dispersion or 1.0
        least, total = min(key.alone or 0.0 for key in keys), self.pooled.variance
        if not self.family.quadratic:
            return 1 + trust_in_dispersion(self.newton, self.keys, self.prior) * (least - 1)
        left = np.clip(total - sum(key.explained for key in keys), least / len(keys) ** 0.5, least)
        return float(max(left, LEAST_NOISE * total))

    def _set_state(self, state: Array) -> None:
        self._state, self.n0 = state, self._given.copy()
        for component, own in self._parts():
            self.n0[component.members] = component.n0(own)
        workable = np.minimum(self.n0, self._data / _TINY)
        self.newton.n0 = np.where(self.n0 > 0, workable, _TINY * self._data)

    def _parts(self) -> list[tuple[Component, Array]]:
        return [(c, self._state[at]) for c, at in zip(self.components, self._slices, strict=True)]

    def climb(self, max_rounds: int = MAX_ROUNDS, staleness: float = 0.05) -> bool:
        """Move to the nearest maximum; return whether it was reached."""
        exact, anderson, gain = self.prior.ml and self.family.quadratic, Anderson(), np.inf
        weights = np.concatenate(
            [np.where(np.arange(len(s)) < c.n_batches, 1, len(s) ** -0.5) for c, s in self._parts()]
        )
        n_batches = sum(component.n_batches for component in self.components)
        largest = 1e-300
        for round_number in range(1, max_rounds + 1):
            # The coefficients need be no more exact than n0 is so far.
            nats = 1e-12 if exact else min(max(gain / 100, 1e-4 * n_batches), 1.0)
            fit = self._fit(nats, staleness)
            df = fit.credibility.sum()
            self.report(f"round {round_number}: {df:.1f} df, dispersion {fit.dispersion:.6g}")
            slope, step = self._step(fit)
            self._couple_keys(fit, step)
            if round_number == 1 and self._jump(fit, step):
                continue
            move = anderson.move(self._state, step, slope, weights)
            self._set_state(self._state + move)
            gain = max(move @ slope, step.clip(-anderson.radius, anderson.radius) @ slope) / 2
            largest, last = max(np.abs(step).max(), np.abs(move).max()), largest
            is_flat = gain < 0.005 * n_batches and not self.prior.ml
            # At this rate of convergence, `left` is the error after the move.
            left = largest * min(largest / last, 1)
            if is_flat or (largest < 0.02 and (left < 1e-5 or not exact)):
                return True
        return False

    def _couple_keys(self, fit: Measures, step: Array) -> None:
        """Each key is noise to the others. Unless the rows' own gives way, they would overshoot."""
        if self.family.has_trials or (self.dispersion != 1 and self.prior.dispersion is None):
            return
        pairs = zip(self.components, self._slices, strict=True)
        keys = {at.start: c for c, at in pairs if isinstance(c, KeyStrength) and step[at.start]}
        if len(keys) < 2:
            return
        df = np.array([fit.credibility[key.members].sum() for key in keys.values()])
        shares = df / [2 * self.pooled.rows * key.information for key in keys.values()]
        rises = np.expm1(-step[list(keys)])
        rises -= shares * (df @ rises - df * rises) / (1 + df @ shares - df * shares)
        step[list(keys)] = -np.log1p(np.maximum(rises, np.expm1(-MAX_STEP)))

    def _jump(self, fit: Measures, step: Array) -> bool:
        jumps = np.concatenate([c.jump(own, fit, self._worth(c)) for c, own in self._parts()])
        if jumps.any():
            for component, at in zip(self.components, self._slices, strict=True):
                step[at][component.n_batches :] *= not jumps[at].any()
            self._set_state(self._state + np.where(jumps, jumps, step))
        return bool(jumps.any())

    def _fit(self, nats: float, staleness: float = 0.05) -> Measures:
        newton, pooled = self.newton, self.pooled
        if self.family.quadratic:
            newton.factorize()
        if not newton.solve_from_hessian():
            tolerance = nats * newton.partition.slack * self.dispersion
            newton.minimize(tolerance, 1e-10 * pooled.information)
        self.measure(staleness)
        self.update_dispersion(profile=True)
        is_profiled = self.family.quadratic and self.prior.dispersion is None
        return Measures(
            newton=newton,
            factors=self._factors,
            dispersion=self.dispersion,
            credibility=self.credibility,
            free=self.family.free_parameters(newton.totals.channels),
            paid=2 * newton.n0 * newton.penalty.values / self.dispersion,
            skew=self._skew(),
            df_per_trial=self.credibility.sum() / pooled.size,
            noise_information=pooled.rows / 2 if is_profiled else np.inf,
            df_per_row=self.credibility.sum() / pooled.rows,
        )

    def _skew(self) -> Array:
        """It matters for labels under any normal prior, and for counts under a key's."""
        newton, normal = self.newton, [c for c in self.components if c not in self.learned_keys]
        matters = any(self.family.has_trials or component.n_levels for component in normal)
        if not (is_skewed(newton) and (matters or self.is_marginal)):
            return np.zeros(newton.coefficients.shape)
        pull = determinant_slope(newton, self.credibility, self.dispersion, self.is_marginal)
        skew = mean_shift(newton, self._factors, pull)
        if self.is_marginal:
            pull += newton.point.apply_information(newton.design.apply(skew))
            newton.tilt = newton.design.transpose(pull) * (self.n0 == 0)[:, None] / 2
        return skew

    def settle_tilt(self) -> None:
        """Move unpenalised coefficients to the maximum of Laplace's likelihood, as glmer does."""
        for number in range(MAX_ROUNDS if self.is_marginal else 0):
            before = self.newton.point.eta
            self._fit(1e-14, staleness=0.0)
            if number and np.abs(self.newton.point.eta - before).max() < 1e-6:
                break

    def _step(self, fit: Measures) -> tuple[Array, Array]:
        """Return the criterion's slope, and each component's own step."""
        found = [np.array(c.step(own, fit, self._worth(c))) for c, own in self._parts()]
        for values, n0 in zip(found, self.shared_n0(), strict=True):
            values[:, : len(n0)] *= np.isfinite(n0)
        slope, step = np.concatenate(found, axis=1)
        return slope, step

    def _worth(self, component: Component) -> float:
        """Return what is left of an observation when finer keys' effects are part of its noise."""
        finer = np.maximum(self._batch_levels - component.n_levels, 0) / (self._batch_levels + 1)
        return float(1 / (1 + self.pooled.weak * finer @ np.exp(-self._state[self._batch_slots])))
