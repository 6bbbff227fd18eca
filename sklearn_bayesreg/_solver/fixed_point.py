"""Anderson acceleration of steps in log n0 that each look after one value alone."""

import numpy as np

from .._typing import Array

#: The furthest that a value moves in one round.
MAX_STEP = 2.5


class Anderson:
    """Moves to the mix of recent states whose steps come nearest to cancelling."""

    def __init__(self) -> None:
        self._history: list[tuple[Array, Array]] = []
        #: How far each value may move. It shrinks when steps overshoot.
        self.radius: Array | float = MAX_STEP

    def move(self, state: Array, step: Array, slope: Array, weights: Array) -> Array:
        """`slope` is the criterion's, and `weights` say how much each value's step matters."""
        if not self._history:
            self._history = [(state, step)]
            return step.clip(-MAX_STEP, MAX_STEP)
        # Values that stand in for each other all step at once, and so overshoot.
        last_state, last_step = self._history[-1]
        overshot = (step * last_step < 0) & (np.abs(step) > np.maximum(np.abs(last_step) / 2, 0.2))
        shorter = np.maximum(np.abs(state - last_state), 0.1) / 2
        self.radius = np.where(overshot, shorter, np.minimum(1.5 * self.radius, MAX_STEP))
        self._history = [*self._history[-5:], (state, step)]
        # Fisher scoring is nearly linear in the variances, here in units of their present values.
        limit = 0.99 * MAX_STEP  # steps that were cut short, to rounding
        free = (np.abs(step) < limit) & (step != 0)
        states, steps = (np.array(values) for values in zip(*self._history, strict=True))
        usable = (
            np.maximum(np.abs(steps), np.abs(states - state))[:, free].max(1, initial=0) < limit
        )
        variances = np.exp(state - states[usable])
        rises = variances * np.expm1(-steps[usable])
        changes, weights = rises[1:] - rises[:-1], weights * free
        mix = np.linalg.lstsq((changes * weights).T, rises[-1] * weights, rcond=1e-2)[0]
        rise = rises[-1] - mix @ (variances[1:] - variances[:-1] + changes)
        move = np.where(free, -np.log(np.maximum(1 + rise, np.exp(-MAX_STEP))), step)
        if move @ slope <= 0:
            # The secants lead downhill where the criterion is convex: go as far the other way.
            self._history = self._history[-1:]
            move = step + np.sign(step) * np.minimum(np.abs(move), 3 * np.abs(step))
        return move.clip(-self.radius, self.radius)
