"""The shapes of prior that coefficients can have, as a penalty for each unit of n0."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._typing import Array
from ..families._regression import RegressionFamily, row_sums


class Penalty(ABC):
    """A penalty and its derivatives at some coefficients, which have a column a channel."""

    def __init__(self, family: RegressionFamily, prior_mean: Array, coefficients: Array) -> None:
        self.family, self.prior_mean, self.coefficients = family, prior_mean, coefficients

    @abstractmethod
    def values(self) -> Array:
        """Return each coefficient's penalty."""

    @abstractmethod
    def gradient(self) -> Array: ...

    @abstractmethod
    def curvature(self) -> Array:
        """Return the Hessian's diagonal."""

    @abstractmethod
    def apply_hessian(self, direction: Array) -> Array: ...


class Conjugate(Penalty):
    """The loss of a pseudo-observation of the prior mean: `D(u)`."""

    @cached_property
    def mean(self) -> Array:
        """The prior mean, moved by each coefficient."""
        return self.family.inverse_link(self.family.link(self.prior_mean) + self.coefficients)

    def values(self) -> Array:
        return self.family.divergence(self.prior_mean, self.coefficients)

    def gradient(self) -> Array:
        return self.family.gradient(self.mean, self.mean - self.prior_mean)

    def curvature(self) -> Array:
        return self.family.information(self.family.interior(self.mean))

    def apply_hessian(self, direction: Array) -> Array:
        mean = self.family.interior(self.mean)
        if self.family.is_canonical:
            return self.family.apply_information(mean, direction)
        return self.family.curvature(mean, self.prior_mean) * direction


class Mirrored(Penalty):
    """Half a pseudo-observation on each side, so that a column's sign cannot matter."""

    def __init__(self, family: RegressionFamily, prior_mean: Array, coefficients: Array) -> None:
        self.up = Conjugate(family, prior_mean, coefficients)
        self.down = Conjugate(family, prior_mean, -coefficients)

    def values(self) -> Array:
        return (self.up.values() + self.down.values()) / 2

    def gradient(self) -> Array:
        return (self.up.gradient() - self.down.gradient()) / 2

    def curvature(self) -> Array:
        return (self.up.curvature() + self.down.curvature()) / 2

    def apply_hessian(self, direction: Array) -> Array:
        return (self.up.apply_hessian(direction) + self.down.apply_hessian(direction)) / 2


class Normal(Penalty):
    """A quadratic, with the information of one observation at the prior mean.

    Classes are taken at equal shares, or a rare one's coefficients would go almost unpenalised.
    """

    def __init__(self, family: RegressionFamily, prior_mean: Array, coefficients: Array) -> None:
        if family.vector:
            prior_mean = np.full(len(prior_mean), 1 / len(prior_mean))
        super().__init__(family, prior_mean, coefficients)

    def values(self) -> Array:
        return row_sums(self.coefficients * self.gradient()) / 2

    def gradient(self) -> Array:
        return self.apply_hessian(self.coefficients)

    def curvature(self) -> Array:
        return self.family.information(self.prior_mean)[None].repeat(len(self.coefficients), 0)

    def apply_hessian(self, direction: Array) -> Array:
        return self.family.apply_information(self.prior_mean, direction)


Runs = list[tuple[type[Penalty], slice]]


class Joined:
    """The penalties of all blocks, end to end. Each array is made on first use."""

    def __init__(
        self, family: RegressionFamily, prior_mean: Array, coefficients: Array, runs: Runs
    ) -> None:
        self._parts = [(shape(family, prior_mean, coefficients[at]), at) for shape, at in runs]
        self._is_diagonal = family.is_canonical and not family.vector

    @staticmethod
    def runs(
        family: RegressionFamily, shapes: Sequence[type[Penalty]], slices: Sequence[slice]
    ) -> Runs:
        """Neighbours of one shape cost less as one. For the Gaussian, every shape is normal."""
        runs: Runs = []
        for own, at in zip(shapes, slices, strict=True):
            shape = Normal if family.quadratic else own
            start = runs.pop()[1].start if runs and runs[-1][0] is shape else at.start
            runs.append((shape, slice(start, at.stop)))
        return runs

    @cached_property
    def values(self) -> Array:
        return np.concatenate([penalty.values() for penalty, _ in self._parts])

    @cached_property
    def gradient(self) -> Array:
        return np.concatenate([penalty.gradient() for penalty, _ in self._parts])

    @cached_property
    def curvature(self) -> Array:
        return np.concatenate([penalty.curvature() for penalty, _ in self._parts])

    def apply_hessian(self, direction: Array) -> Array:
        if self._is_diagonal:
            return self.curvature * direction
        return np.concatenate([penalty.apply_hessian(direction[at]) for penalty, at in self._parts])
