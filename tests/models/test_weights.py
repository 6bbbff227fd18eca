"""Frequency and relative weights, and decay."""

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from simulation import (
    CASES,
    FAMILIES,
    assert_same_model,
    bounds_of,
    covered,
    draw_outcomes,
    draw_prior,
    estimator,
    messy_table,
    predict,
    simulate,
)

from sklearn_bayesreg import ConjugateDensity, ConjugateEncoder, ConjugateNB

every_family = pytest.mark.parametrize("family", FAMILIES)
pytestmark = pytest.mark.filterwarnings("error")
SHAPES = {"one key": {"levels": [150]}, "several terms": {"levels": [150, 12], "n_numeric": 2}}
every_shape = pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)


def keys(codes):
    return pd.DataFrame({"key": np.asarray(codes).astype(str)})


@pytest.mark.parametrize(
    ("family", "y", "weight", "reading"),
    [
        ("bernoulli", [0, 1, 1], [1, 2, 3], "frequency"),
        ("bernoulli", [0, 1, 1], [1, 2, 3.5], "relative"),
        ("poisson", [0, 700, 1], [1, 2, 3], "frequency"),
        ("poisson", [0, 0.5, 1], [1, 2, 3], "relative"),
        ("gaussian", [4.5, 3, 1], [1, 2, 3], "frequency"),
        ("gaussian", [4.31, 3, 1], [1, 2, 3], "relative"),
        ("gaussian", [431, 302, 118], [1, 2, 3], "relative"),
        ("gaussian", [4.31, 3, 1], None, "frequency"),
    ],
)
def test_auto_reads_weights_by_what_could_be_copies(family, y, weight, reading):
    assert estimator(family).fit(keys([1, 1, 2]), y, weight).weights_ == reading
    assert ConjugateEncoder(family).fit(keys([1, 1, 2]), y, weight).weights_ == reading


@pytest.mark.parametrize("model", [estimator("poisson"), ConjugateEncoder(), ConjugateNB()])
def test_weights_in_the_constructor_are_refused(model):
    with pytest.raises(ValueError, match="go to fit, as sample_weight"):
        model.set_params(weights=np.ones(3)).fit(keys([1, 1, 2]), [0, 1, 1])


def weighted_sample(family, shape, seed):
    """Survey weights for labels, exposures for rates, and inverse variances for measurements."""
    sample, rng = simulate(family, 1200, seed=seed, **shape), np.random.default_rng([seed, 1])
    weight = rng.lognormal(0, 0.8, 1200)
    if family == "poisson":
        sample.y = rng.poisson(sample.truth * weight) / weight
    if family == "gaussian":
        sample.y = rng.normal(sample.truth, weight**-0.5)
    if family == "gamma":
        sample.y = rng.gamma(2 * weight, sample.truth / (2 * weight))
    if family == "tweedie":
        root = sample.truth**0.5
        sample.y = rng.gamma(rng.poisson(2 * weight * root), root / 2) / weight
    if family == "negative_binomial":
        sample.y = rng.negative_binomial(2 * weight, 2 / (2 + sample.truth)) / weight
    return sample, weight


@every_family
@every_shape
def test_intervals_cover_under_relative_weights(family, shape):
    rates = []
    for seed in range(12):
        sample, weight = weighted_sample(family, shape, seed)
        model = estimator(family).fit(sample.X, sample.y, weight)
        rates.append(covered(bounds_of(model, sample.X), sample.truth))
    assert 0.85 <= np.mean(rates) <= 0.95


@every_family
@every_shape
@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_scaling_relative_weights_changes_no_prediction(family, shape, scale):
    sample, weight = weighted_sample(family, shape, 0)
    first, scaled = (estimator(family).fit(sample.X, sample.y, weight * s) for s in (1, scale))
    assert_allclose(predict(scaled, sample.X), predict(first, sample.X), rtol=1e-6)
    assert_allclose(bounds_of(scaled, sample.X), bounds_of(first, sample.X), rtol=1e-6)
    assert scaled.score(sample.X) == pytest.approx(first.score(sample.X))
    again = estimator(family).fit(
        sample.X, sample.y, weight * scale, regularizer=scaled.regularizer_
    )
    assert_allclose(predict(again, sample.X), predict(first, sample.X), atol=1e-6)


@pytest.mark.parametrize("scale", [1e-4, 1e4])
def test_scaling_changes_nothing_in_the_other_estimators(scale):
    sample, weight = weighted_sample("bernoulli", SHAPES["several terms"], 0)
    X, y, numbers = sample.X, sample.y, sample.X[["x0", "x1"]] > 0
    for answer in (
        lambda w: ConjugateEncoder(extra_columns=["std"]).fit(X[["k0"]], y, w).transform(X[["k0"]]),
        lambda w: ConjugateNB().fit(X, y, w).predict_proba(X),
        lambda w: (
            ConjugateDensity("bernoulli").fit(numbers, sample_weight=w).score_samples(numbers)
        ),
    ):
        assert_allclose(answer(weight * scale), answer(weight), rtol=1e-6)


@every_family
@every_shape
def test_equal_relative_weights_are_no_weights(family, shape):
    sample = simulate(family, 600, **shape)
    plain, weighted = (estimator(family).fit(sample.X, sample.y, w) for w in (None, 1 / 600))
    assert_allclose(bounds_of(weighted, sample.X), bounds_of(plain, sample.X), rtol=1e-6)


@pytest.mark.parametrize("others", [[], ["x"]])
@pytest.mark.parametrize("rate", [0.3, 400])
def test_a_rate_weighted_by_its_exposure_equals_exposure(others, rate):
    rng, area = np.random.default_rng(0), np.arange(600) % 60
    X, years = keys(area).assign(x=rng.normal(size=600))[["key", *others]], rng.uniform(0.2, 1, 600)
    claims = rng.poisson(rng.gamma(8, rate / 8, 60)[area] * years)
    right = estimator("poisson", exposure="years").fit(X.assign(years=years), claims)
    found = estimator("poisson").fit(X, claims / years, years)
    assert found.n0_ == pytest.approx(right.n0_)
    assert found.dispersion_ == pytest.approx(right.dispersion_)
    assert_allclose(found.predict_interval(X), right.predict_interval(X.assign(years=1)), 1e-6)


def test_gaussian_weights_are_those_of_weighted_least_squares():
    sample, weight = weighted_sample("gaussian", {"n_numeric": 1}, 0)
    (slope, _), covariance = np.polyfit(sample.X.x0, sample.y, 1, w=weight**0.5, cov=True)
    model = estimator("gaussian", n0=0).fit(sample.X, sample.y, weight)
    table = model.summary("slopes")
    assert_allclose([table["estimate"][0], table["std_error"][0] ** 2], [slope, covariance[0, 0]])
    assert model.dispersion_ == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("spread", [0.15, 0.3, 0.6])
def test_group_means_weighted_by_their_sizes_are_shrunk_and_covered(spread):
    rng, X, rates, errors = np.random.default_rng(0), keys(range(100)), [], []
    for _ in range(40):
        size, truth = rng.integers(2, 40, 100), rng.normal(0, spread, 100)
        means = rng.normal(truth, size**-0.5)
        model = estimator("gaussian").fit(X, means, size)
        rates.append(covered(model.predict_interval(X), truth))
        errors.append(np.std(model.predict(X) - truth) / np.std(means - truth))
    assert 0.85 <= np.mean(rates) <= 0.95
    assert np.mean(errors) < 1


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "gaussian"])
@pytest.mark.parametrize("n_rows", [2, 40, 1000])
def test_a_a_tests_seldom_find_a_winner(family, n_rows):
    rng, arms, chances = np.random.default_rng(0), keys(np.arange(n_rows) % 2), []
    for _ in range(200):
        weight = rng.integers(20, 200, n_rows) * (0.01 if family == "bernoulli" else 1)
        y = {
            "bernoulli": rng.binomial(1, 0.3, n_rows),
            "poisson": rng.poisson(0.3 * weight) / weight,
            "gaussian": rng.normal(0, weight**-0.5),
        }[family]
        chances.append(estimator(family).fit(arms, y, weight).prob_greater(arms[:1], arms[1:2])[0])
    assert np.mean(np.abs(np.subtract(chances, 0.5)) > 0.45) <= 0.1 + 2 * 0.021  # sampling error


@pytest.mark.parametrize("columns", [["key"], ["key", "side"]])
@pytest.mark.parametrize("balanced", [False, True])
def test_survey_and_class_weights_do_not_fit_noise(columns, balanced):
    rng = np.random.default_rng(0)
    X = keys(rng.integers(600, size=3000)).assign(side=rng.choice(["a", "b"], 3000))[columns]
    y = rng.random(3000) < 0.1
    weight = np.where(y, 5.0, 5 / 9) if balanced else rng.lognormal(3, 1, 3000)
    model = estimator("bernoulli").fit(X, y, weight)
    assert weight @ model.predict_proba(X)[:, 1] == pytest.approx(weight @ y)
    assert model.summary("key")["prior_weight"].mean() > 0.8


@every_family
@pytest.mark.parametrize("columns", [["key"], ["key", "side"]])
def test_decay_keeps_the_prior_and_the_coverage_while_keys_come_and_go(family, columns):
    shape = {"tweedie": {"power": 1.5}, "negative_binomial": {"theta": 2}}.get(family, {})
    rng, model = np.random.default_rng(0), estimator(family, categorical_features="all", **shape)
    truth = draw_prior(family, 8, 4000, rng)
    for day in range(40):
        ads = rng.integers(50 * day, 50 * day + 1500, 1500)
        X = keys(ads).assign(side=rng.choice(["a", "b"], 1500))[columns]
        model = (model.decay(0.85) if day else model).partial_fit(
            X, draw_outcomes(family, truth[ads], rng)
        )
    typical_weight = 1 / 1.85  # Σw² / Σw of a geometric series
    assert pd.Series(model.n0_).iloc[0] == pytest.approx(8 * typical_weight, rel=0.25)
    assert model.dispersion_ == pytest.approx(0.5 if family == "gamma" else 1, rel=0.07)
    assert 0.85 <= covered(bounds_of(model, X), truth[ads]) <= 0.95


def test_a_long_gaussian_stream_keeps_learning():
    rng, model = np.random.default_rng(0), estimator("gaussian", categorical_features="all")
    truth = rng.normal(size=11_000)
    for step in range(1000):
        ads = rng.integers(10 * step, 10 * step + 100, 100)
        model = (model.decay(0.8) if step else model).partial_fit(
            ads[:, None], rng.normal(truth[ads])
        )
        if step % 200 == 199:
            assert np.std(model.predict(ads[:, None]) - truth[ads]) < 0.65


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("scale", [1, 2])
@pytest.mark.parametrize("reading", ["auto", "frequency", "relative"])
@pytest.mark.parametrize("engine", [duckdb.from_df, lambda frame: pl.from_pandas(frame).lazy()])
def test_engines_read_weights_as_fit_does(case, scale, reading, engine):
    case, frame = CASES[case], messy_table(0)
    frame = frame[case.columns(["shop"])].assign(weight=frame.weight * scale)
    eager, lazy = (
        case.model(["shop"], weights=reading).fit(rows, case.y, "weight")
        for rows in (frame, engine(frame))
    )
    assert lazy.weights_ == eager.weights_
    assert_same_model(lazy, eager, frame[case.features(["shop"])])


def test_rates_stream_and_run_in_an_engine_as_they_fit():
    sample, weight = weighted_sample("poisson", SHAPES["one key"], 0)
    frame, model = (
        sample.X.assign(y=sample.y, w=weight),
        estimator("poisson", categorical_features="all"),
    )
    expected = estimator("poisson").fit(frame, "y", "w")
    assert_same_model(model.fit(duckdb.from_df(frame), "y", "w"), expected, sample.X)
    model.fit(frame[:3], "y", "w").partial_fit(frame[3:], "y", sample_weight="w")
    assert_same_model(model, expected, sample.X)


def test_a_stream_refuses_the_batch_that_would_change_the_reading():
    X, y = keys([1, 1, 2, 2]), [0, 1, 1, 1]
    model = estimator("bernoulli", categorical_features="all").partial_fit(X, y, None, [1, 2, 3, 1])
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match="weights='frequency' or weights='relative'"):
        model.partial_fit(X, y, None, [0.5, 1, 1, 1])
    assert np.array_equal(model.predict_proba(X), before)
    model.fit(X, y).partial_fit(X, y, None, [0.5, 1, 1, 1]).partial_fit(X, y, None, [1, 2, 3, 1])
    weight = [1, 1, 1, 1, 0.5, 1, 1, 1, 1, 2, 3, 1]
    assert_same_model(model, estimator("bernoulli").fit(pd.concat([X] * 3), y * 3, weight), X)
