"""Axes, and users' text on them. This is the only module that imports matplotlib."""

from typing import Any

import numpy as np

#: Stops matplotlib from reading `$`, `_` or `\` in keys and column names as markup.
AS_TYPED = {"parse_math": False, "usetex": False}
_MAX_CHARACTERS = 40
#: An axis may leave out this much of each tail.
TAIL = 0.005
#: More intervals than this are thinner than a pixel, and merge into their widest member.
_MAX_INTERVALS = 300


def get_axes(ax: Any, height: float | None = None) -> Any:
    """Return the given axes, or those of a new figure."""
    if ax is not None:
        return ax
    plt = _pyplot()
    width, usual_height = plt.rcParams["figure.figsize"]
    return plt.subplots(figsize=(width, height or usual_height), layout="constrained")[1]


def get_grid(ax: Any, count: int, n_cols: int) -> list[Any]:
    """Return this many axes: those given, a grid in the place of one given, or a new figure's."""
    given = [] if ax is None else list(np.ravel(ax))
    if len(given) > 1 or count == 1:
        if 1 < len(given) < count:
            raise ValueError(f"ax must be one Axes, or at least {count}; got {len(given)}.")
        return given[:count] or [get_axes(None)]
    n_cols = min(n_cols, count)
    n_rows = -(-count // n_cols)
    if given:
        given[0].set_axis_off()
        figure, grid = given[0].figure, given[0].get_subplotspec().subgridspec(n_rows, n_cols)
    else:
        figure = _pyplot().figure(figsize=(4 * n_cols, 3 * n_rows), layout="constrained")
        grid = figure.add_gridspec(n_rows, n_cols)
    return [figure.add_subplot(grid[at]) for at in range(count)]


def _pyplot() -> Any:
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib, which the 'plot' extra installs: run "
            'pip install ".[plot]" in a checkout of sklearn_bayesreg.'
        ) from error
    return plt


def add_legend(
    ax: Any, handles: Any, labels: Any, title: str | None = None, n_cols: int = 4
) -> Any:
    """Put a legend above the axes, where it hides nothing."""
    legend = ax.legend(
        handles,
        [" "] * len(labels),  # matplotlib would drop a label that starts with "_"
        title=title,
        loc="lower left",
        bbox_to_anchor=(0, 1),
        ncols=n_cols,
        alignment="left",
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        borderaxespad=0,
        handlelength=1.4,
        columnspacing=1,
    )
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **AS_TYPED)
    legend.get_title().set(**AS_TYPED)
    return legend


def crowd_style(n_points: int) -> dict[str, Any]:
    """Return markers that get smaller and fainter as they get more numerous."""
    crowding = max(n_points / 200, 1)
    return {
        "linestyle": "none",
        "marker": "o",
        "markeredgewidth": 0,
        "markersize": max(5 * crowding**-0.2, 1.5),
        "alpha": max(0.9 * crowding**-0.25, 0.1),
        "rasterized": crowding > 25,  # keeps PDF and SVG files small
    }


def drawn_intervals(count: int) -> Any:
    """Return the evenly spaced ranks whose intervals are drawn."""
    return np.linspace(0, count - 1, min(count, _MAX_INTERVALS)).round().astype(int)


def bulk(values: Any) -> tuple[float, float]:
    return np.quantile(values, TAIL, method="lower"), np.quantile(values, 1 - TAIL, method="higher")


def set_size_scale(ax: Any, sizes: Any) -> None:
    if sizes.max() > 100 * sizes.min():
        ax.set_xscale("log")
        ax.tick_params(axis="x", which="minor", labelbottom=False)


def format_dates(axis: Any) -> None:
    from matplotlib import dates

    axis.set_major_locator(locator := dates.AutoDateLocator(minticks=3, maxticks=7))
    axis.set_major_formatter(dates.ConciseDateFormatter(locator))


def set_labels(ax: Any, x: str, y: str) -> None:
    ax.set_xlabel(x, **AS_TYPED)
    ax.set_ylabel(y, **AS_TYPED)


def as_text(value: Any, length: int = _MAX_CHARACTERS) -> str:
    """Return a key, class or term as one line. Long IDs keep both ends, where they differ."""
    if isinstance(value, tuple):
        return " / ".join(map(as_text, value))
    if value is None or value != value:
        return "(missing)"
    if isinstance(value, np.datetime64):
        value = np.datetime_as_string(value, unit="auto")
    elif isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)  # `summary` gives integer keys as floats if one is missing
    elif isinstance(value, float):
        value = f"{value:.12g}"  # drops rounding errors
    text = "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
    half = length // 2
    return text if len(text) <= length else f"{text[: half - 1]}…{text[-half:]}"


def column_text(label: Any) -> str:
    return f"column {label}" if isinstance(label, int) else as_text(label)
