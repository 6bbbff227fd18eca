"""Describes the training rows, for the reports that average over them."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import logit

from .._input.totals import sum_by, times
from .._solver.blocks import Grouped
from .._solver.distributions import mean_slope
from .._solver.normal_posterior import NormalPosterior
from .._typing import Array
from ..families._regression import RegressionFamily
from ..terms.base import Fitted
from ..terms.key import KeyBasis
from ..terms.population import Background, Cells, Population, Strata
from ..terms.slopes import SlopesBasis
from ..terms.training import Training
from .parts import Part, level_values, parts_reading

#: This many columns that have only a slope get a background: those of the largest effects.
_SLOPES = 8
#: This many backgrounds get an average row of their own, which takes a pass over every column.
_ROWS = 3


def with_population(fitted: Fitted, training: Training) -> Fitted:
    """Describe the rows now, unless the model has keys alone and so keeps their totals."""
    if training.dataset.numeric is None or not isinstance(fitted.posterior, NormalPosterior):
        return fitted
    variances: dict[tuple[int, ...], float] = {}
    for term in fitted.terms:
        explained = term.explained(fitted)
        ranked = np.argsort(-explained)[: _SLOPES if isinstance(term, SlopesBasis) else None]
        found: dict[tuple[int, ...], float] = {
            (term.columns[slot],): explained[slot] for slot in ranked
        }
        if isinstance(term, KeyBasis):
            found[tuple(level_values(fitted, term))] = explained.sum()
        variances |= {own: variances.get(own, 0.0) + value for own, value in found.items()}
    wanted = sorted(variances, key=variances.__getitem__, reverse=True)
    return replace(fitted, population=Survey(fitted, training).describe(wanted))


class Survey:
    """Passes over the training rows of a model whose posterior is normal."""

    def __init__(self, fitted: Fitted, training: Training) -> None:
        self.fitted, self.training, self.family = fitted, training, fitted.posterior.family
        self.size = training.dataset.totals.size
        self.design = fitted.design(training.features, with_unknown=False)
        self.eta = fitted.posterior.link(self.design)
        self._strata: dict[tuple[int, bool], tuple[Array, Array]] = {}

    def describe(self, wanted: Collection[tuple[int, ...]]) -> Population:
        """`wanted` are the sets of columns that need a background, the most important first."""
        family, fitted = self.family, self.fitted
        mean = family.inverse_link(self.eta)
        cells, row = self._cells(mean), self._row(mean)
        backgrounds, expected = {}, {}
        for rank, columns in enumerate(wanted):
            parts = parts_reading(fitted, columns)
            joint = [part for part in parts if not set(part.basis.columns) <= set(columns)]
            keys = {at: key for at, (key, own) in self._keys.items() if own == columns}
            if family.quadratic and not joint and not keys:
                continue  # the average row says it all
            eta, constant = self._without(parts)
            mean = family.inverse_link(eta)
            own_row = rank < _ROWS and not family.quadratic
            backgrounds[columns] = background = Background(
                constant,
                self._cells(mean),
                self._row(mean).astype(np.float32) if own_row else None,
                {part.position: self._stratify(part, columns, mean) for part in joint},
            )
            for at, key in keys.items():
                shift = _average_effect(family, background.cells, overall(family, cells)[0])
                expected[at] = self._by_level(key, family.inverse_link(eta + shift))
        return Population(cells, row, float(self.size.sum()), backgrounds, expected)

    @cached_property
    def _keys(self) -> dict[int, tuple[KeyBasis, tuple[int, ...]]]:
        return {
            at: (term, tuple(level_values(self.fitted, term)))
            for at, term in enumerate(self.fitted.terms)
            if isinstance(term, KeyBasis)
        }

    def _without(self, parts: list[Part]) -> tuple[Array, Array]:
        """Return η with the parts' effects replaced by their average, and that average."""
        eta, constant = self.eta.copy(), np.zeros(self.eta.shape[1])
        for part in parts:
            is_slope = isinstance(part.basis, SlopesBasis)
            block = (
                part.block(self.training.features) if is_slope else self.design.blocks[part.number]
            )
            effect = block.apply(part.coefficients)
            constant += np.einsum("i,ik->k", self.size, effect) / self.size.sum()
            eta -= effect
        eta += constant
        return eta, constant

    def _cells(self, mean: Array) -> Cells:
        """Under the identity and the logarithm, one cell moves as all its rows do."""
        codes = np.zeros(len(mean), np.intp)
        if self.family.vector:
            top = mean.argmax(1)
            odds = logit(np.take_along_axis(mean, top[:, None], 1)[:, 0])
            codes = 5 * top + (odds + 1).clip(0, 4).astype(np.intp)
        elif self.family.has_trials:
            codes = (logit(mean[:, 0]) + 8).clip(0, 15).astype(np.intp)
        return Cells.of(self.family, mean, self.size, codes)

    def _row(self, mean: Array) -> Array:
        weights = times(self.size, mean_slope(self.family, self.family.interior(mean)))
        sums = self.design.transpose(np.ascontiguousarray(weights))
        return sums / sums[-1]

    def _by_level(self, key: KeyBasis, mean: Array) -> Array:
        number = self.fitted.block(key)
        block = key.block(self.training.features) if number is None else self.design.blocks[number]
        codes = cast(Grouped, block).codes
        return sum_by(codes, times(self.size, mean), key.width) / key.totals.size[:, None]

    def _stratify(self, part: Part, columns: tuple[int, ...], mean: Array) -> Strata:
        basis, values = part.basis, {}
        others = [at for at in basis.columns if at not in columns]
        if isinstance(basis, KeyBasis):
            codes = basis.grouped_by(others)[1][
                cast(Grouped, self.design.blocks[part.number]).codes
            ]
        else:
            (at,) = others
            is_number = at in basis.numbers_read
            if (at, is_number) not in self._strata:
                self._strata[at, is_number] = self._bins(at) if is_number else self._levels(at)
            codes, values[at] = self._strata[at, is_number]
        return Strata(values, Cells.of(self.family, mean, self.size, codes))

    def _levels(self, at: int) -> tuple[Array, Array]:
        dataset = self.training.dataset
        return dataset.codes[at], np.arange(len(dataset.vocabularies[at]))

    def _bins(self, at: int) -> tuple[Array, Array]:
        """Return each row's bin and the bins' means. Effects are near straight between knots."""
        distinct = self.training.distinct(at)
        bins = np.r_[distinct.knots.searchsorted(distinct.values), len(distinct.knots)]
        codes = bins[distinct.codes]
        size = sum_by(codes, self.size, 0)
        totals = np.bincount(codes, self.size * self.training.number(at))
        return codes, totals[size > 0] / size[size > 0]


def overall(family: RegressionFamily, cells: Cells) -> tuple[Array, Array]:
    """Return the mean over all the rows and its derivative in η, as one row each."""
    return cells.average(family, np.zeros((1, cells.eta.shape[1])))


def _average_effect(family: RegressionFamily, cells: Cells, target: Array) -> Array:
    """Return the effect that, given to every row, makes their mean the target.

    A mean over rows moves no faster than one row's, so these steps never overshoot.
    """
    shift, goal = np.zeros(target.shape), family.link(family.interior(target))
    for _ in range(100):
        mean = cells.weight @ cells.means(family, shift, slice(None))
        shift += (step := goal - family.link(family.interior(mean)))
        if family.quadratic or np.abs(step).max() < 1e-7:
            break
    return shift
