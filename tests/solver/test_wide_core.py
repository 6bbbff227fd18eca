"""Beside iterated keys, a wide core is factorised first and its lost credibility is sampled."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from simulation import estimator

from sklearn_bayesreg._solver.blocks import Columns, Design, Grouped, Intercept
from sklearn_bayesreg._solver.factorization import Factorization
from sklearn_bayesreg._solver.hessian import Hessian, Partition


@pytest.mark.parametrize(("n_rows", "through_rows"), [(400, True), (4000, False)])
def test_credibility_and_steps_agree_with_the_dense_inverse(n_rows, through_rows):
    rng, widths = np.random.default_rng(0), [330, 320, 30]
    codes = [rng.permutation(n_rows) % width for width in widths]
    X = rng.normal(size=(n_rows, 60))
    X[:, :10] = rng.normal(size=(30, 10))[codes[2]]  # a key could stand in for these
    blocks = [*map(Grouped, codes, widths), Columns(X, np.zeros(60), np.ones(60))]
    design, weights = Design([*blocks, Intercept(n_rows)]), rng.uniform(0.5, 2, n_rows)
    precision = np.r_[np.repeat([2.0, 5, 3, 40], [*widths, 60]), 1e-9]
    partition = Partition(design, [0], [1, 2], [3, 4], core_first=True)
    hessian = Hessian(partition, weights)
    assert (hessian.iterated_core is None) == through_rows
    factor = Factorization(hessian, precision, rng.normal(size=design.width))

    Z = design.apply(np.eye(design.width))
    dense = Z.T @ (Z * weights[:, None]) + np.diag(precision)
    exact, found = 1 - precision * np.linalg.inv(dense).diagonal(), factor.credibility()
    for at in design.slices:  # four probes give a trace with a variance of at most half of it
        assert found[at].sum() == pytest.approx(exact[at].sum(), abs=np.sqrt(exact[at].sum()))
    assert np.sqrt(np.mean((found - exact)[design.slices[3]] ** 2)) < 0.1
    inverse = np.array([factor.precondition(own) for own in np.eye(design.width)])
    assert_allclose(inverse, inverse.T, atol=1e-9)
    assert np.linalg.cond(inverse @ dense) < np.linalg.cond(dense) / 10


def test_only_a_wide_core_goes_first_and_never_for_intervals():
    codes = np.random.default_rng(0).integers(3000, size=(3, 5000))
    for width, once, expected in (10, False, False), (100, False, True), (100, True, False):
        columns = Columns(np.ones((5000, width)), np.zeros(width), np.ones(width))
        design = Design([*(Grouped(own, 3000) for own in codes), columns, Intercept(5000)])
        assert Partition.choose(design, range(5), 1e8, once).core_first == expected


def test_many_small_keys_give_the_ridge_solution():
    rng, widths = np.random.default_rng(0), [2, 2, 2, 3, 2, 4, 2, 3, 2, 40, 7]
    codes, y = rng.integers(widths, size=(3000, len(widths))), rng.normal(size=3000)
    Z = np.hstack([np.eye(width)[own] for width, own in zip(widths, codes.T, strict=True)])
    Z -= Z.mean(0)
    expected = y.mean() + Z @ np.linalg.solve(Z.T @ Z + 50 * np.eye(Z.shape[1]), Z.T @ y)
    model = estimator("gaussian", n0=50).fit(codes.astype(str), y)
    assert_allclose(model.predict(codes.astype(str)), expected, atol=1e-10)


def test_small_keys_stay_exact_beside_iterated_ones():
    rng, widths = np.random.default_rng(0), [3000, 2000, 9, 4]
    keys = [Grouped(rng.integers(width, size=5000), width) for width in widths]
    partition = Partition.choose(Design([*keys, Intercept(5000)]), range(5), 1e8)
    assert (partition.iterated, partition.core) == ([1], [2, 3, 4])
