"""Calibration against SciPy, and data on which rounding or overflow would decide the result."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats

from sklearn_bayesreg import ConjugateDensity, ConjugateNB
from sklearn_bayesreg._naive_bayes.calibration import HeldOutLoss

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def measured(n_rows=300, n_columns=3):
    rng, y = np.random.default_rng(0), np.arange(n_rows) % 3
    return rng.normal(y[:, None], size=(n_rows, n_columns)), y, rng.random(n_rows)


@pytest.mark.parametrize("signal", [0.3, 3, 30])
def test_the_temperature_minimises_the_loss_under_its_hyperprior(signal):
    noise, y, weight = measured()
    scores, doubt = 20 * (noise.T + signal * np.eye(3)[:, y]), 0.01

    def objective(log_temperature):
        shares = special.softmax(scores / np.exp(log_temperature), 0)[y, np.arange(len(y))]
        return log_temperature**2 / 4 - weight @ np.log((1 - doubt) * shares + doubt / 3)

    best = optimize.minimize_scalar(objective, (1, 4))
    loss = HeldOutLoss(y, weight, np.zeros(3), doubt)
    assert_allclose(loss.calibrated(scores), [best.fun, best.x], atol=1e-5)
    assert loss.beside(0.0)(scores) == pytest.approx(best.fun, abs=1e-3)


def test_equal_variances_are_pooled_and_heavy_tails_are_clipped():
    X, y, _ = measured(30, 60)
    assert ConjugateNB().fit(X - 0.8 * y[:, None], y).pooling_ >= 0.5
    y = np.arange(600) % 3
    X = np.random.default_rng(0).standard_t(2, (600, 6)) + y[:, None]
    assert ConjugateNB().fit(X, y).reach_ <= 1


def test_a_class_without_rows_has_no_more_than_the_doubt():
    X, y, _ = measured()
    shares = ConjugateNB().partial_fit(X, y, classes=[0, 1, 2, 3]).predict_proba(X)
    assert_allclose(shares[:, 3], 1 / 302 / 4)


def test_no_amount_of_data_makes_a_probability_one():
    X, y, _ = measured()
    X += 100 * y[:, None]
    assert ConjugateNB().fit(X, y, np.full(len(y), 1e18)).predict_proba(X).max() < 1


@pytest.mark.parametrize(
    ("family", "value"),
    [("gaussian", 0.1), ("gaussian", 1e-160), ("gaussian", 1e12 / 7), ("bernoulli", 1.0)],
)
@pytest.mark.parametrize("n0", [0, 2])
def test_a_constant_column_is_ignored_whatever_the_rounding_of_its_sums(family, value, n0):
    X, y, weight = measured()
    model = ConjugateNB(family, n0=n0, calibrate=False)
    expected = model.fit(X, y, weight).predict_proba(X)
    steps = np.arange(len(y)) % 2 * (family == "gaussian")
    model.fit(np.c_[X, value + steps * np.spacing(value)], y, weight)
    assert_allclose(model.predict_proba(np.c_[X, np.zeros(len(y))]), expected, atol=1e-9)


def test_a_column_too_small_to_square_is_ignored():
    X, y, _ = measured()
    found = ConjugateNB(n0=1, calibrate=False).fit(X * [1, 1, 1e-158], y).predict_proba(X)
    expected = ConjugateNB(n0=1, calibrate=False).fit(X[:, :2], y).predict_proba(X[:, :2])
    assert_allclose(found, expected, atol=1e-9)


def test_a_value_far_beyond_a_tiny_column_goes_to_the_widest_class():
    X, y, _ = measured()
    model = ConjugateNB(n0=1, calibrate=False).fit(X * 1e-100 * (1 + (y == 1))[:, None], y)
    assert_allclose(model.predict_proba([[1e139, 0, 0]]), [[0, 1, 0]], atol=1e-12)


def test_a_class_that_never_varies_has_a_billionth_of_the_columns_variance():
    X, y = np.array([[0.0], [0.0], [1.0], [3.0]]), [0, 0, 1, 1]
    near = np.array([[1e-4], [2e-4]])
    scores = stats.norm.logpdf(near, [0, 2], np.sqrt([1e-9 * X.var(), 1]))
    found = ConjugateNB(n0=0, calibrate=False).fit(X, y).predict_proba(near)
    assert_allclose(found, special.softmax(scores, 1))


def test_a_density_of_one_value_is_a_millionth_of_it_wide():
    model = ConjugateDensity("gaussian").fit([[50.0, 0.0, 1e-160]] * 5)
    # The prior counts as one of six observations. Zero has no size, so one stands in.
    assert_allclose(model.variance_, np.square([50e-6, 1e-6, 1e-6]) / 6)


def test_a_column_that_one_class_never_shows_takes_the_pool_there():
    X, y, weight = measured(3000)
    X[y == 0, 0] = np.nan
    seen, model = y > 0, ConjugateNB(n0=0, calibrate=False).fit(X, y, weight)
    assert model.mean_[0, 0] == pytest.approx(np.average(X[seen, 0], weights=weight[seen]))


@pytest.mark.parametrize("family", ["multinomial", "poisson"])
def test_a_word_of_one_document_is_left_out_with_it_whatever_the_weights_unit(family):
    rng, y = np.random.default_rng(0), np.arange(60) % 3
    X = np.c_[rng.poisson(rng.gamma(2, size=(3, 9))[y]), np.diag(rng.integers(1, 9, 60))]
    weight = rng.random(60) + 0.5
    first, second = (ConjugateNB(family).fit(X, y, weight * unit) for unit in (1, 1 / 3))
    plain = ConjugateNB(family).fit(X, y)
    assert_allclose(first.predict_proba(X), second.predict_proba(X), atol=1e-7)
    assert first.n0_ == pytest.approx(plain.n0_, rel=0.5)


def test_classes_that_do_not_differ_have_an_infinite_likeliest_n0():
    X = np.tile(np.random.default_rng(0).poisson(30, (50, 40)), (2, 1))
    model = ConjugateNB("multinomial", n0="ml").fit(X, np.arange(100) // 50)
    assert model.n0_ == np.inf


def test_extreme_settings_are_refused():
    X, y = np.eye(3), np.arange(3)
    with pytest.raises(ValueError, match="prior_mean"):
        ConjugateNB("multinomial", prior_mean=1e-15).fit(X, y)
    with pytest.raises(ValueError, match="no data"):
        ConjugateNB().fit(X, y).decay(1e-200)
