"""Several terms: sets the problem up, learns what is not given, and returns the posterior."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._input.totals import Totals, check_cells
from .._typing import Array
from ..families._regression import RegressionFamily
from .balance import BalancedNewton
from .blocks import Columns, Design
from .conclusion import Fit, conclude
from .effects import Effects, Start, join
from .learning import Learner
from .mixing import mixed
from .newton import Newton
from .prior import Pooled, Prior

#: Flops that an exact factorisation may take: in each round, and in each for "ml".
_EACH_ROUND, _FOR_ML = 1e8, 1e11


class Problem:
    """The blocks of a model, of which the last is the intercept, and their fit so far."""

    def __init__(
        self,
        family: RegressionFamily,
        totals: Totals,
        effects: Sequence[Effects],
        prior: Prior,
        pooled: Pooled,
        report: Callable[[str], None],
        prior_mean: Array | None = None,
    ) -> None:
        """With the `prior_mean` of an earlier fit, the coefficients start where that ended."""
        # Two levels are one slope only beside a free intercept.
        is_slope = pooled.fixed_mean is None and not prior.ml
        effects = [
            (replace(own, levels=None) if is_slope else replace(own, batches=()))
            if own.batches and own.levels is not None
            else own
            for own in effects
        ]
        self.slices = Design([own.block for own in effects]).slices
        self._heads = [[batch.members[0] for batch in own.batches] or [0] for own in effects]
        self._reports_shared = [
            own.n0 is None and not any(b.is_contrast for b in own.batches) for own in effects
        ]
        check_cells(len(totals), "rows", totals.channels)
        check_cells(self.slices[-1].stop, "coefficients", totals.channels)
        joined, start = join(effects), None
        if prior_mean is not None:
            start = np.zeros((self.slices[-1].stop, totals.channels)), prior_mean
            for own, at in zip(effects, self.slices, strict=True):
                if own.start is not None and (earlier := own.start.coefficients) is not None:
                    start[0][at][: len(earlier)] = earlier
        self.newton = (Newton if family.is_canonical else BalancedNewton)(
            family,
            Design([own.block for own in joined]),
            [own.penalty for own in joined],
            totals,
            family.interior(pooled.start),
            pooled.fixed_mean is None,
            _FOR_ML if prior.ml and family.quadratic else _EACH_ROUND,
            start,
        )
        self.learner = Learner(self.newton, joined, prior, pooled, report)
        _check_identified(self.learner)

    def approach(self, n_rounds: int) -> None:
        """Fit roughly: well enough to see what the residuals still hold."""
        learner, newton = self.learner, self.newton
        if learner.components:
            learner.climb(n_rounds, staleness=0.3)
            if learner.rival_ratios():  # the lower maximum's residuals would suggest false terms
                learner.learn()
        newton.minimize(learner.dispersion, 1e-10 * learner.pooled.information)
        if not learner.components:
            learner.measure(staleness=0.3)

    def starts(self) -> list[Start]:
        """Return where each block stands, for a later fit to start from."""
        learner, shared = self.learner, np.zeros(self.slices[-1].stop)
        for component, n0 in zip(learner.components, learner.shared_n0(), strict=True):
            shared[component.members] = n0[component.owner]
        coefficients = mixed(learner.mixing, self.newton.coefficients)
        return [
            Start(shared[at][heads].tolist(), learner.n0[at], coefficients[at])
            for heads, at in zip(self._heads, self.slices, strict=True)
        ]

    def finish(self) -> Fit:
        learner, newton, scale = self.learner, self.newton, self.learner.pooled.information
        converged = not learner.components or learner.learn()
        learner.settle_tilt()
        if newton.family.quadratic:
            newton.factorize()
        converged &= newton.minimize(1e-16 * scale, 1e-10 * scale)
        if not learner.components:
            learner.measure(staleness=1e-3)
        learned_with = learner.dispersion
        learner.update_dispersion(profile=learner.prior.ml and bool(learner.components))
        learner.report(f"done after {newton.steps} Newton steps")
        if not converged:
            warnings.warn(
                "The fit did not converge, so its predictions may be off. The usual cause is an n0 "
                "near 0 on data that a term separates; try a larger n0, or n0='auto'.",
                ConvergenceWarning,
                stacklevel=8,
            )
        pairs = zip(self._reports_shared, self.starts(), strict=True)
        typical = [float(start.shared_n0[0] if own else start.n0[0]) for own, start in pairs]
        return conclude(learner, self.slices, typical, learned_with)


def _check_identified(learner: Learner) -> None:
    """Refuse unpenalised columns that the other unpenalised ones could stand in for."""
    design = learner.newton.design
    for own, at in zip(learner.effects, design.slices, strict=True):
        if not (len(own.labels) and isinstance(own.block, Columns)):
            continue
        slots = np.flatnonzero((learner.n0[at] == 0) & (own.block.scale > 0))
        if not len(free := at.start + slots):
            continue
        learner.newton.factorize()
        matrix = (factor := learner.newton.factors[0]).shrinkage_matrix(free)
        unknown = 1 - factor.credibility()[free] if matrix is None else matrix.diagonal()
        if unknown.sum() > 0.3:
            names = [own.labels[j] for j in slots[unknown > unknown.max() / 1000].tolist()]
            raise ValueError(
                f"At n0=0 the slopes of {names[:20]} cannot be told apart: those columns are "
                "collinear with each other or with an unpenalised key. Drop one, or let it be "
                "shrunk: give a positive n0, and do not name it as Fixed."
            )
