"""What a link that is not canonical loses, and how it is restored.

Under a canonical link the mode's predictions add up to the observed total, and a key's levels
average to the prior mean. Under a log link for amounts neither holds: the levels' harmonic mean
takes the place of their average, so that small and unseen levels come out too low.
"""

from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from .._input.totals import times
from .._typing import Array
from ..families._regression import bounded_exp
from .blocks import Grouped
from .krylov import conjugate_gradient
from .newton import MAX_STEPS, Newton
from .penalties import Conjugate, Joined


class BalancedNewton(Newton):
    """The solver for such a link."""

    #: The penalty and n0 at which the keys were last centred.
    _centred_at: tuple[Joined | None, Array | None] = None, None

    @cached_property
    def _keys(self) -> list[int]:
        pairs = enumerate(zip(self.shapes, self.design.blocks, strict=True))
        return [at for at, (shape, own) in pairs if shape is Conjugate and isinstance(own, Grouped)]

    def centred(self) -> tuple[Array, float]:
        """Return the coefficients with keys centred on their levels' means, and η's own shift."""
        coefficients, shift = self.coefficients.copy(), 0.0
        for key in self._keys:
            coefficients[self.design.slices[key]], own, _ = self.centred_key(key)
            shift += own
        return coefficients, shift

    def centred_key(self, key: int) -> tuple[Array, float, Array]:
        """Return a key's centred effects, η's own shift, and the prior's precision for each."""
        if self._centred_at[0] is not self.penalty or self._centred_at[1] is not self.n0:
            self._centred_at, self._centred = (self.penalty, self.n0), self._centre_keys()
        return self._centred[key]

    def _centre_keys(self) -> dict[int, tuple[Array, float, Array]]:
        """A level's own mean includes the other keys' shifts, which a first pass finds."""
        blocks, shifts = self.design.blocks, dict.fromkeys(self._keys, 0.0)
        data, found = {key: blocks[key].transpose(self.point.weights) for key in shifts}, {}
        for _ in range(min(len(shifts), 2)):
            last = shifts.copy()  # so that the keys' order cannot matter
            for key in shifts:
                at, others = self.design.slices[key], sum(last.values()) - last[key]
                effects, own = self.coefficients[at], self.n0[at, None]
                fitted = own * self.penalty.curvature[at]
                mean = self.family.interior(self._unseen_mean * bounded_exp(effects + others))
                prior = own * self.family.information(mean)
                centred, shifts[key] = _centred(effects, data[key], fitted, prior)
                found[key] = centred, shifts[key], prior
        return found

    def hidden_evidence(self) -> dict[int, float]:
        """Return, by key, the part of Laplace's determinant that Fisher's information misses.

        A large amount curves the loss more than expected, so any of its levels could take it up.
        Each key would otherwise see only what the others have left, and be shrunk too far.
        """
        if len(self._keys) < 2:
            return {}
        family, totals, blocks = self.family, self.totals, self.design.blocks
        mean, size = family.interior(self.point.mean), totals.size[:, None]
        squares = np.square(self.point.excess()) / size
        squares += 0.0 if totals.scatter is None else totals.scatter
        rate = (family.curvature(mean, 2 * mean) - family.information(mean)) / mean
        surprise = squares * rate**2 * size / totals.rows[:, None]
        levels = {key: self.levels(key)[1:] for key in self._keys}
        variances = {key: 1 / (data + prior) for key, (data, prior) in levels.items()}
        shared = surprise * sum(blocks[key].apply(own) for key, own in variances.items())
        hidden = {}
        for key, own in variances.items():
            others = blocks[key].transpose(shared) - own * blocks[key].transpose(surprise)
            hidden[key] = float(np.vdot(others, levels[key][1] * own**2)) / 2
        return hidden

    def balanced(self, coefficients: Array) -> Array:
        """Return the nearest coefficients whose predictions add up to the observed total."""
        for _ in range(MAX_STEPS):
            coefficients, excess = self._toward_balance(coefficients)
            if abs(excess) < 1e-9:
                break
        return coefficients

    def _toward_balance(self, coefficients: Array) -> tuple[Array, float]:
        """Return the coefficients after one step, and the share by which the total is still off."""
        mean = self.family.inverse_link(self.design.apply(coefficients) + self.offset)
        expected = times(self.totals.size, mean)
        pull = self.design.transpose(expected / expected.sum())
        step = self._precondition(pull)
        if not self.factors[0].is_exact:
            accuracy = 1e-12 * float(np.vdot(step, pull))
            step = conjugate_gradient(self._apply_hessian, self._precondition, pull, accuracy)[0]
        change, observed = self.design.apply(step), self.totals.total.sum()
        length = _balancing_step(expected, change, observed)
        reached = np.vdot(expected, bounded_exp(length * change))
        return coefficients + length * step, (reached / observed - 1 if length else 0.0)

    def _followed_mean(self) -> Array:
        return self._unseen_mean * np.exp(self.centred()[1])


def _centred(effects: Array, data: Array, fitted: Array, prior: Array) -> tuple[Array, float]:
    """Return a key's effects about the mean of its levels, and the shift in η that makes up for it.

    Given the other terms a level is Theorem 2, with the precision of its `data` and the one
    `fitted` for its prior. It is taken again with this `prior` precision, about Bühlmann and
    Straub's mean, as it would be for one key alone.
    """
    credibility = data / (data + prior)
    if not credibility.sum() > 1e-6:
        return effects, 0.0
    ratios = bounded_exp(effects)
    own = np.maximum(data * ratios + fitted * (ratios - 1), 0) / (data + prior)
    mean = max(own.sum() / credibility.sum(), 1.0)
    return np.log(own / mean + prior / (data + prior)), float(np.log(mean))


def _balancing_step(expected: Array, change: Array, observed: float) -> float:
    """Return the multiple of a `change` in log means that makes their total the observed one."""

    def excess(length: float) -> float:
        return np.vdot(expected, bounded_exp(length * change)) / observed - 1

    reach = -np.sign(excess(0.0)) / np.abs(change).max()
    if excess(0.0) * excess(reach) >= 0:  # no row moves by more than a factor of e
        return reach if abs(excess(reach)) < abs(excess(0.0)) else 0.0
    return brentq(excess, 0.0, reach, xtol=1e-12 * abs(reach))
