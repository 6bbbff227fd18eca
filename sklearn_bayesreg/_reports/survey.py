"""Describes the training rows, for the reports that average over them."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np
from scipy.special import logit

from .._input.levels import Levels
from .._input.totals import sum_by, times
from .._solver.blocks import Grouped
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
        self._binned: dict[int, tuple[Array, Array]] = {}

    def describe(self, wanted: Collection[tuple[int, ...]]) -> Population:
        """`wanted` are the sets of columns that need a background, the most important first."""
        family, fitted = self.family, self.fitted
        mean = family.inverse_link(self.eta)
        cells, weights = self._cells(mean), self._weights(mean)
        backgrounds, expected = {}, {}
        for rank, columns in enumerate(wanted):
            parts = parts_reading(fitted, columns)
            keys = {at: key for at, (key, own) in self._keys.items() if own == columns}
            if family.quadratic and not keys and all(part.within(columns) for part in parts):
                continue  # the average row says it all
            is_leading = rank < _ROWS and not family.quadratic
            eta, backgrounds[columns] = self._background(
                columns, parts, None if is_leading else weights
            )
            for at, key in keys.items():
                shift = _average_effect(
                    family, backgrounds[columns].cells, overall(family, cells)[0]
                )
                expected[at] = self._by_level(key, family.inverse_link(eta + shift))
        row = self.design.transpose(weights)
        return Population(cells, row, float(self.size.sum()), backgrounds, expected)

    @cached_property
    def _keys(self) -> dict[int, tuple[KeyBasis, tuple[int, ...]]]:
        return {
            at: (term, tuple(level_values(self.fitted, term)))
            for at, term in enumerate(self.fitted.terms)
            if isinstance(term, KeyBasis)
        }

    def _background(
        self, columns: tuple[int, ...], parts: list[Part], weights: Array | None
    ) -> tuple[Array, Background]:
        """Also return the rows' η there. Without the population's `weights`, it gets its own."""
        eta, constant, size, joint = self.eta.copy(), np.zeros(self.eta.shape[1]), self.size, {}
        for part in parts:
            block = self.design.blocks[part.number]
            if isinstance(part.basis, SlopesBasis):
                block = part.block(self.training.features)
            effect = block.apply(part.coefficients)
            if not part.within(columns):
                codes, values = self._stratify(part, columns)
                kept = np.zeros((codes.max() + 1, eta.shape[1]))
                if values:  # a surface holds some of its other column's own effect
                    kept = sum_by(codes, times(size, effect), 0) / sum_by(codes, size, 0)[:, None]
                    effect -= kept.take(codes, axis=0)
                joint[part.position] = codes, values, kept
            constant += np.einsum("i,ik->k", size, effect) / size.sum()
            eta -= effect
        eta += constant
        mean, row = self.family.inverse_link(eta), None
        if weights is None:
            row = self.design.transpose(weights := self._weights(mean)).astype(np.float32)
        strata = {
            at: Strata(
                values, Cells.of(self.family, mean, size, codes), kept, sum_by(codes, weights, 0)
            )
            for at, (codes, values, kept) in joint.items()
        }
        return eta, Background(constant, self._cells(mean), row, strata)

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

    def _weights(self, mean: Array) -> Array:
        """Return each row's share in the response of the overall mean to η."""
        weights = times(self.size, self.family.mean_slope(self.family.interior(mean)))
        return weights / np.einsum("ik->k", weights)

    def _by_level(self, key: KeyBasis, mean: Array) -> Array:
        number = self.fitted.block(key)
        block = key.block(self.training.features) if number is None else self.design.blocks[number]
        codes = cast(Grouped, block).codes
        return sum_by(codes, times(self.size, mean), key.width) / key.totals.size[:, None]

    def _stratify(self, part: Part, columns: tuple[int, ...]) -> tuple[Array, dict[int, Array]]:
        """Return each row's stratum in a term's other columns, and the strata's values."""
        basis = part.basis
        others = [at for at in basis.columns if at not in columns]
        if isinstance(basis, KeyBasis):
            levels = cast(Grouped, self.design.blocks[part.number]).codes
            return basis.grouped_by(others)[1][levels], {}
        found = [self._bins(at) if at in basis.numbers_read else self._levels(at) for at in others]
        strata, codes = Levels.learn([own for own, _ in found], [len(own) for _, own in found])
        parts = zip(others, found, strata.components(), strict=True)
        return codes, {at: values[own] for at, (_, values), own in parts}

    def _levels(self, at: int) -> tuple[Array, Array]:
        dataset = self.training.dataset
        return dataset.codes[at], np.arange(len(dataset.vocabularies[at]))

    def _bins(self, at: int) -> tuple[Array, Array]:
        """Return each row's bin, and the bins' means: effects are near straight between knots."""
        if at not in self._binned:
            distinct = self.training.distinct(at)
            bins = np.r_[distinct.knots.searchsorted(distinct.values), len(distinct.knots)]
            codes = bins[distinct.codes]
            totals = sum_by(codes, times(self.size, self.training.number(at)), 0)
            self._binned[at] = codes, totals / sum_by(codes, self.size, 0)
        return self._binned[at]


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
