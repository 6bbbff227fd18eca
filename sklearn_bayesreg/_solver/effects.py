"""What a term hands to the solver: a block, the shape of its prior, and that prior's strength."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, groupby
from typing import cast

import numpy as np

from .._input.totals import Totals
from .._typing import Array
from .blocks import Block, Expansion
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
    #: Batches of any blocks that name the same pool are one.
    pool: Hashable = None
    #: The members are a key's two levels, and the gap between them counts as one slope.
    is_contrast: bool = False


@dataclass(frozen=True)
class Start:
    """Where an earlier fit left a block. It may have had fewer batches, and so coefficients."""

    #: One a batch, or one for a key.
    shared_n0: Sequence[float]
    n0: Array = field(default_factory=lambda: np.zeros(0))
    coefficients: Array | None = None


@dataclass(eq=False)
class Correlated:
    """The normal prior that a key's effects share with its random slopes."""

    #: In units of 1 / n0. If it is learned, this is where the last fit left it.
    covariance: Array | None = None
    learned: bool = True
    #: Unpenalised coefficients maximise the marginal likelihood, and not the joint one.
    marginal: bool = False
    #: Gives the variance of each entry's estimate, and how far the likelihood alone would move it.
    errors: Callable[[], tuple[Array, Array]] | None = None


@dataclass(frozen=True)
class Effects:
    block: Block
    penalty: type[Penalty]
    #: For all coefficients or for each. If None it is learned, and is 0 outside the batches.
    n0: float | Array | None
    batches: Sequence[Batch] = ()
    #: For a key, the data of each level. It may offer batches as well.
    levels: Totals | None = None
    #: Names the columns in a message, if they must be identified when n0 is 0.
    labels: Sequence[str | int] = ()
    #: Some column varies mostly between the levels of a key.
    contested: bool = False
    #: Another key is nested in this one.
    has_children: bool = False
    start: Start | None = None
    #: Blocks with the same one take their n0 from it.
    correlated: Correlated | None = None


def join(effects: Sequence[Effects]) -> list[Effects]:
    """Make each run of expansions one block, if their n0 are all given or all learned."""
    joined = []
    for kind, found in groupby(
        effects, lambda e: isinstance(e.block, Expansion) and 1 + (e.n0 is None)
    ):
        run = list(found)
        joined += [_join_expansions(run)] if kind and len(run) > 1 else run
    return joined


def _join_expansions(run: list[Effects]) -> Effects:
    block = Expansion.join([cast(Expansion, own.block) for own in run])
    if run[0].n0 is not None:
        given = [np.broadcast_to(cast(float, own.n0), own.block.width) for own in run]
        return Effects(block, run[0].penalty, np.concatenate(given))
    edges = accumulate((own.block.width for own in run), initial=0)
    pairs = zip(run, edges, strict=False)
    batches = [replace(b, members=b.members + edge) for own, edge in pairs for b in own.batches]
    shared, n0 = (np.concatenate(parts) for parts in zip(*map(starting_n0, run), strict=True))
    return Effects(block, run[0].penalty, None, batches, start=Start(shared.tolist(), n0))


def starting_n0(effects: Effects) -> tuple[Array, Array]:
    """Return where each batch's n0 starts, and each coefficient's; NaN where nothing says."""
    shared, own = np.full(len(effects.batches), np.nan), np.full(effects.block.width, np.nan)
    if (start := effects.start) is not None:
        shared[: len(start.shared_n0)], own[: len(start.n0)] = start.shared_n0, start.n0
    return shared, own
