"""A key: an effect for each level, with a conjugate prior."""

import datetime as dt
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from .._input.features import Features
from .._input.keys import sort_order
from .._input.levels import Levels
from .._input.totals import Totals
from .._solver.blocks import Columns, Grouped
from .._solver.effects import Batch, Effects
from .._solver.penalties import Conjugate, Normal
from .._typing import Array, TermName
from .base import Basis, Fitted, Settled, Term
from .batching import slope_batches
from .training import Training

#: Forms of a key. The first makes levels of a numeric column's values, and keeps its slope. The
#: second has a normal prior, which gives a multinomial's classes the same spread.
OWN_VALUES, EQUAL_SPREAD = "own values", "equal spread"


class Key(Term):
    """An effect for each value of a column, or for each combination of several.

    The columns become keys, as in ``categorical_features``, and the others stay as they are.

    Parameters
    ----------
    *columns : str or int
        Names or positions in X.
    """

    def __init__(self, column: str | int, *columns: str | int) -> None:
        super().__init__(column, *columns)

    @property
    def name(self) -> TermName:
        return self.columns if len(self.columns) > 1 else self.columns[0]

    def bind(self, training: Training) -> "KeyBasis":
        return KeyBasis.learn(self, training)


@dataclass(frozen=True, eq=False)
class KeyBasis(Basis):
    levels: Levels
    #: The training data of each level.
    totals: Totals
    #: The sorted values of any numeric column, with NaN last if it had gaps.
    values: dict[int, Array]
    #: The keys that this one is nested in, with each level's level there.
    parents: dict[TermName, Array] = field(default_factory=dict)
    spans_intercept = True

    @classmethod
    def learn(cls, term: Term, training: Training) -> Self:
        dataset, columns, values, codes = training.dataset, training.positions(term.columns), {}, []
        for at in columns:
            if at not in dataset.codes:
                own = training.distinct(at)
                values[at] = np.r_[own.values, [np.nan] * bool(own.codes.max() == len(own.values))]
            codes.append(own.codes if at in values else dataset.codes[at])
        widths = [len(values[at] if at in values else dataset.vocabularies[at]) for at in columns]
        levels, level = Levels.learn(codes, widths)
        is_pooled = dataset.numeric is None and len(dataset.codes) == 1
        totals = dataset.totals if is_pooled else dataset.totals.group(level, len(levels))
        training.memo["level", term.name] = level
        return cls(term, columns, levels, totals, values)

    def block(self, features: Features) -> Grouped:
        codes = [self._codes(features, at) for at in self.columns]
        return Grouped(self.levels.find(codes, features.numbered), self.width)

    def breaks(self) -> dict[int, Array | None]:
        """A number has its effect at its own value, and not at the floats on either side."""
        return dict.fromkeys(self.columns) | {
            at: np.r_[np.nextafter(own, -np.inf), own, np.nextafter(own, np.inf)]
            for at, own in self.values.items()
        }

    def training_block(self, training: Training) -> Grouped:
        codes = training.memo.get(("level", self.name))
        return self.block(training.features) if codes is None else Grouped(codes, self.width)

    def effects(self, training: Training, n0: float | None, others: Sequence[Basis]) -> Effects:
        block = self.training_block(training)
        batches = self._as_slope(block, training, others) if n0 is None and self.width == 2 else []
        if not self.is_conjugate:
            batch = Batch(np.arange(self.width), self.totals.size.mean())
            return Effects(block, Normal, n0, batches or [batch])
        has_children = self._has_children(others)
        return Effects(block, Conjugate, n0, batches, self.totals, has_children=has_children)

    def _as_slope(self, block: Grouped, training: Training, others: Sequence[Basis]) -> list[Batch]:
        """Return the batch that a column of 0 and 1 would be in."""
        shares, yes = self.shares, np.ones(1, dtype=bool)
        column = Columns(block.codes[:, None].astype(float), shares[1:], np.ones(1))
        variances, keys = shares[:1] * shares[1:], grouping_keys(others)
        (batch,) = slope_batches(column, variances, yes, yes, keys, training)
        return [replace(batch, members=np.arange(2), is_contrast=True)]

    def settle(self, training: Training, prior: Effects, effects: Array, n0: Array) -> Settled:
        return Settled(self)

    def covariances(self, fitted: Fitted, effects: Array) -> Array:
        effects, shares = fitted.posterior.family.identify(effects), self.shares
        return shares[:, None] * (effects - shares @ effects)

    def n_unshrunk(self, fitted: Fitted) -> int:
        """A finer key that is not shrunk either leaves it nothing to add."""
        unshrunk = [term for term, n0 in zip(fitted.terms, fitted.n0, strict=True) if n0 == 0]
        return 0 if self._has_children(unshrunk) else self.width - 1

    def _has_children(self, others: Sequence[Basis]) -> bool:
        keys = [term for term in others if isinstance(term, KeyBasis)]
        return any(self.name in key.parents and key.width > self.width for key in keys)

    def named_levels(self, fitted: Fitted, labels: Array) -> tuple[Array, dict[str, Array]]:
        """Return the order that sorts the levels, and the columns that name them in that order."""
        keys = [
            self.values[at] if at in self.values else fitted.vocabularies[at].values
            for at in self.columns
        ]
        pairs = list(zip(keys, self.levels.components(), strict=True))
        if len(pairs) == 1:
            order = sort_order(keys[0])
        else:
            order = np.lexsort([np.argsort(sort_order(own))[code] for own, code in pairs[::-1]])
        parts = [
            fitted.shown(at, values)[code[order]] if at in self.values else values[code[order]]
            for at, (values, code) in zip(self.columns, pairs, strict=True)
        ]
        if len(parts) == 1:
            return order, {"key": frame_ready(parts[0])}
        joined = [" / ".join(map(str, key)) for key in zip(*parts, strict=True)]
        columns = {"key": np.array(joined, dtype=object)}
        for position, part in zip(self.columns, parts, strict=True):
            columns[f"key_{labels[position]}"] = frame_ready(part)
        return order, columns

    def level_values(self) -> dict[int, Array]:
        """Return each level's code in each column or, in a numeric one, its number."""
        pairs = zip(self.columns, self.levels.components(), strict=True)
        return {at: self.values[at][code] if at in self.values else code for at, code in pairs}

    def grouped_by(self, columns: Sequence[int]) -> tuple[Levels, Array]:
        """Return the combinations that some of the key's columns take, and each level's."""
        slots, codes = [self.columns.index(at) for at in columns], self.levels.components()
        return Levels.learn([codes[at] for at in slots], [self.levels.widths[at] for at in slots])

    def levels_with(self, features: Features, columns: Sequence[int]) -> tuple[Array, Array]:
        """Return all pairs of a row and a level that agree in these columns, by row."""
        groups, group = self.grouped_by(columns)
        found = groups.find([self._codes(features, at) for at in columns])
        asked, held = (
            Grouped(codes, len(groups)).indicators(np.ones(len(codes))) for codes in (found, group)
        )
        return (asked @ held.T).nonzero()

    def _codes(self, features: Features, at: int) -> Array:
        return (
            _find(self.values[at], features.number(at)) if at in self.values else features.codes[at]
        )

    @property
    def shares(self) -> Array:
        """Each level's share of the training data."""
        return self.totals.size / self.totals.size.sum()

    @property
    def is_conjugate(self) -> bool:
        return EQUAL_SPREAD not in self.term.form

    @property
    def width(self) -> int:
        return len(self.levels)


def grouping_keys(terms: Sequence[Basis]) -> dict[TermName, Totals]:
    """Return the levels of each key that other columns may describe."""
    keys = [term for term in terms if isinstance(term, KeyBasis)]
    return {key.name: key.totals for key in keys if key.width > 2 and not key.values}


def _find(values: Array, numbers: Array) -> Array:
    """Return each number's position among sorted values, and -1, -2, ... for the others."""
    codes = np.minimum(values.searchsorted(numbers), len(values) - 1)
    unseen = (values[codes] != numbers) & ~(np.isnan(numbers) & np.isnan(values[-1]))
    codes[unseen] = -1 - np.unique(numbers[unseen], return_inverse=True)[1]
    return codes


def frame_ready(keys: Array) -> Array:
    """Give keys one type that every frame library reads; a mix of types is shown as text."""
    types = set(map(type, keys)) if keys.dtype == object else {str}
    present = types - {type(None)}
    if present <= {str}:
        return keys
    if present <= {dt.datetime, np.datetime64} or present <= {dt.timedelta, np.timedelta64}:
        kind = "M" if present & {dt.datetime, np.datetime64} else "m"
        return keys.astype(f"{kind}8[{'us' if present <= {dt.datetime, dt.timedelta} else 'ns'}]")
    if types == {bool}:
        return keys.astype(bool)
    if types == {int} and min(keys) >= 0 and max(keys) < 2**64:
        return keys.astype(np.uint64)
    if present <= {int, float} and all(key is None or abs(key) < 2**53 for key in keys):
        return keys.astype(float)
    return np.array([None if key is None else str(key) for key in keys], dtype=object)
