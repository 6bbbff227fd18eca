"""Terms worth a closer look, scored quickly from histograms of the residuals."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
from scipy.special import chdtrc

from .._typing import Array
from ..terms import Curve, Interaction, Key, Term
from ..terms.curve import curve_shapes
from ..terms.interaction import LEVELS
from ..terms.key import OWN_VALUES
from ..terms.training import Training
from .evidence import Residuals
from .views import N_BINS, View, joint

_PAIR_CELLS = (2, 4, 9, 17)
#: Columns of up to this many values are also paired value by value.
_FEW_VALUES = 60


@dataclass(frozen=True)
class Candidate:
    term: Term
    #: A first score, which the search then verifies on any `cells`.
    gain: float
    cells: Callable[[], tuple[Array, int]] | None
    #: The log of how many forms the score is the best of.
    choices: float = 0.0


def curves(training: Training, numbers: Sequence[View], residuals: Residuals) -> list[Candidate]:
    """Score each curve's own basis on the column's bins, less the line that the model has."""
    numbers = [v for v in numbers if v.n_knots > 2 or v.at in training.dataset.codes]
    if not numbers:
        return []
    sums, basis = (
        np.zeros((3, len(numbers), len(residuals.score), N_BINS)),
        np.zeros((len(numbers), N_BINS, N_BINS)),
    )
    for at, view in enumerate(numbers):
        sums[:, at] = *residuals.sums(view.codes, N_BINS), residuals.squares_by(view.codes, N_BINS)
        shapes, n_knots = curve_shapes(view.n_knots)[0], view.n_knots
        basis[at, :n_knots, 0] = 1
        basis[at, :n_knots, 1] = 0 if view.at in training.dataset.codes else view.means
        basis[at, :n_knots, 2 : 2 + shapes.shape[1]] = shapes
    # Bins are large, so their own scatter can stand in where it exceeds the family's.
    score, information = sums[0][..., None], np.maximum(sums[1], sums[2])[..., None]
    known, shapes = basis[:, None, :, :2], basis[:, None, :, 2:]
    weighted = (known * information).swapaxes(-1, -2)
    shapes = shapes - known @ np.linalg.pinv(weighted @ known, 1e-12, hermitian=True) @ (
        weighted @ shapes
    )
    values, axes = np.linalg.eigh(shapes.swapaxes(-1, -2) @ (shapes * information))
    along = ((shapes @ axes) * score).sum(-2)
    precision = 4.0 ** np.arange(-5, 3)[:, None, None, None] * (
        values[..., -1:].mean(1, keepdims=True) + 1e-300
    )
    values = np.maximum(values, 0)
    gains = (along**2 / (values + precision) - np.log1p(values / precision)).sum((2, 3)).max(0)
    pairs = zip(numbers, gains * residuals.share / 2, strict=True)
    return [Candidate(Curve(training.labels[view.at]), gain, None) for view, gain in pairs]


def own_values(
    training: Training, numbers: Sequence[View], residuals: Residuals
) -> Iterator[Candidate]:
    """How an unnamed ID, a postcode or an hour gets its effects."""
    for view in numbers:
        own = training.distinct(view.at)
        if view.at not in training.dataset.codes and 3 < len(own.values) < 0.9 * own.rows.sum():
            cells = own.codes, len(own.values) + 1
            term = Key.of([training.labels[view.at]], [OWN_VALUES])
            yield Candidate(
                term, float(residuals.gain(*residuals.sums(*cells))), partial(_given, *cells)
            )


def twisted(views: Sequence[View], residuals: Residuals) -> set[int]:
    """Return the columns of pairs whose product of ranks stands out, from one matrix product.

    This is how columns with no effect of their own come to be paired.
    """
    ordered = [view for view in views if view.knots is not None or view.width == 2]
    if len(ordered) < 2:
        return set()
    ranks = np.array([view.codes for view in ordered], dtype=np.float32)
    ranks -= ranks.mean(1, keepdims=True)
    squares, statistic = ranks * ranks, np.zeros((len(ranks), len(ranks)))
    for score, noise in zip(residuals.score, residuals.squares, strict=True):
        scale = np.sqrt(noise.mean()) + 1e-300
        products = (ranks * (score / scale).astype(np.float32)) @ ranks.T
        variances = (squares * (noise / scale / scale).astype(np.float32)) @ squares.T
        statistic += products**2 / (variances + 1e-30)
    first, second = np.triu_indices(len(ranks), 1)
    chances = chdtrc(len(residuals.score), statistic[first, second])
    best = [at for at in np.argsort(chances)[:4] if chances[at] * len(chances) < 0.1]
    return {ordered[side[at]].at for at in best for side in (first, second)}


def pairs(training: Training, views: Sequence[View], residuals: Residuals) -> Iterator[Candidate]:
    """Yield each pair's best form as a grid, as a cut of both, and value by value."""
    every = [(a, b) for a, b in combinations(views, 2) if a.at != b.at]
    if small := [(a, b) for a, b in every if a.is_small and b.is_small]:
        yield from _small_pairs(training, small, residuals)
    for a, b in every:
        if not (a.is_small and b.is_small):
            counts = _PAIR_CELLS[:1] if a.knots is None and b.knots is None else _PAIR_CELLS[:3]
            grids = (joint(a.cells(count), b.cells(count)) for count in counts)
            gains = [float(residuals.gain(*residuals.sums(*cells))) for cells in grids]
            yield _grid(training, a, b, counts[int(np.argmax(gains))], max(gains))
    by_value = {}
    for view in views:
        if view.knots is None:
            by_value[view.at] = view.codes, view.width
        elif 4 < len((own := training.distinct(view.at)).values) <= _FEW_VALUES:
            by_value.setdefault(view.at, (own.codes, len(own.values) + 1))
    for (first, a_cells), (second, b_cells) in combinations(by_value.items(), 2):
        if not {first, second} <= training.dataset.codes.keys():
            cells = partial(joint, a_cells, b_cells)
            term = Key.of([training.labels[first], training.labels[second]], [OWN_VALUES])
            yield Candidate(term, float(residuals.gain(*residuals.sums(*cells()))), cells)


def _small_pairs(
    training: Training, small: list[tuple[View, View]], residuals: Residuals
) -> Iterator[Candidate]:
    """One histogram a pair serves every form."""
    scaled = {id(a): a.codes * N_BINS for a, _ in small}
    histograms = np.array([residuals.sums(scaled[id(a)] + b.codes, N_BINS**2) for a, b in small])
    histograms = histograms.reshape(len(small), 2, -1, N_BINS, N_BINS).transpose(1, 2, 0, 3, 4)
    is_number = np.array([[view.knots is not None for view in pair] for pair in small])
    gains = np.full((len(small), len(_PAIR_CELLS)), -np.inf)
    for kind in np.unique(is_number, axis=0):
        chosen = np.flatnonzero((is_number == kind).all(1))
        own = histograms[:, :, chosen]
        for slot, count in enumerate(_PAIR_CELLS if kind.any() else _PAIR_CELLS[:1]):
            left, right = (_merging([small[at][side] for at in chosen], count) for side in (0, 1))
            merged = left.swapaxes(1, 2) @ own @ right
            gains[chosen, slot] = residuals.gain(*merged.reshape(*merged.shape[:3], -1))
    for (a, b), own in zip(small, gains, strict=True):
        yield _grid(training, a, b, _PAIR_CELLS[own.argmax()], own.max())

    can_cut = [all(v.knots is not None or v.width == 2 for v in pair) for pair in small]
    chosen = np.flatnonzero(is_number.any(1) & np.array(can_cut))
    for at, gain, cuts in zip(chosen, *_corners(histograms[:, :, chosen], residuals), strict=True):
        sides = list(zip(small[at], cuts, strict=True))
        form = tuple(
            LEVELS if v.knots is None else float(v.knots[min(c, v.n_knots - 1)]) for v, c in sides
        )
        choices = sum(np.log(v.n_knots / 2) for v, _ in sides if v.knots is not None)
        yield _part(training, *small[at], form, gain, 0.8 * choices)


def _corners(histograms: Array, residuals: Residuals) -> tuple[Array, Array]:
    """Return the gain of each pair's best cut of both columns, and the two bins that it follows."""
    below = histograms[..., :-1, :-1].cumsum(-1).cumsum(-2)
    rows, columns, whole = below[..., :-1, -1:], below[..., -1:, :-1], below[..., -1:, -1:]
    below = below[..., :-1, :-1]
    precision = whole[1].mean(0) / 500 + 1e-300
    quadrants = below, rows - below, columns - below, whole - rows - columns + below
    # Each of the four needs rows, or the cut is one column's alone.
    squares = sum(
        (score * score / (np.abs(information) + precision)).sum(0)
        for score, information in quadrants
    )
    least = np.minimum.reduce([information.sum(0) for _, information in quadrants])
    squares = np.where(least > 1e-9 * precision, squares, 0).reshape(
        len(least), below.shape[-1] ** 2
    )
    return squares.max(1) * residuals.share / 2 - 3, np.transpose(
        np.divmod(squares.argmax(1), below.shape[-1])
    )


def _grid(training: Training, a: View, b: View, count: int, gain: float) -> Candidate:
    form = tuple(LEVELS if v.knots is None else min(count, v.n_knots) for v in (a, b))
    return _part(training, a, b, form, gain, np.log(2))


def _part(
    training: Training, a: View, b: View, form: tuple[Any, ...], gain: float, choices: float
) -> Candidate:
    columns = training.labels[a.at], training.labels[b.at]
    term = Interaction.of(columns, [] if form == (LEVELS, LEVELS) else [form])
    return Candidate(term, gain, lambda: joint(a.cells(form[0]), b.cells(form[1])), choices)


def _merging(views: Sequence[View], resolution: int) -> Array:
    """Return for each view the matrix that adds its bins up into cells."""
    if views[0].knots is None:
        widest = max(view.width for view in views)
        return np.broadcast_to(np.eye(N_BINS)[:, :widest], (len(views), N_BINS, widest))
    distinct = {id(view): view for view in views}
    groupings = {key: view.grouping(resolution) for key, view in distinct.items()}
    return np.eye(resolution + 1)[[groupings[id(view)] for view in views]]


def _given(cells: Array, n_cells: int) -> tuple[Array, int]:
    return cells, n_cells
