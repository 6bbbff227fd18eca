"""Naive Bayes: learn each column group's n0 and the temperature, and score new rows."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .._typing import Array
from ..families import Family
from .calibration import HeldOutLoss
from .likelihood import ColumnPrior, Columns, HeldOutScorer, Scorer
from .moments import Moments
from .row_sample import RowSample
from .scalars import Scalars
from .search import best_n0
from .shares import Shares
from .totals import ColumnTotals, ratio
from .values import Values


def columns_of(family: Family, totals: ColumnTotals, prior: ColumnPrior) -> Columns:
    """Return a column group's model."""
    if family.has_variance:
        return Moments(family, totals, prior)
    return (Shares if family.vector else Scalars)(family, totals, prior)


def learns_from_rows(prior: ColumnPrior, categorical: bool) -> bool:
    """Return whether n0 comes from leave-one-out loss, and not from the statistics."""
    return prior.n0 is None and not prior.ml and not categorical


@dataclass(frozen=True)
class Classifier:
    """Everything learned."""

    parts: tuple[Columns, ...]
    n0: tuple[float, ...]
    log_prior: Array
    temperature: float = 1.0
    #: The probability that is spread evenly over the classes.
    doubt: float = 0.0

    def logits(self, values: Iterable[Values]) -> Array:
        """Return tempered log-likelihoods plus log class shares, a row a class."""
        scores = (scorer(part) for scorer, part in zip(self._scorers, values, strict=True))
        total = next(scores)
        for part in scores:
            total += part
        if self.temperature != 1:
            total /= self.temperature
        total += self.log_prior[:, None]
        return total

    @cached_property
    def _scorers(self) -> list[Scorer]:
        return [part.scorer(n0) for part, n0 in zip(self.parts, self.n0, strict=True)]


def fit_classifier(
    parts: Sequence[Columns], class_size: Array, sample: RowSample | None, calibrate: bool
) -> Classifier:
    """Learn what is not given. `sample` is needed to calibrate or to learn n0 from rows."""
    log_prior = np.log(np.maximum(class_size / class_size.sum(), 1e-300))
    searched = [
        at
        for at, part in enumerate(parts)
        if learns_from_rows(part.prior, part.totals.vocabulary is not None)
    ]
    n0 = [
        part.centre / 10 if at in searched else _from_statistics(part)
        for at, part in enumerate(parts)
    ]
    if sample is None or not (searched or calibrate):
        return Classifier(tuple(parts), tuple(n0), log_prior)

    # No model earns more confidence than the rule of succession gives to a perfect record.
    doubt = max(1 / (class_size.sum() + 2), 1e-12) if calibrate else 0.0
    sampled = np.bincount(sample.codes, sample.weight, len(class_size))
    weight = sample.weight * ratio(class_size, sampled)[sample.codes]
    loss = HeldOutLoss(sample.codes, weight, log_prior, doubt)
    removed = sample.single

    def scorer(at: int, part: Columns) -> HeldOutScorer:
        return part.held_out(sample.values[at], sample.codes, removed)

    if calibrate:
        parts = [
            part.softened(values, sample.codes, removed, loss.beside(0.0))
            for part, values in zip(parts, sample.values, strict=True)
        ]
    scorers = {at: scorer(at, parts[at]) for at in searched}
    fixed = sum(scorer(at, part)(n0[at]) for at, part in enumerate(parts) if at not in searched)
    for at in searched * min(len(searched), 2):
        others = fixed + sum(scorers[other](n0[other]) for other in searched if other != at)
        n0[at] = _held_out_n0(scorers[at], loss.beside(others), parts[at].centre, n0[at])
    temperature = 1.0
    if calibrate:
        scores = np.asarray(fixed + sum(scorers[at](n0[at]) for at in searched))
        temperature = float(np.exp(loss.calibrated(scores)[1]))
    return Classifier(tuple(parts), tuple(n0), log_prior, temperature, doubt)


def _from_statistics(part: Columns) -> float:
    return part.likeliest_n0() if part.prior.n0 is None else part.prior.n0


def _held_out_n0(
    scorer: HeldOutScorer, loss: Callable[[Array], float], centre: float, start: float
) -> float:
    return best_n0(lambda n0: loss(scorer(n0)), centre, start)
