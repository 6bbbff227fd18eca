"""Many rows of numeric columns, where the solver avoids, holds and rounds the Hessian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from simulation import FAMILIES, LINKS, MEANS, PRIOR_MEANS, draw_outcomes, estimator, predict

from sklearn_bayesreg._input import scaled_columns
from sklearn_bayesreg._solver import design

every_family = pytest.mark.parametrize("family", FAMILIES)
pytestmark = pytest.mark.filterwarnings("error")
N_ROWS, WIDTH = 12_000, 20
COLUMNS = {
    "independent": lambda X: X,
    "by columns": np.asfortranarray,
    "correlated": lambda X: X.cumsum(1),
    "nearly equal pair": lambda X: np.c_[X, X[:, 0] + 1e-4 * X[::-1, 1]],
    "pair apart in one row": lambda X: np.c_[X, X[:, 0] + 1e-2 * (np.arange(N_ROWS) == 1)],
    "constant and rare": lambda X: np.c_[X, np.full(N_ROWS, 1e60), np.arange(N_ROWS) % 997 == 5],
    "off centre": lambda X: X + 100,
    "heavy tails": lambda X: X**3,
    "beyond single precision": lambda X: X * np.geomspace(1, 1e25, WIDTH),
    "beneath single precision": lambda X: X * np.geomspace(1, 1e-22, WIDTH),
    "sparse": lambda X: sparse.csr_array(X * (X > -0.2)),
}


def problem(family, signal=0.7):
    rng = np.random.default_rng(0)
    X, origin = rng.normal(size=(N_ROWS, WIDTH)), LINKS[family](PRIOR_MEANS[family])
    eta = origin + X @ rng.normal(0, signal / WIDTH**0.5, (WIDTH, *origin.shape))
    return X, draw_outcomes(family, MEANS[family](eta), rng)


def slope_errors(model):
    table = model.summary("slopes")
    return np.column_stack([table[name] for name in table if name.startswith("std_error")])


@every_family
@pytest.mark.parametrize("columns", COLUMNS.values(), ids=COLUMNS)
def test_equals_plain_newton_in_double_precision(family, columns, monkeypatch):
    X, y = problem(family)
    X = columns(X)
    quick = estimator(family, n0=0.01).fit(X, y)
    monkeypatch.setattr(design, "_LARGE_NUMERIC", np.inf)
    plain = estimator(family, n0=0.01).fit(X, y)
    assert_allclose(predict(quick, X), predict(plain, X), rtol=5e-6, atol=5e-7)
    assert_allclose(slope_errors(quick), slope_errors(plain), rtol=1.5e-3)  # the documented bound


@every_family
@pytest.mark.parametrize("n0", [0, 30, 1e5, np.inf, "auto"])
@pytest.mark.parametrize("signal", [0, 2.5])
@pytest.mark.parametrize("learn_mean", [False, True])
def test_any_prior_and_weights_give_newtons_fit(family, n0, signal, learn_mean, monkeypatch):
    X, y = problem(family, signal)
    weights = np.random.default_rng(1).exponential(size=N_ROWS)
    mean = "auto" if learn_mean else PRIOR_MEANS[family]
    quick = estimator(family, n0=n0, prior_mean=mean).fit(X, y, weights)
    monkeypatch.setattr(design, "_LARGE_NUMERIC", np.inf)
    plain = estimator(family, n0=n0, prior_mean=mean).fit(X, y, weights)
    assert quick.n0_ == pytest.approx(plain.n0_, rel=1e-3)
    assert_allclose(predict(quick, X), predict(plain, X), rtol=1e-5, atol=2e-6)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_matches_the_documented_objective_and_its_inverse_hessian(family):
    X, y = problem(family)
    model = estimator(family, n0=10).fit(X, y)
    span, eta0, mean = np.ptp(X, axis=0), LINKS[family](model.prior_mean_), MEANS[family]
    Z, b, fitted = (
        np.c_[(X - X.mean(0)) / span, np.ones(N_ROWS)],
        model.coef_ * span,
        predict(model, X),
    )

    def variance(mu):
        return mu * (1 - mu) if family == "bernoulli" else mu

    gradient = Z.T @ (fitted - y) + np.append(5 * (mean(eta0 + b) - mean(eta0 - b)), 0)
    prior = np.append(5 * (variance(mean(eta0 + b)) + variance(mean(eta0 - b))), 0)
    covariance = np.linalg.inv(Z.T * variance(fitted) @ Z + np.diag(prior))
    assert np.sqrt(np.mean((Z @ covariance @ gradient) ** 2)) < 1e-7
    errors = np.sqrt(model.dispersion_ * covariance.diagonal()[:-1]) / span
    assert_allclose(slope_errors(model)[:, 0], errors, rtol=1e-4)


@every_family
def test_row_and_column_order_do_not_matter(family):
    X, y = problem(family)
    rows = np.argsort(y)
    first = estimator(family, n0=3).fit(X, y)
    moved = estimator(family, n0=3).fit(X[rows, ::-1], y[rows])
    assert_allclose(predict(moved, X[:, ::-1]), predict(first, X), atol=1e-7)
    assert_allclose(slope_errors(first), slope_errors(moved)[::-1], rtol=2e-6)


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "gaussian"])
def test_independent_columns_need_one_hessian_in_single_precision(family, monkeypatch):
    raw_moments, precisions = scaled_columns._raw_moments, []

    def recorded(X, weights, dtype):
        precisions.extend([dtype] * (len(X) == N_ROWS))
        return raw_moments(X, weights, dtype)

    monkeypatch.setattr(scaled_columns, "_raw_moments", recorded)
    estimator(family, n0=3).fit(*problem(family))
    assert precisions == [np.float32]
