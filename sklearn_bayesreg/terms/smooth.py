"""What curves and surfaces share: local basis functions, under normal priors."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse, stats

from .._input.features import Features
from .._solver.blocks import Block, Design, Expansion, Grouped
from .._solver.effects import Batch, Effects
from .._solver.normal_posterior import NormalPosterior
from .._solver.penalties import Normal
from .._typing import Array, Matrix
from .base import Basis, Fitted, Report, Settled
from .training import Training


@dataclass(frozen=True, eq=False)
class SmoothBasis(Basis):
    #: Once it is fitted, the variance of its effect over the training rows, in each channel.
    variance: Array | None

    @abstractmethod
    def block(self, features: Features) -> Expansion: ...

    @abstractmethod
    def batches(self, size: float) -> list[Batch]:
        """Return the coefficients that share an n0, given the amount of training data."""

    def effects(self, training: Training, n0: float | None, others: Sequence[Basis]) -> Effects:
        own = (training.coefficient_n0 or {}).get(self.name, ())
        strengths = np.array(own) if n0 is not None and len(own) == self.width else n0
        batches = self.batches(training.dataset.totals.size.sum())
        training.memo["block", self.term] = block = self.block(training.features)
        return Effects(block, Normal, strengths, batches)

    def training_block(self, training: Training) -> Block:
        return training.memo.get(("block", self.term)) or self.block(training.features)

    def settle(self, training: Training, prior: Effects, effects: Array, n0: Array) -> Settled:
        covariances = training.covariances(prior.block, effects)
        basis = replace(self, variance=np.abs((covariances * effects).sum(0)))
        return Settled(basis, covariances, {self.term: tuple(n0.tolist())})

    @property
    def n_variances(self) -> int:
        return len(self.batches(1.0))


def link_report(fitted: Fitted, columns: dict[str, Array], blocks: dict[Basis, Any]) -> Report:
    """Report the sum of these terms' blocks, on the link scale."""
    posterior, n_rows = fitted.posterior, len(next(iter(columns.values())))
    effect, error = np.zeros((2, n_rows, len(posterior.prior_mean)))
    if isinstance(posterior, NormalPosterior) and n_rows:
        absent, terms = np.full(n_rows, -1), [fitted.terms[at] for at in fitted.active]
        parts = [blocks.get(term) or Grouped(absent, term.width) for term in terms]
        rows = Design([*parts, Grouped(absent, 1)])
        effect, error = rows.apply(posterior.coefficients), posterior.link_errors(rows)
    columns |= {"estimate": effect, "std": error}
    return Report(columns, stats.norm, (effect, np.maximum(error, 1e-300)))


def hats(position: Array, n_knots: int) -> tuple[Array, Array]:
    """Return the two knots around each fractional position, and their weights. NaN has none."""
    present = ~np.isnan(position)
    position = position if present.all() else np.where(present, position, 0.0)
    index, weight = np.empty((len(position), 2), np.int32), np.empty((len(position), 2))
    index[:, 0] = position
    np.minimum(index[:, 0] + 1, n_knots - 1, out=index[:, 1])
    np.subtract(position, index[:, 0], out=weight[:, 1])
    np.subtract(present, weight[:, 1], out=weight[:, 0])
    return index, weight


def expansion(index: Array, weight: Array, transform: Matrix) -> Expansion:
    """Return the block whose local functions have these entries in each row."""
    starts = np.arange(0, index.size + 1, index.shape[1])
    starts = starts.astype(np.int32) if index.size < 2**31 else starts
    matrix = sparse.csr_array(
        (weight.ravel(), index.ravel(), starts), (len(index), transform.shape[0])
    )
    matrix.eliminate_zeros()
    return Expansion(matrix, transform)
