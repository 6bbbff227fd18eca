"""Equal keys match, and unequal keys do not, whichever library or dtype holds them."""

import datetime as dt
import pickle
import tracemalloc
from decimal import Decimal
from itertools import cycle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from containers import COLUMNS, ESTIMATORS, beside, each_estimator, means, objects, with_even_prior
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse

from sklearn_bayesreg import ConjugateBernoulli, ConjugateGaussian

pytestmark = [
    pytest.mark.filterwarnings("error", "ignore:X (has|does not have valid) feature names"),
]

Y, PRICE = [1, 1, 0, 0], [0.5, 1.5, 0.25, 2.0]
RIGHT = np.array([5, 5, 1, 1]) / 6
DAY = dt.datetime(2020, 3, 1)

#: Two keys for training, and one that is unseen.
TRIPLES = {
    "strings": ("a", "b", "c"),
    "strings that look alike": ("1", "01", "1.0"),
    "strings that look missing": ("nan", None, "None"),
    "empty strings": ("", None, " "),
    "integers": (-1, 0, 1),
    "large IDs": (2**53, 2**53 + 1, 2**53 + 2),
    "large IDs with missing": (2**53 + 1, None, 2**53),
    "extreme IDs": (-(2**63), 2**63 - 1, 2**63 - 2),
    "unsigned IDs": (2**64 - 1, 2**64 - 2, 2**63),
    "fractions": (0.1, None, 0.2),
    "infinities": (np.inf, -np.inf, 1.0),
    "booleans": (True, None, False),
    "bytes": (b"a", None, b"b"),
    "decimals": (Decimal("1.5"), Decimal("2.0"), Decimal("2.5")),
    "dates": (DAY.date(), None, dt.date(2020, 3, 2)),
    "times": (DAY, DAY + dt.timedelta(microseconds=1), None),
    "durations": (dt.timedelta(1), None, dt.timedelta(2)),
}


def twice(first, second):
    return [first, first, second, second]


def fit(estimator, X):
    return with_even_prior(estimator, categorical_features=[0]).fit(X, Y)


@pytest.mark.parametrize("triple", TRIPLES)
@pytest.mark.parametrize("trained_on", COLUMNS)
def test_fit_on_one_library_and_predict_on_any(trained_on, triple):
    first, second, unseen = TRIPLES[triple]
    X = beside(COLUMNS[trained_on](twice(first, second)))
    models = [fit(estimator, X) for estimator in ESTIMATORS]
    for model in models:
        assert_allclose(means(model, X), RIGHT)
    for model, (name, make) in zip(cycle(models), COLUMNS.items()):
        new = beside(make([second, unseen, first]))
        assert_allclose(means(model, new), [1 / 6, 0.5, 5 / 6], err_msg=name)


@each_estimator
@pytest.mark.parametrize("triple", ["strings", "large IDs", "large IDs with missing", "dates"])
def test_several_terms_read_keys_alike(estimator, triple):
    first, second, unseen = TRIPLES[triple]
    others = {"shop": ["u", "v", "u", None], "price": PRICE}
    model = with_even_prior(estimator, categorical_features=[0, (0, 1)])
    clean = {"shop": ["u", "v", "u", "w"], "price": PRICE}
    expected = means(model.fit(beside(twice("a", "b"), **clean), Y), beside([*"bacb"], **clean))
    makers = list(COLUMNS.values())
    for make, make_new in zip(makers, makers[5:] + makers[:5], strict=True):
        model.fit(beside(make(twice(first, second)), **others), Y)
        new = beside(make_new([second, first, unseen, second]), **others)
        assert_allclose(means(model, new), expected, rtol=1e-7)


MISSING = {
    "None": objects([None]),
    "NaN": np.array([np.nan]),
    "float32 NaN": np.array([np.nan], dtype=np.float32),
    "Decimal NaN": objects([Decimal("NaN")]),
    "pd.NA": objects([pd.NA]),
    "pd.NaT": objects([pd.NaT]),
    "NumPy NaT": np.array(["NaT"], dtype="M8[ns]"),
    "masked": np.ma.masked_all(1, dtype=int),
    **{
        f"pandas {dtype}": pd.Series([None], dtype=dtype)
        for dtype in ["string", "Int64", "Float32", "boolean", "category", "M8[ns]", "period[D]"]
    },
    "polars NaN": pl.Series([np.nan]),
    **{
        f"polars {dtype}": pl.Series([None], dtype=dtype)
        for dtype in [pl.Null, pl.String, pl.Int8, pl.Boolean, pl.Date, pl.Categorical]
    },
    "pyarrow null": pa.chunked_array([pa.nulls(1)]),
    "pyarrow null entry": pa.chunked_array([pa.array([None], "str").dictionary_encode("encode")]),
}


@each_estimator
@pytest.mark.parametrize("other", ["a", 7, DAY], ids=str)
def test_every_spelling_of_missing_is_one_key(estimator, other):
    for spellings in [None, np.nan], [pd.NA, pd.NaT], [float("nan"), np.datetime64("NaT", "s")]:
        model = fit(estimator, objects([other, other, *spellings])[:, None])
        for name, column in MISSING.items():
            assert_allclose(means(model, beside(column)), 1 / 6, err_msg=name)


@pytest.mark.parametrize("spelling", MISSING)
def test_training_on_only_missing_keys(spelling):
    model = with_even_prior(ConjugateBernoulli, categorical_features="all")
    model.fit(beside(MISSING[spelling]), [1])
    assert_allclose(means(model, [[None], ["a"], [1]]), [0.75, 0.5, 0.5])


NANOSECONDS = np.array(twice(10**18, 10**18 + 1), dtype="M8[ns]")
DAYS = np.array(twice("2020-03-01", "2020-03-02"), dtype="M8[D]")
TENTHS = np.array(twice(0.1, 0.2), dtype=np.float32)
INSTANTS = pd.Series(DAYS).dt.tz_localize("UTC")

#: Within a list, every column holds the same two keys.
SPELLINGS = {
    "numbers": [
        *(np.array(Y, dtype=t) for t in ["i1", "u8", ">i4", "f2", "f4", "f8", "g", "?"]),
        *(pd.Series(Y, dtype=t) for t in ["UInt8", "Float32", "boolean", "Sparse[int]"]),
        *(pl.Series(Y).cast(t) for t in [pl.Int128, pl.Float32, pl.Decimal(9, 2), pl.Boolean]),
        pd.Series(Y, dtype=pd.SparseDtype(float, 1.0)),
        objects([1.0, np.int8(1), -0.0, Decimal(0)]),
    ],
    "short floats": [
        twice(0.1, 0.2),
        TENTHS,
        *(pd.Series(TENTHS, dtype=t) for t in ["category", "Float32", "float32[pyarrow]"]),
        pd.Series(pd.arrays.SparseArray(TENTHS)),
        np.ma.array([*TENTHS, TENTHS[0]], mask=[0, 0, 0, 0, 1]),
        pl.Series(TENTHS),
        pa.array(TENTHS).dictionary_encode(),
    ],
    "text": [
        np.array(twice("é", "e")),
        objects(list(np.array(twice("é", "e")))),
        *(pd.Series(twice("é", "e"), dtype=t) for t in ["string[python]", "string[pyarrow]"]),
        pa.array(twice("é", "e"), pa.large_string()),
        pa.DictionaryArray.from_arrays([0, 2, 1, 1], ["é", "e", "é"]),
        pl.Series(twice("é", "e") * 300),
        pa.array(twice("é", "e") + [str(number) for number in range(99)]).dictionary_encode()[:4],
    ],
    "days": [
        DAYS,
        DAYS.astype("M8[ns]"),
        DAYS.tolist(),
        pd.Series(DAYS, dtype="category"),
        pd.Series(DAYS).astype(object),
        pl.Series(DAYS),
        pa.array(DAYS).cast(pa.date64()),
    ],
    "instants": [
        INSTANTS,
        INSTANTS.dt.tz_convert("Asia/Tokyo"),
        INSTANTS.dt.tz_convert("Asia/Tokyo").astype("category"),
        pl.from_pandas(INSTANTS.dt.tz_convert("America/Lima")),
        pa.array(INSTANTS.dt.tz_convert("Europe/Rome")),
    ],
    "nanoseconds": [
        NANOSECONDS,
        np.ma.array([*NANOSECONDS, NANOSECONDS[0]], mask=[0, 0, 0, 0, 1]),
        *(pd.Series(NANOSECONDS).astype(t) for t in [object, "category", "timestamp[ns][pyarrow]"]),
        pl.Series(NANOSECONDS),
        pa.array(NANOSECONDS),
    ],
    "mixed": [twice(1, "1"), objects(twice(1.0, "1")), pd.Series(twice(1, "1"), dtype="category")],
    "tuples": [objects(twice((1, "a"), (1, None))), pd.Series(twice((1.0, "a"), (1, np.nan)))],
}


@each_estimator
@pytest.mark.parametrize("kind", SPELLINGS)
def test_every_spelling_of_a_key_is_one_key(estimator, kind):
    reference, *others = (beside(column) for column in SPELLINGS[kind])
    model = fit(estimator, reference)
    for number, X in enumerate(others, 1):
        assert_allclose(means(model, X)[:4], RIGHT, err_msg=f"spelling {number}")
        assert_allclose(means(fit(estimator, X[:4]), reference), RIGHT, err_msg=f"{number}")


@each_estimator
def test_arrow_string_views(estimator):
    pytest.importorskip("pyarrow", minversion="20")
    views = pa.array(["a", "b"], pa.string_view())
    model = fit(estimator, beside(pa.DictionaryArray.from_arrays(twice(0, 1), views)))
    assert_allclose(means(model, beside(views)), [5 / 6, 1 / 6])


@pytest.mark.parametrize("name", ["^k.*$", "*", "", 'a "b"'])
@pytest.mark.parametrize("library", [name for name in COLUMNS if name.startswith("polars")])
def test_a_column_name_is_never_a_pattern(library, name):
    for keys in twice("a", None), twice(1, None), twice(True, False), twice("a", "b") * 300:
        X = pl.DataFrame({name: COLUMNS[library](keys), "kind": ["same"] * len(keys)})
        model = ConjugateGaussian(n0=0, categorical_features=[(name, "kind")])
        y = np.resize(Y, len(keys))
        assert_allclose(model.fit(X, y).predict(X), y, atol=1e-12)
    X = pl.DataFrame({name: COLUMNS[library]([Decimal(value) for value in Y])})
    assert_allclose(ConjugateGaussian(n0=0).fit(X, Y).predict(X), Y, atol=1e-6)


@each_estimator
@pytest.mark.parametrize("layout", ["csr", "csc", "coo", "lil", "dok"])
def test_keys_in_a_sparse_matrix(estimator, layout):
    ids = np.array(twice(0, 2**53 + 1))[:, None]
    model = fit(estimator, sparse.coo_matrix(ids).asformat(layout))
    assert_allclose(means(model, ids), RIGHT)
    assert_allclose(means(model, sparse.coo_array([[2**53]]).asformat(layout)), 0.5)


@each_estimator
@pytest.mark.parametrize(
    ("trained", "new"),
    [((1, 2), ("1", "2")), (("1", "2"), (1, 2)), (("a", "b"), (b"a", b"b")),
     ((DAY, None), ("2020-03-01", None)), ((DAY, None), (1, 2))],
)  # fmt: skip
def test_keys_of_another_sort_are_refused(estimator, trained, new):
    model = fit(estimator, beside(pd.Series(twice(*trained), dtype=object), price=PRICE))
    for make in COLUMNS.values():
        with pytest.raises(ValueError, match=r"Column ('key'|0) of X held \w+ in training but now"):
            means(model, beside(make(twice(*new)), price=PRICE))


@each_estimator
@pytest.mark.parametrize(
    "column",
    [
        np.array(twice(2.0**53, 1)),
        np.array(twice(2**24, 1), dtype=np.float32),
        pd.Series(twice(2**53 + 1, None)),
        pl.Series(twice(1e18, None)),
    ],
)
def test_ids_that_floats_have_rounded_are_refused(estimator, column):
    with pytest.raises(ValueError, match="too large to tell neighbouring IDs apart"):
        fit(estimator, beside(column))


@each_estimator
@pytest.mark.parametrize("value", [[1], {"a": 1}], ids=["list", "dict"])
def test_containers_cannot_be_keys(estimator, value):
    for make in objects, pd.Series, pl.Series, pa.array:
        with pytest.raises(TypeError, match=r"of X holds a value that cannot be a key"):
            fit(estimator, beside(make([value] * 4)))


@pytest.mark.parametrize("library", COLUMNS)
def test_dtype_tells_keys_from_numbers(library):
    def slopes(values):
        return int(
            hasattr(ConjugateGaussian(n0=1).fit(beside(COLUMNS[library](values)), PRICE), "coef_")
        )

    assert slopes(twice(None, "a")) == 0
    coded = library.endswith(("category", "dictionary"))
    for numbers in twice(1, 2), twice(0.5, 2.0), twice(True, False), twice(Decimal(1), Decimal(2)):
        assert slopes(numbers) == (not coded)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(
    st.lists(
        st.none()
        | st.integers(-3, 3)
        | st.integers()
        | st.text(max_size=2)
        | st.floats(-4, 4, width=16).map(lambda x: round(x, 1)),
        min_size=2,
        max_size=30,
    )
)
def test_grouping_equals_a_dictionary(keys):
    y, X = np.arange(len(keys)) ** 2.0, [[key] for key in keys]
    groups = {}
    for key, value in zip(keys, y, strict=True):
        groups.setdefault(key, []).append(value)
    model = ConjugateGaussian(n0=0, categorical_features="all").fit(X, y)
    model = pickle.loads(pickle.dumps(model))
    for row in X:
        assert model.predict([row]) == pytest.approx(np.mean(groups[row[0]]))


N_KEYS = 100_000


@pytest.fixture(scope="module", params=["dense IDs", "scattered IDs", "strings"])
def many_keys(request):
    ids = np.arange(N_KEYS) * (1 if request.param == "dense IDs" else 10**9 + 7)
    keys = pa.array(ids).cast("str" if request.param == "strings" else "int64")
    numbers = dict.fromkeys("abcd", np.zeros(N_KEYS))
    model = with_even_prior(ConjugateGaussian, categorical_features=["key"])
    return model.fit(pa.table({"key": keys, **numbers}), np.arange(N_KEYS)), keys


@pytest.mark.parametrize(
    "hold",
    [
        lambda keys: keys,
        lambda keys: keys.dictionary_encode(),
        lambda keys: pa.chunked_array([keys[:1].dictionary_encode(), keys.dictionary_encode()[1:]]),
        lambda keys: keys.to_numpy(zero_copy_only=False),
        lambda keys: keys.to_pandas(),
        lambda keys: keys.to_pandas().astype("category"),
        lambda keys: pd.Series(pd.arrays.ArrowExtensionArray(keys.dictionary_encode())),
        lambda keys: pl.Series(keys),
        lambda keys: pl.Series(
            keys, dtype=pl.Enum(keys.to_pylist()) if keys.type == "str" else None
        ),
    ],
)
def test_predicting_a_few_rows_allocates_nothing_that_grows_with_the_keys(many_keys, hold):
    pytest.importorskip("pyarrow", minversion="20")
    model, keys = many_keys
    X = beside(hold(keys)[:2], **{name: [0.0, 0.0] for name in "abcd"})
    assert_allclose(model.predict(X), [0.25, 0.75])
    arrow_before = pa.default_memory_pool().total_bytes_allocated()
    tracemalloc.start()
    try:
        model.predict(X)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak + pa.default_memory_pool().total_bytes_allocated() - arrow_before < N_KEYS / 2
