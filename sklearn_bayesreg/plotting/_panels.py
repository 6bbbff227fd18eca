"""How each shape of effect is drawn."""

from typing import Any

import numpy as np

from .._reports.effects import MAX_NAMED, Axis, Effect
from .._typing import Array
from ._canvas import (
    AS_TYPED,
    add_legend,
    as_text,
    column_text,
    drawn_intervals,
    format_dates,
    set_labels,
)

#: The most levels that get a colour and a band each.
_MAX_COLOURED = 6
_ZERO = {"color": "0.6", "linewidth": 0.8, "zorder": 0}


def draw_panel(ax: Any, effect: Effect, width: float, value_name: str) -> bool:
    """Draw bands of `width` standard deviations. Return whether the effect is on the y axis."""
    first, *others = effect.axes
    estimate, margin = effect.estimate, width * effect.std
    if others and (others[0].kind == "numbers" or (first.kind != "numbers" and first.size is None)):
        _map(ax, first, others[0], estimate, margin, value_name)
        return False
    ax.axhline(0, **_ZERO)
    name = _name(first)
    if others:
        _lines(ax, first, others[0], estimate, margin)
    elif first.kind == "sizes":
        _line(ax, first.values, estimate, margin, "C0")
        ax.set_xscale("log")
        name = f"size of a level of {name}"
    elif first.kind == "numbers":
        _curve(ax, _place(ax, first), estimate, margin, "C0")
    elif len(estimate) > MAX_NAMED:
        _ranks(ax, estimate, margin)
        name = f"rank of {name}"
    else:
        order = (
            np.argsort(estimate, kind="stable")
            if first.kind == "levels"
            else np.r_[: len(estimate)]
        )
        _points(ax, _place(ax, first.take(order)), estimate[order], margin[order], "C0")
    set_labels(ax, name, value_name)
    return True


def _name(axis: Axis) -> str:
    in_days = axis.kind == "numbers" and axis.values.dtype.kind == "m"
    return column_text(axis.label) + " (days)" * in_days


def _numbers(values: Array) -> Array:
    """Matplotlib draws dates, but not durations."""
    return values / np.timedelta64(1, "D") if values.dtype.kind == "m" else values


def _place(ax: Any, axis: Axis, side: str = "x", with_rug: bool = True) -> Array:
    """Prepare one side of the axes, and return where on it the values lie."""
    scale = getattr(ax, f"{side}axis")
    if axis.kind != "numbers":
        names = [as_text(value, 16) for value in axis.values]
        style: dict[str, Any] = {"fontsize": "small" if len(names) <= 15 else "x-small", **AS_TYPED}
        if side == "x" and len(names) * (max(map(len, names)) + 1) > 45:
            style |= {"rotation": 90}
        scale.set_ticks(np.arange(len(names)), names, **style)
        getattr(ax, f"set_{side}lim")(-0.5, len(names) - 0.5)
        return np.arange(len(names), dtype=float)
    if axis.values.dtype.kind == "M":
        scale.update_units(axis.values)
        format_dates(scale)
    else:
        ax.locator_params(axis=side, nbins=5, steps=[1, 2, 5, 10])
    if with_rug and axis.rug is not None:
        rug = _numbers(axis.rug)
        ax.vlines(rug, 0, 0.03, transform=ax.get_xaxis_transform(), color="0.3", linewidth=0.7)
    return _numbers(axis.values)


def _line(ax: Any, x: Array, estimate: Array, margin: Array, colour: str) -> Any:
    ax.fill_between(x, estimate - margin, estimate + margin, color=colour, alpha=0.2, linewidth=0)
    return ax.plot(x, estimate, color=colour)[0]


def _points(ax: Any, x: Array, estimate: Array, margin: Array, colour: str) -> Any:
    ax.vlines(x, estimate - margin, estimate + margin, color=colour, alpha=0.6, linewidth=1.5)
    return ax.plot(x, estimate, "o", color=colour, markersize=4)[0]


def _curve(ax: Any, x: Array, estimate: Array, margin: Array, colour: str, at: int = 0) -> Any:
    """A missing value's point lies past the line's end. The first curve's, `at` 0, is labelled."""
    present = ~np.isnan(x)
    line = _line(ax, x[present], estimate[present], margin[present], colour)
    if not present.all():
        span = (x[-2] - x[0]) or np.ones((), (x[0] - x[0]).dtype)
        place = x[-2:-1] + span * (0.14 + 0.02 * at)
        _points(ax, place, estimate[-1:], margin[-1:], colour)
        if not at:
            ax.set_xticks([own for own in ax.get_xticks() if _is_within(ax, own, x[0], x[-2])])
            ax.axvline(x[-2] + span * 0.03, linestyle=":", **_ZERO)
            ax.set_xlim(x[0] - span * 0.05, x[-2] + span * 0.25)
            where = {"transform": ax.get_xaxis_transform(), "ha": "center", "va": "top"}
            ax.text(place[0], -0.03, "missing", fontsize="small", **where)
    return line


def _is_within(ax: Any, tick: float, low: Any, high: Any) -> bool:
    low, high = ax.convert_xunits(low), ax.convert_xunits(high)
    return bool(low - (high - low) / 20 <= tick <= high - (high - low) / 12)


def _ranks(ax: Any, estimate: Array, margin: Array) -> None:
    order, ranks = np.argsort(estimate), np.arange(1, len(estimate) + 1)
    spaced = drawn_intervals(len(order))
    ends = [(estimate + sign * margin)[order[spaced]] for sign in (-1, 1)]
    ax.vlines(ranks[spaced], *ends, color="C0", alpha=0.25, linewidth=0.8)
    ax.plot(ranks, estimate[order], ".", color="C0", markersize=2, rasterized=len(ranks) > 5000)
    ax.locator_params(axis="x", nbins=5, integer=True)


def _lines(ax: Any, along: Axis, by: Axis, estimate: Array, margin: Array) -> None:
    """A line for each level. Of many, the three largest are picked out."""
    x, n_levels = _place(ax, along), len(by.values)
    picked = np.arange(n_levels)
    if n_levels > _MAX_COLOURED:
        assert by.size is not None
        picked = np.argsort(-by.size, kind="stable")[:3]
        ax.plot(x, np.delete(estimate, picked, 1), color="0.5", alpha=0.4, linewidth=0.6)
    handles = []
    for slot, at in enumerate(picked):
        own = estimate[:, at], margin[:, at], f"C{slot}"
        if along.kind == "numbers":
            handles.append(_curve(ax, x, *own, slot))
        else:
            handles.append(_points(ax, x + 0.05 * (slot - (len(picked) - 1) / 2), *own))
            handles[-1].set_linestyle("-")
    names = [as_text(by.values[at], 14) for at in picked]
    title = _name(by) + ", the largest" * (len(picked) < n_levels)
    add_legend(ax, handles, names, title, max(48 // (max(map(len, names)) + 7), 1))


def _map(ax: Any, x: Axis, y: Axis, estimate: Array, margin: Array, value_name: str) -> None:
    kept = [np.flatnonzero((own.kind != "numbers") | (own.values == own.values)) for own in (x, y)]
    estimate, margin = estimate[np.ix_(*kept)], margin[np.ix_(*kept)]
    places = _place(ax, x.take(kept[0]), with_rug=False), _place(ax, y.take(kept[1]), "y", False)
    top = np.nanmax(np.abs(estimate)) or 1.0
    edges = [_edges(own, axis.kind == "numbers") for own, axis in zip(places, (x, y), strict=True)]
    mesh = ax.pcolormesh(*edges, estimate.T, cmap="RdBu_r", vmin=-top, vmax=top, rasterized=True)
    ax.set_facecolor("0.8")  # shows where two keys never met
    dots = [_spaced(own) for own in places]
    across, up = np.nonzero((np.abs(estimate) > margin)[np.ix_(*dots)])
    ax.plot(places[0][dots[0][across]], places[1][dots[1][up]], ".", color="0.15", markersize=1.5)
    ax.figure.colorbar(mesh, cax=ax.inset_axes((1.02, 0, 0.04, 1))).set_label(
        value_name, **AS_TYPED
    )
    set_labels(ax, _name(x), _name(y))


def _edges(places: Array, is_number: bool) -> Array:
    if not is_number or len(places) == 1:
        return np.append(places, places[-1] + 1) - (not is_number) / 2
    return np.r_[places[:1], places[:-1] + np.diff(places) / 2, places[-1:]]


def _spaced(places: Array) -> Array:
    """Return the positions of up to 30 places that lie at about even steps."""
    if len(places) <= MAX_NAMED:
        return np.arange(len(places))
    steps = places[0] + (places[-1] - places[0]) * np.linspace(0.025, 0.975, 20)
    return np.unique(places.searchsorted(steps))
