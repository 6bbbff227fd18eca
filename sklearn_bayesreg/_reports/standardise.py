"""The mean over the training rows, had some of their columns been set to given values."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._input.batches import IN_CACHE, batches
from .._solver.blocks import Block, Grouped
from .._typing import Array, Matrix
from ..families._regression import RegressionFamily
from ..terms.base import Fitted
from ..terms.key import KeyBasis
from ..terms.population import Background, Cells, Population, Strata
from .parts import Part, features_of, parts_reading


@dataclass(frozen=True)
class Standardised:
    """A row for each setting. The link of its mean has the gradient `response × (row + shared)`."""

    mean: Array
    response: Array
    #: One a channel: sparse, and zero outside the terms that read the columns.
    rows: list[Matrix]
    #: The same with every training row counted by its size, as an average of η counts them.
    plain_rows: Matrix
    #: The other terms' average row, with a column a channel.
    shared: Array
    #: The variance in η from values, and combinations of them, that training did not see.
    unknown: Array


def standardise(
    fitted: Fitted, population: Population, values: Mapping[int, Array], less: Array | float = 0.0
) -> Standardised:
    """`values` has the settings, by column. `less` is taken off each one's η."""
    family, parts = fitted.posterior.family, parts_reading(fitted, values)
    features = features_of(fitted, values)
    background = population.backgrounds.get(tuple(values)) or _derived(family, population, parts)
    shared = (population.row if background.row is None else background.row).astype(float)
    shift = np.zeros((features.n_rows, shared.shape[1])) - less
    unknown, joint = np.zeros(shift.shape), []
    plain = sparse.csr_array((len(shift), len(shared)))
    for part in parts:
        if part.position in background.strata:
            joint.append(_Joint(part, background.strata[part.position], values))
            shift += joint[-1].effect
        elif part.within(values):
            block = part.block(features)
            shift += block.apply(part.coefficients)
            unknown += part.unknown(features, block)
            plain = plain + part.rows(block)
        else:
            continue  # a file of version 1 has no strata, so the term stays as it is
        shared[part.slots] = 0
    shift -= background.constant
    mean, slope = background.cells.average(family, shift)
    response = slope / family.mean_slope(family.interior(mean))
    for own in joint * (not family.quadratic):
        change, damping = own.spread(background.cells, shift)
        mean, response = family.inverse_link(_link(family, mean) + change), response * damping
    rows = [plain] * shift.shape[1]
    for own in joint:
        plain, *rows = (a + b for a, b in zip([plain, *rows], own.rows, strict=True))
        unknown += own.unknown
    return Standardised(family.interior(mean), response, rows, plain, shared, unknown)


def _derived(family: RegressionFamily, population: Population, parts: list[Part]) -> Background:
    """Take the effects out of the population's cells, to second order in their spread."""
    cells, constant = population.cells, np.zeros(population.row.shape[1])
    for part in parts:
        constant += np.einsum("jk,jk->k", population.row[part.slots], part.coefficients)
    variances = [getattr(part.basis, "variances", None) for part in parts]
    if not family.quadratic and len(parts) == 1 and variances[0] is not None:
        spread = np.sqrt(variances[0]) @ parts[0].coefficients
        wider = cells.average(family, np.stack([spread, -spread]))[0].mean(0)
        constant -= _link(family, wider) - _link(family, cells.overall(family)[0][0])
    return Background(constant, cells, None, {})


class _Joint:
    """A term that reads other columns too, so that a setting's effect differs from row to row."""

    def __init__(self, part: Part, strata: Strata, values: Mapping[int, Array]) -> None:
        self.part, self.strata, self.values = part, strata, values
        self.family, self.n_settings = part.posterior.family, len(next(iter(values.values())))
        self.kept = np.zeros(strata.share.shape) if strata.kept is None else strata.kept
        weight, rows, met = strata.cells.weight, [], []
        for n_settings, setting, stratum, block in self._pairs():
            own = part.rows(block)
            sums = [_summing(setting, w[stratum], n_settings) for w in (weight, *strata.share.T)]
            rows.append([average @ own for average in sums])
            met.append(sums[0].power(2).sum(1))
        #: Each setting's row, averaged by size and then by each channel's shares.
        self.rows = [sparse.vstack(own, format="csr") for own in zip(*rows, strict=True)]
        #: What each setting adds to the background, on average.
        self.effect = self.rows[0] @ part.posterior.coefficients - weight @ self.kept
        unseen = np.maximum(weight @ weight - np.concatenate(met), 0)
        unseen *= isinstance(part.basis, KeyBasis)
        self.unknown = np.outer(unseen, part.posterior.unseen_variance[part.number])

    def spread(self, whole: Cells, shift: Array) -> tuple[Array, Array]:
        """Return what the effect's spread adds to the mean's link, and its factor on `response`."""
        found, start = [], 0
        for n_settings, setting, stratum, block in self._pairs():
            at, start = slice(start, start + n_settings), start + n_settings
            even, bare = shift[at], shift[at] - self.effect[at]
            varied = bare[setting] + block.apply(self.part.coefficients) - self.kept[stratum]
            average = _summing(setting, self.strata.cells.weight[stratum], n_settings)
            after = self._average(average, stratum, varied, whole, bare)
            before = self._average(average, stratum, even[setting], whole, even)
            found.append([after[0] - before[0], after[1] / before[1]])
        change, damping = (np.vstack(own) for own in zip(*found, strict=True))
        return change, damping

    def _average(
        self, average: Matrix, stratum: Array, shift: Array, whole: Cells, elsewhere: Array
    ) -> tuple[Array, Array]:
        """Return each setting's link and response, from its pairs' shifts."""
        family, cells = self.family, self.strata.cells
        means = cells.means(family, shift, stratum)
        slopes = family.mean_slope(means) * cells.response[stratum, None]
        mean, slope = average @ means, average @ slopes
        if isinstance(self.part.basis, KeyBasis):  # it has no effect in strata that it never met
            rest = np.maximum(1 - average.sum(1), 0)[:, None] * whole.average(family, elsewhere)
            mean, slope = mean + rest[0], slope + rest[1]
        mean = family.interior(mean)
        return family.link(mean), np.maximum(slope / family.mean_slope(mean), 1e-100)

    def _pairs(self) -> Iterator[tuple[int, Array, Array, Block]]:
        """Yield batches of settings: their number, and each pair's setting, stratum and row."""
        basis, n_strata = self.part.basis, len(self.strata.cells.weight)
        if isinstance(basis, KeyBasis):
            columns = [at for at in basis.columns if at in self.values]
            setting, level = basis.levels_with(features_of(self.part.fitted, self.values), columns)
            stratum = basis.grouped_by([at for at in basis.columns if at not in self.values])[1]
            yield self.n_settings, setting, stratum[level], Grouped(level, basis.width)
            return
        for batch in batches(self.n_settings, max(IN_CACHE // n_strata, 1)):
            n_settings = batch.stop - batch.start
            setting, stratum = np.divmod(np.arange(n_settings * n_strata), n_strata)
            values = {at: own[batch][setting] for at, own in self.values.items()}
            values |= {at: own[stratum] for at, own in self.strata.values.items()}
            yield n_settings, setting, stratum, basis.block(features_of(self.part.fitted, values))


def _summing(setting: Array, weight: Array, n_settings: int) -> Matrix:
    """Return the matrix that sums pairs, which are in order of setting, with these weights."""
    starts = setting.searchsorted(np.arange(n_settings + 1))
    return sparse.csr_array((weight, np.arange(len(weight)), starts), (n_settings, len(weight)))


def _link(family: RegressionFamily, mean: Array) -> Array:
    return family.link(family.interior(mean))
