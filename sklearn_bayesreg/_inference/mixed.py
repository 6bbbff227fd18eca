"""Several terms: sets the problem up, learns what is not given, and returns the posterior."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._data.scaling import ScaledColumns, Scaling
from .._data.totals import Totals, check_cells
from .._typing import Array, Matrix
from ..families._regression import RegressionFamily
from .design import Design, arrange
from .learning import Learner, Terms
from .leave_one_out import tune_slopes
from .mixed_posterior import MixedPosterior
from .objective import Objective
from .prior import Pooled, Prior, identifies_n0

#: Flops that an exact inverse Hessian may cost: each round of "auto", once, and for "ml".
_BUDGET_AUTO, _BUDGET_ONCE, _BUDGET_ML = 4e7, 1e9, 1e11
#: n0 is kept within these multiples of a coefficient's data, where doubles can still tell.
_TINY, _HUGE = 1e-10, 1e11
#: Beside other terms, a key that cannot be told from noise must not soak up their residuals.
_UNIDENTIFIED = 100.0


def fit_terms(
    family: RegressionFamily,
    totals: Totals,
    levels: Sequence[Array],
    by_level: Sequence[Totals],
    X: Matrix,
    scaling: Scaling | None,
    prior: Prior,
    report: Callable[[str], None],
) -> MixedPosterior:
    """Fit key terms, then the slopes of X if there is one. `prior.n0` is in that order."""
    check_cells(len(totals), "rows", totals.channels)
    check_cells(
        sum(map(len, by_level)) + (X.shape[1] if scaling else 0), "coefficients", totals.channels
    )
    pooled = Pooled(
        family, totals, prior, one_group=scaling is None and max(map(len, by_level)) == 1
    )
    numeric = ScaledColumns(X, scaling) if scaling else None
    free = pooled.fixed_mean is None
    budget = _BUDGET_ONCE if None not in prior.n0 else _BUDGET_ML if prior.ml else _BUDGET_AUTO
    # Keys of equal size are ordered by their data, so that column order cannot matter.
    order = sorted(
        range(len(levels)), key=lambda k: (-len(by_level[k]), _signal(by_level[k], pooled))
    )
    blocks = arrange([len(level) for level in by_level], order, numeric, totals.channels, budget)
    design = Design(blocks, len(totals), levels, numeric, has_intercept=free or not levels)
    anchor = family.identify(family.natural(pooled.start))
    objective = Objective(family, design, totals, anchor, free)
    terms = _describe_terms(objective, by_level, prior, pooled)
    learner = Learner(objective, terms, prior, pooled, report)

    converged = True
    by_evidence = terms.learned.copy()
    tunes_slopes = blocks.wide and terms.learned[-1]
    by_evidence[-1] &= not tunes_slopes
    if tunes_slopes and by_evidence.any():
        learner.learn(by_evidence)
    if tunes_slopes:
        tune_slopes(learner)
    if by_evidence.any():
        converged = learner.learn(by_evidence)
    given = np.array([np.nan if n0 is None else n0 for n0 in prior.n0])
    reported = np.where(np.isnan(given), terms.n0, given)
    if prior.ml:
        reported[learner.at_infinity()] = np.inf
    learner.set_n0(_workable(reported, terms.centre))
    scale = pooled.size * family.variance(family.interior(pooled.start)).max() * pooled.variance
    converged &= objective.minimize(
        1e-15 * scale if blocks.size > 300 or len(totals) > 10_000 else 1e-19 * scale
    )
    report(f"done after {objective.steps} Newton steps: n0 {reported}")
    if not converged:
        warnings.warn(
            "The fit did not converge, so its predictions may be off. The usual cause is an n0 "
            "near 0 on data that a term separates; try a larger n0, or n0='auto'.",
            ConvergenceWarning,
            stacklevel=2,
        )
    return MixedPosterior.build(learner, reported, scaling)


def _signal(by_level: Totals, pooled: Pooled) -> float:
    return float(np.square(by_level.total - by_level.size[:, None] * pooled.mean).sum())


def _workable(n0: Array, centre: Array) -> Array:
    return np.clip(n0, _TINY * centre, _HUGE * centre)


def _describe_terms(
    objective: Objective, by_level: Sequence[Totals], prior: Prior, pooled: Pooled
) -> Terms:
    family, design, totals = objective.family, objective.design, objective.totals
    blocks, weak = design.blocks, family.weak_strength(pooled.start)
    owner, informative = np.full(blocks.size, -1), np.ones(blocks.size, dtype=bool)
    centre, identified = [], []
    for term, (block, level) in enumerate(zip(blocks.keys, by_level, strict=True)):
        owner[block] = term
        if family.has_trials:
            informative[block] = level.size > 1 + 1e-9
        centre.append(level.size.mean() + weak)
        identified.append(identifies_n0(family, prior, level.rows, level.size))
    if design.numeric:
        owner[blocks.slopes] = len(by_level)
        if not by_level and not objective.free:
            owner[blocks.intercept] = len(by_level)
        centre.append(_slope_data(objective) + weak)
        identified.append(True)
    can_learn = np.array(identified) & (not pooled.constant or prior.mean is not None)
    asked = np.array([n0 is None for n0 in prior.n0])
    start = np.where(can_learn, np.sqrt(np.array(centre) * weak), _UNIDENTIFIED * weak)
    n0 = np.array([start[k] if n0 is None else n0 for k, n0 in enumerate(prior.n0)])
    finest = max((len(level) for level in by_level), default=0)
    replicated = pooled.rows > finest + 1e-6
    if family.has_trials:
        replicated &= bool((totals.size > totals.rows * (1 + 1e-9)).any())
    return Terms(
        owner,
        _workable(n0, np.array(centre)),
        asked & can_learn,
        np.array(centre),
        informative,
        replicated,
    )


def _slope_data(objective: Objective) -> float:
    """Return the mean of Σ size × x² over the scaled columns that vary."""
    gram, wide_diagonal = objective.gram(0)
    blocks, numeric = objective.design.blocks, objective.design.numeric
    assert numeric is not None
    diagonal = wide_diagonal if blocks.wide else gram.core.diagonal()[-1 - numeric.width : -1]
    variance = objective.family.variance(objective.point.prior_mean)[0]
    return float(diagonal[numeric.scale > 0].mean() / variance)
