"""Batches of statistics, pooled often enough to bound memory and seldom enough to be cheap."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from .._typing import Array
from .dataset import Dataset
from .keys import Vocabulary, check_same_kind
from .totals import MAX_CELLS

#: Waiting batches are pooled once they hold this many times the groups already pooled.
_BACKLOG = 6


@dataclass(frozen=True)
class Stream:
    """Immutable, so a batch that fails leaves no trace."""

    parts: tuple[Dataset, ...]

    def __add__(self, other: Self) -> Self:
        parts = (*self._fewest_parts(), *other._fewest_parts())
        pooled, waiting = len(parts[0].totals), sum(len(part.totals) for part in parts[1:])
        # A table past the size limit must be refused now, while the batch can still be left out.
        may_not_fit = (pooled + waiting) * parts[0].totals.channels > MAX_CELLS
        if waiting > _BACKLOG * pooled or len(parts) > 200 or may_not_fit:
            parts = (Dataset.merge(parts),)
        return type(self)(parts)

    def check_keys_match(self, other: Self, names: dict[int, str]) -> None:
        """Refuse another stream whose keys are of another sort. `names` describes the columns."""
        for at in self.parts[0].vocabularies:
            check_same_kind(self._kinds(at), other._kinds(at), names[at])

    def scaled(self, factor: float) -> Self:
        return type(self)((self._pooled.scaled(factor),))

    def relabelled(self, positions: Array, n_classes: int, vector: bool) -> Self:
        """Return the stream with its classes moved to these positions among `n_classes`."""
        totals = self._pooled.totals.relabelled(positions, n_classes, vector)
        return type(self)((replace(self._pooled, totals=totals),))

    @cached_property
    def dataset(self) -> Dataset:
        """All the batches as one, ready for its keys to be looked up."""
        keys = {at: Vocabulary(held.values) for at, held in self._pooled.vocabularies.items()}
        return replace(self._pooled, vocabularies=keys)

    @cached_property
    def _pooled(self) -> Dataset:
        return Dataset.merge(self.parts)

    def _fewest_parts(self) -> tuple[Dataset, ...]:
        """A prediction between batches has pooled them already."""
        return (self._pooled,) if "_pooled" in vars(self) else self.parts

    def _kinds(self, at: int) -> frozenset[str]:
        return frozenset().union(*(part.vocabularies[at].kinds for part in self.parts))
