"""Pairs of columns that are worth a closer look, scored from histograms of the residuals."""

from collections.abc import Container, Iterator, Sequence
from functools import partial
from itertools import combinations, compress, product
from typing import Any

import numpy as np
from scipy.special import chdtri

from .._input.batches import batches
from .._typing import Array
from ..terms import Interaction, Key, RandomSlope, Term
from ..terms.interaction import LEVELS
from ..terms.key import OWN_VALUES
from ..terms.training import Training
from .candidates import Candidate
from .evidence import Projection, Residuals, Verdict, contrast_sums, contrasts
from .views import N_BINS, View, constant_within, joint

Pair = tuple[View, View]

#: Grids have this many knots a side. The broad are scored by contrasts, and the fine by cells.
_BROAD, _FINE = (2, 4, 9), 17
#: Columns of up to this many values are also paired value by value.
_FEW_VALUES = 60
#: The most levels of a key that may be a study's arms.
_ARMS = 8


def twists(views: Sequence[View], residuals: Residuals, n_waves: int, chance: float) -> Array:
    """Glance at all pairs at once, in a matrix product of the first waves in their ranks.

    Above the diagonal is each pair's chi-square, over what noise would pass with this chance.
    """
    tables, df = [view.waves(n_waves) for view in views], len(residuals.score)
    scale = np.sqrt(residuals.squares.mean(1, keepdims=True)) + 1e-300
    scores, noises = (
        own.astype(np.float32)
        for own in (residuals.score / scale, residuals.squares / scale / scale)
    )

    def each_batch(chosen: Sequence[int]) -> Iterator[tuple[slice, Array]]:
        """Yield these views' waves, in batches of rows that stay in the cache."""
        for rows in batches(scores.shape[1], 4096):
            waves = np.empty((len(chosen), n_waves, rows.stop - rows.start), np.float32)
            for own, at in zip(waves, chosen, strict=True):
                tables[at].take(views[at].codes[rows], 1, own, "clip")
            yield rows, waves.reshape(-1, waves.shape[-1])

    width = len(views) * n_waves
    products, margins = np.zeros((df, width, width), np.float32), np.zeros((df, width), np.float32)
    for rows, waves in each_batch(range(len(views))):
        products += (waves * scores[:, None, rows]) @ waves.T
        margins += noises[:, rows] @ np.square(waves, out=waves).T
    bars = chdtri([df, df * n_waves**2], chance)

    def ratios(variances: Array) -> Array:
        blocks = (products**2 / (variances + 1e-30)).sum(0).reshape((len(views), n_waves) * 2)
        found = np.maximum(blocks[:, 0, :, 0] / bars[0], blocks.sum((1, 3)) / bars[1])
        return np.triu(found, 1)

    # First as if the columns were independent, which spares most of them a second product.
    variances = margins[:, :, None] * (margins[:, None] / scores.shape[1])
    passed = ratios(variances) > 1
    if (again := passed.any(0) | passed.any(1)).any():
        slots = np.flatnonzero(again.repeat(n_waves))
        variances[:, slots[:, None], slots] = 0
        for rows, waves in each_batch(np.flatnonzero(again).tolist()):
            roots = np.square(waves, out=waves) * np.sqrt(noises[:, None, rows])
            variances[:, slots[:, None], slots] += roots @ roots.swapaxes(1, 2)
    return ratios(variances)


def hidden(
    training: Training, slope: RandomSlope, views: Sequence[View]
) -> Iterator[tuple[Candidate, bool]]:
    """Pair a random slope's column with those that describe its levels; say which are arms.

    The levels' own slopes take up such a pair's effect, and hide it from every histogram. A column
    of a few arms needs no evidence: without the pair, a contrast would take its slopes as equal.
    """
    column, *by = training.positions(slope.columns)
    described = constant_within(training.memo["level", slope.key.name], views)
    for a, b in product(views, described):
        if a.at == column != b.at and [b.at] != by and a.is_small and b.is_small:
            judge = partial(_judge_whole, a, b)
            term = _term(training, a, b, _grid(a, b, 2))
            are_arms = b.width <= _ARMS if b.knots is None else b.n_knots == 2
            yield Candidate(term, np.inf, np.inf, judge), are_arms


def _judge_whole(a: View, b: View, residuals: Residuals, unexplained: Projection) -> Verdict:
    left, right = (view.shapes(2).T.take(view.codes, axis=1) for view in (a, b))
    effects = (left[:, None] * right).reshape(-1, len(a.codes))
    return residuals.of_effects(effects[effects.any(1)], unexplained)


def surfaces(
    training: Training, pairs: Sequence[Pair], residuals: Residuals
) -> Iterator[Candidate]:
    """Yield each pair's best broad grid, fine grid and cut of both columns."""
    if small := [(a, b) for a, b in pairs if a.is_small and b.is_small]:
        yield from _small_pairs(training, small, residuals)
    for a, b in pairs:
        if not (a.is_small and b.is_small):
            counts = _BROAD[:1] if a.knots is None and b.knots is None else _BROAD
            grids = (joint(a.cells(count), b.cells(count)) for count in counts)
            gains = [residuals.cell_gain(*cells) for cells in grids]
            form = _grid(a, b, counts[np.argmax(gains)])
            yield _part(training, a, b, form, max(gains), np.log(4))


def joint_values(
    training: Training, views: Sequence[View], residuals: Residuals, known: Container[Term]
) -> Iterator[Candidate]:
    """Yield joint keys in which a number takes part: one of few values, or one that is a key."""
    by_value = {}
    for view in views:
        if view.knots is None:
            by_value[view.at] = view.codes, view.width
        elif (
            4 < len((own := training.distinct(view.at)).values) <= _FEW_VALUES
            or Key(training.labels[view.at]) in known
        ):
            by_value.setdefault(view.at, (own.codes, len(own.values) + 1))
    for (first, a_cells), (second, b_cells) in combinations(by_value.items(), 2):
        if not {first, second} <= training.dataset.codes.keys():
            cells = partial(joint, a_cells, b_cells)
            term = Key.of([training.labels[first], training.labels[second]], [OWN_VALUES])
            gain = residuals.cell_gain(*cells())
            yield Candidate.of_cells(term, cells, gain, np.log(2))


def _small_pairs(
    training: Training, pairs: list[Pair], residuals: Residuals
) -> Iterator[Candidate]:
    """One histogram a pair serves every form."""
    scaled = {a: a.codes.astype(np.intp) * N_BINS for a in {a for a, _ in pairs}}
    tables = np.array([residuals.sums(scaled[a] + b.codes, N_BINS**2) for a, b in pairs])
    tables = tables.reshape(len(pairs), 2, -1, N_BINS, N_BINS).transpose(1, 2, 0, 3, 4)
    margins: dict[View, Array] = {}
    for views, other_axis in zip(zip(*pairs, strict=True), (3, 2), strict=True):
        margins.update(zip(views, tables[1].sum((0, other_axis)), strict=True))
    yield from _grids(training, pairs, tables, margins, residuals)
    can_cut = [a.is_ordered and b.is_ordered and a.n_knots + b.n_knots > 0 for a, b in pairs]
    corners = _corners(tables[:, :, can_cut], residuals)
    for pair, gain, cuts in zip(compress(pairs, can_cut), *corners, strict=True):
        if gain > 0:
            sides = list(zip(pair, cuts, strict=True))
            form = tuple(
                LEVELS if v.knots is None else float(v.knots[min(cut, v.n_knots - 1)])
                for v, cut in sides
            )
            # Neighbouring cuts are much alike, so they count as fewer.
            choices = 0.8 * sum(np.log(v.n_knots / 2) for v in pair if v.n_knots)
            steps = tuple(_step(margins[view], cut) for view, cut in sides)
            yield _part(training, *pair, form, gain, choices, steps)


def _grids(
    training: Training,
    pairs: list[Pair],
    tables: Array,
    margins: dict[View, Array],
    residuals: Residuals,
) -> Iterator[Candidate]:
    """Yield each pair's best broad grid and its fine one. A grid's odds fall with its knots."""
    sides = {_FINE: {view: view.merging(_FINE) for view in margins}}
    for count in _BROAD:
        sides[count] = {
            view: sides[_BROAD[0]][view]
            if count > _BROAD[0] >= view.n_knots
            else contrasts(view.shapes(count), margin)
            for view, margin in margins.items()
        }
    # Pairs of like widths are scored together.
    kinds = np.array([2 * (a.n_knots > 2) + (b.n_knots > 2) for a, b in pairs])
    for kind in np.unique(kinds):
        own, members = tables[:, :, kinds == kind], list(compress(pairs, kinds == kind))
        counts = _BROAD if kind else _BROAD[:1]
        *broad, fine = (
            residuals.gain(*contrast_sums(*own, *_stacked(sides[count], members)), stride=2)
            for count in (*counts, _FINE)
        )
        best = (np.transpose(broad) - np.log(counts)).argmax(1)
        for at, (a, b) in enumerate(members):
            if (gain := broad[best[at]][at]) > 0:
                count = counts[best[at]]
                shapes = sides[count][a], sides[count][b]
                yield _part(training, a, b, _grid(a, b, count), gain, np.log(count), shapes)
            if fine[at] > 0:
                yield _part(training, a, b, _grid(a, b, _FINE), fine[at], np.log(4))


def _step(information: Array, cut: int) -> Array:
    """Return the contrast of the bins up to this one with those after it."""
    above = np.arange(N_BINS) > cut
    step = above - information[:-1] @ above[:-1] / (information[:-1].sum() + 1e-300)
    step[-1] = 0
    return step[:, None] * np.sqrt(2)


def _stacked(sides: dict[View, Array], pairs: list[Pair]) -> Iterator[Array]:
    """Yield each side's matrices for these pairs, padded to one width."""
    for views in zip(*pairs, strict=True):
        stack = np.zeros((len(pairs), N_BINS, max(sides[view].shape[1] for view in views)))
        for own, view in zip(stack, views, strict=True):
            own[:, : sides[view].shape[1]] = sides[view]
        yield stack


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


def _grid(a: View, b: View, count: int) -> tuple[Any, ...]:
    return tuple(LEVELS if v.knots is None else min(count, v.n_knots) for v in (a, b))


def _part(
    training: Training,
    a: View,
    b: View,
    form: tuple[Any, ...],
    gain: float,
    choices: float,
    shapes: Any = None,
) -> Candidate:
    """With each side's `shapes` it is judged by their products, and otherwise by its cells."""
    term = _term(training, a, b, form)
    if shapes is None:
        return Candidate.of_cells(
            term, lambda: joint(a.cells(form[0]), b.cells(form[1])), gain, choices
        )
    return Candidate.of_contrasts(
        term,
        lambda: (a.codes.astype(np.intp) * N_BINS + b.codes, N_BINS**2),
        lambda: shapes,
        gain,
        choices,
    )


def _term(training: Training, a: View, b: View, form: tuple[Any, ...]) -> Interaction:
    columns = training.labels[a.at], training.labels[b.at]
    return Interaction.of(columns, [] if form == (LEVELS, LEVELS) else [form])
