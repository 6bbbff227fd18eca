"""Looks for a second maximum where a column competes with a key to explain its levels."""

import numpy as np

from .._typing import Array
from .newton import Newton


def rival_ratio(newton: Newton, key: int, block: int, dispersion: float, ml: bool) -> float:
    """Return what multiplies the key's variance at a better maximum, or 1 if there seems none.

    A slope may be one thing within levels and another between them. As it moves by δ with the
    key's variance at its best, the likelihood within levels is quadratic, and that between them
    is `−L / 2 × log` of the levels' sum of squares. Unless under `ml`, the intercept takes one
    level from a fall, and the hyperprior two.
    """
    design, point, best = newton.design, newton.point, (0.5, 1.0)
    levels, columns = design.blocks[key], design.blocks[block]
    score = -newton.family.gradient(point.mean, point.excess())
    level_scores, column_scores = levels.transpose(score), columns.transpose(score)
    for channel, hessian in enumerate(newton.hessians):
        size = hessian.diagonal[design.slices[key]]
        prior = newton.precision()[design.slices[key], channel]
        means = (
            newton.partition.cross(key, block, hessian.weights)
            / np.maximum(size, prior / 1e9)[:, None]
        )
        weight = size * prior / (size + prior)
        between = weight @ (means - weight @ means / weight.sum()) ** 2 / dispersion
        within = (
            np.maximum(hessian.diagonal[design.slices[block]] - size @ means**2, 0) / dispersion
        )
        between_score = level_scores[:, channel] @ means / dispersion
        within_score = column_scores[:, channel] / dispersion - between_score
        shares = np.linspace(0, 1, 21)[:, None]
        delta = np.vstack(
            [shares * _ratio(within_score, within), shares * _ratio(between_score, between)]
        )
        present = level_scores[:, channel] ** 2 @ (1 / (weight + 1e-300)) / dispersion
        squares = present + delta * (delta * between - 2 * between_score)
        # The hyperprior may hold the present variance above what the levels show.
        squares = np.where(
            squares < present, squares / (present + 1e-300), (squares / levels.width).clip(1)
        ).clip(1e-4)
        degrees = levels.width - 3 * (not ml) * (squares < 1)
        gain = delta * (within_score - delta * within / 2) - degrees / 2 * np.log(squares)
        gain *= np.abs(np.log(squares)) > 1
        best = max(best, (gain.max(), squares.flat[gain.argmax()]))
    return float(best[1])


def _ratio(score: Array, information: Array) -> Array:
    return np.divide(score, information, out=np.zeros(len(score)), where=information > 1e-9)
