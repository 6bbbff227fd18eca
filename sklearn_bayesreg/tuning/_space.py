"""The search space: `param_bounds` as a unit cube, and its points as parameters."""

from collections.abc import Hashable, Iterator, Mapping
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from .._typing import Array


class Axis(NamedTuple):
    """One tuned number: a parameter, or one term of a parameter that is a dict."""

    parameter: str
    term: Hashable = None

    @property
    def name(self) -> str:
        """The parameter's name without the steps that lead to it."""
        return self.parameter.rpartition("__")[2]

    def __str__(self) -> str:
        return self.parameter if self.term is None else f"{self.parameter}__{self.term}"


class Space:
    """Maps the unit cube to parameter values: `l1_ratio` linearly, all else on a log scale."""

    def __init__(self, estimator: Any, param_bounds: Any) -> None:
        if not isinstance(param_bounds, Mapping) or not param_bounds:
            raise ValueError(
                "param_bounds must be a dict that maps at least one parameter to (low, high), "
                f"got {param_bounds!r}."
            )
        self._current = estimator.get_params()
        bounds: dict[Axis, tuple[float, float]] = {}
        for axis, pair in self.flatten(param_bounds, "param_bounds"):
            if any(_overlap(axis, other) for other in bounds):
                raise ValueError(f"param_bounds gives bounds for {str(axis)!r} more than once.")
            bounds[axis] = _check_pair(axis, pair)
        self.axes = list(bounds)
        self.low, self.high = np.array(list(bounds.values())).T
        self._linear = np.array([axis.name == "l1_ratio" for axis in self.axes])
        # A log scale cannot reach 0, so such a range turns linear six decades below its top.
        self._shift = np.where(self.low == 0, 1e-6 * self.high, 0)
        self._start = self._warp(self.low)
        self._width = self._warp(self.high) - self._start

    def flatten(self, by_parameter: Mapping[Any, Any], source: str) -> Iterator[tuple[Axis, Any]]:
        """Read ``{"n0": {"school": x}}`` and ``{"n0__school": x}`` alike."""
        for key, value in by_parameter.items():
            if key not in self._current:
                yield self._term_axis(key, source), value
            elif not isinstance(value, Mapping):
                yield Axis(key), value
            elif not value:
                raise ValueError(f"{source}[{key!r}] names no term.")
            else:
                yield from ((Axis(key, term), item) for term, item in value.items())

    def values(self, point: Array) -> Array:
        """The parameter values at a point of the cube; its faces give the bounds exactly."""
        warped = self._start + point * self._width
        inside = np.where(self._linear, warped, np.exp(warped) - self._shift)
        return np.select([point <= 0, point >= 1], [self.low, self.high], self._clip(inside))

    def point(self, values: Array) -> Array:
        """The point of the cube nearest to these parameter values."""
        return (self._warp(self._clip(values)) - self._start) / self._width

    def params(self, point: Array) -> dict[str, Any]:
        """Keywords for `set_params`. Terms that are not tuned keep what the estimator has."""
        params: dict[str, Any] = {}
        for (parameter, term), value in zip(self.axes, self.values(point).tolist(), strict=True):
            if term is None:
                params[parameter] = value
            else:
                given = self._current[parameter]
                kept = dict(given) if isinstance(given, Mapping) else {}
                params.setdefault(parameter, kept)[term] = value
        return params

    def _term_axis(self, key: Any, source: str) -> Axis:
        holders = [name for name in self._current if str(key).startswith(f"{name}__")]
        parameter = max(holders, key=len, default=None)
        if parameter is None or hasattr(self._current[parameter], "get_params"):
            last = str(key).rpartition("__")[2]
            near = [name for name in self._current if name.endswith((f"__{key}", f"__{last}"))]
            hint = f"Did you mean {near[-1]!r}?" if near else f"It has {sorted(self._current)}."
            raise ValueError(f"{key!r} in {source} is not a parameter of the estimator. {hint}")
        term = key.removeprefix(f"{parameter}__")
        return Axis(parameter, int(term) if term.isdecimal() else term)

    def _clip(self, values: Array) -> Array:
        return np.clip(values, self.low, self.high)

    def _warp(self, values: Array) -> Array:
        return np.where(self._linear, values, np.log(values + self._shift))


def _overlap(one: Axis, other: Axis) -> bool:
    return one == other or (one.parameter == other.parameter and None in (one.term, other.term))


def _check_pair(axis: Axis, pair: Any) -> tuple[float, float]:
    problem = f"The bounds of {str(axis)!r} must"
    ends = pair.tolist() if isinstance(pair, np.ndarray) else pair
    if not (
        isinstance(ends, tuple | list)
        and len(ends) == 2
        and all(isinstance(end, Real) and not isinstance(end, bool) for end in ends)
    ):
        raise ValueError(f"{problem} be a pair of numbers (low, high), got {pair!r}.")
    low, high = map(float, ends)
    if not 0 <= low < high < np.inf:
        raise ValueError(f"{problem} be finite with 0 <= low < high, got {pair!r}.")
    if axis.name == "C" and low == 0:
        raise ValueError(f"{problem} be positive, since the strength is 1 / C; got {pair!r}.")
    if axis.name == "l1_ratio" and high > 1:
        raise ValueError(f"{problem} lie between 0 and 1, got {pair!r}.")
    return low, high
