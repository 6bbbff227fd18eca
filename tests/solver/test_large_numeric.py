"""Many rows of numeric columns, against plain Newton steps on the documented objective."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from simulation import CANONICAL, LINKS, MEANS, PRIOR_MEANS, draw_outcomes, estimator, predict

every_family = pytest.mark.parametrize("family", CANONICAL)
scalar_families = pytest.mark.parametrize("family", ["bernoulli", "poisson", "gaussian"])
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
    "heavy tails": lambda X: X * np.abs(X),
    "huge units": lambda X: X * np.geomspace(1, 1e25, WIDTH),
    "tiny units": lambda X: X * np.geomspace(1, 1e-22, WIDTH),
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


def assert_at_the_minimum(family, model, X, y, n0, weights=1.0, fixed_mean=False):
    """One dense Newton step must move nothing, and its Hessian must give the standard errors."""
    X = X.toarray() if sparse.issparse(X) else X
    weights, varies = np.broadcast_to(weights, len(X)), np.ptp(X, axis=0) > 0
    fitted, eta0, mean = predict(model, X), LINKS[family](model.prior_mean_), MEANS[family]
    X, slopes = X[:, varies], model.coef_[varies]
    span, centre = np.ptp(X, axis=0), np.average(X, axis=0, weights=weights)
    Z, b = np.c_[(X - centre) / span, np.ones(N_ROWS)], slopes * span
    level = mean(model.intercept_ + centre @ slopes)

    def variance(mu):
        return {"bernoulli": mu * (1 - mu), "poisson": mu, "gaussian": np.ones_like(mu)}[family]

    up, down = mean(eta0 + b), mean(eta0 - b)
    pull = np.append((up - down) / 2, fixed_mean * (level - model.prior_mean_))
    prior = np.append((variance(up) + variance(down)) / 2, fixed_mean * variance(level))
    covariance = np.linalg.inv(Z.T * (weights * variance(fitted)) @ Z + np.diag(n0 * prior))
    step = Z @ covariance @ (Z.T @ (weights * (fitted - y)) + n0 * pull)
    assert np.sqrt(np.mean(step**2)) < 1e-7
    errors = np.sqrt(model.dispersion_ * covariance.diagonal()[:-1]) / span
    assert_allclose(slope_errors(model)[varies, 0], errors, rtol=1e-4)


@scalar_families
@pytest.mark.parametrize("columns", COLUMNS.values(), ids=COLUMNS)
def test_awkward_columns_reach_the_minimum(family, columns):
    X, y = problem(family)
    X = columns(X)
    assert_at_the_minimum(family, estimator(family, n0=0.01).fit(X, y), X, y, 0.01)


@scalar_families
@pytest.mark.parametrize("n0", [0, 30, 1e5])
@pytest.mark.parametrize("signal", [0, 2.5])
@pytest.mark.parametrize("fixed_mean", [False, True])
def test_any_prior_and_weights_reach_the_minimum(family, n0, signal, fixed_mean):
    X, y = problem(family, signal)
    weights = np.random.default_rng(1).integers(1, 5, N_ROWS)
    mean = PRIOR_MEANS[family] if fixed_mean else "auto"
    model = estimator(family, n0=n0, prior_mean=mean).fit(X, y, weights)
    assert_at_the_minimum(family, model, X, y, n0, weights, fixed_mean)


@every_family
def test_row_and_column_order_do_not_matter(family):
    X, y = problem(family)
    rows = np.argsort(y)
    first = estimator(family, n0=3).fit(X, y)
    moved = estimator(family, n0=3).fit(X[rows, ::-1], y[rows])
    assert_allclose(predict(moved, X[:, ::-1]), predict(first, X), atol=1e-7)
    assert_allclose(slope_errors(first), slope_errors(moved)[::-1], rtol=2e-6)
