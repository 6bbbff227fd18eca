"""Columns named by y, in eager frames and in the real query engines, against the ordinary fit."""

import datetime as dt
from decimal import Decimal
from itertools import count

import dask.dataframe as dd
import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from distributed import Client, LocalCluster
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from simulation import CASES, QUICK, SHAPED_CASES, assert_same_model, messy_table, slopes

from sklearn_bayesreg import (
    ConjugateBernoulli,
    ConjugateGaussian,
    ConjugateMultinomial,
    ConjugatePoisson,
    binomial_counts,
)
from sklearn_bayesreg._input import engines

EAGER = {"pandas": lambda frame: frame, "polars": pl.from_pandas, "arrow": pa.table}


@pytest.fixture(scope="module")
def polars_reader():
    return pl.scan_parquet


@pytest.fixture(scope="module")
def duckdb_reader():
    with duckdb.connect() as connection:
        yield lambda folder: connection.read_parquet(f"{folder}/*.parquet")


@pytest.fixture(scope="module")
def dask_reader():
    return lambda folder: dd.read_parquet(folder, dtype_backend="numpy_nullable")


@pytest.fixture(scope="module")
def spark_reader(spark):
    return spark.read.parquet


@pytest.fixture(scope="module")
def spark(tmp_path_factory):
    from pyspark.sql import SparkSession

    options = {
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.sql.session.timeZone": "UTC",
        "spark.sql.shuffle.partitions": "2",
        "spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse")),
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        with SparkSession.builder.master("local[2]").config(map=options).getOrCreate() as session:
            yield session


@pytest.fixture(
    scope="module",
    params=["polars", "duckdb", "dask", pytest.param("spark", marks=pytest.mark.spark)],
)
def lazy(request, tmp_path_factory):
    """Write a table as two Parquet files, and open them in one engine."""
    read, numbers = request.getfixturevalue(f"{request.param}_reader"), count()
    root = tmp_path_factory.mktemp(request.param)

    def opened(data, cut=None):
        table, folder = pa.table(data).replace_schema_metadata(), root / str(next(numbers))
        cut = len(table) // 2 if cut is None else cut
        folder.mkdir()
        pq.write_table(table[:cut], folder / "0.parquet")
        pq.write_table(table[cut:], folder / "1.parquet")
        return read(str(folder))

    return opened


@pytest.mark.parametrize("case", CASES)
@QUICK
@given(
    seed=st.integers(0, 999),
    cut=st.integers(1, 299),
    columns=st.sampled_from([["ad", "site"], ["site"], ["ad"], ["shop", "price"]]),
    weighted=st.booleans(),
)
def test_engine_equals_batch(lazy, case, seed, cut, columns, weighted):
    case, data = CASES[case], messy_table(seed)
    keys, X = [name for name in columns if name != "price"], data[case.features(columns)]
    n0 = {"slopes": 3.0} if "price" in columns else "auto"  # leaving one out needs single rows
    expected = case.model(keys, n0=n0).fit(X, data[case.y], data["weight"] if weighted else None)
    frame = lazy(data[case.columns(columns) + ["weight"] * weighted], cut)
    found = case.model(keys, n0=n0).fit(frame, case.y, "weight" if weighted else None)
    assert_same_model(found, expected, X)


@pytest.mark.parametrize("case", SHAPED_CASES)
def test_engine_equals_batch_at_a_given_shape(lazy, case):
    case, data, columns = SHAPED_CASES[case], messy_table(0), ["ad", "price"]
    X = data[case.features(columns)]
    expected = case.model(["ad"], n0={"slopes": 3}).fit(X, data[case.y], data["weight"])
    frame = lazy(data[[*case.columns(columns), "weight"]], 100)
    assert_same_model(
        case.model(["ad"], n0={"slopes": 3}).fit(frame, case.y, "weight"), expected, X
    )


@pytest.mark.parametrize("name", ["binomial", "table", "exposure", "amounts", "sizes", "clumps"])
def test_the_likelihood_keeps_its_constants_in_engines_and_streams(lazy, name):
    case, data = (CASES | SHAPED_CASES)[name], messy_table(1)
    data = data.assign(weight=data["weight"] * 2)[[*case.columns(["ad"]), "weight"]]
    model = case.model(["ad"], weights="relative" if name == "amounts" else "frequency")
    expected = model.fit(data, case.y, "weight").log_likelihood_
    assert model.fit(lazy(data, 100), case.y, "weight").log_likelihood_ == pytest.approx(expected)
    model.fit(data[:100], case.y, "weight").partial_fit(data[100:], case.y, sample_weight="weight")
    assert model.log_likelihood_ == pytest.approx(expected, rel=1e-10)


def test_dask_cluster_of_two_processes(tmp_path, dask_reader):
    data, keys = messy_table(0), ["ad", "site"]
    dd.from_pandas(data, npartitions=4).to_parquet(tmp_path, write_index=False)
    cluster = LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        processes=True,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},  # status routes, on a free port
    )
    with cluster, Client(cluster) as client:
        for case in CASES.values():
            X, frame = data[case.features(keys)], dask_reader(tmp_path)[case.columns(keys)]
            expected = case.model(keys).fit(X, data[case.y])
            assert_same_model(case.model(keys).fit(frame, case.y), expected, X)
        executed = client.run(lambda dask_worker: dask_worker.state.executed_count)
    assert len(executed) == 2
    assert min(executed.values()) > 0


@pytest.mark.parametrize("case", ["binomial", "labels", "exposure", "amounts"])
def test_lazy_batches_and_eager_ones_share_a_stream(lazy, case):
    case, data = CASES[case], messy_table(0)
    frame, X = data[[*case.columns(["ad"]), "weight"]], data[case.features(["ad"])]
    model = case.model(["ad"]).partial_fit(frame[:100], case.y, sample_weight="weight")
    reordered = case.y[::-1] if isinstance(case.y, list) else case.y
    model.partial_fit(lazy(frame[100:].reset_index(drop=True)), reordered, sample_weight="weight")
    assert_same_model(model, case.model(["ad"]).fit(X, data[case.y], data["weight"]), X)


def test_keys_from_dtype_beside_a_numeric_column(lazy):
    data = messy_table(1)[["ad", "price", "amount"]]
    X = data[["ad", "price"]]
    found, expected = (ConjugateGaussian("ml").fit(rows, "amount") for rows in (lazy(data), data))
    assert_same_model(found, expected, X)
    assert_allclose(slopes(found), slopes(expected), rtol=1e-8)


def test_hundreds_of_count_columns():
    counts = pd.DataFrame(np.random.default_rng(0).poisson(1, (20, 300))).add_prefix("word")
    data = counts.assign(ad=list("ab") * 10)
    found = ConjugateMultinomial(5).fit(pl.from_pandas(data).lazy(), list(counts))
    assert_same_model(found, ConjugateMultinomial(5).fit(data[["ad"]], counts), data[["ad"]])
    data.loc[3, "word299"] = -1
    with pytest.raises(ValueError, match="'word299' of y contains a negative value"):
        ConjugateMultinomial(5).fit(pl.from_pandas(data).lazy(), list(counts))


def test_exposure_alone(lazy):
    frame = lazy({"years": [1.0, 3.0], "claims": [2, 8]})
    model = ConjugatePoisson(2, prior_mean=1, exposure="years").fit(frame, "claims")
    assert_allclose(model.predict_rate(pd.DataFrame({"years": [1.0]})), [2])


def test_large_offset_in_y(lazy):
    data = messy_table(2)[["ad", "amount"]]
    X, y = data[["ad"]], data["amount"]
    expected = ConjugateGaussian().fit(X, y)
    found = ConjugateGaussian().fit(lazy(data.assign(amount=y + 1e9)), "amount")
    assert_allclose(found.predict(X) - 1e9, expected.predict(X), atol=1e-5 * y.std(), rtol=0)
    assert found.dispersion_ == pytest.approx(expected.dispersion_, rel=1e-5)
    assert found.n0_ == pytest.approx(expected.n0_, rel=1e-5)


def test_constant_y(lazy):
    data = messy_table(0)[["ad"]].assign(amount=0.1)
    found, expected = (ConjugateGaussian().fit(frame, "amount") for frame in (lazy(data), data))
    assert_same_model(found, expected, data[["ad"]])


@pytest.mark.parametrize(
    "keys",
    [
        pa.array([np.nan, None, 1.5, 1.5]),
        pa.array([2**53, 2**53, 2**53 + 1, 2**53 + 1, None]),
        pa.array([True, True, False, False, None]),
        pa.array([dt.date(2020, 1, day) for day in (1, 1, 2, 2)]),
        pa.array(["a", "a", None, None]).dictionary_encode(),
        pa.array(["", "", None, None]),
        pa.array(
            [Decimal("0.1")] * 2 + [Decimal("0.10000000000000000001")] * 2, pa.decimal128(30, 20)
        ),
    ],
    ids=[
        "nan and null",
        "large ids",
        "booleans",
        "dates",
        "categories",
        "empty string",
        "decimals",
    ],
)
def test_keys_come_back_as_they_were(lazy, keys):
    frame = lazy({"key": keys, "clicked": [True, True, False, False, True][: len(keys)]})
    model = ConjugateBernoulli(1, prior_mean=0.5, categorical_features="all").fit(frame, "clicked")
    found = model.predict_proba(pa.table({"key": keys[:4]}))[:, 1]
    assert_allclose(found, [5 / 6, 5 / 6, 1 / 6, 1 / 6])


@pytest.mark.parametrize(
    "y",
    [
        pa.array([127] * 4, pa.int8()),
        pa.array([2**31 - 1] * 4, pa.int32()),
        pa.array([2**62] * 4),
        pa.array([2**24, 1, 1, 1], pa.float32()),
        pa.array([Decimal("9.5")] * 4),
        pa.array([True, True, True, False]),
    ],
    ids=lambda y: str(y.type),
)
def test_sums_do_not_overflow(lazy, y):
    frame = lazy({"ad": ["a"] * 4, "y": y, "weight": pa.array([100] * 4, pa.int8())})
    model = ConjugatePoisson(0, prior_mean=1).fit(frame, "y", "weight")
    mean = np.mean([float(value) for value in y.to_pylist()])
    assert_allclose(model.predict(pa.table({"ad": ["a"]})), [mean], rtol=1e-12)


@pytest.mark.parametrize(
    "names",
    [
        ["a.b", 'say "hi"', "it's; --", "`x` y"],
        ["c1", "c0", "c3", "c2"],
        ["fault", "count", "rows", "square2"],
        ["select", "^a.*$", "*", "#1"],
    ],
)
def test_column_names_stay_names(lazy, names):
    data = messy_table(0)[["ad", "years", "claims", "weight"]].set_axis(names, axis=1)
    X, model = data[names[:2]], lambda: ConjugatePoisson(exposure=names[1])
    expected = model().fit(X, data[names[2]], data[names[3]])
    assert_same_model(model().fit(lazy(data), *names[2:]), expected, X)


@pytest.mark.parametrize(
    ("case", "column", "values", "message"),
    [
        ("exposure", "claims", [5, -1], r"y \('claims'\) contains a negative value, in 1 row\."),
        ("exposure", "years", [5.0, -1.0], "'years' of X, the exposure, contains a negative"),
        ("exposure", "years", [5.0, 0.0], "'years' of X, the exposure, gives zero exposure"),
        ("exposure", "years", [5, None], "'years' of X, the exposure, contains NaN"),
        ("amounts", "amount", [np.inf, -np.inf], "contains infinity, in 2 rows"),
        ("amounts", "amount", [np.nan, None], r"contains NaN \(a missing value\), in 2 rows"),
        ("amounts", "amount", ["1", "2"], "must be numeric but holds text"),
        ("amounts", "weight", [5.0, -1.0], r"sample_weight \('weight'\) contains a negative"),
        ("amounts", "price", [1.0, np.inf], "'price' of X contains inf"),
        ("amounts", "weight", [0, 0], "zero weight"),
        ("binomial", "misses", [5, -1], "Count column 'misses' of y contains a negative"),
        ("labels", "pet", ["cat", None], "missing label"),
        ("clicks", "clicked", [1.0, np.nan], "contains NaN"),
        ("clicks", "clicked", [1.0, 0.5], "continuous"),
        ("clicks", "weight", [0, 0], "zero for every row"),
    ],
)
def test_bad_values_are_refused_even_if_their_group_hides_them(lazy, case, column, values, message):
    case = CASES[case]
    data = {name: [1, 1] for name in case.columns(["shop", "price", "weight"])} | {column: values}
    model = case.model(["shop"])
    with pytest.raises(ValueError, match=message):
        model.fit(lazy(data), case.y, "weight")
    assert not hasattr(model, "n_features_in_")


ADS = {"ad": list("aabb"), "clicks": [1, 2, 0, 0], "views": [4, 6, 10, 30], "weight": [1, 1, 2, 0]}


@pytest.mark.parametrize("estimator", [ConjugateBernoulli, ConjugateMultinomial])
def test_binomial_counts_of_names(lazy, estimator):
    mean = 0.1 if estimator is ConjugateBernoulli else [0.9, 0.1]
    model = estimator(10, prior_mean=mean, categorical_features="all")
    ads, y = pa.table({"ad": ["a", "b"]}), binomial_counts("clicks", trials="views")
    model.fit(lazy(ADS), y, "weight")
    assert_allclose(model.predict_proba(ads)[:, 1], [4 / 20, 1 / 30])
    model.partial_fit(lazy(ADS), y, sample_weight="weight")
    assert_allclose(model.predict_proba(ads)[:, 1], [7 / 30, 1 / 50])
    model.fit(lazy(pa.table(ADS).select(["clicks", "ad"])), binomial_counts("clicks", 5))
    assert_allclose(model.predict_proba(ads)[:, 1], [4 / 20, 1 / 20])


def test_binomial_counts_of_names_learn_the_eager_prior(lazy):
    data = messy_table(3)
    data["tries"] = data["hits"] + data["misses"]
    expected = ConjugateBernoulli().fit(data[["ad"]], binomial_counts(data["hits"], data["tries"]))
    frame = lazy(data[["tries", "ad", "hits"]])
    found = ConjugateBernoulli().fit(frame, binomial_counts("hits", "tries"))
    assert_same_model(found, expected, data[["ad"]])


def test_bad_binomial_columns(lazy):
    y = binomial_counts("clicks", "views")
    for change, message in [
        ({"views": [4, 1, 10, 30]}, r"successes \('clicks'\) exceed trials \('views'\), in 1 row"),
        ({"views": [4, None, 10, 30]}, r"trials \('views'\) contains NaN"),
        ({"clicks": [1, -1, 0, 0]}, r"successes \('clicks'\) contains a negative"),
    ]:
        with pytest.raises(ValueError, match=message):
            ConjugateBernoulli().fit(lazy(ADS | change), y, "weight")
    with pytest.raises(ValueError, match="a regressor takes one"):
        ConjugatePoisson().fit(lazy(ADS), binomial_counts("clicks", 5))


def test_two_count_columns_are_judged_by_their_rows(lazy):
    model = ConjugateBernoulli(2, prior_mean=0.5)
    for y, message in (["clicks", "views"], "never below"), (["views", "clicks"], "sorted order"):
        with pytest.raises(ValueError, match=f"{message}.*binomial_counts"):
            model.fit(lazy(ADS), y, "weight")
    # Only the sums have the second count above the first everywhere.
    model.fit(lazy({"ad": ["a", "a"], "no": [1, 1], "yes": [0, 6]}), ["no", "yes"])
    assert_allclose(model.predict_proba(pa.table({"ad": ["a"]})), [[0.3, 0.7]])


def test_count_columns_are_sorted(lazy):
    frame = lazy({"ad": ["a", "a"], "yes": [3, 2], "no": [1, 1], "blank": [0, 0]})
    model = ConjugateMultinomial(3, prior_mean=[1 / 3] * 3).fit(frame, ["yes", "no", "blank"])
    assert model.classes_.tolist() == ["blank", "no", "yes"]
    assert_allclose(model.predict_proba(pa.table({"ad": ["a"]})), [[0.1, 0.3, 0.6]])


def test_stray_labels_are_listed_without_the_positions_of_groups(lazy):
    frame = lazy({"ad": list("aabb"), "said": ["yes", "no", "Yes ", "no"]})
    with pytest.raises(ValueError, match="'Yes '") as refusal:
        ConjugateBernoulli().fit(frame, "said")
    assert "row" not in str(refusal.value)


SPELLINGS = "(values ('a', 3), ('a', 3), ('A', 6)) t(k, y)"


def assert_spellings_stay_apart(rows):
    model = ConjugateGaussian(1, prior_mean=0).fit(rows, "y")
    assert_allclose(model.predict(pa.table({"k": ["a", "A"]})), [2, 3])
    labelled = ConjugateBernoulli(categorical_features="all").fit(rows, "k")
    assert labelled.classes_.tolist() == ["A", "a"]


@pytest.mark.parametrize(
    ("default", "key"),
    [("", "k collate nocase"), ("", "k collate nocase.noaccent"), ("nocase", "k")],
)
def test_duckdb_collations(default, key):
    with duckdb.connect() as connection:
        connection.execute(f"set default_collation = '{default}'")
        assert_spellings_stay_apart(connection.sql(f"select {key} as k, y from {SPELLINGS}"))


@pytest.mark.spark
@pytest.mark.parametrize("collation", ["UTF8_LCASE", "UNICODE_CI"])
def test_spark_collations(spark, collation):
    pytest.importorskip("pyspark", minversion="4")
    assert_spellings_stay_apart(spark.sql(f"select k collate {collation} k, y from {SPELLINGS}"))


@pytest.mark.spark
@pytest.mark.parametrize("zone", ["UTC", "Etc/UTC", "+00:00", "America/New_York", "+05:30"])
@pytest.mark.parametrize("kind", ["timestamp", "timestamp_ntz", "date"])
def test_spark_timestamps_match_their_collected_rows_or_are_refused(spark, zone, kind):
    spark.conf.set("spark.sql.session.timeZone", zone)
    rows = spark.sql(
        f"select cast(timestamp(k) as {kind}) k, y from "
        "(values ('2020-03-01', 3), ('2020-03-01', 3), ('2020-07-01', 6)) t(k, y)"
    )
    model = ConjugateGaussian(1, prior_mean=0, categorical_features="all")
    try:
        if kind == "timestamp" and zone in ("America/New_York", "+05:30"):
            with pytest.raises(ValueError, match=r"'k' of X holds timestamps.*timestamp_ntz"):
                model.fit(rows, "y")
        else:
            assert_allclose(model.fit(rows, "y").predict(rows.toPandas()[["k"]]), [2, 2, 3])
    finally:
        spark.conf.set("spark.sql.session.timeZone", "UTC")


def test_a_result_past_the_limit_is_refused(lazy, monkeypatch):
    monkeypatch.setattr(engines, "MAX_CELLS", 400)
    frame = lazy({"row": np.arange(101), "clicked": np.arange(101) % 2})
    with pytest.raises(ValueError, match="more than 100 distinct rows"):
        ConjugateBernoulli().fit(frame, "clicked")


def test_misuse_of_a_lazy_frame(lazy):
    data = pa.table({"ad": ["a", "b"], "hits": [1, 0], "misses": [0, 1]})
    frame = lazy(data)
    for arguments in ([1, 0],), ("hits", [1, 2]):
        with pytest.raises(TypeError, match="column name"):
            ConjugateBernoulli().fit(frame, *arguments)
    with pytest.raises(ValueError, match="names the column 'clicks'"):
        ConjugateBernoulli().fit(frame, "clicks")
    with pytest.raises(ValueError, match="a regressor takes one"):
        ConjugatePoisson().fit(frame, ["hits", "misses"])
    with pytest.raises(ValueError, match="0 sample"):
        ConjugateBernoulli().fit(lazy(data[:0]), "hits")
    with pytest.raises(TypeError, match="Collect it first"):
        ConjugateBernoulli().fit(frame, "hits").score(frame, "hits")


@pytest.mark.parametrize("library", EAGER)
@pytest.mark.parametrize("case", CASES)
def test_named_columns_of_an_eager_frame(case, library):
    case, data = CASES[case], messy_table(5)
    data["price"] += np.linspace(0, 1, len(data))
    X, y, weight = data[case.features(["ad", "price"])], data[case.y], data["weight"]
    frame = EAGER[library](data[["weight", *case.columns(["ad", "price"])]])
    expected = case.model("from_dtype").fit(X, y, weight)
    found = case.model("from_dtype").fit(frame, case.y, "weight")
    assert_same_model(found, expected, X)
    assert found.score(frame, case.y, "weight") == pytest.approx(expected.score(X, y, weight))


@pytest.mark.parametrize("library", EAGER)
def test_eager_names_are_not_patterns(library):
    frame = EAGER[library](pd.DataFrame({"^.*$": list("aabb"), "*": [1, 1, 0, 0]}))
    model = ConjugateBernoulli(1, prior_mean=0.5).fit(frame, "*")
    assert model.score(frame, "*") == pytest.approx(np.log(5 / 6))


def test_only_the_weight_is_named():
    frame = pd.DataFrame({"ad": ["a", "b"], "weight": [2, 2]})
    model = ConjugateBernoulli(1, prior_mean=0.5).fit(frame, [1, 0], "weight")
    assert_allclose(model.predict_proba(frame[["ad"]])[:, 1], [5 / 6, 1 / 6])


def test_labels_that_are_also_column_names():
    X = pd.DataFrame({"cat": [3, 0, 2], "dog": [0, 2, 1], "fish": [1, 0, 0], "the": [1, 1, 2]})
    model = ConjugateMultinomial().fit(X, ["cat", "dog", "cat"])
    assert model.n_features_in_ == 4
    assert model.score(X[:2], ["cat", "dog"]) == model.score(X[:2], np.array(["cat", "dog"]))
    with pytest.raises(ValueError, match="could be a label for each row"):
        ConjugateMultinomial().fit(X[:2], ["cat", "dog"])


def test_a_batch_with_as_many_rows_as_count_columns():
    frame = pd.DataFrame({"ad": list("abcab"), "lost": [0, 1, 1, 0, 1], "won": [1, 0, 1, 1, 0]})
    model = ConjugateBernoulli(1, prior_mean=0.5, categorical_features="all")
    model.partial_fit(frame[:3], ["lost", "won"]).partial_fit(frame[3:], ["lost", "won"])
    assert_allclose(model.predict_proba(frame[["ad"]][:2])[:, 1], [5 / 6, 1 / 6])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("clicks",), "y names the column 'clicks'"),
        ((["hits", "mises"],), "y names the column 'mises'"),
        (("hits", "w"), "sample_weight names the column 'w'"),
        (("hits", "hits"), "each column once"),
        ((["hits", "hits"],), "each column once"),
        ((["hits", "misses"], "ad"), "no column left"),
    ],
)
def test_bad_names(arguments, message):
    with pytest.raises(ValueError, match=message):
        ConjugateBernoulli().fit(messy_table(0)[["ad", "hits", "misses"]], *arguments)


def test_an_array_has_no_names():
    with pytest.raises(ValueError, match="only if X is a data frame"):
        ConjugateBernoulli().fit(np.eye(2), "clicked")
