"""What a term hands to the solver: a block, the shape of its prior, and that prior's strength."""

from collections.abc import Sequence
from dataclasses import dataclass

from .._input.totals import Totals
from .._typing import Array
from .blocks import Block
from .penalties import Penalty


@dataclass(frozen=True)
class Batch:
    """Coefficients of one block that share a learned n0."""

    members: Array
    #: The independent observations behind each, if they are not a key's levels.
    size: float = 0.0
    #: Their columns' mean square, which sets what one observation says about each.
    unit: float = 1.0
    #: Each also gets an n0 of its own, which makes their prior Student's t.
    heavy_tailed: bool = False


@dataclass(frozen=True)
class Effects:
    block: Block
    penalty: type[Penalty]
    #: For all coefficients or for each; None where it is learned.
    n0: float | Array | None
    batches: Sequence[Batch] = ()
    #: For a key, the data of each level.
    levels: Totals | None = None
    #: Names the columns in a message, if they must be identified when n0 is 0.
    labels: Sequence[str | int] = ()
    #: Some column varies mostly between the levels of a key.
    contested: bool = False
    #: Another key is nested in this one.
    has_children: bool = False
