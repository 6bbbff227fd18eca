"""The general solver against the closed form, SciPy, and equivalent forms of one problem."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, sparse
from scipy.special import logsumexp
from simulation import (
    CANONICAL,
    FAMILIES,
    LINKS,
    MEANS,
    PRIOR_MEANS,
    estimator,
    predict,
    simulate,
    slopes,
)
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge

from sklearn_bayesreg._solver import newton

every_family = pytest.mark.parametrize("family", CANONICAL)
pytestmark = pytest.mark.filterwarnings("error")
LOG_PARTITIONS = {
    "bernoulli": lambda eta: np.logaddexp(0, eta[..., 0]),
    "multinomial": lambda eta: logsumexp(eta, axis=-1),
    "poisson": lambda eta: np.exp(eta[..., 0]),
    "gaussian": lambda eta: eta[..., 0] ** 2 / 2,
}
SHAPES = {
    "one key": {"levels": [25]},
    "numeric": {"n_numeric": 4},
    "mixed": {"levels": [25, 6], "n_numeric": 2},
    "nested": {"levels": [40, 8], "nested": True},
}
every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def minimise_with_scipy(family, X, y, n0, mean, free_intercept=False):
    """The documented objective, written out in full; returns the fitted means."""
    A, mean = LOG_PARTITIONS[family], np.atleast_1d(mean)
    origin, T = LINKS[family](mean), np.eye(3)[y] if family == "multinomial" else y[:, None]
    numeric = X.select_dtypes(float).to_numpy()
    blocks = [(pd.get_dummies(X[k]).to_numpy(float), n0[k], 0) for k in X if k.startswith("k")]
    if not blocks or free_intercept:
        blocks.append((np.ones((len(X), 1)), 0 if free_intercept else n0["slopes"], 0))
    blocks.append(((numeric - numeric.mean(0)) / np.ptp(numeric, axis=0), n0["slopes"], 0.5))
    design = np.hstack([block[0] for block in blocks])
    strength, mirrored = (
        np.concatenate([[b[at]] * b[0].shape[1] for b in blocks]) for at in (1, 2)
    )

    def divergence(u):
        return A(origin + u) - A(origin) - u @ mean

    def loss(flat):
        u = flat.reshape(-1, len(mean))
        eta = origin + design @ u
        penalty = (1 - mirrored) * divergence(u) + mirrored * divergence(-u)
        return A(eta).sum() - np.vdot(eta, T) + strength @ penalty

    best = optimize.minimize(loss, np.zeros(design.shape[1] * len(mean)), jac="3-point", tol=1e-7).x
    return MEANS[family](origin + design @ best.reshape(-1, len(mean))).squeeze()


@every_family
@pytest.mark.parametrize("levels", [[], [6, 3]])
@pytest.mark.parametrize("learn_mean", [False, True])
def test_agrees_with_a_generic_minimiser(family, levels, learn_mean):
    sample = simulate(family, 120, levels, n_numeric=2)
    n0 = {f"k{at}": 2.0 + at for at in range(len(levels))} | {"slopes": 1.5}
    model = estimator(family, n0=n0, prior_mean="auto" if learn_mean else PRIOR_MEANS[family])
    model.fit(sample.X, sample.y)
    expected = minimise_with_scipy(family, sample.X, sample.y, n0, model.prior_mean_, learn_mean)
    assert_allclose(predict(model, sample.X), expected, atol=2e-6)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n0", [0, 0.05, 3, 1e9])
@pytest.mark.parametrize("learn_mean", [False, True])
def test_general_solver_equals_the_closed_form_on_one_key(family, n0, learn_mean):
    sample = simulate(family, 150, [25], n0=2)
    mean = "auto" if learn_mean else PRIOR_MEANS[family]
    closed = estimator(family, n0=n0, prior_mean=mean).fit(sample.X, sample.y)
    X = sample.X.assign(silenced=np.arange(150.0))
    general = estimator(family, n0={"k0": n0, "slopes": 1e13}, prior_mean=mean).fit(X, sample.y)
    assert_allclose(predict(general, X), predict(closed, sample.X), atol=1e-7)
    assert_allclose(slopes(general), 0, atol=1e-9)


@pytest.mark.parametrize("shape", [(60, 5), (30, 200), (40, 900)])
def test_gaussian_slopes_are_ridge_on_range_scaled_columns(shape):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=shape), rng.normal(size=shape[0])
    model, ridge = estimator("gaussian", n0=2).fit(X, y), Ridge(2).fit(X / np.ptp(X, axis=0), y)
    assert_allclose(model.coef_, ridge.coef_ / np.ptp(X, axis=0), atol=1e-7)
    assert model.intercept_ == pytest.approx(ridge.intercept_, abs=1e-7)


def test_large_crossed_keys_solve_the_normal_equations():
    sample = simulate("gaussian", 12_000, [2500, 1200, 300], n_numeric=2)
    model = estimator("gaussian", n0=2).fit(sample.X, sample.y)
    numeric = sample.X[["x0", "x1"]].to_numpy()
    keys = [sparse.eye_array(2500).tocsr()[pd.factorize(sample.X[f"k{k}"])[0]] for k in range(3)]
    Z = sparse.hstack([*keys, numeric / np.ptp(numeric, axis=0)], format="csr")
    ridge = Ridge(2, solver="sparse_cg", tol=1e-11).fit(Z, sample.y)
    assert_allclose(model.predict(sample.X), ridge.predict(Z), atol=1e-5)


@pytest.mark.parametrize("family", FAMILIES)
@every_shape
def test_weights_equal_repeated_rows(family, shape):
    sample = simulate(family, 200, **shape)
    weights = np.random.default_rng(0).integers(0, 4, 200)
    rows = np.repeat(np.arange(200), weights)
    weighted = estimator(family, weights="frequency").fit(sample.X, sample.y, weights)
    repeated = estimator(family).fit(sample.X.iloc[rows], sample.y[rows])
    assert weighted.n0_ == pytest.approx(repeated.n0_, rel=1e-7)
    assert weighted.dispersion_ == pytest.approx(repeated.dispersion_, rel=1e-7)
    assert_allclose(predict(weighted, sample.X), predict(repeated, sample.X), atol=1e-8)


@pytest.mark.parametrize("family", ["bernoulli", "multinomial"])
@every_shape
def test_count_tables_equal_labels(family, shape):
    sample = simulate(family, 100, **shape)
    counts = np.eye(sample.y.max() + 1)[sample.y] * 2 + np.eye(sample.y.max() + 1)[sample.y[::-1]]
    X = pd.concat([sample.X] * 3)
    labels = estimator(family).fit(X, np.r_[sample.y, sample.y, sample.y[::-1]])
    table = estimator(family, dispersion=1).fit(sample.X, counts)
    assert_allclose(predict(table, X), predict(labels, X), atol=1e-8)


@every_family
@pytest.mark.parametrize("shape", [(150, 8), (60, 800), (700, 800)])
def test_sparse_equals_dense(family, shape):
    rng = np.random.default_rng(0)
    dense = rng.random(shape) * (rng.random(shape) < 6 / shape[1])
    sample = simulate(family, shape[0], n_numeric=1)
    dense[:, 0] = sample.X.x0 + 1e4
    fits = [
        estimator(family, search=False).fit(X, sample.y) for X in (dense, sparse.csc_matrix(dense))
    ]
    assert_allclose(predict(fits[1], sparse.coo_array(dense)), predict(fits[0], dense), atol=1e-5)


@every_family
@pytest.mark.parametrize("levels", [[], [20]])
@pytest.mark.parametrize(("shift", "scale"), [(1e9, 1), (0, 1e7), (0, 1e-7), (3, -2)])
def test_shifting_scaling_or_negating_a_column_changes_nothing(family, levels, shift, scale):
    sample = simulate(family, 200, levels, n_numeric=3)
    moved = sample.X.assign(x1=sample.X.x1 * scale + shift)
    before, after = (estimator(family).fit(X, sample.y) for X in (sample.X, moved))
    assert_allclose(
        predict(after, moved), predict(before, sample.X), atol=2e-6 if shift > 3 else 1e-9
    )
    assert_allclose(slopes(after)[..., 1] * scale, slopes(before)[..., 1], atol=1e-6)


@every_family
@pytest.mark.parametrize(("n_rows", "levels"), [(300, [20, 20, 5]), (5000, [700, 700, 90])])
def test_row_and_column_order_do_not_matter(family, n_rows, levels):
    sample = simulate(family, n_rows, levels, n_numeric=2)
    first, again = (predict(estimator(family).fit(sample.X, sample.y), sample.X) for _ in range(2))
    assert np.array_equal(first, again)
    rows, X = np.random.default_rng(0).permutation(n_rows), sample.X.iloc[:, ::-1]
    assert_allclose(
        predict(estimator(family).fit(X.iloc[rows], sample.y[rows]), X), first, atol=1e-6
    )


@every_family
@every_shape
@pytest.mark.parametrize("steep", [False, True])
def test_the_fitted_regularizer_reproduces_the_fit(family, shape, steep):
    sample = simulate(family, 200, **shape)
    X = sample.X
    if steep:  # a rare outcome that one column almost separates
        y = np.where(np.arange(200) % 12 == 0, sample.y, 0)
        X = X.assign(clue=y.clip(0, 2) + np.random.default_rng(0).normal(0, 0.1, 200))
    else:
        y = sample.y
    model = estimator(family).fit(X, y)
    again = estimator(family).fit(X, y, regularizer=model.regularizer_)
    assert_allclose(predict(again, X), predict(model, X), atol=1e-6)


@every_family
@pytest.mark.parametrize("outlier", [1e3, -1e8])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_one_outlier_does_not_silence_a_column(family, outlier, container):
    sample = simulate(family, 600, n_numeric=3, seed=2)
    clean = estimator(family, n0=3).fit(sample.X.to_numpy(), sample.y)
    X = sample.X.to_numpy().copy()
    X[0, 0] = -abs(outlier) * np.sign(clean.coef_[0]) if family == "poisson" else outlier
    # The row carries next to no weight, so any change comes from how the column is scaled.
    model = estimator(family, n0=3).fit(container(X), sample.y, np.r_[1e-25, np.ones(599)])
    assert_allclose(model.coef_, clean.coef_, atol=0.03)


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
@pytest.mark.parametrize("outlier", [1e6, 1e9, 1e12])
def test_an_outlier_that_the_slopes_explain_changes_nothing(family, outlier):
    sample = simulate(family, 600, n_numeric=3, seed=2)
    X, y = sample.X.to_numpy().copy(), np.r_[0, sample.y[1:]]
    clean = estimator(family, n0=1).fit(X[1:], y[1:])
    X[0, 0] = -outlier * np.sign(clean.coef_[0])
    assert_allclose(estimator(family, n0=1).fit(X, y).coef_, clean.coef_, atol=2e-3)


@pytest.mark.parametrize("family", ["bernoulli", "multinomial"])
@pytest.mark.parametrize("n0", ["auto", 1.0, 1e-3])
@pytest.mark.parametrize("n_columns", [1, 60])
def test_separable_classes_give_finite_confident_fits(family, n0, n_columns):
    X = np.random.default_rng(0).normal(size=(40, n_columns))
    y = np.arange(40) % (2 if family == "bernoulli" else 3)
    X[:, 0] += 12 * y
    model = estimator(family, n0=n0).fit(X, y)
    shares = model.predict_proba(X)
    assert (model.predict(X) == y).mean() > 0.9
    assert ((shares > 0) & (shares < 1)).all()


def test_a_joint_key_equals_its_concatenation():
    sample = simulate("poisson", 400, [6, 5])
    joint = estimator("poisson", categorical_features=["k0", ("k0", "k1")]).fit(sample.X, sample.y)
    pasted = sample.X.assign(k1=sample.X.k0 + sample.X.k1)
    assert list(joint.n0_) == ["k0", ("k0", "k1")]
    assert_allclose(
        joint.predict(sample.X), estimator("poisson").fit(pasted, sample.y).predict(pasted)
    )


def test_an_unseen_key_has_no_effect():
    sample = simulate("poisson", 300, [10, 4], n_numeric=2)
    model = estimator("poisson").fit(sample.X, sample.y)
    eta = model.intercept_ + sample.X[["x0", "x1"]].to_numpy() @ slopes(model)
    assert_allclose(model.predict(sample.X.assign(k0="new", k1=None)), np.exp(eta))


def test_a_fit_that_stops_early_warns(monkeypatch):
    monkeypatch.setattr(newton, "MAX_STEPS", 1)
    sample = simulate("bernoulli", 200, [10], n_numeric=2)
    with pytest.warns(ConvergenceWarning, match="did not converge"):
        estimator("bernoulli", n0=1).fit(sample.X, sample.y)
