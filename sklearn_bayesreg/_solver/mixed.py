"""Several terms: sets the problem up, learns what is not given, and returns the posterior."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._input.levels import find_parents
from .._input.scaled_columns import ScaledColumns
from .._input.scaling import Scaling
from .._input.totals import Totals, check_cells
from .._typing import Array, Matrix
from ..families._regression import RegressionFamily
from .design import Design, arrange
from .learning import Learner, Terms
from .mixed_posterior import MixedPosterior
from .objective import Objective
from .prior import Pooled, Prior, identifies_n0
from .refinement import refine_keys, refine_slopes, slopes_need_refining
from .subspace import approach_minimum, subspace_rounds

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
    n_coefficients = sum(map(len, by_level)) + (X.shape[1] if scaling else 0)
    check_cells(len(totals), "rows", totals.channels)
    check_cells(n_coefficients, "coefficients", totals.channels)
    numeric = ScaledColumns(X, scaling) if scaling else None
    learner = _set_up(family, totals, levels, by_level, numeric, prior, report)
    n0 = _solve(learner)
    return MixedPosterior.build(
        learner, n0, scaling, find_parents(levels, list(map(len, by_level)))
    )


def _set_up(
    family: RegressionFamily,
    totals: Totals,
    levels: Sequence[Array],
    by_level: Sequence[Totals],
    numeric: ScaledColumns | None,
    prior: Prior,
    report: Callable[[str], None],
) -> Learner:
    widths = [len(level) for level in by_level]
    pooled = Pooled(family, totals, prior, one_group=numeric is None and max(widths) == 1)
    learns_anchor = pooled.fixed_mean is None
    free = learns_anchor or (prior.free_intercept and pooled.has_every_outcome)
    budget = _BUDGET_ONCE if None not in prior.n0 else _BUDGET_ML if prior.ml else _BUDGET_AUTO
    # Keys of equal size are ordered by their data, so that column order cannot matter.
    order = sorted(range(len(levels)), key=lambda k: (-widths[k], _signal(by_level[k], pooled)))
    blocks = arrange(widths, order, numeric, totals.channels, budget)
    one_hot = blocks.one_hot(levels, len(totals))
    design = Design(blocks, len(totals), one_hot, numeric, has_intercept=free or not levels)
    anchor, pooled_link = (
        family.identify(family.natural(family.interior(mean)))
        for mean in (pooled.start, pooled.mean)
    )
    slope_anchor = family.slope_anchor(pooled_link) if prior.free_intercept else None
    objective = Objective(family, design, totals, anchor, free, learns_anchor, slope_anchor)
    objective.rounding = 1e-10 * pooled.information
    terms = _describe_terms(objective, by_level, prior, pooled)
    if numeric and terms.learned[-1] and not prior.ml:
        objective.home = family.slope_anchor(anchor)
    return Learner(objective, terms, prior, pooled, report)


def _solve(learner: Learner) -> Array:
    """Learn, then minimise tightly. Return each term's n0 as it is to be reported."""
    objective, terms, prior = learner.objective, learner.terms, learner.prior
    # Small problems get the last digits almost free.
    is_small = len(terms.owner) <= 300 and len(objective.totals) <= 10_000
    information = learner.pooled.information
    tolerance = (1e-19 if is_small else 1e-15) * information
    approach_minimum(objective, information, 1e-3 if terms.learned.any() else tolerance)
    converged = _learn(learner)
    n0 = np.array([terms.n0[at] if given is None else given for at, given in enumerate(prior.n0)])
    if prior.ml:
        n0[learner.at_infinity()] = np.inf
    learner.set_n0(_workable(n0, terms.centre))
    converged &= objective.minimize(tolerance)
    learner.report(f"done after {objective.steps} Newton steps: n0 {n0}")
    if not converged:
        warnings.warn(
            "The fit did not converge, so its predictions may be off. The usual cause is an n0 "
            "near 0 on data that a term separates; try a larger n0, or n0='auto'.",
            ConvergenceWarning,
            stacklevel=5,
        )
    return n0


def _learn(learner: Learner) -> bool:
    """Learn every n0 that is not given; return whether they settled."""
    terms, design = learner.terms, learner.objective.design
    wide, chosen = design.blocks.wide, terms.learned.copy()
    # Wide slopes have no cheap marginal likelihood, so held-out loss alone sets their n0.
    chosen[-1] &= not wide
    converged = not chosen.any() or learner.learn(chosen)
    if wide and terms.learned[-1]:
        refine_slopes(learner)
        converged = not chosen.any() or learner.learn(chosen)
    elif design.numeric and chosen[-1] and not learner.prior.ml and slopes_need_refining(learner):
        refine_slopes(learner)
    if not learner.prior.ml:
        refine_keys(learner)
    return converged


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
        centre.append(_slope_data(objective, prior.n0[-1] is None) + weak)
        identified.append(True)
    can_learn = np.array(identified) & (not pooled.constant or prior.mean is not None)
    asked = np.array([n0 is None for n0 in prior.n0])
    start = np.where(can_learn, np.sqrt(np.array(centre) * weak), _UNIDENTIFIED * weak)
    if design.numeric and not blocks.wide and can_learn[-1]:
        start[-1] = min(start[-1], 10 * weak)  # more rows do not make slopes smaller
    n0 = np.array([start[k] if n0 is None else n0 for k, n0 in enumerate(prior.n0)])
    finest = max((len(level) for level in by_level), default=0)
    replicated = pooled.rows > finest + 1e-6
    if family.has_trials:
        replicated &= bool((totals.size > totals.rows * (1 + 1e-9)).any())
    floor = 1e-9 * np.array(centre)
    if prior.ml and not family.quadratic:
        floor[:] = 1e-2 * weak  # on separable data the likelihood rises all the way to n0 = 0
    if not prior.ml:
        for term, level in enumerate(by_level):
            floor[term] = max(floor[term], family.least_shared_n0(level.size, level.total))
    return Terms(
        owner=owner,
        n0=_workable(n0, np.array(centre)),
        learned=asked & can_learn,
        centre=np.array(centre),
        floor=floor,
        informative=informative,
        replicated=replicated,
    )


def _slope_data(objective: Objective, learns_n0: bool) -> float:
    """Return the mean of Σ size × x² over the scaled columns that vary."""
    blocks, numeric = objective.design.blocks, objective.design.numeric
    assert numeric is not None
    if subspace_rounds(objective) and not learns_n0:  # it then only bounds an n0 of 0 or inf
        squares = objective.curvature.rough_squares
    else:
        gram = objective.curvature.flat()
        squares = (
            gram.wide_diagonal if blocks.wide else gram.core.diagonal()[-1 - numeric.width : -1]
        )
    # Within its range a column's variance is at most a quarter; outliers must not count for more.
    return float(np.minimum(squares[numeric.scale > 0], objective.totals.size.sum() / 4).mean())
