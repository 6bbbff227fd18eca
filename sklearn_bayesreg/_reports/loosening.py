"""Takes a learned prior out of a contrast, as far as too few effects stand behind that prior.

The interval of a shrunk effect is right on average over many effects, but too short for a large
one. Without the prior it is right whatever the effect is.
"""

import numpy as np

from .._solver.normal_posterior import NormalPosterior
from .._typing import Array
from ..terms.key import KeyBasis
from ..terms.population import Population
from ..terms.slopes import SlopesBasis
from .parts import Part, features_of

#: It takes more effects than this to learn their variance to within a factor of two or so.
_FEW = 8


def kept_strength(n_effects: int) -> float:
    """Return the share of a learned prior's strength that an interval may count on."""
    return max(n_effects - _FEW, 0) / max(n_effects - 1, 1)


def free_directions(
    parts: list[Part], population: Population, at: int, values: Array, learned: list[bool]
) -> tuple[list[Array], float]:
    """Return the combinations of coefficients to loosen, and their `kept_strength`.

    For a number that is its slope. For a key it is the gap between the two levels, and the gap
    between their trends in each number that the key interacts with.
    """
    fitted, directions = parts[0].fitted, []
    own = [p for p in parts if p.within([at]) and isinstance(p.basis, SlopesBasis | KeyBasis)]
    main = min(own, key=lambda part: isinstance(part.basis, KeyBasis), default=None)
    if main is None:
        return [], 1.0
    tied = {number for blocks, _ in main.posterior.correlated for number in blocks}
    for part in (own for own in parts if learned[own.position] and own.number not in tied):
        settings, weights = {at: values}, np.array([1.0, -1.0])
        if part is not main:
            others = [column for column in part.basis.numbers_read if column != at]
            if isinstance(main.basis, SlopesBasis) or not others or len(part.basis.columns) > 2:
                continue
            strata = population.backgrounds[at,].strata[part.position]
            numbers = strata.values[others[0]]
            share = np.where(np.isnan(numbers), 0, strata.cells.weight)
            centred = np.nan_to_num(numbers - np.nansum(share * numbers) / share.sum())
            settings = {at: values.repeat(len(numbers)), others[0]: np.tile(numbers, 2)}
            weights = np.kron(weights, share * centred)
        row = weights @ part.rows(part.block(features_of(fitted, settings)))
        directions += [row / np.abs(row).max()] if row.any() else []
    return directions, kept_strength(main.basis.width)


def loosened_moments(
    posterior: NormalPosterior, rows: Array, directions: list[Array], kept: float
) -> tuple[Array, Array]:
    """Return how two rows' η move, and their covariance, with only that share of the prior.

    The directions lie in different terms, so they are independent under the prior. A trace of it
    stays, for one that the data say nothing about.
    """
    moves, covariance = np.zeros((2, rows.shape[2])), np.empty((2, 2, rows.shape[2]))
    priors = np.array([prior_precisions(posterior, own) for own in directions])
    free = [at for at, own in enumerate(priors) if own.all()]
    for at, channel in enumerate(posterior.covariances):
        vectors = np.vstack([rows[..., at], *(directions[own] for own in free)])
        joint = vectors @ np.column_stack([channel.apply(vector) for vector in vectors])
        covariance[..., at] = joint[:2, :2]
        if not free:
            continue
        tight, loose = (np.diag(own) for own in priors[free, :, at].T)
        precision, lost = np.linalg.inv(joint[2:, 2:]), 1 - max(kept, 1e-4)
        if np.linalg.eigvalsh(left := precision - lost * loose).min() > 0:
            slopes, effects = joint[:2, 2:] @ precision, vectors[2:] @ posterior.coefficients[:, at]
            pull = lost * tight @ effects
            moves[:, at] = slopes @ np.linalg.solve(precision - loose + (1 - lost) * tight, pull)
            covariance[..., at] += slopes @ (np.linalg.inv(left) - joint[2:, 2:]) @ slopes.T
    return moves, covariance


def prior_precisions(posterior: NormalPosterior, row: Array) -> Array:
    """Return both of the prior's `precisions` for a combination; zero if it has no prior."""
    used = np.flatnonzero(row)
    if posterior.precisions is None or not len(used):
        return np.zeros((2, len(posterior.prior_mean)))
    with np.errstate(divide="ignore"):
        return np.array([1 / (row[used] ** 2 @ (1 / own[used])) for own in posterior.precisions])
