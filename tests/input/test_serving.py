"""Rows as a service or tomorrow's file holds them."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from simulation import curved, estimator

from sklearn_bayesreg.terms import Curve


@pytest.fixture(scope="module")
def served():
    sample, rows = curved("poisson", 1500), np.arange(1500)
    X = sample.X.assign(
        day=pd.Timestamp("2020-01-01") + pd.to_timedelta(rows % 300, "D"),
        sent=pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rows % 5, "h"),
        wait=pd.to_timedelta(rows % 3, "s"),
        code=pd.Categorical(rows % 7),
        short=(rows % 3 / 10).astype("float32"),
        big=2**60 + rows % 5,
        member=rows % 2 == 0,
        years=1 + rows % 4,
    )
    X.loc[1, "age"], X.loc[2, "shop"] = np.nan, None
    X.loc[2, ["day", "wait"]] = pd.NaT
    keys = ["shop", "code", "short", "big"]
    model = estimator("poisson", categorical_features=keys, exposure="years")
    return model.fit(X, sample.y + rows % 3 + rows % 5), X[:40]


@pytest.mark.parametrize("library", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_one_row_predicts_as_it_does_among_many(served, library):
    model, X = served
    for rows in slice(0, 1), slice(1, 2), slice(2, 3):
        assert_allclose(
            model.predict(library(X[rows].reset_index(drop=True))), model.predict(X)[rows]
        )


def test_dicts_predict_as_the_frame_does(served):
    model, X = served
    records = X.iloc[:, ::-1].to_dict("records")
    for record, short in zip(records, X.short.to_numpy(), strict=True):
        record["short"] = short
    del records[1]["age"]
    assert_allclose(model.predict(records), model.predict(X))
    assert_allclose(model.predict_interval(records[:1]), model.predict_interval(X)[:1])
    del records[0]["years"]
    assert_allclose(model.predict_rate(records[:1]), model.predict_rate(X)[:1])


def test_dicts_that_do_not_fit_are_refused(served):
    model, record = served[0], served[1].to_dict("records")[0]
    with pytest.raises(ValueError, match="must be a dict"):
        model.predict([record, [1, 2]])
    record["Age"] = record.pop("age")
    with pytest.raises(ValueError, match=r"Unexpected: \['Age'\]. In no dict: \['age'\]"):
        model.predict([record])
    with pytest.raises(ValueError, match="Build a frame"):
        estimator("gaussian").fit([record, record], [1, 2])


@pytest.mark.parametrize("slope", [0, 1])
def test_numbers_and_dates_that_were_text_in_training_may_come_clean(slope):
    rng = np.random.default_rng(0)
    km, day = rng.integers(40, size=2000) / 4, rng.integers(60, size=2000)
    clean = pd.DataFrame({"km": km, "day": pd.Timestamp("2025-01-01") + pd.to_timedelta(day, "D")})
    text = clean.astype(str)
    y = slope * (km + day / 10) + rng.normal(size=40)[(km * 4).astype(int)] + rng.normal(size=2000)
    model = estimator("gaussian").fit(text.mask(rng.random((2000, 2)) < 0.05, "unknown"), y)
    assert_allclose(model.predict(clean), model.predict(text))
    assert_allclose(model.prob_greater(clean[:1], text[:9]), model.prob_greater(text[:1], text[:9]))


@pytest.mark.parametrize("dtype", ["int64", "uint64", "Int64", "category", "int64[pyarrow]"])
def test_one_row_of_numbers_keeps_large_ids_apart(dtype):
    X = pd.DataFrame(
        {"id": pd.Series(2**60 + np.arange(40) % 4, dtype=dtype), "x": np.arange(40) / 3}
    )
    model = estimator("gaussian", n0=1, categorical_features=["id"]).fit(X, np.arange(40) % 4)
    assert_allclose([model.predict(X[at : at + 1])[0] for at in range(4)], model.predict(X[:4]))


@pytest.mark.parametrize(
    "form",
    [
        "%d/%m/%Y",
        "%m/%d/%y",
        "%d.%m.%Y %H:%M",
        "%Y/%m/%d",
        "%d-%b-%y",
        "%B %d, %Y %I:%M %p",
        "%d%b%Y",
    ],
)
def test_dates_read_alike_however_a_file_writes_them(form):
    rng = np.random.default_rng(0)
    day = rng.integers(330, size=600)
    dates = pd.Series(pd.Timestamp("2025-01-01") + pd.to_timedelta([*day, 335, 366], "D"))
    y = day / 50 + rng.normal(size=600)
    found, expected = (
        estimator("gaussian").fit(X[:600], y).predict(X[600:])
        for X in (dates.dt.strftime(own).to_frame("day") for own in (form, "%Y-%m-%d"))
    )
    assert_allclose(found, expected, rtol=1e-5)
    assert found.min() > 6


def test_a_spreadsheets_serial_dates_fit_as_datetimes_do():
    rng = np.random.default_rng(0)
    serial = pd.DataFrame({"day": 45_660 + rng.integers(365, size=600)})
    dates = pd.to_datetime(serial.day, unit="D", origin="1899-12-30").to_frame()
    y = np.sin(serial.day / 40) + rng.normal(size=600)
    first, second = (estimator("gaussian").fit(X, y) for X in (serial, dates))
    assert first.terms_ == second.terms_
    assert Curve("day") in first.terms_
    assert_allclose(first.predict(serial), second.predict(dates), atol=1e-6)


def test_dates_that_never_show_the_day_are_refused():
    X = pd.DataFrame({"day": ["01/02/2025", "03/04/2025"] * 5})
    with pytest.raises(ValueError, match="which number is the day"):
        estimator("gaussian").fit(X, np.arange(10))
    assert (
        len(estimator("gaussian", categorical_features=["day"]).fit(X, np.arange(10)).terms_) == 1
    )


def test_timestamps_as_text_fit_as_datetimes_do():
    rng = np.random.default_rng(0)
    days = rng.random(1000) * 300
    times = (pd.Timestamp("2025-01-01") + pd.to_timedelta(days, "D")).round("s").to_frame(name="at")
    y, text = np.sin(days / 40) + rng.normal(size=1000), times.astype(str)
    found, expected = (estimator("gaussian").fit(X, y) for X in (text, times))
    assert found.n0_["at"] == np.inf
    assert_allclose(found.predict(text), expected.predict(times), atol=0.05)
    again = estimator("gaussian").fit(text, y, regularizer=found.regularizer_)
    assert_allclose(again.predict(text), found.predict(text), atol=1e-6)


def test_labels_keep_their_time_zone():
    y = pd.Series(pd.to_datetime(["2025-01-01", "2025-01-02"] * 5).tz_localize("Asia/Tokyo"))
    X = [["a"], ["b"]] * 5
    assert estimator("bernoulli").fit(X, y).predict(X).tolist() == y.tolist()


STEPS = np.random.default_rng(0).integers(300, size=600)
MINUTES = pd.Series(pd.Timestamp(0) + pd.to_timedelta(4 * STEPS, "min"))
MONTHS = pd.Series(pd.period_range("1990-01", periods=300, freq="M")[STEPS])


@pytest.mark.parametrize(
    ("held", "plain"),
    [
        (MONTHS, MONTHS.dt.start_time),
        (MINUTES.dt.time, MINUTES),
        (pl.from_pandas(MINUTES).dt.time(), MINUTES),
        (MONTHS.astype(str), MONTHS.dt.strftime("%Y-%m-01")),
        (MONTHS.dt.strftime("%b %Y"), MONTHS.dt.strftime("%Y-%m-01")),
        (MINUTES.dt.strftime("%I:%M %p"), MINUTES.astype(str)),
        ([f"{step / 4}%" for step in STEPS], (STEPS / 4).astype(str)),
        ([f"\N{MINUS SIGN}{step / 4}" for step in STEPS], (STEPS / -4).astype(str)),
    ],
    ids=["period", "time", "Polars time", "month", "month's name", "clock", "percent", "minus"],
)
def test_other_spellings_of_times_and_numbers_fit_as_the_plain_ones_do(held, plain):
    y = np.sin(STEPS / 40) + np.random.default_rng(1).normal(size=600)
    X, same = (
        (pl.DataFrame if isinstance(held, pl.Series) else pd.DataFrame)({"x": held}),
        pd.DataFrame({"x": plain}),
    )
    found, expected = estimator("gaussian").fit(X, y), estimator("gaussian").fit(same, y)
    assert Curve("x") in found.terms_
    assert_allclose(found.predict(X), expected.predict(same), atol=1e-6)
    assert_allclose(found.predict(X[:1]), expected.predict(same[:1]), atol=1e-6)
    assert_allclose(*(m.summary(Curve("x"))["estimate"] for m in (found, expected)), atol=1e-6)


@pytest.mark.parametrize(
    ("X", "cause"), [({"x": [1, 2]}, "of type dict"), (np.zeros(2, "f8,i8"), "a structured array")]
)
def test_columns_that_are_not_yet_a_frame_are_refused(X, cause):
    with pytest.raises(ValueError, match=f"{cause}. Build a frame"):
        estimator("gaussian").fit(X, [1, 2])
