"""The likelihood's Hessian in one channel, `Zᵀ W Z`, in the parts that its factorisation needs."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from math import prod
from typing import Self, cast

import numpy as np
from scipy import sparse

from .._input.integers import factorize
from .._input.patterns import with_data
from .._input.totals import sum_by, times
from .._typing import Array, Matrix
from .blocks import Block, Columns, Design, Expansion, Grouped, Intercept
from .bundles import Bundles
from .mixing import mixed

#: Beside keys that are solved iteratively, the core takes keys of this many levels in all.
_SMALL_KEYS = 24
#: The widest dense matrix that is ever factorised.
MAX_CORE = 4096
#: A core of more columns costs less to probe than to solve for each column.
_SOLVED_COLUMNS = 40


@dataclass
class Partition:
    """How the blocks are solved. Each list holds positions among the design's blocks."""

    design: Design
    #: The largest key and its random slopes, if any. Their levels do not meet in the Hessian.
    eliminated: list[int]
    #: Solved by conjugate gradients.
    iterated: list[int]
    #: Factorised densely.
    core: list[int]
    #: The core goes before the iterated blocks, so that what they add to its variance is sampled.
    core_first: bool = False
    _cells: dict[tuple[int, int], tuple[Array, Matrix]] = field(default_factory=dict)

    @classmethod
    def choose(cls, design: Design, order: Sequence[int], flops: float, once: bool = False) -> Self:
        """Factorise exactly if that takes at most these `flops`. `order` runs from the widest.

        What is factorised only `once` can afford to solve for each column of a wide core.
        """
        blocks = design.blocks
        codes = {at: block.codes for at in order if isinstance(block := blocks[at], Grouped)}
        keys = list(codes)
        eliminated = sorted(at for at in keys if codes[at] is codes[keys[0]])
        others = [at for at in keys if at not in eliminated]
        n_eliminated = sum(blocks[at].width for at in eliminated)
        iterated = [at for at in order if _is_wide(blocks[at], n_eliminated, flops)]
        width = sum(blocks[at].width for at in order if at not in eliminated + iterated)
        # A sparse product costs about 20 flops an entry.
        dense = width - sum(blocks[at].width for at in others)
        elimination = min(
            n_eliminated * width, n_eliminated * dense + 20 * design.n_rows * len(others)
        )
        # Iterating solves for columns of the core, each in a few products with every key.
        solved = dense if once else min(dense, _SOLVED_COLUMNS)
        cross = 300 * design.n_rows * len(keys) * solved + dense**2 * (dense + n_eliminated)
        flops = max(flops, cross)
        if iterated or width > MAX_CORE or width * (width**2 + elimination) > flops:
            levels_from = np.cumsum([blocks[at].width for at in others[::-1]])[::-1]
            iterated = others[: np.count_nonzero(levels_from > _SMALL_KEYS)] + iterated
        core = [at for at in order if at not in eliminated + iterated]
        return cls(design, eliminated, iterated, core, bool(iterated) and solved < dense)

    @cached_property
    def positions(self) -> tuple[Array, Array, Array]:
        positions = self.design.positions
        return positions(self.eliminated), positions(self.iterated), positions(self.core)

    @property
    def slack(self) -> float:
        """What multiplies the tolerances of iterative solves.

        Conjugate gradients amplify rounding up to their tolerance, so the order of the rows can
        show at that level. Small problems can afford to hide it.
        """
        is_small = self.design.n_rows * len(self.design.blocks) <= 20_000
        return 1e-8 if self.iterated and is_small else 1.0

    @cached_property
    def core_slots(self) -> Array:
        """Each coefficient's position in the core, or -1."""
        slots, core = np.full(self.design.width, -1), self.positions[2]
        slots[core] = np.arange(len(core))
        return slots

    @cached_property
    def bundles(self) -> Bundles | None:
        return Bundles.of(self.design, self.core) if len(self.core) > 3 else None

    def are_keys(self, blocks: list[int]) -> bool:
        """Return whether these blocks are all plain indicators."""
        found = (self.design.blocks[at] for at in blocks)
        return all(isinstance(block, Grouped) and block.values is None for block in found)

    def cross(self, first: int, second: int, weights: Array) -> Matrix:
        """Return the weighted products of two blocks' columns."""
        a, b = self.design.blocks[first], self.design.blocks[second]
        if isinstance(a, Grouped) and isinstance(b, Grouped):
            weights = a.weigh(b.weigh(weights))
            is_small = a.width * b.width <= max(a.n_rows, 1000)  # a sparse matrix would cost more
            if a.codes is b.codes:
                sums = sum_by(a.codes, weights, a.width)
                return np.diag(sums) if is_small else sparse.diags_array(sums, format="csr")
            if is_small:
                sums = sum_by(a.codes * b.width + b.codes, weights, a.width * b.width)
                return sums.reshape(a.width, b.width)
            cells, pattern = self._shared_cells(first, second)
            return with_data(pattern, sum_by(cells, weights, pattern.nnz))
        if isinstance(b, Intercept):
            return a.transpose(np.ascontiguousarray(weights)[:, None])
        if isinstance(a, Columns | Expansion) and first == second:
            return a.gram(weights)
        if isinstance(a, Grouped):
            return b.transpose(a.indicators(weights)).T
        if isinstance(a, Intercept) or isinstance(b, Grouped):
            return self.cross(second, first, weights).T
        if isinstance(a, Expansion) and isinstance(b, Expansion):
            return a.transpose(sparse.diags_array(np.array(weights)) @ b.local @ b.transform)
        if isinstance(b, Expansion):
            return self.cross(second, first, weights).T
        return a.transpose(times(weights, b.apply(np.eye(b.width))))

    def gram(self, blocks: list[int], weights: Array) -> Matrix:
        parts: list[list[Matrix]] = []
        for row, a in enumerate(blocks):
            upper = [self.cross(a, b, weights) for b in blocks[row:]]
            parts.append([above[row].T for above in parts] + upper)
        return _assemble(parts) if parts else np.zeros((0, 0))

    def _shared_cells(self, first: int, second: int) -> tuple[Array, Matrix]:
        """Return each row's pair of levels, as an entry of a sparse matrix with those pairs."""
        if (first, second) not in self._cells:
            a, b = self.design.blocks[first], self.design.blocks[second]
            assert isinstance(a, Grouped)
            assert isinstance(b, Grouped)
            pairs, cells = factorize(a.codes * b.width + b.codes)
            starts = pairs.searchsorted(np.arange(a.width + 1) * b.width).astype(np.int32)
            parts = np.ones(len(pairs), dtype=bool), (pairs % b.width).astype(np.int32), starts
            self._cells[first, second] = cells, sparse.csr_array(parts, (a.width, b.width))
        return self._cells[first, second]


def _is_wide(block: Block, n_eliminated: int, flops: float) -> bool:
    """Return whether columns are better solved by products than through their Gram matrix."""
    if not isinstance(block, Columns):
        return isinstance(block, Expansion) and block.width > MAX_CORE
    cost = block.width**2 * (block.width + n_eliminated)
    if cost <= flops:
        return block.width > MAX_CORE
    stored = block.X.count_nonzero() if sparse.issparse(block.X) else np.count_nonzero(block.X)
    return block.width > MAX_CORE or bool(cost > 4 * stored**2 / block.n_rows)


def _entries(block: Block) -> int:
    """Return about how many numbers a product with the block reads."""
    if isinstance(block, Columns):
        return block.X.size
    return 4 * (block.local.size if isinstance(block, Expansion) else block.n_rows)


class Hessian:
    """Its parts are named by the blocks that they join: eliminated, iterated and core."""

    def __init__(self, partition: Partition, weights: Array) -> None:
        self.partition, self.weights = partition, weights
        eliminated, iterated, core = partition.eliminated, partition.iterated, partition.core
        design = partition.design
        self.core = self._core()
        self.eliminated_core = self._join(eliminated, core)
        #: Of every block. Those outside the partition have zeros.
        self.diagonal = np.zeros(design.width)
        self.diagonal[partition.positions[2]] = self.core.diagonal()
        for at in eliminated + iterated:
            self.diagonal[design.slices[at]] = design.blocks[at].column_squares(weights)
        self.levels = self._level_blocks()
        if not iterated:
            return
        self.eliminated_core = _dense(self.eliminated_core)
        # The core's rows are often fewer than the levels, or far sparser.
        _, levels, columns = map(len, partition.positions)
        entries = sum(_entries(design.blocks[at]) for at in core + iterated)
        self.iterated_core: Matrix | None = None
        if not partition.core_first or levels * columns < entries / 2:
            self.iterated_core = _dense(self._join(iterated, core))
        only_keys = all(isinstance(design.blocks[at], Grouped) for at in iterated)
        self.eliminated_iterated: Matrix = (
            sparse.csr_array(self._join(eliminated, iterated))
            if only_keys or not eliminated
            else self._through_rows(eliminated, iterated)
        )
        # The pairs of k keys hold k (k − 1) entries a row, and the rows themselves only k.
        self.iterated = (
            sparse.csr_array(partition.gram(iterated, weights))
            if only_keys and len(iterated) <= 3
            else self._through_rows(iterated, iterated)
        )

    def turned(self, turn: Array) -> "Hessian":
        """Return it for eliminated blocks that are these mixtures of the present ones."""
        result, links = copy.copy(self), self.eliminated_core
        result.levels = np.einsum("ab,bcl->acl", turn, turn @ self.levels)
        result.diagonal = self.diagonal.copy()
        result.diagonal[self.partition.positions[0]] = result.levels.diagonal().T.ravel()
        result.eliminated_core = mixed([(np.arange(links.shape[0]), turn)], links)
        return result

    def without_rows(self) -> "Hessian":
        """Return what an exact factorisation needs, and no reference to the training rows."""
        result, design = copy.copy(self), self.partition.design.take(np.zeros(0, np.intp))
        result.partition, result.weights = (
            replace(self.partition, design=design, _cells={}),
            np.zeros(0),
        )
        return result

    def _core(self) -> Array:
        partition = self.partition
        if (bundles := partition.bundles) is None:
            return _dense(partition.gram(partition.core, self.weights))
        blocks = [*bundles.keys, *(partition.design.blocks[at] for at in bundles.others)]
        packed = Partition(Design(blocks), [], [], list(range(len(blocks))), _cells=bundles.cells)
        gram = _dense(packed.gram(packed.core, self.weights))
        return bundles.unpacking.T @ np.ascontiguousarray((bundles.unpacking.T @ gram).T)

    def _level_blocks(self) -> Array:
        """Return the products of the eliminated blocks, level by level."""
        design, eliminated = self.partition.design, self.partition.eliminated
        own = self.diagonal[self.partition.positions[0]].reshape(len(eliminated) or 1, -1)
        levels = np.eye(len(own))[..., None] * own
        for (i, first), (j, second) in combinations(enumerate(eliminated), 2):
            key, other = design.blocks[first], cast(Grouped, design.blocks[second])
            levels[i, j] = levels[j, i] = key.transpose(other.weigh(self.weights)[:, None])[:, 0]
        return levels

    def _join(self, rows: list[int], columns: list[int]) -> Matrix:
        if not rows or not columns:
            positions = self.partition.design.positions
            return np.zeros((len(positions(rows)), len(positions(columns))))
        return _assemble(
            [[self.partition.cross(a, b, self.weights) for b in columns] for a in rows]
        )

    def _through_rows(self, rows: list[int], columns: list[int]) -> "RowProduct":
        design = self.partition.design
        return RowProduct(design.subset(rows), self.weights, design.subset(columns))


@dataclass(frozen=True)
class RowProduct:
    """The matrix `leftᵀ W right`, applied by a pass over the rows."""

    left: Design
    weights: Array
    right: Design

    def __matmul__(self, vectors: Array) -> Array:
        return self.left.transpose(times(self.weights, self.right.apply(vectors)))

    @property
    def T(self) -> "RowProduct":
        return RowProduct(self.right, self.weights, self.left)


def _assemble(parts: list[list[Matrix]]) -> Matrix:
    """Join a grid of matrices, sparsely if under a twentieth of the entries are stored."""
    flat = [part for row in parts for part in row]
    if len(flat) == 1:
        return flat[0]
    if 20 * sum(part.size for part in flat) > sum(prod(part.shape) for part in flat):
        return np.concatenate([np.concatenate(list(map(_dense, row)), axis=1) for row in parts])
    return sparse.block_array(
        [[sparse.csr_array(part) for part in row] for row in parts], format="csr"
    )


def _dense(matrix: Matrix) -> Array:
    return matrix if isinstance(matrix, np.ndarray) else matrix.toarray()
