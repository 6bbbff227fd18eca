"""Each side of the thresholds by which input is read."""

import datetime as dt

import duckdb
import narwhals as nw
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy.special import gammaln

from sklearn_bayesreg import (
    ConjugateGaussian,
    ConjugateNB,
    ConjugateNegativeBinomial,
    ConjugatePoisson,
)
from sklearn_bayesreg._input.columns import as_array
from sklearn_bayesreg._input.dates import read_date
from sklearn_bayesreg._input.engines import _log_factorial
from sklearn_bayesreg._input.scaling import Scaling
from sklearn_bayesreg._input.weights import quantum
from sklearn_bayesreg.terms.key import frame_ready


@pytest.mark.parametrize(("model", "limit"), [(ConjugateGaussian(), 1e150), (ConjugateNB(), 1e140)])
def test_huge_numbers_work_up_to_the_limit_and_are_refused_past_it(model, limit):
    rng = np.random.default_rng(0)
    X = rng.uniform(-1, 1, (1000, 1))
    y = (X[:, 0] + rng.normal(size=1000) > 0).astype(int)
    assert_allclose(model.fit(X * limit, y).predict(X * limit), model.fit(X, y).predict(X), 1e-6)
    with pytest.raises(ValueError, match="too large"):
        model.fit(X * limit * 10, y)


@pytest.mark.parametrize(("n_far", "span"), [(3, 1.0), (30, 1000.0)])
def test_a_few_far_values_are_outliers_but_many_are_the_range(n_far, span):
    X, ones = np.r_[np.linspace(0, 1, 1000), [1000.0] * n_far][:, None], np.ones(1000 + n_far)
    assert_allclose(Scaling.learn(X, ones, ones).inverse_range, 1 / span)


def test_rounded_rates_are_not_read_as_a_huge_number_of_tiny_events():
    rng, area = np.random.default_rng(0), np.arange(600) % 60
    X, years = area.astype(str)[:, None], rng.integers(3, 30, 600)
    rate = rng.poisson(rng.gamma(8, 1 / 8, 60)[area] * years) / years
    exact, rounded = (ConjugatePoisson().fit(X, y, years) for y in (rate, rate.round(2)))
    assert rounded.n0_ == pytest.approx(exact.n0_, rel=0.1)
    assert_allclose(rounded.predict_interval(X), exact.predict_interval(X), rtol=0.02)


def test_an_engine_checks_hundreds_of_columns():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(4, 600))).add_prefix("x")
    frame.loc[2, "x599"] = np.inf
    with pytest.raises(ValueError, match=r"x599.*infinity"):
        ConjugateGaussian(n0=1).fit(duckdb.from_df(frame), "x0")


@pytest.mark.parametrize(
    ("values", "span"),
    [
        (np.r_[np.linspace(0, 1, 1000), 6], 6),  # within the fence
        (np.r_[np.zeros(1000), np.linspace(1, 2, 12), 900], 900),  # too few others to judge by
        (np.r_[np.linspace(0, 1, 26), [500.0] * 4], 500),  # over a tenth of the rows
        (0.1 + np.arange(100) % 2 * np.spacing(0.1), np.inf),  # mere rounding
    ],
)
def test_what_is_no_outlier_and_what_is_no_range(values, span):
    ones = np.ones(len(values))
    assert_allclose(Scaling.learn(values[:, None], ones, ones).inverse_range, 1 / span)


def test_fractions_of_rows_leave_out_the_tail_that_whole_ones_do():
    X = np.r_[np.linspace(0, 1, 1000), [1000.0] * 5][:, None]
    for parts in range(2, 12):
        weight = np.full(len(X) * parts, 1 / parts)
        assert_allclose(Scaling.learn(X.repeat(parts, 0), weight, weight).inverse_range, 1)


def test_a_list_keeps_large_ids_apart_beside_fractions():
    assert as_array([[2**53 + 1, 0.5], [2**53, 0.5]])[:, 0].tolist() == [2**53 + 1, 2**53]


@pytest.mark.parametrize("keys", [[2**64, 1], [2**53 + 1, None]])
def test_keys_that_no_numpy_type_holds_are_shown_as_text(keys):
    assert frame_ready(np.array(keys, dtype=object))[0] == str(keys[0])


@pytest.mark.parametrize("text", ["01/02/68", "01/02/69"])
def test_a_short_year_has_the_century_that_strptime_gives_it(text):
    assert read_date(text, day_first=True) == dt.datetime.strptime(text, "%d/%m/%y")


def test_amounts_are_refused_even_if_most_need_no_separator():
    X = pd.DataFrame({"price": [f"{4 * at:,}" for at in range(300)]})
    with pytest.raises(ValueError, match="formatted amounts"):
        ConjugateGaussian().fit(X, np.arange(300))


def test_a_wild_first_target_costs_the_other_levels_no_precision():
    y = np.r_[1e17, 1 + np.arange(99) % 3]
    X = np.array(["wild", *["tame"] * 99])[:, None]
    assert_allclose(ConjugateGaussian(n0=0).fit(X, y).predict(X[1:2]), 2)


def test_a_stream_of_small_batches_does_not_keep_them_all():
    X, y = np.arange(1000)[:, None], np.arange(1000.0)
    model = ConjugateGaussian(categorical_features="all").partial_fit(X, y)
    for row in range(300):
        model.partial_fit(X[row : row + 1], y[row : row + 1])
    assert len(model._model.stream.parts) <= 200


@pytest.mark.parametrize("digits", [2, 4])
def test_rounded_rates_show_no_event_in_memory_or_in_an_engine(digits):
    rng = np.random.default_rng(0)
    years = rng.integers(3, 30, 600)
    rate = (rng.poisson(years) / years).round(digits)
    frame = pd.DataFrame({"area": np.arange(600) % 60, "rate": rate, "years": years})
    for X in frame, duckdb.from_df(frame):
        model = ConjugatePoisson(categorical_features="all").fit(X, "rate", "years")
        assert model._model.weighting.event is None


def test_large_amounts_have_no_common_unit_by_rounding():
    assert quantum(np.array([1.0, 1e6 + np.pi / 10])) != 1


def test_an_engines_log_factorial_is_scipys():
    counts = np.r_[0:50, 0.5, 1e3]
    found = nw.from_native(pl.DataFrame({"n": counts})).select(_log_factorial(nw.col("n")))
    assert_allclose(found.to_numpy()[:, 0], gammaln(counts + 1), rtol=0, atol=3e-9)


def test_an_engine_names_a_negative_count_instead_of_failing_on_its_logarithm():
    rows = duckdb.from_df(pd.DataFrame({"shop": ["a", "b"], "visits": [-1, 2]}))
    with pytest.raises(ValueError, match="negative value, in 1 row"):
        ConjugateNegativeBinomial(theta=1).fit(rows, "visits")
