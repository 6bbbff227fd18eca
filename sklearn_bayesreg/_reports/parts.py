"""The parts of a model that read some of its columns, as rows of the whole model matrix."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from .._input.features import Features
from .._input.numbers import numbers_of_keys
from .._input.scaling import Scaling
from .._solver.blocks import Block, Columns, Expansion, Grouped
from .._solver.covariance import Covariance
from .._solver.level_posterior import LevelPosterior
from .._solver.normal_posterior import NormalPosterior
from .._typing import Array, Matrix
from ..terms.base import Basis, Fitted
from ..terms.key import KeyBasis
from ..terms.level_size import LevelSizeBasis
from ..terms.slopes import SlopesBasis


@dataclass(frozen=True)
class Part:
    """A fitted term or, of the slopes, one column's."""

    fitted: Fitted
    #: The term's position among the posterior's blocks.
    number: int
    basis: Basis
    #: Positions among all the coefficients.
    slots: Array

    @property
    def position(self) -> int:
        """Among the model's terms."""
        return self.fitted.active[self.number]

    @property
    def posterior(self) -> NormalPosterior:
        return cast(NormalPosterior, self.fitted.posterior)

    @property
    def coefficients(self) -> Array:
        return self.posterior.coefficients[self.slots]

    def within(self, columns: Collection[int]) -> bool:
        """Return whether it reads these columns alone."""
        return all(at in columns for at in self.basis.columns)

    def block(self, features: Features) -> Block:
        return self.basis.block(self._own(features))

    def rows(self, block: Block) -> Matrix:
        """Return a block as a sparse matrix, with a column for each of the model's coefficients."""
        own = _sparse(block)
        shape = block.n_rows, len(self.posterior.coefficients)
        return sparse.csr_array((own.data, self.slots[own.indices], own.indptr), shape)

    def unknown(self, features: Features, block: Block) -> Array:
        """Return each row's variance in η from values that training did not see."""
        variance = np.zeros((block.n_rows, len(self.posterior.prior_mean)))
        if isinstance(block, Grouped):
            variance[block.codes < 0] = self.posterior.unseen_variance[self.number]
        elif not isinstance(self.basis, SlopesBasis):
            found = self.basis.unknown(features, self.fitted)
            variance += 0.0 if found is None else found
        return variance

    def _own(self, features: Features) -> Features:
        if not isinstance(self.basis, SlopesBasis):
            return features
        return Features(features.n_rows, {}, features.number(self.basis.columns[0])[:, None])


def parts_reading(fitted: Fitted, columns: Collection[int]) -> list[Part]:
    """The model's posterior must be normal: see `as_normal`."""
    parts, slices = [], cast(NormalPosterior, fitted.posterior).slices
    for number, position in enumerate(fitted.active):
        basis, slots = fitted.terms[position], np.r_[slices[number]]
        if isinstance(basis, SlopesBasis):
            for at in filter(basis.columns.__contains__, columns):
                narrow, own = one_slope(basis, at)
                parts.append(Part(fitted, number, narrow, slots[own]))
        elif any(at in columns for at in basis.columns):
            parts.append(Part(fitted, number, basis, slots))
    return parts


def level_values(fitted: Fitted, key: KeyBasis) -> dict[int, Array]:
    """Return what each level fixes: its own columns, and those of the keys that it is nested in."""
    values = key.level_values()
    for term in fitted.terms:
        if isinstance(term, KeyBasis) and term.name in key.parents:
            found = term.level_values().items()
            values = {at: own[key.parents[term.name]] for at, own in found} | values
    return dict(sorted(values.items()))


def features_of(fitted: Fitted, values: Mapping[int, Array]) -> Features:
    """Return rows with these values: integers for a key column's codes, or else numbers."""
    features = Features(len(next(iter(values.values()))), {})
    for at, own in values.items():
        is_coded = own.dtype.kind == "i"
        (features.codes if is_coded else features.spelled)[at] = own
        if at in fitted.spelled:
            numbers = numbers_of_keys(fitted.vocabularies[at].values, fitted.spelled[at])
            if is_coded:
                features.spelled[at] = numbers[own]
            else:
                order = np.argsort(numbers)
                codes = order.take(numbers[order].searchsorted(own), mode="clip")
                features.codes[at] = np.where(numbers[codes] == own, codes, -1)
    return features


def as_normal(fitted: Fitted) -> Fitted:
    """Restate a one-key model on the link scale, with the terms that the others would have."""
    posterior = fitted.posterior
    if not isinstance(posterior, LevelPosterior):
        return fitted
    family, baseline, active = posterior.family, posterior.baseline(), list(fitted.active)
    means = family.interior(posterior.means)
    strength = posterior.own_strength(np.arange(len(means)))
    variance = 1 / (strength * family.information(means))
    blocks, variances = [baseline[None]], [variance[:1]]
    if active:
        blocks = [family.identify(posterior.effects(0)), baseline[None]]
        variances = [variance[:-1], 0 * variance[:1]]
    for at, term in enumerate(fitted.terms):
        if isinstance(term, LevelSizeBasis) and posterior.level_priors is not None:
            x, trend = term.covariate, family.identify(family.link(posterior.level_priors[:-1]))
            slope = (x @ (trend - baseline) / (x @ x))[None]
            blocks[:1] = blocks[0] - x[:, None] * slope, slope
            weights = posterior.size[:-1] * posterior.prior_weights(0) * x**2
            information = weights @ family.information(posterior.level_priors[:-1])
            variances.insert(1, posterior.dispersion / np.maximum(information, 1e-300)[None])
            active.append(at)
    edges = np.cumsum([0, *map(len, blocks)]).tolist()
    normal = NormalPosterior(
        family,
        posterior.prior_mean,
        posterior.dispersion,
        slices=list(map(slice, edges, edges[1:])),
        coefficients=np.vstack(blocks),
        credibility=np.ones(edges[-1]),
        uncertainty=[
            Covariance.of(np.zeros((edges[-1], 1)), None, own) for own in np.vstack(variances).T
        ],
        unseen_variance=np.pad(variance[-1:], [(0, len(active)), (0, 0)]),
        penalties=np.zeros(len(blocks)),
        free_intercept=False,
    )
    return replace(fitted, posterior=normal, active=active)


def one_slope(slopes: SlopesBasis, at: int) -> tuple[SlopesBasis, Array]:
    """Return the slopes of one column and of its indicator of missing, and their positions."""
    slot = slopes.columns.index(at)
    own = np.r_[slot, len(slopes.columns) + np.flatnonzero(slopes.gaps == slot)]
    scaling = Scaling(**{name: values[own] for name, values in vars(slopes.scaling).items()})
    gaps = np.zeros(len(own) - 1, np.intp)
    narrow = replace(
        slopes, columns=(at,), scaling=scaling, variances=slopes.variances[own], gaps=gaps
    )
    return narrow, own


def _sparse(block: Any) -> Matrix:
    if isinstance(block, Expansion):
        return sparse.csr_array(block.local @ block.transform)
    if isinstance(block, Columns):
        return sparse.csr_array((block.X - block.centre) * block.scale)
    return block.indicators(np.ones(block.n_rows))
