"""ConjugateDensity, and the theorem for the Gaussian of unknown mean and variance."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse, stats
from sklearn.model_selection import GridSearchCV
from sklearn.utils import estimator_checks

from sklearn_bayesreg import (
    ConjugateBernoulli,
    ConjugateDensity,
    ConjugateGaussian,
    ConjugateMultinomial,
    ConjugatePoisson,
    ConjugateRegularizer,
)
from sklearn_bayesreg.families import GaussianMeanVariance

FAMILIES = ["gaussian", "bernoulli", "poisson", "multinomial"]
quick = settings(max_examples=25, deadline=None, derandomize=True)


def counts(seed=0, rows=40, columns=6):
    rng = np.random.default_rng(seed)
    return rng.poisson(rng.gamma(2, 0.7, columns), (rows, columns)).astype(float)


@estimator_checks.parametrize_with_checks([ConjugateDensity()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_feature_names():
    estimator_checks.check_dataframe_column_names_consistency("density", ConjugateDensity())


@quick
@given(st.integers(0, 999), st.floats(0, 50), st.floats(-5, 5), st.floats(0.01, 20))
def test_theorem_for_unknown_mean_and_variance(seed, n0, mean, variance):
    family, theta = GaussianMeanVariance(), (mean, variance)
    z = np.random.default_rng(seed).normal(1, 2, size=7)
    prior = ConjugateRegularizer(n0, mean=-1.0, variance=3.0)
    losses, posterior = family.loss(theta, z), prior.update(family, z)
    assert_allclose(losses - family.log_base_measure(z), -stats.norm.logpdf(z, mean, variance**0.5))
    assert_allclose(losses, family.linear_loss(np.array(theta), 1, family.statistic(z)), atol=1e-9)
    left = losses.mean() + prior.penalty(family, theta, 7)
    assert left == pytest.approx((7 + n0) / 7 * posterior.expected_loss(family, theta))
    assert_allclose(posterior.tau0, prior.tau0 + family.statistic(z).sum(0), atol=1e-9)
    model = ConjugateDensity().fit(z[:, None], regularizer=prior)
    assert_allclose([*model.mean_, *model.variance_], [posterior.mean, posterior.variance])


def test_a_variance_is_refused_where_it_cannot_apply():
    prior = ConjugateRegularizer(1, 0.5, variance=2)
    four = ConjugateBernoulli, ConjugateMultinomial, ConjugatePoisson, ConjugateGaussian
    for model in [*(estimator() for estimator in four), ConjugateDensity("poisson")]:
        with pytest.raises(ValueError, match="variance cannot apply"):
            model.fit([[0], [1]], [0, 1], regularizer=prior)
    with pytest.raises(ValueError, match="variance cannot apply"):
        prior.update("gaussian", [1.0])
    with pytest.raises(ValueError, match="with a variance"):
        ConjugateRegularizer(1, 0.5).update(GaussianMeanVariance(), [1.0])
    with pytest.raises(ValueError, match="variance must be"):
        ConjugateRegularizer(1, 0.5, variance=-1)


def test_three_flips():
    model = ConjugateDensity("bernoulli", n0=2, prior_mean=0.5).fit([[1], [1], [0]])
    assert_allclose(model.mean_, [0.6])
    assert model.expected_loss() == pytest.approx(stats.bernoulli.entropy(0.6))


@pytest.mark.parametrize("n0", ["auto", "ml"])
def test_the_coin_experiment_recovers_the_prior(n0):
    rng = np.random.default_rng(0)
    flips = rng.random((25, 100_000)) < rng.beta(2, 5, size=100_000)
    model = ConjugateDensity("bernoulli", n0=n0).fit(flips[:5])
    assert model.n0_ == pytest.approx(7, rel=0.05)
    assert model.prior_mean_ == pytest.approx(2 / 7, rel=0.01)
    assert model.expected_loss() == pytest.approx(model.expected_loss(flips[5:]), rel=0.005)


def test_scores_match_scipy():
    X, new = counts(), counts(1)
    fitted = {family: ConjugateDensity(family).fit(X) for family in FAMILIES}
    mean = {family: model.mean_ for family, model in fitted.items()}
    expected = {
        "gaussian": stats.norm.logpdf(new, X.mean(0), X.std(0)).sum(1),
        "bernoulli": stats.bernoulli.logpmf(new > 0, mean["bernoulli"]).sum(1),
        "poisson": stats.poisson.logpmf(new, mean["poisson"]).sum(1),
        "multinomial": new @ np.log(mean["multinomial"]),
    }
    for family, model in fitted.items():
        assert_allclose(model.score_samples(new), expected[family])
        assert_allclose(model.score_samples(sparse.csc_array(new)), expected[family])
        assert model.score(new) == pytest.approx(expected[family].mean())


@pytest.mark.parametrize("family", FAMILIES)
def test_samples_have_the_fitted_mean_and_the_expected_loss(family):
    model = ConjugateDensity(family).fit(counts(rows=500))
    drawn = model.sample(30_000, random_state=0)
    assert_allclose(drawn.mean(0), model.mean_, atol=0.03)
    assert model.expected_loss(drawn) == pytest.approx(model.expected_loss(), rel=0.01)
    assert_allclose(model.sample(3, random_state=1), model.sample(3, random_state=1))


def test_poisson_expected_loss_holds_on_data_from_the_prior():
    rng = np.random.default_rng(0)
    X = rng.poisson(rng.gamma(2, 3, size=20_000), size=(12, 20_000))
    model = ConjugateDensity("poisson").fit(X[:2], regularizer=ConjugateRegularizer.gamma(2, 1 / 3))
    assert model.expected_loss() == pytest.approx(model.expected_loss(X[2:]), rel=0.005)


def likeliest(log_likelihood):
    return np.exp(optimize.minimize_scalar(lambda t: -log_likelihood(np.exp(t)), (-1, 2)).x)


def test_ml_is_the_plain_marginal_likelihood():
    X = counts()
    total = X.sum(0).astype(int)
    law = stats.dirichlet_multinomial
    expected = likeliest(lambda n0: law.logpmf(total, np.full(6, n0 / 6), total.sum()))
    assert ConjugateDensity("multinomial", n0="ml").fit(X).n0_ == pytest.approx(expected, rel=1e-3)

    def gaussian(n0):  # under a normal-inverse-gamma prior, a column is multivariate t
        shape = (np.eye(len(X)) + 1 / n0) * 2 * n0 / (n0 + 3)
        return stats.multivariate_t(np.ones(len(X)), shape, df=n0 + 3).logpdf(X.T).sum()

    model = ConjugateDensity(n0="ml").fit(X, regularizer=ConjugateRegularizer(None, 1, 2))
    assert model.n0_ == pytest.approx(likeliest(gaussian), rel=1e-3)


def test_grid_search_finds_the_true_n0():
    rng = np.random.default_rng(0)
    X = rng.random((10, 3000)) < rng.beta(2, 2, size=3000)
    search = GridSearchCV(ConjugateDensity("bernoulli"), {"n0": [0.1, 1, 4, 20, 100]}).fit(X)
    assert search.best_params_ == {"n0": 4}


def test_n0_with_nothing_to_act_on_warns():
    with pytest.warns(UserWarning, match="nothing to act on"):
        ConjugateDensity(n0=5).fit(counts())


@pytest.mark.parametrize("family", FAMILIES)
def test_regularizer_weights_and_containers_give_the_same_model(family):
    X, weight = counts(), np.arange(40) % 4
    model = ConjugateDensity(family).fit(X, sample_weight=weight)
    repeated = X.repeat(weight, axis=0)
    others = [
        ConjugateDensity(family).fit(repeated, regularizer=model.regularizer_),
        pickle.loads(pickle.dumps(model)),
    ]
    containers = np.asarray, sparse.coo_array, pd.DataFrame, lambda X: X.astype(np.uint8).tolist()
    others += [ConjugateDensity(family).fit(convert(repeated)) for convert in containers]
    for other in others:
        assert other.n0_ == pytest.approx(model.n0_, rel=1e-8)
        assert_allclose(other.score_samples(X), model.score_samples(X), rtol=1e-9)


@quick
@given(st.sampled_from(FAMILIES), st.integers(0, 99), st.integers(1, 39), st.floats(0.05, 1))
def test_streamed_merged_and_decayed_equal_batch(family, seed, cut, factor):
    X = counts(seed)
    prior = ConjugateRegularizer(mean=1.0, variance=2.0) if family == "gaussian" else None

    def fit(rows, weight=None):
        return ConjugateDensity(family).fit(rows, sample_weight=weight, regularizer=prior)

    first, second = fit(X[:cut]), fit(X[cut:])
    streamed = ConjugateDensity(family).partial_fit(X[:cut], regularizer=prior).partial_fit(X[cut:])
    pairs = [(m, fit(X)) for m in (streamed, first.merge(second), second.merge(first))]
    weight = np.where(np.arange(40) < cut, factor, 1)
    pairs += [(first.decay(factor).partial_fit(X[cut:]), fit(X, weight))]
    for model, batch in pairs:
        assert model.n0_ == pytest.approx(batch.n0_, rel=1e-8)
        assert_allclose(model.score_samples(X), batch.score_samples(X), rtol=1e-8)


def test_units_and_offsets_never_mix():
    X = np.random.default_rng(0).normal(size=(300, 3))
    scale, offset = np.array([1e-7, 1e7, 1]), np.array([0, 0, 1e9])
    model = ConjugateDensity()
    for rows in np.split(X * scale + offset, 3):
        model.partial_fit(rows)
    assert_allclose((model.mean_ - offset) / scale, X.mean(0), atol=1e-6)
    assert_allclose(model.variance_ / scale**2, X.var(0), rtol=1e-6)


def test_ten_million_float32_rows():
    X = np.tile(np.float32([1000.25, 1000.75]), 5_000_000)[:, None]
    model = ConjugateDensity().fit(X)
    assert_allclose([*model.mean_, *model.variance_], [1000.5, 0.0625], rtol=1e-12)
    assert_allclose(ConjugateDensity("poisson").fit(X).mean_, 1000.5, rtol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("X", [np.zeros((5, 3)), np.full((5, 3), 0.1), np.array([[0.0, 1, 2]])])
def test_degenerate_data_scores_finitely(family, X):
    model = ConjugateDensity(family).fit(X)
    assert np.isfinite([model.score(np.eye(3)), model.expected_loss(), model.n0_]).all()
    assert family == "gaussian" or model.mean_.min() > 0


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("n0", [0, 1e308, np.inf])
def test_extreme_n0(family, n0):
    X = np.array([[1.0, 0], [1, 1], [1, 0]])
    model = ConjugateDensity(family, n0=n0, prior_mean=0.5).fit(X)
    raw = X.sum(0) / (X.sum() if family == "multinomial" else 3)
    assert_allclose(model.mean_, 0.5 if n0 else raw)
    assert np.isfinite([model.score(X), model.expected_loss()]).all()


def test_binarize():
    X = [[0.2, 3], [0.7, -1]]
    assert_allclose(ConjugateDensity("bernoulli", n0=0).fit(X).mean_, [1, 0.5])
    assert_allclose(ConjugateDensity("bernoulli", n0=0, binarize=0.5).fit(X).mean_, [0.5, 0.5])
    with pytest.raises(ValueError, match="Column 1 of X holds 3"):
        ConjugateDensity("bernoulli", binarize=None).fit(X)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize(
    ("values", "cause"),
    [([1, -1], "-1"), ([1.0, None], "NaN"), ([1.0, np.inf], "infinity"), (["1", "x"], "text")],
)
def test_bad_values_name_the_column_and_change_nothing(frame, values, cause):
    model = ConjugateDensity("poisson").fit(frame({"a": [1, 2], "b": [3, 4]}))
    before = model.mean_
    for method in model.fit, model.partial_fit, model.score_samples:
        with pytest.raises(ValueError, match=f"Column 'b' of X .*{cause}"):
            method(frame({"a": [1, 2], "b": values}))
    assert_allclose(model.mean_, before)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"family": "categorical"}, "family must be"),
        ({"binarize": 0.5}, "cannot apply"),
        ({"prior_mean": "uniform"}, "cannot apply"),
        ({"prior_mean": [1, 2]}, "one for each of the 6"),
        ({"family": "bernoulli", "prior_mean": 1}, "strictly between"),
        ({"family": "multinomial", "prior_mean": [0.5] * 6}, "sum to 1"),
        ({"n0": -1}, "at least 0"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        ConjugateDensity(**parameters).fit(counts())


def test_the_likeliest_n0_may_lie_far_below_the_amount_of_data():
    counts = np.random.default_rng(0).multinomial(10**5, np.arange(1, 9) / 36)
    best = optimize.minimize_scalar(
        lambda at: -stats.dirichlet_multinomial.logpmf(counts, np.full(8, np.exp(at) / 8), 10**5),
        bounds=(0, 10),
    )
    found = ConjugateDensity("multinomial", n0="ml").fit([counts]).n0_
    assert found == pytest.approx(np.exp(best.x), rel=1e-3)
