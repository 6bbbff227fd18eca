"""Several terms: sets the problem up, learns what is not given, and returns the posterior."""

import copy
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from .._input.totals import Totals, check_cells
from .._typing import Array, Matrix
from ..families._regression import RegressionFamily, row_sums
from .blocks import Columns, Design
from .correlated import mixing_matrix
from .covariance import Covariance
from .criterion import excess_noise
from .effects import Effects, Start, join
from .factorization import Factorization
from .hessian import Hessian, Partition
from .learning import Learner
from .newton import Newton
from .normal_posterior import NormalPosterior
from .prior import Pooled, Prior, weak_n0
from .threads import blas_threads

#: Flops that an exact factorisation may take: in each round, once for intervals, and for "ml".
_EACH_ROUND, _ONCE, _FOR_ML = 1e8, 4e9, 1e11


@dataclass(frozen=True)
class Fit:
    posterior: NormalPosterior
    #: For each block, the typical n0 and each coefficient's.
    n0: list[float]
    coefficient_n0: list[Array]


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
        self.slices = Design([own.block for own in effects]).slices
        self._heads = [[batch.members[0] for batch in own.batches] or [0] for own in effects]
        self._learned = [own.n0 is None for own in effects]
        check_cells(len(totals), "rows", totals.channels)
        check_cells(self.slices[-1].stop, "coefficients", totals.channels)
        joined, start = join(effects), None
        if prior_mean is not None:
            start = np.zeros((self.slices[-1].stop, totals.channels)), prior_mean
            for own, at in zip(effects, self.slices, strict=True):
                if own.start is not None and (earlier := own.start.coefficients) is not None:
                    start[0][at][: len(earlier)] = earlier
        self.newton = Newton(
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
        newton.minimize(learner.dispersion, 1e-10 * learner.pooled.information)
        if not learner.components:
            learner.measure(staleness=0.3)

    def starts(self) -> list[Start]:
        """Return where each block stands, for a later fit to start from."""
        learner, shared = self.learner, np.zeros(self.slices[-1].stop)
        for component, n0 in zip(learner.components, learner.shared_n0(), strict=True):
            shared[component.members] = n0[component.owner]
        mixing, coefficients = (
            mixing_matrix(learner.rotations, len(shared)),
            self.newton.coefficients,
        )
        coefficients = coefficients if mixing is None else mixing @ coefficients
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
                stacklevel=7,
            )
        pairs = zip(self._learned, self.starts(), strict=True)
        typical = [float(start.shared_n0[0] if own else start.n0[0]) for own, start in pairs]
        return _conclude(learner, self.slices, typical, learned_with)


def _check_identified(learner: Learner) -> None:
    """Refuse unpenalised columns that the other unpenalised ones could stand in for."""
    design = learner.newton.design
    for own, at in zip(learner.effects, design.slices, strict=True):
        if not (len(own.labels) and (learner.n0[at] == 0).any()):
            continue
        assert isinstance(own.block, Columns)
        learner.newton.factorize()
        unknown = 1 - learner.newton.factors[0].credibility()[at]
        unknown *= (learner.n0[at] == 0) & (own.block.scale > 0)
        if unknown.sum() > 0.3:
            names = [own.labels[j] for j in np.flatnonzero(unknown > unknown.max() / 1000).tolist()]
            raise ValueError(
                f"At n0=0 the slopes of {names[:20]} cannot be told apart: those columns are "
                "collinear with each other or with an unpenalised key. Drop one, or let it be "
                "shrunk: give a positive n0, and do not name it as Fixed."
            )


def _conclude(
    learner: Learner, slices: list[slice], typical: list[float], learned_with: float
) -> Fit:
    newton, family, pooled = learner.newton, learner.family, learner.pooled
    n0, dispersion, loosening = learner.n0.copy(), learner.dispersion, np.ones(len(learner.n0))
    for component, shared in zip(learner.components, learner.shared_n0(), strict=True):
        # Averaged over its posterior, the prior's variance 1 / n0 exceeds that at the mode.
        factor = np.where(
            np.isinf(shared) | learner.prior.ml,
            1,
            (1 + component.log_n0_variance) * learned_with / dispersion,
        )
        loosening[component.members] = factor[component.owner]
        n0[component.members[np.isinf(shared)[component.owner]]] = np.inf

    first = [at.start for at in slices]
    unseen_n0 = np.where(n0 > 0, newton.n0 / loosening, weak_n0(family, newton.prior_mean))[first]
    unseen_variance = dispersion / np.outer(unseen_n0, family.information(newton.prior_mean))
    credibility, correlated = np.where(n0 > 0, learner.credibility.clip(0, 1), 1.0), []
    for own in learner.rotations:
        credibility[own.members] = own.marginal(credibility[own.members])
        root = own.axes * np.sqrt(unseen_variance[own.blocks, 0])
        correlated.append((own.blocks, root / np.linalg.norm(root, axis=1)[:, None]))
        unseen_variance[own.blocks] = own.axes**2 @ unseen_variance[own.blocks]
    fixed = [term for term in learner.keys if typical[term] == 0]
    if family.quadratic and fixed:
        unseen_variance[fixed] = max(pooled.variance - dispersion, 0) / len(fixed)

    coefficients = family.identify(newton.coefficients) * np.isfinite(n0)[:, None]
    if (mixing := mixing_matrix(learner.rotations, len(n0))) is not None:
        coefficients = mixing @ coefficients
    coefficients[-1] += newton.offset + newton.totals.origin
    given_mean, values = learner.prior.mean, newton.penalty_values()
    tight = newton.precision()
    loose = tight / loosening[:, None]
    posterior = NormalPosterior(
        family=family,
        prior_mean=newton.prior_mean + newton.totals.origin if given_mean is None else given_mean,
        dispersion=dispersion,
        slices=slices,
        coefficients=coefficients,
        credibility=credibility,
        uncertainty=_uncertainty(learner, loose, mixing),
        unseen_variance=unseen_variance,
        penalties=np.array([values[at].sum() for at in slices]),
        free_intercept=bool(n0[-1] == 0),
        precisions=(tight / dispersion, loose / dispersion),
        correlated=correlated,
    )
    return Fit(posterior, typical, [n0[at] for at in slices])


def _uncertainty(
    learner: Learner, precision: Array, mixing: Matrix
) -> list[Covariance] | Callable[[], list[Covariance]]:
    """An iterative fit leaves its covariance, which costs more than the fit, until it is used."""
    newton, dispersion = learner.newton, learner.dispersion
    learned = {component.term for component in learner.components if not learner.prior.ml}
    for term in learner.keys.keys() & learned:
        # The sandwich variance, where levels pull on the prior harder than its shape expects.
        at, penalty = newton.design.slices[term], newton.penalties[term]
        pull = newton.n0[at] @ row_sums(np.square(penalty.gradient())) / dispersion
        expected = learner.credibility[at] @ row_sums(penalty.curvature())
        precision[at] /= max(pull / expected, 1.0) if expected > 0 else 1.0
    if not newton.partition.iterated and newton.totals.squares is None:
        newton.renew_hessians(staleness=1e-3)
        pairs = zip(newton.hessians, precision.T, strict=True)
        return [Factorization(*pair, newton.ranks).covariance(dispersion, mixing) for pair in pairs]
    weights = newton.channel_weights()
    for term, levels in learner.keys.items():
        if levels.squares is not None and not learner.effects[term].has_children:
            # The sandwich variance of a level whose rows are more or less important than most.
            at, key = newton.design.slices[term], newton.design.blocks[term]
            inflation = 1 + excess_noise(levels, learner.credibility[at].clip(0, 1 - 1e-9))
            weights = [own / key.apply(inflation) for own in weights]
            precision[at] /= inflation[:, None]
    # The user may change X in the meantime.
    blocks = [copy.deepcopy(b) if isinstance(b, Columns) else b for b in newton.design.blocks]
    partition = Partition.choose(Design(blocks), newton.order, _ONCE / precision.shape[1])
    return partial(_covariances, partition, weights, precision, newton.ranks, dispersion, mixing)


def _covariances(
    partition: Partition,
    weights: list[Array],
    precision: Array,
    ranks: Array,
    dispersion: float,
    mixing: Matrix,
) -> list[Covariance]:
    with blas_threads():
        return [
            Factorization(Hessian(partition, own), prior, ranks).covariance(dispersion, mixing)
            for own, prior in zip(weights, precision.T, strict=True)
        ]
