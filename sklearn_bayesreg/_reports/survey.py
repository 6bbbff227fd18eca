"""Describes the training rows, for the reports that average over them."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property
from typing import cast

import numpy as np

from .._input.integers import factorize
from .._input.layout import SLOPES
from .._input.levels import Levels
from .._input.totals import sum_by, times
from .._solver.blocks import Design, Grouped, Intercept
from .._solver.normal_posterior import NormalPosterior
from .._typing import Array
from ..families._regression import RegressionFamily, row_sums
from ..terms.base import Fitted
from ..terms.key import KeyBasis
from ..terms.population import Background, Cells, Population, Strata
from ..terms.slopes import SlopesBasis
from ..terms.smooth import SmoothBasis
from ..terms.training import Training
from .parts import Part, as_normal, level_values, parts_reading

#: This many columns that have only a slope get a background: those of the largest effects.
_SLOPES = 8
#: This many backgrounds get an average row of their own, which takes a pass over every column.
_ROWS = 3
#: An effect that moves the rows' η by a variance under this needs neither.
_SLIGHT = 0.05


def with_population(fitted: Fitted, training: Training) -> Fitted:
    """Describe the rows now, unless the model has keys alone and so keeps their totals."""
    if training.dataset.numeric is None:
        return fitted
    variances: dict[tuple[int, ...], float] = {}
    bends = not fitted.posterior.family.quadratic
    for term in fitted.terms:
        explained = term.explained(fitted) if bends else np.zeros(len(term.columns))
        slots = np.argsort(-explained)
        if isinstance(term, SlopesBasis):
            slots = slots[: min(_SLOPES, np.count_nonzero(explained > _SLIGHT))]
        found: dict[tuple[int, ...], float] = {(term.columns[at],): explained[at] for at in slots}
        if isinstance(term, KeyBasis):
            found[tuple(level_values(fitted, term))] = explained.sum()
        variances |= {own: variances.get(own, 0.0) + value for own, value in found.items()}
    leading = sorted(variances, key=variances.__getitem__)[-_ROWS:]
    leading = [own for own in leading if variances[own] > _SLIGHT]
    return replace(fitted, population=Survey(fitted, training).describe(variances, leading))


class Groups:
    """A partition of the rows. Without codes it is one group."""

    def __init__(self, size: Array, codes: Array | None = None, sizes: Array | None = None) -> None:
        self.row_size, self.codes = size, codes
        self.size = self.sums(size) if sizes is None else sizes

    def sums(self, values: Array) -> Array:
        if self.codes is None:
            return np.einsum("i...->...", values)[None]
        return sum_by(self.codes, values, 0)

    def means(self, values: Array) -> Array:
        return (self.sums(times(self.row_size, values)).T / np.maximum(self.size, 1e-300)).T

    def cells(self, family: RegressionFamily, mean: Array) -> Cells:
        """Pool rows of these means. Empty groups are left out."""
        used = self.size > 0
        pooled, response = family.interior(self.means(mean)[used]), np.ones(used.sum())
        if family.has_trials:
            spread = self.means(row_sums(family.variance(mean)))[used]
            response = np.minimum(spread / row_sums(family.variance(pooled)), 1)
        return Cells(self.size[used] / self.size.sum(), family.link(pooled), response)


class Survey:
    """Passes over the training rows."""

    def __init__(self, fitted: Fitted, training: Training) -> None:
        self.fitted = fitted = as_normal(fitted)
        self.training, self.family = training, fitted.posterior.family
        self.size = training.dataset.totals.size
        self.whole = Groups(self.size)
        training.features.spelled.update({at: training.number(at) for at in fitted.spelled})
        terms = [fitted.terms[at] for at in fitted.active]
        blocks = [
            training.memo[SLOPES] if isinstance(t, SlopesBasis) else t.training_block(training)
            for t in terms
        ]
        self.design = Design([*blocks, Intercept(len(self.size))])
        self._binned: dict[tuple[int, bool], tuple[Array, Array]] = {}

    def describe(
        self, wanted: Collection[tuple[int, ...]], leading: Collection[tuple[int, ...]]
    ) -> Population:
        """Give the `wanted` sets of columns a background, and the `leading` ones their own row."""
        family, fitted, backgrounds, expected, unevenness = self.family, self.fitted, {}, {}, {}
        if family.quadratic:
            weights = (self.size / self.whole.size)[:, None]
            row = self.design.transpose(weights)
            cells = Cells(np.ones(1), row.T @ self._coefficients, np.ones(1))
        else:
            mean = family.inverse_link(self._eta)
            cells, weights = self._cells(self._eta, mean), self._weights(mean)
            row = self.design.transpose(weights)
        for columns in wanted:
            parts = parts_reading(fitted, columns)
            keys = {at: key for at, (key, own) in self._keys.items() if own == columns}
            if family.quadratic:
                backgrounds[columns] = self._linear_background(columns, parts, cells, row)
                if keys:
                    eta = self._eta + backgrounds[columns].constant - sum(map(self._effect, parts))
            else:
                shared = None if columns in leading else weights
                eta, backgrounds[columns] = self._background(columns, parts, shared)
                if keys:
                    eta += _average_effect(family, backgrounds[columns].cells, cells)
            for at, key in keys.items():
                levels = Groups(self.size, key.training_block(self.training).codes, key.totals.size)
                expected[at] = levels.means(mean := family.inverse_link(eta))
                alike = (
                    levels.size @ family.variance(family.interior(expected[at])) / self.whole.size
                )
                unevenness[at] = self.whole.means(family.variance(mean))[0] / alike
        return Population(cells, row, float(self.whole.size[0]), backgrounds, expected, unevenness)

    @cached_property
    def _coefficients(self) -> Array:
        return cast(NormalPosterior, self.fitted.posterior).coefficients

    @cached_property
    def _eta(self) -> Array:
        return self.design.apply(self._coefficients)

    @cached_property
    def _keys(self) -> dict[int, tuple[KeyBasis, tuple[int, ...]]]:
        return {
            at: (term, tuple(level_values(self.fitted, term)))
            for at, term in enumerate(self.fitted.terms)
            if isinstance(term, KeyBasis)
        }

    def _effect(self, part: Part) -> Array:
        is_slope = isinstance(part.basis, SlopesBasis)
        block = part.block(self.training.features) if is_slope else self.design.blocks[part.number]
        return block.apply(part.coefficients)

    def _linear_background(
        self, columns: tuple[int, ...], parts: list[Part], cells: Cells, row: Array
    ) -> Background:
        """Under the identity link only averages matter, and the average row has them."""
        removed, strata = np.zeros(1), {}
        for part in parts:
            removed += row[part.slots, 0] @ part.coefficients
            if not part.within(columns):
                groups, values = self._stratify(part, columns)
                weight, zeros = groups.size / groups.size.sum(), np.zeros((len(groups.size), 1))
                own = Cells(weight, zeros, 1 + zeros[:, 0])
                strata[part.position] = Strata(values, own, None, weight[:, None])
        return Background(removed, cells, None, strata)

    def _background(
        self, columns: tuple[int, ...], parts: list[Part], weights: Array | None
    ) -> tuple[Array, Background]:
        """Also return the rows' η there. Without the population's `weights`, it gets its own."""
        eta, removed, joint = self._eta.copy(), np.zeros(self._eta.shape[1]), {}
        for part in parts:
            effect = self._effect(part)
            if not part.within(columns):
                groups, values = self._stratify(part, columns)
                kept = None
                if isinstance(part.basis, SmoothBasis):  # it holds some of the others' effect
                    effect -= (kept := groups.means(effect))[groups.codes]
                joint[part.position] = groups, values, kept
            removed += self.whole.means(effect)[0]
            eta -= effect
        eta += removed
        mean, row = self.family.inverse_link(eta), None
        if weights is None:
            row = self.design.transpose(weights := self._weights(mean)).astype(np.float32)
        strata = {
            at: Strata(values, groups.cells(self.family, mean), kept, groups.sums(weights))
            for at, (groups, values, kept) in joint.items()
        }
        return eta, Background(removed, self._cells(eta, mean), row, strata)

    def _cells(self, eta: Array, mean: Array) -> Cells:
        """Under the logarithm, one cell moves as all its rows do."""
        if not self.family.has_trials:
            return self.whole.cells(self.family, mean)
        if self.family.vector:  # by the likeliest class, and how likely it is
            top = mean.argmax(1)
            sureness = np.take_along_axis(mean, top[:, None], 1)[:, 0]
            codes = 5 * top + (5 * sureness**3).clip(0, 4).astype(np.intp)
        else:
            codes = (eta[:, 0] + 8).clip(0, 15).astype(np.intp)
        return Groups(self.size, codes).cells(self.family, mean)

    def _weights(self, mean: Array) -> Array:
        """Return each row's share in the response of the overall mean to η."""
        weights = times(self.size, self.family.mean_slope(self.family.interior(mean)))
        return weights / np.einsum("ik->k", weights)

    def _stratify(self, part: Part, columns: tuple[int, ...]) -> tuple[Groups, dict[int, Array]]:
        """Group the rows by a term's other columns. Also return the groups' values."""
        basis, dataset = part.basis, self.training.dataset
        others = [at for at in basis.columns if at not in columns]
        if isinstance(basis, KeyBasis):
            levels = cast(Grouped, self.design.blocks[part.number]).codes
            return Groups(self.size, basis.grouped_by(others)[1][levels]), {}
        found = [
            self._bins(at, isinstance(basis, SmoothBasis))
            if at in basis.numbers_read
            else (dataset.codes[at], np.arange(len(dataset.vocabularies[at])))
            for at in others
        ]
        strata, codes = Levels.learn([own for own, _ in found], [len(own) for _, own in found])
        parts = zip(others, found, strata.components(), strict=True)
        return Groups(self.size, codes), {at: values[own] for at, (_, values), own in parts}

    def _bins(self, at: int, by_knots: bool) -> tuple[Array, Array]:
        """Return each row's bin and the bins' means, with the missing in a bin of their own.

        A smooth effect is all but straight between knots. A straight one needs bins only for the
        bend in the link, and gets them half a standard deviation wide.
        """
        if (at, by_knots) not in self._binned:
            numbers = self.training.number(at)
            if by_knots:
                distinct = self.training.distinct(at)
                bins = np.r_[distinct.knots.searchsorted(distinct.values), len(distinct.knots)]
                codes = bins[distinct.codes]
            elif self.family.quadratic:
                codes = factorize(np.isnan(numbers))[1]
            else:
                steps = (numbers - np.nanmean(numbers)) * (2 / np.nanstd(numbers)) + 8
                codes = factorize(np.nan_to_num(steps.clip(0, 15), nan=16))[1]
            self._binned[at, by_knots] = codes, Groups(self.size, codes).means(numbers)
        return self._binned[at, by_knots]


def _average_effect(family: RegressionFamily, cells: Cells, fitted: Cells) -> Array:
    """Return the effect that, given to all of `cells`, makes their mean that of the `fitted` ones.

    A mean over rows moves no faster than one row's, so these steps never overshoot.
    """
    shift = np.zeros(cells.eta.shape[1])
    goal = family.link(family.interior(fitted.mean(family, shift)))
    for _ in range(100):
        shift += (step := goal - family.link(family.interior(cells.mean(family, shift))))
        if np.abs(step).max() < 1e-6:
            break
    return shift
