"""The folds over which the encoder cross-fits."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold
from sklearn.utils import check_random_state

from .._base.parameters import check_count
from .._input.keys import Vocabulary
from .._input.targets import Observations, one_per_row
from .._typing import Array

Splits = Iterator[tuple[Array, Array]]


@dataclass(frozen=True)
class Partition:
    """Folds that each learn from all the others, so that one pass can total them all."""

    n_folds: int
    #: Each row's fold.
    fold: Array

    def __iter__(self) -> Splits:
        for number in range(self.n_folds):
            yield np.flatnonzero(self.fold != number), np.flatnonzero(self.fold == number)


def check_cv(cv: Any, random_state: Any) -> None:
    """Refuse a `cv` that is no way to split, and a seed that it would ignore."""
    check_random_state(random_state)
    if isinstance(cv, Integral):
        check_count(cv, "cv", 2)
    elif isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or a list of (train, test) rows; got {cv!r}."
        )
    elif hasattr(cv, "split") and random_state is not None:
        raise ValueError("random_state cannot apply when cv is a splitter: seed the splitter.")


def splits(
    cv: Any, random_state: Any, X: Any, y: Any, groups: Any, seen: Observations
) -> Partition | Splits:
    """Return the rows to learn from and the rows to encode, which are never encoded twice."""
    n_rows = len(seen.weight)
    if isinstance(cv, Integral):
        if int(cv) > n_rows:
            raise ValueError(
                f"cv={cv} asks for more folds than there are rows (n_samples={n_rows})."
            )
        if groups is None:
            return _shuffled(int(cv), random_state, seen)
        codes = Vocabulary.learn(one_per_row(groups, n_rows, "groups"), "groups")[1]
        return GroupKFold(cv, shuffle=True, random_state=random_state).split(codes, groups=codes)
    if hasattr(cv, "split"):
        return _checked(cv.split(X, seen.values if seen.are_labels else y, groups), n_rows)
    if groups is not None:
        raise ValueError("groups cannot apply when cv is a list of splits.")
    return _checked(iter(cv), n_rows)


def _shuffled(n_folds: int, random_state: Any, seen: Observations) -> Partition:
    """Deal rows to folds, class by class. `StratifiedKFold` alone costs more than the encoding."""
    rng = np.random.default_rng(check_random_state(random_state).randint(2**31))
    n_rows, small = len(seen.weight), np.min_scalar_type(n_folds)
    counts = np.bincount(seen.values) if seen.are_labels else np.array([n_rows])
    dealt = np.tile(np.arange(n_folds, dtype=small), -(-n_rows // n_folds))[:n_rows]
    for hand in np.split(dealt, counts.cumsum()[:-1]):
        rng.shuffle(hand)
    if not seen.are_labels:
        return Partition(n_folds, dealt)
    labels = seen.values.astype(np.min_scalar_type(len(counts)))  # small types sort by radix
    fold = np.empty_like(dealt)
    fold[np.argsort(labels, kind="stable")] = dealt
    return Partition(n_folds, fold)


def _checked(given: Splits, n_rows: int) -> Splits:
    """Rows that no split holds out come last, with nothing to learn from."""
    rows, waiting = np.arange(n_rows), np.ones(n_rows, dtype=bool)
    for split in given:
        train, test = (rows[np.asarray(part)] if len(part) else rows[:0] for part in split)
        held_out = np.zeros(n_rows, dtype=bool)
        held_out[test] = True
        if held_out[train].any():
            raise ValueError("cv has a row on both sides of a split, which would leak its target.")
        yield train, np.flatnonzero(held_out & waiting)
        waiting[test] = False
    left = np.flatnonzero(waiting)
    if len(left) == n_rows:
        raise ValueError("cv holds out no rows. A generator of splits works only once: list it.")
    if len(left):
        if left[-1] >= len(left):  # a split by time rightly leaves out its first block
            warnings.warn(
                f"cv never holds out {len(left):,} of the {n_rows:,} rows, so they are encoded as "
                "unseen keys. Use a splitter whose test sets cover the rows, such as KFold.",
                UserWarning,
                stacklevel=5,
            )
        yield rows[:0], left
