"""A slope for each level of a key."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self, cast

import numpy as np

from .._input.features import Features
from .._input.keys import sort_order
from .._solver.blocks import Columns, Grouped
from .._solver.effects import Batch, Correlated, Effects
from .._solver.penalties import Normal
from .._typing import Array
from .base import Basis, Fitted, Report, Settled, Term
from .key import Key, KeyBasis
from .slopes import BOUNDED, SlopesBasis
from .smooth import link_report
from .training import Training

#: The form of a slope that is independent. That of a fitted one that is not lists its correlations
#: with the key's effect at zero and with the key's earlier slopes.
UNCORRELATED = "uncorrelated"
#: Ends that list after a fit by plain likelihood, so that a refit treats fixed terms alike.
MARGINAL = "marginal"


class RandomSlope(Term):
    """A slope for each level of a key, shrunk toward the column's overall slope.

    As in lme4, the key's own n0 and standard deviation describe its levels where the column is 0.
    The slope's n0 counts observations one standard deviation away from there.

    Parameters
    ----------
    column : str or int
        A name or position in X: of numbers, dates, or a key of two levels.
    by : str, int or tuple of them
        The key, or joint key. It gets its own effects too, as with :class:`Key`.
    correlated : bool, default=True
        Whether a level's effect and slopes share one learned normal covariance. Giving the n0 of
        the slope or of the key makes the slope independent.
    """

    def __init__(self, column: str | int, by: Any, correlated: bool = True) -> None:
        if not isinstance(correlated, bool | np.bool_) or by == ():
            raise ValueError(
                f"RandomSlope needs a key as by, and True or False as correlated; got {by!r} and "
                f"{correlated!r}."
            )
        super().__init__(column, *(by if isinstance(by, tuple) else [by]))
        vars(self)["form"] = () if correlated else (UNCORRELATED,)

    @classmethod
    def of(cls, columns: Sequence[Any], form: Sequence[Any] = ()) -> Self:
        term = cls(columns[0], tuple(columns[1:]))
        vars(term)["form"] = tuple(form)
        return term

    @property
    def key(self) -> Key:
        """The key whose levels have the slopes."""
        return Key(*self.columns[1:])

    @property
    def correlated(self) -> bool:
        """Whether the slope may be correlated with the key's effects."""
        return UNCORRELATED not in self.form

    def bind(self, training: Training) -> "RandomSlopeBasis":
        columns, size = training.positions(self.columns), training.dataset.totals.size
        key, second = KeyBasis.learn(self.key, training), None
        if (vocabulary := training.dataset.vocabularies.get(columns[0])) is not None:
            present = [
                at for at in sort_order(vocabulary.values) if vocabulary.values[at] is not None
            ]
            if len(present) > 2:
                raise ValueError(
                    f"{self} needs numbers or two levels, and {self.columns[0]!r} is a key of "
                    f"{len(present)} levels. An Interaction gives each pair of levels an effect."
                )
            second = np.full(len(vocabulary) + 1, np.nan)
            second[present] = np.arange(len(present))
        values = _numbers(training.features, columns[0], second)
        known, level = ~np.isnan(values), training.memo["level", key.name]
        values, size, level = (a if known.all() else a[known] for a in (values, size, level))
        last = np.empty(key.width)
        last[level] = values
        if np.array_equal(last[level], values):
            raise ValueError(
                f"{self} cannot be fitted: {self.columns[0]!r} never varies within a level of "
                f"{key.name!r}, so no level has a slope of its own. Leave the term out."
            )
        mean = float(np.average(values, weights=size))
        scale = float(np.average((values - mean) ** 2, weights=size)) ** -0.5
        low, high = values.min(), values.max()
        is_bounded = BOUNDED in training.memo
        bounds = (2 * low - high, 2 * high - low) if is_bounded else (-np.inf, np.inf)
        return RandomSlopeBasis(self, columns, key, second, mean, scale, np.array(bounds))

    def __eq__(self, other: Any) -> bool:
        return super().__eq__(other) and self._role == other._role

    def __hash__(self) -> int:
        return super().__hash__()

    def __repr__(self) -> str:
        flag = "" if self.correlated else ", correlated=False"
        return f"RandomSlope({self.columns[0]!r}, by={self.key.name!r}{flag})"

    @property
    def _role(self) -> tuple[Any, bool]:
        return self.columns[0], self.correlated


@dataclass(frozen=True, eq=False)
class RandomSlopeBasis(Basis):
    """A missing number counts as the mean."""

    key: KeyBasis
    #: For a column that is a key, the number of each code and then of an unseen one.
    numbers: Array | None
    mean: float
    #: One over the standard deviation.
    scale: float
    bounds: Array
    #: A correlated slope is centred, which changes only what the key's effect stands for.
    is_centred: bool = False
    #: If its covariance was learned, a row for the key's variance and one for its own: the relative
    #: variance of that estimate, and the relative change that the likelihood alone asks for.
    errors: Array | None = None

    @property
    def width(self) -> int:
        return self.key.width

    @property
    def numbers_read(self) -> Sequence[int]:
        return self.columns[:1] if self.numbers is None else ()

    @property
    def n_variances(self) -> int:
        return 1 + sum(isinstance(own, float) for own in self.term.form)  # and its correlations

    @property
    def origin(self) -> float:
        """The block's value where the column is 0."""
        return -self.mean * self.scale * self.is_centred

    @property
    def mean_square(self) -> float:
        """Of the block's values."""
        return 1 + (self.origin + self.mean * self.scale) ** 2

    def block(self, features: Features) -> Grouped:
        return Grouped(self.key.block(features).codes, self.width, self._values(features))

    def effects(self, training: Training, n0: float | None, others: Sequence[Basis]) -> Effects:
        levels = training.memo["level", self.key.name]
        batch = Batch(np.arange(self.width), self.key.totals.size.mean(), self.mean_square)
        return Effects(
            Grouped(levels, self.width, self._values(training.features)), Normal, n0, [batch]
        )

    def settle(self, training: Training, prior: Effects, effects: Array, n0: Array) -> Settled:
        return Settled(self)

    def covariances(self, fitted: Fitted, effects: Array) -> Array:
        return effects * self.key.shares[:, None]

    def report(self, fitted: Fitted, labels: Array) -> Report:
        """Each level's whole slope: its own part and the column's overall one."""
        order, columns = self.key.named_levels(fitted, labels)
        block, ones = fitted.block(self), np.ones(self.width)
        blocks: dict[Basis, Any] = {self: Grouped(order, self.width, ones * self.scale)}
        for term in fitted.terms:
            if isinstance(term, SlopesBasis) and self.columns[0] in term.columns:
                slot = term.columns.index(self.columns[0])
                blocks[term] = Grouped(
                    np.full(self.width, slot), term.width, ones * term.scaling.inverse_range[slot]
                )
            elif isinstance(term, KeyBasis) and tuple(term.columns) == self.columns[:1]:
                signs = np.nan_to_num(2 * cast(Array, self.numbers)[:-1] - 1)
                blocks[term] = Columns(np.outer(ones, signs), 0 * signs, np.ones(len(signs)))
        columns["n"] = self.key.totals.size[order] * fitted.units.size
        columns["prior_weight"] = (
            ones if block is None else fitted.posterior.prior_weights(block)[order]
        )
        return link_report(fitted, columns, blocks)

    def _values(self, features: Features) -> Array:
        values = _numbers(features, self.columns[0], self.numbers).clip(*self.bounds)
        values[np.isnan(values)] = self.mean
        return (values - self.mean * self.is_centred) * self.scale


def _numbers(features: Features, at: int, by_code: Array | None) -> Array:
    return features.number(at) if by_code is None else by_code[np.maximum(features.codes[at], -1)]


class SharedCovariance:
    """A key with correlated slopes. Users see the covariance at 0, and the solver at the means."""

    def __init__(self, slopes: list[RandomSlopeBasis], n0: list[float | None], ml: bool) -> None:
        """`n0` has the key's first."""
        marginal = ml if n0[0] is None else MARGINAL in slopes[0].term.form
        self.slopes, self.prior = slopes, Correlated(learned=n0[0] is None, marginal=marginal)
        self._to_zero = np.eye(len(n0))
        self._to_zero[0, 1:] = [slope.origin for slope in slopes]
        if not self.prior.learned:
            below = np.zeros(self._to_zero.shape)
            for row, slope in enumerate(slopes, 1):
                below[row, :row] = np.resize(
                    [own for own in slope.term.form if own != MARGINAL], row
                )
            root = np.linalg.inv(self._to_zero) / np.sqrt(np.array(n0, dtype=float))
            self.prior.covariance = root @ (np.eye(len(n0)) + below + below.T) @ root.T

    def fitted(self) -> tuple[Array, list[RandomSlopeBasis]]:
        """Return the key's and the slopes' n0, and the slopes with their correlations."""
        prior, shift = self.prior, self._to_zero
        covariance = shift @ cast(Array, prior.covariance) @ shift.T
        variances, slopes = covariance.diagonal(), []
        if prior.errors is None:
            return 1 / variances, self.slopes
        correlations = covariance / np.sqrt(np.outer(variances, variances))
        entries, pull = prior.errors()
        errors = np.einsum("ia,ib,ic,id,abcd->i", *[shift] * 4, entries) / variances**2
        errors = np.column_stack([errors, (shift @ pull @ shift.T).diagonal() / variances])
        for row, slope in enumerate(self.slopes, 1):
            form = correlations[row, :row].tolist() + [MARGINAL] * prior.marginal
            term = RandomSlope.of(slope.term.columns, form)
            slopes.append(replace(slope, term=term, errors=errors[[0, row]]))
        return 1 / variances, slopes
