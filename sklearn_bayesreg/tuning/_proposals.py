"""TuneReg: which point of the unit cube to fit next."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from .._typing import Array
from ._linear import learn_linear_regularizer
from ._objectives import Objective
from ._surrogate import surrogate_minimum

# Lengths are fractions of each parameter's range.
_START_WIDTH = 0.4  # far out, a penalty is either idle or has zeroed its coefficients
_LONGEST_STEP = 0.2
_STALLED = 0.003  # the linear program has settled when it proposes a point this near a tried one
_SAME = 1e-5


class Trial(NamedTuple):
    """A fitted point, with its means over the folds; they are NaN if a fold failed."""

    point: Array
    step: str
    validation_loss: float
    training_loss: float
    penalties: Array


def starting_points(n_axes: int, rng: np.random.Generator) -> Array:
    """A Latin hypercube about the centre, with as many points as the linear program needs."""
    n_points = n_axes + 2
    cells = rng.permuted(np.tile(np.arange(n_points), (n_axes, 1)), axis=1).T
    return 0.5 + _START_WIDTH * ((cells + rng.random(cells.shape)) / n_points - 0.5)


def propose(
    trials: Sequence[Trial], objective: Objective, rng: np.random.Generator
) -> tuple[Array, str]:
    """The next point, and the name of the step that chose it."""
    points = np.array([trial.point for trial in trials])
    losses = np.array([trial.validation_loss for trial in trials])
    scored = np.isfinite(losses)

    def gap(candidates: Array) -> Array:
        return cdist(np.atleast_2d(candidates), points, "chebyshev").min(axis=1)

    if scored.any() and np.ptp(losses[scored]) > 1e-12 * np.abs(losses[scored]).max():
        losses[~scored] = losses[scored].max()
        if trials[-1].step != "linear" or losses.argmin() == len(trials) - 1:
            point = _linear_step(trials, objective)
            if point is not None and gap(point) > _STALLED:
                return point, "linear"
        point = surrogate_minimum(points, losses, rng)
        if gap(point) > _SAME:
            return point, "local"
    # Nothing has told the points apart, or the best one is settled: look where no fit has been.
    candidates = rng.random((200, points.shape[1]))
    return candidates[gap(candidates).argmax()], "explore"


def _linear_step(trials: Sequence[Trial], objective: Objective) -> Array | None:
    """LearnLinReg on the best few trials, as a real loss is linear in penalties only locally."""
    space = objective.space
    usable = [
        trial
        for trial in trials
        if np.isfinite([trial.validation_loss, trial.training_loss, *trial.penalties]).all()
    ]
    best = sorted(usable, key=lambda trial: trial.validation_loss)[: len(space.axes) + 2]
    try:
        found = learn_linear_regularizer(
            [trial.validation_loss for trial in best],
            [trial.training_loss for trial in best],
            [trial.penalties for trial in best],
            fit_intercept=True,
            bounds=objective.strength_bounds(),
        )
    except ValueError:  # too few usable trials, or infeasible
        return None
    if found.alpha == 0:  # the strengths owe nothing to the validation loss
        return None
    centre = best[0].point
    target = space.point(objective.values(found.coef))
    return np.clip(target, centre - _LONGEST_STEP, centre + _LONGEST_STEP)
