"""Batches of statistics, pooled often enough to bound memory and seldom enough to be cheap."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

from .._typing import Array
from .dataset import Dataset
from .keys import check_same_kind

#: Waiting batches are pooled once they hold this many times the groups already pooled.
_BACKLOG = 4


@dataclass(frozen=True)
class Stream:
    """Immutable, so a batch that fails leaves no trace."""

    parts: tuple[Dataset, ...]

    def __add__(self, other: Self) -> Self:
        parts = (*self.parts, *other.parts)
        waiting = sum(len(part.totals) for part in parts[1:])
        if waiting > _BACKLOG * len(parts[0].totals) or len(parts) > 200:
            parts = (Dataset.merge(parts),)
        return type(self)(parts)

    def check_keys_match(self, other: Self, names: dict[int, str]) -> None:
        """Refuse another stream whose keys are of another sort. `names` describes the columns."""
        for at in self.parts[0].vocabularies:
            check_same_kind(self._kinds(at), other._kinds(at), names[at])

    def scaled(self, factor: float) -> Self:
        return type(self)((self.dataset.scaled(factor),))

    def relabelled(self, positions: Array, n_classes: int, vector: bool) -> Self:
        """Return the stream with its classes moved to these positions among `n_classes`."""
        totals = self.dataset.totals.relabelled(positions, n_classes, vector)
        return type(self)((replace(self.dataset, totals=totals),))

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset.merge(self.parts)

    def _kinds(self, at: int) -> frozenset[str]:
        return frozenset().union(*(part.vocabularies[at].kinds for part in self.parts))
