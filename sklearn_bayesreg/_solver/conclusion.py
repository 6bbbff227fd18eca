"""From a finished fit of several terms to its posterior.

The covariance and the marginal likelihood wait until they are used, as many fits only predict.
"""

import copy
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._typing import Array
from ..families._regression import row_sums
from .balance import BalancedNewton
from .blocks import Columns, Design
from .covariance import Covariance
from .factorization import Factorization, held
from .hessian import Hessian, Partition
from .learning import Learner
from .mixing import Mixing, mixed
from .normal_posterior import NormalPosterior
from .pearson import chi_square
from .prior import weak_n0
from .skew import free_share
from .threads import blas_threads

#: Flops that an exact factorisation may take, as it is made only once.
_ONCE = 4e9
Hessians = Callable[[], list[Hessian]]


@dataclass(frozen=True)
class Fit:
    posterior: NormalPosterior
    #: For each block, the typical n0 and each coefficient's.
    n0: list[float]
    coefficient_n0: list[Array]


def conclude(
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

    coefficients = family.identify(_coefficients(learner)) * np.isfinite(n0)[:, None]
    coefficients = mixed(learner.mixing, coefficients)
    coefficients[-1] += newton.offset + newton.totals.origin
    given_mean, values = learner.prior.mean, newton.penalty.values
    tight = newton.precision()
    hessians, inflation = _hessians(learner)
    loose = tight / loosening[:, None] / inflation
    _allow_for_heavy_tails(learner, loose)
    posterior = NormalPosterior(
        family=family,
        prior_mean=newton.prior_mean + newton.totals.origin if given_mean is None else given_mean,
        dispersion=dispersion,
        slices=slices,
        coefficients=coefficients,
        credibility=credibility,
        uncertainty=partial(
            _covariances, hessians, loose, newton.ranks, dispersion, learner.mixing
        ),
        evidence=_evidence(learner, hessians, inflation, tight, values),
        unseen_variance=unseen_variance,
        penalties=np.array([values[at].sum() for at in slices]),
        free_intercept=bool(n0[-1] == 0),
        precisions=(tight / dispersion, loose / dispersion),
        correlated=correlated,
        learned_with=learned_with if learner.components else None,
    )
    return Fit(posterior, typical, [n0[at] for at in slices])


def _coefficients(learner: Learner) -> Array:
    """Return the mode, with what a link that is not canonical loses restored."""
    newton = learner.newton
    if not isinstance(newton, BalancedNewton) or learner.n0[-1] != 0:
        return newton.coefficients
    newton.factorize()
    coefficients, shift = newton.centred()
    coefficients[-1] += shift
    return newton.balanced(coefficients) if learner.prior.balanced else coefficients


def _allow_for_heavy_tails(learner: Learner, precision: Array) -> None:
    """The sandwich variance, where levels pull on the prior harder than its shape expects."""
    newton = learner.newton
    for term in [key.term for key in learner.learned_keys if not learner.prior.ml]:
        at, penalty = newton.design.slices[term], newton.penalty
        pull = newton.n0[at] @ row_sums(np.square(penalty.gradient[at])) / learner.dispersion
        expected = learner.credibility[at] @ row_sums(penalty.curvature[at])
        precision[at] /= max(pull / expected, 1.0) if expected > 0 else 1.0


def _hessians(learner: Learner) -> tuple[Hessians, Array]:
    """Return what makes the final Hessians, and what each coefficient's prior is divided by."""
    newton, inflation = learner.newton, np.ones((len(learner.n0), 1))
    noise = learner.row_noise
    if not newton.partition.iterated and newton.totals.squares is None and noise is None:
        newton.renew_hessians(staleness=1e-3)
        return partial(list, [hessian.without_rows() for hessian in newton.hessians]), inflation
    weights = newton.channel_weights()
    for term, levels in learner.keys.items():
        is_even = levels.squares is None and noise is None
        if not (is_even or learner.effects[term].has_children):
            # The sandwich variance of a level whose rows are more important or noisy than most.
            at, key = newton.design.slices[term], newton.design.blocks[term]
            factor, data = levels.importance(), newton.point.weights[:, :1]
            if noise is not None:
                own_noise = key.transpose(data * noise[:, None]) / key.transpose(data)
                factor = factor * own_noise[:, 0].clip(1)
            inflation[at, 0] += learner.credibility[at].clip(0, 1 - 1e-9) * (factor - 1)
            weights = [own / key.apply(inflation[at, 0]) for own in weights]
    # The user may change X in the meantime.
    blocks = [copy.deepcopy(b) if isinstance(b, Columns) else b for b in newton.design.blocks]
    partition = Partition.choose(
        Design(blocks), newton.order, max(_ONCE / len(weights), newton.flops), once=True
    )
    return lambda: [Hessian(partition, own) for own in weights], inflation


def _covariances(
    hessians: Hessians, precision: Array, ranks: Array, dispersion: float, mixing: Mixing
) -> list[Covariance]:
    with blas_threads():
        return [
            Factorization(hessian, prior, ranks).covariance(dispersion, mixing)
            for hessian, prior in zip(hessians(), precision.T, strict=True)
        ]


def _evidence(
    learner: Learner, hessians: Hessians, inflation: Array, tight: Array, penalties: Array
) -> Callable[[], float]:
    """Return what computes Laplace's log marginal likelihood, less the rows' base measure.

    Unpenalised coefficients are maximised over, and so is the Gaussian's noise unless it is given.
    """
    newton, family, pooled = learner.newton, learner.family, learner.pooled
    loss = float(newton.n0 @ penalties)
    if family.quadratic:
        squares = 2 * loss + (newton.squares or chi_square(newton.point, pooled.mean))
        loss = pooled.normal_loss(squares, learner.prior.dispersion)
    else:
        loss += newton.point.loss
    fixed, ranks, share = learner.n0 == 0, newton.ranks, free_share(newton)
    precision = held(tight / inflation, fixed)
    at_zero = newton.penalty_at(np.zeros(tight.shape)).curvature
    at_zero = np.where(fixed[:, None], precision, newton.n0[:, None] * at_zero / inflation)

    def compute() -> float:
        with blas_threads():
            pairs = zip(hessians(), precision.T, strict=True)
            determinant = sum(Factorization(*pair, ranks).log_determinant() for pair in pairs)
        return float(share * (np.log(at_zero).sum() - determinant) / 2 - loss)

    return compute
