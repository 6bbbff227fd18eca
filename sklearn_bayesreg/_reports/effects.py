"""Effects on the link scale, over one or two axes of values: what `EffectDisplay` draws."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

import numpy as np
from scipy import sparse

from .._input.keys import sort_order
from .._input.numbers import numbers_of_keys
from .._solver.normal_posterior import NormalPosterior
from .._typing import Array
from ..terms.base import Basis, Fitted
from ..terms.key import KeyBasis, frame_ready
from ..terms.level_size import LevelSizeBasis
from ..terms.slopes import SlopesBasis
from .parts import Part, features_of, one_slope, parts_reading

#: The most levels that are shown by name.
MAX_NAMED = 30
#: Beside another axis, only this many levels are shown: the largest.
_MAX_CROSSED = 100


@dataclass(frozen=True)
class Axis:
    #: A column's name, or a tuple of them.
    label: Any
    #: As users know them. Numbers and dates are in order, and any missing one is last.
    values: Array
    #: As terms read them, by column.
    settings: dict[int, Array]
    #: "numbers", "levels", "ordered levels" or "sizes".
    kind: str
    #: For levels, their amounts of data.
    size: Array | None = None
    #: For numbers, training values at even steps of rank, if the model has them.
    rug: Array | None = None
    #: Which numbers lie outside any long, thin tail.
    bulk: Array | None = None

    def take(self, at: Array) -> "Axis":
        settings = {column: own[at] for column, own in self.settings.items()}
        size, bulk = (None if own is None else own[at] for own in (self.size, self.bulk))
        return replace(self, values=self.values[at], settings=settings, size=size, bulk=bulk)


@dataclass(frozen=True)
class Effect:
    axes: list[Axis]
    #: Both have a dimension for each axis, and then the channels.
    estimate: Array
    std: Array

    def without_tails(self) -> "Effect":
        """A few far values would squeeze the rest of a curve into a corner."""
        kept = [
            np.r_[: len(a.values)] if a.bulk is None else np.flatnonzero(a.bulk) for a in self.axes
        ]
        axes = [axis.take(own) for axis, own in zip(self.axes, kept, strict=True)]
        return Effect(axes, self.estimate[np.ix_(*kept)], self.std[np.ix_(*kept)])


@dataclass(frozen=True)
class Panel:
    """Some terms, whose effects are shown added up, and the columns that they are shown over."""

    terms: list[Basis]
    columns: tuple[int, ...]
    importance: float = 0.0


def panels(fitted: Fitted) -> list[Panel]:
    """Split a whole model into panels, the most important first."""
    groups: dict[Any, tuple[list[Basis], tuple[int, ...], float]] = {}
    many = {t.columns[0] for t in fitted.terms if isinstance(t, KeyBasis) and _is_long(fitted, t)}
    for term in (fitted.terms[at] for at in fitted.active):
        explained, columns = term.explained(fitted), tuple(term.columns)
        found = [(columns, explained.sum())]
        if isinstance(term, SlopesBasis):
            varies = np.flatnonzero(term.scaling.inverse_range[: len(columns)])
            found = [((columns[slot],), explained[slot]) for slot in np.union1d(varies, term.gaps)]
        for own, importance in found:
            # A long list of levels would hide the curve through the same column.
            is_level = isinstance(term, KeyBasis | LevelSizeBasis)
            name = (own, is_level and own[0] in many) if len(own) == 1 or is_level else term.term
            terms, _, earlier = groups.get(name, ([], own, 0.0))
            groups[name] = [*terms, term], own, earlier + importance
    return sorted((Panel(*own) for own in groups.values()), key=lambda own: -own.importance)


def effect(fitted: Fitted, panel: Panel, labels: Array) -> Effect:
    """The model's posterior must be normal: see `as_normal`."""
    posterior, axes = cast(NormalPosterior, fitted.posterior), _axes(fitted, panel, labels)
    shape = [len(axis.values) for axis in axes]
    grid = zip(axes, np.indices(shape).reshape(len(axes), -1), strict=True)
    values = {at: own[index] for axis, index in grid for at, own in axis.settings.items()}
    features = features_of(fitted, values)
    parts = [p for p in parts_reading(fitted, values) if fitted.terms[p.position] in panel.terms]
    rows = sparse.csr_array((features.n_rows, len(posterior.coefficients)))
    for part in parts:
        rows = rows + part.rows(part.block(features))
    # The data fix a key's effects only together with the intercept, so their average is taken off.
    weights = np.full(features.n_rows, float(any(isinstance(p.basis, KeyBasis) for p in parts)))
    if len(axes) == 1 and axes[0].size is not None:
        weights = axes[0].size
    shared = -(weights @ rows) / (weights.sum() or 1.0)
    for part in parts * (not weights.any()):
        if isinstance(part.basis, SlopesBasis):  # as in `summary`, only a gap gets a gap's effect
            scaling = part.basis.scaling
            shared[part.slots[1:]] = scaling.centre[1:] * scaling.inverse_range[1:]
    estimate = rows @ posterior.coefficients + shared @ posterior.coefficients
    variance = np.column_stack([c.sparse_variances(rows, shared) for c in posterior.covariances])
    variance *= posterior.family.own_share(posterior.prior_mean)
    if len(parts) == 1 and isinstance(parts[0].basis, SlopesBasis):
        slots = parts[0].slots
        variance = (rows[:, slots].toarray() + shared[slots]) ** 2 @ _slope_variances(
            parts[0], labels
        )
    if len(parts) == 1 and len(axes) == 2 and isinstance(key := parts[0].basis, KeyBasis):
        estimate[key.block(features).codes < 0] = np.nan
    return Effect(axes, *(own.reshape(*shape, -1) for own in (estimate, np.sqrt(variance.clip(0)))))


def _slope_variances(part: Part, labels: Array) -> Array:
    """Return those of `summary`, which allow for doubt about a learned prior."""
    slopes = cast(SlopesBasis, part.fitted.terms[part.position])
    slots = part.slots - part.posterior.slices[part.number].start
    scale = slopes.scaling.inverse_range[slots, None]
    std = slopes.report(part.fitted, labels).columns["std"][slots]
    return (std / np.where(scale > 0, scale, 1)) ** 2


def _axes(fitted: Fitted, panel: Panel, labels: Array) -> list[Axis]:
    columns, terms = panel.columns, panel.terms
    keys = [t for t in terms if isinstance(t, KeyBasis) and set(t.columns) == set(columns)]
    if len(terms) == 1 and isinstance(trend := terms[0], LevelSizeBasis):
        levels = _levels(fitted, trend.key, labels)
        sizes, first = np.unique(trend.key.totals.size, return_index=True)
        settings = {at: own[first] for at, own in trend.key.level_values().items()}
        return [Axis(levels.label, sizes * fitted.units.size, settings, "sizes")]
    if keys and (len(columns) != 2 or not _is_table(keys[0])):
        return [_levels(fitted, keys[0], labels)]
    numbers = {at for term in terms for at in term.numbers_read}
    numbers |= set(columns) - fitted.vocabularies.keys()
    if len(columns) == 1:
        return [_two_values(fitted, columns[0], labels) or _numbers(fitted, columns[0], labels)]
    axes = []
    for own in columns[:1], columns[1:]:
        if keys:
            axes.append(_column_levels(fitted, keys[0], own[0], labels))
        elif own[0] in numbers:
            axes.append(_numbers(fitted, own[0], labels))
        else:
            axes.append(_largest(fitted, own, labels))
    return sorted(
        axes, key=lambda axis: (axis.kind != "numbers", axis.kind != "numbers" and len(axis.values))
    )


def _is_long(fitted: Fitted, key: KeyBasis) -> bool:
    """Return whether it has too many levels to name, and they do not lie along a time axis."""
    return len(key.columns) == 1 and key.width > MAX_NAMED and key.columns[0] not in fitted.times


def _is_table(key: KeyBasis) -> bool:
    """Return whether a joint key crosses two short columns, and does not merely nest them."""
    widths = key.levels.widths
    return max(widths) <= MAX_NAMED and key.width > max(*widths, np.prod(widths) / 2)


def _label(labels: Array, columns: Sequence[int]) -> Any:
    names = labels[list(columns)].tolist()
    return names[0] if len(names) == 1 else tuple(names)


def _levels(fitted: Fitted, key: KeyBasis, labels: Array) -> Axis:
    order, names = key.named_levels(fitted, labels)
    settings = {at: own[order] for at, own in key.level_values().items()}
    size, at = key.totals.size[order], key.columns[0]
    axis = Axis(_label(labels, key.columns), names["key"], settings, "levels", size)
    if len(key.columns) > 1 or _is_long(fitted, key) or not (key.values or at in fitted.spelled):
        return axis
    numbers = features_of(fitted, settings).number(at)
    kind = "numbers" if key.width > MAX_NAMED else "ordered levels"
    return replace(axis.take(np.argsort(numbers, kind="stable")), kind=kind)


def _column_levels(fitted: Fitted, key: KeyBasis, at: int, labels: Array) -> Axis:
    label = _label(labels, [at])
    if at in key.values:
        return Axis(label, fitted.shown(at, key.values[at]), {at: key.values[at]}, "levels")
    order = sort_order(keys := fitted.vocabularies[at].values)
    return Axis(label, frame_ready(keys[order]), {at: order}, "levels")


def _largest(fitted: Fitted, columns: tuple[int, ...], labels: Array) -> Axis:
    """Return the largest levels of a key, or of one column of a joint key."""
    keys = [t for t in fitted.terms if isinstance(t, KeyBasis) and set(columns) <= set(t.columns)]
    key = min(keys, key=lambda own: len(own.columns))
    if len(key.columns) == len(columns):
        axis = _levels(fitted, key, labels)
        size = cast(Array, axis.size)
    else:
        axis = _column_levels(fitted, key, columns[0], labels)
        size = np.bincount(key.level_values()[columns[0]], key.totals.size)
        axis = replace(axis, size=(size := size[axis.settings[columns[0]]]))
    return axis.take(np.sort(np.argsort(-size, kind="stable")[:_MAX_CROSSED]))


def _numbers(fitted: Fitted, at: int, labels: Array) -> Axis:
    """Return a grid through any knots of the column, and NaN if it had gaps."""
    knots, ends, spread, has_gaps = None, np.zeros(0), np.zeros(0), False
    for term in fitted.terms:
        if isinstance(term, SlopesBasis) and at in term.columns:
            slot, scaling = term.columns.index(at), term.scaling
            span = 1 / (scaling.inverse_range[slot] or np.inf)
            ends, has_gaps = scaling.low[slot] + np.array([0, span]), slot in term.gaps
            spread = scaling.centre[slot] + np.array([-4, 4]) * span * term.variances[slot] ** 0.5
        elif at in term.numbers_read and hasattr(term, "knots"):
            knots = term.knots if len(term.columns) == 1 else term.knots[term.columns.index(at)]
    if knots is None and at in fitted.spelled:
        knots = np.unique(numbers_of_keys(fitted.vocabularies[at].values, fitted.spelled[at]))
    points = ends if knots is None else knots[~np.isnan(knots)]
    steps = np.linspace(0, len(points) - 1, max(3 * len(points) - 2, 41))
    low, high = points[[0, -1]]
    if knots is None:
        low, high = spread.clip(low, high)
    elif len(points) > MAX_NAMED:  # each end knot then stands for a small share of the rows
        margin = (points[-2] - points[1]) / 3
        low, high = max(low, points[1] - margin), min(high, points[-2] + margin)
    grid = np.union1d(np.interp(steps, np.arange(len(points)), points), [*points, low, high])
    grid = np.r_[grid, [np.nan] * bool(has_gaps)]
    rug = None if knots is None else fitted.shown(at, points[(low <= points) & (points <= high)])
    bulk = ~((grid < low) | (grid > high))
    return Axis(
        _label(labels, [at]), fitted.shown(at, grid), {at: grid}, "numbers", None, rug, bulk
    )


def _two_values(fitted: Fitted, at: int, labels: Array) -> Axis | None:
    """Only a column that is always at one end of its range has as much variance as it can."""
    for term in fitted.terms:
        if isinstance(term, SlopesBasis) and at in term.columns:
            scaling = (slopes := one_slope(term, at)[0]).scaling
            share = (scaling.centre[0] - scaling.low[0]) * scaling.inverse_range[0]
            most = share * (1 - share) * (1 - scaling.centre[1:].sum())
            if most > 0 and np.isclose(slopes.variances[0], most, rtol=1e-9, atol=0):
                values = np.r_[
                    scaling.low[0] + np.arange(2) / scaling.inverse_range[0],
                    [np.nan] * len(slopes.gaps),
                ]
                return Axis(
                    _label(labels, [at]), fitted.shown(at, values), {at: values}, "ordered levels"
                )
    return None
