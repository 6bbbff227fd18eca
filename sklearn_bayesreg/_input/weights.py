"""What `sample_weight` means: copies of a row, or only ratios between rows."""

from dataclasses import dataclass, replace
from fractions import Fraction
from typing import Any, Self

import numpy as np

from .._typing import Array
from .totals import is_constant

FREQUENCY, RELATIVE = "frequency", "relative"
#: Measurements take few values if they are halves no larger than this, as ratings are.
FEW_VALUES = 50
#: Rates that are multiples of one over this were rounded, and so hide the counts behind them.
DECIMALS = 10_000


@dataclass(frozen=True)
class Weighting:
    """What decides how weights are read, for all the rows so far."""

    setting: str = "auto"
    #: Every weight is 0 or 1, so both readings agree.
    plain: bool = True
    #: The weights are whole numbers and y takes few values, so that rows could be copies.
    countable: bool = True
    #: Σ weight, and the number of rows that have any. Both decay.
    total: float = 0.0
    count: float = 0.0
    #: For rates: what every `weight × y` is a multiple of, 0 if nothing, and None before any event.
    quantum: float | None = None
    rounded: bool = True

    def __post_init__(self) -> None:
        if not isinstance(self.setting, str) or self.setting not in ("auto", FREQUENCY, RELATIVE):
            raise ValueError(
                f"weights must be 'auto', 'frequency' or 'relative'; got {self.setting!r}. "
                "The weights themselves go to fit, as sample_weight."
            )

    @classmethod
    def read(
        cls, setting: Any, weight: Array, y: Array | None = None, signed: bool = False
    ) -> Self:
        """`y` is a regressor's: measurements if `signed`, and otherwise counts or rates."""
        if is_constant(weight):  # not given
            total, count, plain, whole = len(weight), len(weight), True, True
        else:
            total, count, whole = weight.sum(), int(np.count_nonzero(weight)), _is_whole(weight)
            plain, y = (
                whole and total == count,
                y if y is None or count == len(y) else y[weight > 0],
            )
        if y is None:
            return cls(setting, bool(plain), whole, float(total), float(count))
        few = _is_whole(y, 1 + signed)
        few = few and not (signed and max(y.max(initial=0), -y.min(initial=0)) > FEW_VALUES)
        found = cls(setting, bool(plain), bool(whole and few), float(total), float(count))
        if signed or not y.any():
            return found
        unit = 1.0 if whole and few else quantum(y * weight[weight > 0])
        return replace(found, quantum=unit, rounded=few or _is_whole(y, DECIMALS))

    @property
    def reading(self) -> str:
        if self.setting != "auto":
            return self.setting
        return FREQUENCY if self.plain or self.countable else RELATIVE

    @property
    def is_relative(self) -> bool:
        return self.reading == RELATIVE and not self.plain

    @property
    def event(self) -> float | None:
        """The `weight × y` of one event, if y is a rate and the weights are its exposure."""
        coarse = self.quantum and self.quantum * self.count > self.total / 10
        return self.quantum if self.quantum and (coarse or not self.rounded) else None

    def after(self, known: Self | None) -> Self:
        """Return a batch's weighting, read as the earlier rows require."""
        return (
            self if known is None else replace(self, countable=self.countable and known.countable)
        )

    def merged(self, other: Self) -> Self:
        units = [unit for unit in (self.quantum, other.quantum) if unit is not None]
        both = type(self)(
            other.setting if self.plain else self.setting,
            self.plain and other.plain,
            self.countable and other.countable,
            self.total + other.total,
            self.count + other.count,
            (quantum(np.array(units)) if all(units) else 0.0) if units else None,
            self.rounded and other.rounded,
        )
        if any(not part.plain and part.reading != both.reading for part in (self, other)):
            raise ValueError(
                "Some of these rows' weights were read as frequencies, but all the rows together "
                "call for relative weights. Set weights='frequency' or weights='relative' on every "
                "model, from its first batch."
            )
        return both

    def scaled(self, factor: float) -> Self:
        return replace(self, total=self.total * factor, count=self.count * factor)


def quantum(values: Array) -> float:
    """Return the largest number that all the values are whole multiples of, or 0 for none."""
    least, parts = values[values > 0].min(), 1
    while True:
        multiples = values * (parts / least)
        off = np.abs(multiples - np.rint(multiples)) > np.minimum(1e-6 * multiples, 1e-3)
        if not off.any():
            return float(least / parts)
        finer = Fraction(multiples[off.argmax()]).limit_denominator(100_000 // parts).denominator
        if finer == 1:
            return 0.0
        parts *= finer


def _is_whole(values: Array, parts: int = 1) -> bool:
    if values.dtype.kind in "iu":
        return True
    for some in values[:100], values:  # the first few usually settle it
        scaled = some * parts
        if (np.abs(scaled - np.rint(scaled)) > 1e-6 * (parts == DECIMALS)).any():
            return False
    return True
