"""Small keys joined into one, so that one table of its levels gives the products of them all."""

from dataclasses import dataclass, field
from math import prod
from typing import Self, cast

import numpy as np
from scipy import sparse

from .._typing import Matrix
from .blocks import Design, Grouped


@dataclass(frozen=True)
class Bundles:
    #: The joint keys, and the positions of the blocks that are in none.
    keys: list[Grouped]
    others: list[int]
    #: From the columns of both, in that order, to those of the blocks.
    unpacking: Matrix
    #: Keeps the pairs of levels that meet, from one Hessian to the next.
    cells: dict = field(default_factory=dict)

    @classmethod
    def of(cls, design: Design, blocks: list[int]) -> Self | None:
        """Return None unless that spares most pairs of blocks."""
        runs = _runs(design, blocks)
        bundled = [at for run in runs for at in run]
        others = [at for at in blocks if at not in bundled]
        if (len(runs) + len(others)) ** 2 > len(blocks) ** 2 / 2:
            return None
        keys, parts = [], []
        for run in runs:
            own = [cast(Grouped, design.blocks[at]) for at in run]
            widths = [key.width for key in own]
            keys.append(Grouped(np.ravel_multi_index([k.codes for k in own], widths), prod(widths)))
            levels = zip(widths, np.unravel_index(np.arange(prod(widths)), widths), strict=True)
            parts.append(np.hstack([np.eye(width)[codes] for width, codes in levels]))
        parts.append(sparse.eye_array(len(design.positions(others))))
        slots = np.empty(design.width, np.intp)
        slots[design.positions(bundled + others)] = np.arange(len(design.positions(blocks)))
        unpacking = sparse.csc_array(sparse.block_diag(parts))[:, slots[design.positions(blocks)]]
        unpacking.eliminate_zeros()
        return cls(keys, others, unpacking)


def _runs(design: Design, blocks: list[int]) -> list[list[int]]:
    """The table of two joint keys must stay much smaller than the rows."""
    grouped = [b.codes for b in design.blocks if isinstance(b, Grouped)]
    runs: list[list[int]] = [[]]
    for at in sorted(blocks, key=lambda at: design.blocks[at].width):
        key = design.blocks[at]
        # A key with random slopes has its values turned from round to round.
        if isinstance(key, Grouped) and sum(codes is key.codes for codes in grouped) == 1:
            if 16 * prod(design.blocks[own].width for own in [*runs[-1], at]) ** 2 > design.n_rows:
                runs.append([])
            runs[-1] += [at] * (key.values is None)
    return [run for run in runs if len(run) > 1]
