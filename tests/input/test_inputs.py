"""Numbers, targets and settings as users hold them: the clean answer, or a clear refusal."""

import subprocess
import sys
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from containers import (
    CLASSIFIERS,
    COLUMNS,
    ESTIMATORS,
    REGRESSORS,
    beside,
    each_estimator,
    means,
    objects,
    with_even_prior,
)
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency

from sklearn_bayesreg import (
    ConjugateBernoulli,
    ConjugateGaussian,
    ConjugateMultinomial,
    ConjugatePoisson,
    ConjugateRegularizer,
    binomial_counts,
)

pytestmark = pytest.mark.filterwarnings("error", "ignore:X (has|does not have valid) feature names")

KEYS, Y, RIGHT = [["a"], ["a"], ["b"], ["b"]], [1, 1, 0, 0], np.array([5, 5, 1, 1]) / 6
FRAMES = [pd.DataFrame, pl.DataFrame, pa.table]

rng = np.random.default_rng(0)
DATA = pd.DataFrame(
    {
        "shop": rng.choice(list("abcd"), 40),
        "day": rng.choice(list("xyz"), 40),
        "price": rng.integers(-8, 9, 40) / 4,
    }
)
LABELS = rng.binomial(1, np.where(DATA["shop"] < "c", 0.3, 0.6) + DATA["price"] / 8)
NUMBERS = rng.integers(4, size=(40, 5)) * rng.integers(2, size=(40, 5))

each_model = pytest.mark.parametrize(
    "X",
    [DATA[["shop"]], DATA[["shop", "day"]], DATA],
    ids=["closed form", "two keys", "keys and slopes"],
)


def assert_refused(model, X, y, message, method="fit", error=ValueError, **arguments):
    """The call raises, and leaves every attribute of the model as the object it was."""
    before = dict(vars(model))
    with pytest.raises(error, match=message):
        getattr(model, method)(X, y, **arguments)
    assert vars(model).keys() == before.keys()
    assert all(vars(model)[name] is value for name, value in before.items())


def numeric_tables():
    frame = pd.DataFrame(NUMBERS, columns=list("abcde"))
    entries = sparse.coo_array(NUMBERS)
    rows = sparse.csr_array(NUMBERS)
    halves = (rows.data.repeat(2) / 2, rows.indices.repeat(2), rows.indptr * 2)
    mixed = ["Int8", "Float32", "uint64[pyarrow]", "Sparse[int]", object]
    polars_mixed = [pl.Int128, pl.Float32, pl.UInt64, pl.Int8, pl.Int64]
    return {
        "list": NUMBERS.tolist(),
        "tuples": tuple(map(tuple, NUMBERS)),
        **{dtype: NUMBERS.astype(dtype) for dtype in ["u1", ">i4", "f2", "f4", "g", "O"]},
        "Fortran order": np.asfortranarray(NUMBERS, dtype=float),
        "strided": NUMBERS.astype(float).repeat(2, axis=1)[:, ::2],
        "masked": np.ma.array(NUMBERS, mask=False),
        "matrix": sparse.csr_matrix(NUMBERS).todense(),
        **{layout: entries.asformat(layout) for layout in ["csr", "csc", "coo", "lil", "bsr"]},
        "repeated entries": sparse.csr_array(halves, shape=NUMBERS.shape),
        **{
            f"pandas {dtype}": frame.astype(dtype)
            for dtype in ["Int64", "double[pyarrow]", "Sparse[int]", "Sparse[float]", "object"]
        },
        "pandas mixed": frame.astype(dict(zip(frame, mixed, strict=True))),
        "pandas decimal": frame.map(Decimal).astype(pd.ArrowDtype(pa.decimal128(5, 2))),
        "pandas unnamed": pd.DataFrame(NUMBERS, columns=[4, 3, 2, 1, 0]),
        "polars": pl.from_pandas(frame),
        "polars mixed": pl.from_pandas(frame).cast(dict(zip(frame, polars_mixed, strict=True))),
        "polars signs": pl.from_pandas(frame).cast({"a": pl.UInt64}),
        "polars decimal": pl.from_pandas(frame).cast(pl.Decimal(5, 2)),
        "pyarrow": pa.concat_tables([pa.table(frame[:7]), pa.table(frame[7:])]),
        "pyarrow decimal": pa.table(frame.map(Decimal)),
        "pyarrow batch": pa.RecordBatch.from_pandas(frame),
    }


@each_estimator
@pytest.mark.parametrize("keys", ["from_dtype", [0], [0, 1, 2]], ids=str)
def test_numbers_in_any_container(estimator, keys):
    model = estimator(n0=2, categorical_features=keys).fit(NUMBERS, LABELS)
    expected = means(model, NUMBERS)
    for name, X in numeric_tables().items():
        assert_allclose(means(model, X), expected, atol=1e-12, err_msg=name)
        assert_allclose(
            means(clone(model).fit(X, LABELS), NUMBERS), expected, 0, 1e-5, err_msg=name
        )


@pytest.mark.parametrize("library", COLUMNS)
def test_integers_beyond_float_precision_are_still_numbers(library):
    X = beside(COLUMNS[library]([2**60 + 1, 2**61 + 1, 2**62 + 1]))
    model = ConjugateGaussian(n0=0, categorical_features=[]).fit(X, [1, 2, 4])
    assert_allclose(model.coef_, 2.0**-60, rtol=1e-6)


@each_estimator
@pytest.mark.parametrize("library", COLUMNS)
def test_targets_and_weights_in_any_container(estimator, library):
    make = COLUMNS[library]
    for y in Y, [True, True, False, False], [1.0, 1.0, 0.0, 0.0], list(map(Decimal, Y)):
        model = with_even_prior(estimator).fit(KEYS, make(y), make([2, 0, 0.5, 1.5]))
        assert_allclose(means(model, KEYS), RIGHT)
    assert model.score(KEYS, make(Y)) == model.score(KEYS, Y)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
@pytest.mark.parametrize("labels", [("no", "yes"), (2**53, 2**53 + 1), (False, True)], ids=str)
def test_labels_come_back_sorted_and_unchanged(estimator, labels):
    y = [labels[at] for at in Y]
    for make in *COLUMNS.values(), np.array, pd.array, pd.Categorical, pd.Index:
        model = with_even_prior(estimator).fit(KEYS, make(y))
        assert repr(model.classes_.tolist()) == repr(list(labels))
        assert model.predict(KEYS).tolist() == y


@each_estimator
@each_model
def test_rows_are_matched_by_position(estimator, X):
    weight, index = np.arange(40) % 3, np.arange(40)
    expected = means(estimator(n0=1).fit(X, LABELS, weight), X)
    X = X.set_axis(index // 2)
    model = estimator(n0=1).fit(X, pd.Series(LABELS, index[::-1]), pd.Series(weight, index + 5))
    assert_array_equal(means(model, X), expected)


@each_estimator
@pytest.mark.parametrize("frame", FRAMES)
def test_a_one_column_y_is_not_a_count_table(estimator, frame):
    with pytest.warns(UserWarning, match="column-vector"):
        assert_allclose(means(with_even_prior(estimator).fit(KEYS, frame({"y": Y})), KEYS), RIGHT)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
@each_model
def test_count_tables_equal_their_trials(estimator, X):
    counts = NUMBERS[:, :2]
    rows, labels = np.divmod(np.arange(80).repeat(counts.ravel()), 2)
    model = estimator(n0=2, dispersion=1)
    expected = means(model.fit(X.iloc[rows], labels), X)
    columns = {"lost": counts[:, 0], "won": counts[:, 1]}
    tables = [
        counts.astype(np.float32),
        counts.astype(float).tolist(),
        binomial_counts(pl.Series(counts[:, 1]), pd.Series(counts.sum(axis=1), dtype="Int64")),
        pd.DataFrame(columns, index=np.arange(40)[::-1]).astype("UInt8"),
        *(frame(columns) for frame in FRAMES),
    ]
    for table in tables:
        assert_allclose(means(model.fit(X, table), X), expected, atol=1e-6)
    assert model.classes_.tolist() == ["lost", "won"]
    assert model.score(X, pd.DataFrame(columns)[["won", "lost"]]) == model.score(X, tables[0])


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_bad_count_tables(estimator):
    model = estimator().fit(KEYS, Y)
    for value, cause in (-1.0, "negative"), (None, "NaN"), (np.inf, "infinity"):
        for frame in FRAMES:
            table = frame({"miss": [1, 2, 3, 4], "hit": [1.0, 1.0, value, 1.0]})
            assert_refused(model, KEYS, table, f"column 'hit' of y contains.*{cause}.*row 2")
    for table, message in [
        (np.ones((4, 2), dtype=int), "multi-output labels"),
        (np.ones((3, 2)), "inconsistent numbers"),
        (np.zeros((4, 2)), "Nothing to fit"),
        (np.ma.array(np.ones((4, 2)), mask=np.eye(4, 2)), "column 0 of y contains NaN"),
        (sparse.csr_array(np.ones((4, 2))), "sparse"),
        (pd.DataFrame({"hit": Y, "name": list("abcd")}), "'name' of y must be numeric"),
        (pd.DataFrame(np.ones((4, 2)), columns=["n", "n"]), "duplicate names"),
    ]:
        assert_refused(model, KEYS, table, message)


@pytest.mark.parametrize(
    ("successes", "trials", "message"),
    [
        ([1, 5], np.array([4, 4], dtype=np.uint8), "successes exceed trials, first at row 1"),
        ([-1, 1], 4, "successes contains a negative"),
        ([1, 1], [4, None], "trials contains NaN"),
        ([1, 1], [4], "inconsistent numbers"),
        (["1", "1"], 4, "successes must be numeric"),
    ],
)
def test_bad_binomial_counts(successes, trials, message):
    with pytest.raises(ValueError, match=message):
        binomial_counts(successes, trials)


@each_model
def test_y_far_from_zero(X):
    y = LABELS + DATA["price"].to_numpy() ** 2 + (DATA["shop"] == "a")
    near, far = ConjugateGaussian().fit(X, y), ConjugateGaussian().fit(X, y + 1e9)
    assert_allclose(far.predict(X) - 1e9, near.predict(X), atol=1e-5)
    assert far.dispersion_ == pytest.approx(near.dispersion_, rel=1e-5)


@each_model
def test_placeholders_in_rows_of_no_weight_have_no_effect(X):
    padded = pd.concat([X] * 3)
    y, weight = np.concatenate([np.full(80, 1e18), LABELS]), np.arange(120) >= 80
    model = ConjugateGaussian(n0=1).fit(padded, y, weight)
    assert_allclose(model.predict(X), clone(model).fit(X, LABELS).predict(X), atol=1e-9)


@each_estimator
def test_ten_million_float32_rows(estimator):
    X = np.tile(np.array([[0], [1]], dtype=np.float32), (5_000_000, 1))
    y = np.tile(np.array([1, 0, 1, 0, 0, 1], dtype=np.float32), 1_666_667)[: len(X)]
    y = y * np.float32(0.1) if estimator in REGRESSORS else y
    model = estimator(n0=0, categorical_features="all").fit(X, y)
    assert_allclose(means(model, X[:2]), y.reshape(-1, 2).mean(axis=0, dtype=float), rtol=1e-9)


@each_estimator
@pytest.mark.parametrize("columns", [["price"], list(DATA)], ids=["slopes", "keys and slopes"])
def test_units_of_a_feature_do_not_matter(estimator, columns):
    X = DATA[columns]
    expected = means(estimator().fit(X, LABELS), X)
    for scale, offset in (1, 1e9), (1e7, 0), (-1e-7, 0):
        moved = X.assign(price=X["price"] * scale + offset)
        assert_allclose(means(estimator().fit(moved, LABELS), moved), expected, atol=1e-5)


@each_estimator
def test_a_sparse_feature_far_from_zero(estimator):
    X = NUMBERS + np.array([1e9, 0, 0, 0, 0])
    expected = means(estimator(n0=2).fit(NUMBERS, LABELS), NUMBERS)
    model = estimator(n0=2).fit(sparse.csr_array(X), LABELS)
    assert_allclose(means(model, sparse.csr_array(X)), expected, atol=1e-5)


@each_estimator
@each_model
@pytest.mark.parametrize("value", [0, 1])
def test_constant_y(estimator, X, value):
    model = estimator().fit(X, np.full(40, value))
    assert np.isfinite(model.score(X, np.full(40, value)))
    assert_allclose(model.predict(X), value, atol=0.05)
    if estimator is ConjugateBernoulli:
        assert model.predict_proba(X).min() > 0
    if estimator is ConjugatePoisson:
        assert model.predict(X).min() > 0


@each_estimator
@each_model
def test_constant_features_change_nothing(estimator, X):
    padded = X.assign(zero=0.0, large=1e9)
    expected = means(estimator(n0=1).fit(X, LABELS), X)
    model = estimator(n0=1).fit(padded, LABELS)
    assert_allclose(means(model, padded.assign(zero=5.0)), expected, atol=1e-6)


@each_model
def test_zero_exposure_with_a_zero_count_is_as_good_as_absent(X):
    X = X.assign(years=np.where(LABELS, 2.0, np.arange(40) % 2))
    kept = X["years"] > 0
    model = ConjugatePoisson(exposure="years").fit(X, LABELS)
    assert_allclose(model.predict(X), clone(model).fit(X[kept], LABELS[kept]).predict(X))
    assert not model.predict(X)[~kept].any()
    assert np.isfinite(model.score(X, LABELS))


@each_estimator
@each_model
@pytest.mark.parametrize("n0", [1e308, np.inf])
def test_overwhelming_n0_gives_the_prior(estimator, X, n0):
    model = with_even_prior(estimator, n0).fit(X, LABELS)
    assert_allclose(means(model, X), 0.5)
    assert np.isfinite(model.score(X, LABELS))


@each_estimator
@pytest.mark.parametrize("terms", [[0], [0, 1]], ids=["closed form", "two keys"])
def test_zero_n0_gives_the_raw_means(estimator, terms):
    X = DATA[["shop"]].assign(copy=DATA["shop"]).iloc[:, terms]
    raw = pd.Series(LABELS).groupby(DATA["shop"]).transform("mean")
    assert_allclose(means(with_even_prior(estimator, 0).fit(X, LABELS), X), raw, atol=1e-5)


BAD_NUMBERS = [(None, "NaN"), (np.nan, "NaN"), (-np.inf, "infinity"), (1e300, "too large")]


def holding(value):
    """Columns of every library whose third value is this one."""
    for name, make in COLUMNS.items():
        if value == value or "category" not in name:
            yield make([1.0, 1.0, value, 0.0])


@each_estimator
@pytest.mark.parametrize(("value", "cause"), [bad for bad in BAD_NUMBERS if bad[1] != "NaN"])
def test_bad_numbers_in_x(estimator, value, cause):
    model = estimator(n0=1, categorical_features=[1]).fit(beside(Y, shop=list("aabb")), Y)
    message = f"Column ('key'|0) of X contains.*{cause}.*row 2"
    for column in holding(value):
        for method in "fit", "score":
            assert_refused(model, beside(column, shop=list("aabb")), Y, message, method)
    X = np.ones((4, 5))
    X[2, 3] = value
    for table in X, sparse.csc_array(X), pd.DataFrame(X).astype(pd.SparseDtype(float, 0)):
        assert_refused(model, table, Y, f"Column 3 of X contains.*{cause}.*row 2")


@each_estimator
@pytest.mark.parametrize(("value", "cause"), BAD_NUMBERS)
def test_bad_numbers_in_y_and_weights(estimator, value, cause):
    model = estimator().fit(KEYS, Y)
    for column in holding(value):
        assert_refused(model, KEYS, column, f"y contains.*{cause}")
        assert_refused(model, KEYS, Y, f"sample_weight contains.*{cause}", sample_weight=column)


@each_estimator
def test_text_in_a_numeric_column(estimator):
    model = estimator(n0=1, categorical_features=[]).fit(beside(Y), Y)
    for make in COLUMNS.values():
        message = "Column ('key'|0) of X must be numeric.*categorical_features"
        assert_refused(model, beside(make(["1", "2", "3", "4"])), Y, message)
    assert_refused(model, [[10**400]] * 4, Y, "Column 0 of X holds a number too large")
    assert_refused(model, np.ones((4, 1), dtype=complex), Y, "Complex data")


@each_estimator
@pytest.mark.parametrize("values", [["n/a", 1.5, 2.0, 3.0], [1.5, 2, 3, "n/a"]])
def test_stray_text_does_not_turn_measurements_into_keys(estimator, values):
    for make in list, objects, pd.Series:
        assert_refused(estimator(), beside(make(values)), Y, "numeric but holds text: 'n/a'")


@each_estimator
def test_bad_shapes_and_weights(estimator):
    model = estimator().fit(KEYS, Y)
    for X, y, weight, message in [
        (list("aabb"), Y, None, "Reshape your data"),
        (pl.Series(list("aabb")), Y, None, "Reshape your data"),
        ([["a", 1], ["a"], ["b", 1], ["b", 1]], Y, None, "rows of X differ in length"),
        (DATA[:0], [], None, "0 sample"),
        (DATA[["shop", "shop"]], LABELS, None, "(duplicate|unique) column names"),
        (KEYS, Y[:3], None, "y has 3, X has 4"),
        (KEYS, None, None, "requires y"),
        (KEYS, Y, [1, 1], "sample_weight has 2"),
        (KEYS, Y, [1, 1, -1, 1], "sample_weight contains a negative"),
        (KEYS, Y, [0] * 4, "zero for every row"),
    ]:
        assert_refused(model, X, y, message, sample_weight=weight)


@pytest.mark.parametrize("estimator", CLASSIFIERS)
def test_bad_labels(estimator):
    model = estimator().fit(KEYS, Y)
    for make in COLUMNS.values():
        assert_refused(model, KEYS, make(["u", None, "v", "v"]), "missing label")
        assert_refused(model, KEYS, make([0.5, 0.5, 1.0, 1.0]), "continuous")
    assert_refused(model, KEYS, [1, 1, "0", "0"], "mixes strings")
    assert_refused(model, KEYS, np.array([0, 0, "NaT", "NaT"], dtype="M8[D]"), "missing label")
    assert_refused(model, KEYS, [2, 2, 2, 2], r"y has \[2\]", "score")
    if estimator is ConjugateBernoulli:  # a multinomial scores a class that its fold missed
        assert_refused(model, KEYS, [0, 1, 1, 2], r"y has \[2\]", "score")


@each_model
def test_bad_counts_and_exposure(X):
    X = X.assign(years=1.0)
    model, y = ConjugatePoisson(n0=1, exposure="years").fit(X, LABELS), pd.Series(LABELS, name="n")
    for frame in pd.DataFrame, pl.from_pandas, pa.table:
        for method in "fit", "score":
            assert_refused(model, frame(X), -y, r"y \('n'\) contains a negative", method)
            for years, cause in (
                (-1, "negative"),
                (0, "zero exposure"),
                (np.nan, "NaN"),
                ("1", "text"),
            ):
                assert_refused(model, frame(X.assign(years=years)), y, f"'years'.*{cause}", method)


@each_estimator
@pytest.mark.parametrize("columns", [[0], [0, 1]], ids=["closed form", "two keys"])
def test_a_bad_batch_loses_nothing(estimator, columns):
    X = DATA.iloc[:, columns]
    model = estimator(categorical_features="all").partial_fit(X, LABELS)
    undeclared = np.full(40, 2 if estimator in CLASSIFIERS else np.nan)
    assert_refused(model, X, undeclared, "^y ", "partial_fit")
    assert_allclose(means(model, X), means(clone(model).fit(X, LABELS), X))


@each_estimator
@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"categorical_features": "shop"}, "must be 'from_dtype', 'all' or a list"),
        ({"categorical_features": None}, "must be 'from_dtype', 'all' or a list"),
        ({"categorical_features": ["town"]}, "names the column 'town'"),
        ({"categorical_features": [3]}, "position 3, but X has 3"),
        ({"categorical_features": [0.0]}, "names or positions"),
        ({"categorical_features": [True, False]}, "names or positions"),
        ({"categorical_features": ["shop", 0]}, "repeated key"),
        ({"categorical_features": [("shop", "day"), ("day", "shop")]}, "repeated key"),
        ({"n0": {"price": 1}}, "n0 names"),
        ({"n0": -1}, "n0"),
        ({"n0": np.nan}, "n0"),
        ({"prior_mean": np.nan}, "prior_mean"),
        ({"dispersion": 0}, "dispersion"),
    ],
    ids=str,
)
def test_parameters_that_cannot_apply(estimator, parameters, message):
    assert_refused(estimator(**parameters), DATA, LABELS, message)


def test_parameters_that_cannot_apply_to_one_family():
    for model, message in [
        (ConjugatePoisson(exposure="years"), "exposure names the column 'years'"),
        (ConjugatePoisson(exposure="price", categorical_features=[0, 1, 2]), "both the exposure"),
        (ConjugatePoisson(exposure=np.ones(40)), "names or positions"),
        (ConjugateBernoulli(dispersion=2), "y holds labels"),
        (ConjugateMultinomial(prior_mean=[0.2, 0.3, 0.5]), "2 shares"),
    ]:
        assert_refused(model, DATA, LABELS, message)
    prior = ConjugateRegularizer(n0=2)
    assert_refused(ConjugateGaussian(n0=1), DATA, LABELS, "set both", regularizer=prior)


@pytest.mark.parametrize(
    "keys",
    [["shop", "day"], [0, -2], np.array([True, True, False]), DATA.columns[:2], np.arange(2)],
    ids=str,
)
def test_ways_to_name_the_keys(keys):
    model = ConjugateGaussian(n0=1, categorical_features=keys).fit(DATA, LABELS)
    assert list(model.n0_) == ["shop", "day", "slopes"]


@each_estimator
@pytest.mark.parametrize("frame", FRAMES)
def test_feature_names_are_checked(estimator, frame):
    model = estimator(n0=1).fit(frame(DATA.to_dict("list")), LABELS)
    assert model.feature_names_in_.tolist() == list(DATA)
    for wrong in DATA[["day", "shop", "price"]], DATA.rename(columns={"day": "x"}), DATA[["shop"]]:
        for other in FRAMES:
            assert_refused(model, other(wrong.to_dict("list")), LABELS, "feature names", "score")
    with pytest.warns(UserWarning, match="does not have valid feature names"):
        assert_array_equal(means(model, DATA.to_numpy()), means(model, DATA))
    assert not hasattr(model.fit(DATA.to_numpy(), LABELS), "feature_names_in_")


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_scikit_learn_feature_name_check(estimator):
    check_dataframe_column_names_consistency(estimator.__name__, estimator())


@each_estimator
@pytest.mark.parametrize("keys", ["all", [0], []], ids=str)
@pytest.mark.parametrize("dtype", [np.int64, float])
def test_the_model_and_the_callers_arrays_stay_apart(estimator, keys, dtype):
    originals = np.asfortranarray(NUMBERS, dtype), LABELS.astype(dtype), np.arange(40.0) % 3 + 1
    arrays = [array.copy(order="K") for array in originals]
    model = estimator(n0=1, categorical_features=keys).fit(*arrays)
    for array, original in zip(arrays, originals, strict=True):
        assert_array_equal(array, original)
        array[:] = 0
    untouched = clone(model).fit(*originals)
    assert_allclose(model.predict_interval(NUMBERS), untouched.predict_interval(NUMBERS))
    assert model.score(NUMBERS) == pytest.approx(untouched.score(NUMBERS))


def test_no_frame_library_is_needed():
    script = """
import sys

class Absent:
    def find_spec(self, name, path=None, target=None):
        if name in {"pandas", "polars", "pyarrow", "duckdb", "dask", "matplotlib"}:
            raise ModuleNotFoundError(name, name=name)

sys.meta_path.insert(0, Absent())
import sklearn_bayesreg as sb

X, y = [["a", 1.0], ["a", 2.0], [None, 1.0], [None, 2.0]], [1, 1, 0, 0]
for name in "Bernoulli", "Multinomial", "Poisson", "Gaussian":
    predicted = getattr(sb, "Conjugate" + name)().fit(X, y).predict(X)
    assert predicted[0] > predicted[2]
print(sb.ConjugateEncoder(n0=2, prior_mean=0.5).fit(X, y).transform([[float("nan"), 3]]))
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout.strip() == "[[0.25 0.5 ]]", result.stderr


@pytest.mark.parametrize("estimator", [ConjugatePoisson, ConjugateGaussian])
def test_many_rows_of_small_integers_are_summed_as_pandas_sums_them(estimator):
    rng = np.random.default_rng(0)
    keys, y = rng.integers(50, size=300_000), rng.integers(200, size=300_000, dtype=np.uint8)
    model = estimator(n0=0, categorical_features="all").fit(keys[:, None], y)
    groups = pd.Series(y, dtype=float).groupby(keys)
    assert_allclose(model.summary()["estimate"], groups.mean())
    size, mean, degrees = groups.size(), groups.mean(), groups.size() - 1
    expected = np.average(groups.var(), weights=degrees)
    if estimator is ConjugatePoisson:  # counts divide by Bühlmann and Straub's credibility means
        excess = size @ (mean - y.mean()) ** 2 - 49 * expected
        between = max(excess, 0) / (len(y) - size @ size / len(y))
        shrunk = y.mean() + (mean - y.mean()) * between / (between + expected / size)
        expected = (degrees @ (groups.var() / shrunk)) / (degrees @ (mean / shrunk))
    assert_allclose(model.dispersion_, expected, 1e-7)
