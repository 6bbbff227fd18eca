"""`save` and `load`: round trips, files of earlier releases, refusals and bad files."""

import dataclasses
import datetime as dt
import enum
import inspect
import io
import json
import os
import pickle
import stat
import struct
import tracemalloc
import zipfile
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from matplotlib.figure import Figure
from saved import write as cases
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline

import sklearn_bayesreg
from sklearn_bayesreg import (
    ConjugateBernoulli,
    ConjugateDensity,
    ConjugateEncoder,
    ConjugateGaussian,
    ConjugateMultinomial,
    ConjugateNB,
    EffectDisplay,
    TuneRegSearchCV,
    binomial_counts,
    families,
    load,
    save,
)
from sklearn_bayesreg._input.columns import object_array
from sklearn_bayesreg._input.stream import Stream
from sklearn_bayesreg.persistence._kinds import KINDS
from sklearn_bayesreg.persistence._schema import RECORDS, STATES, VERSION
from sklearn_bayesreg.terms import Curve, Interaction, RandomSlope

SAVED = Path(__file__).parents[1] / "saved"
X_SMALL, Y_SMALL = [["a"], ["a"], ["b"], ["b"]], [1, 1, 0, 0]


@pytest.fixture(scope="module")
def reloaded(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "model.zip"

    def round_trip(model):
        save(model, path)
        return load(path)

    return round_trip


@pytest.fixture
def path(tmp_path):
    """A small saved model, alone in its folder."""
    save(small(), tmp_path / "model.zip")
    return tmp_path / "model.zip"


def small():
    return ConjugateBernoulli(n0=1, prior_mean=0.5).fit(X_SMALL, Y_SMALL)


def assert_same(a, b):
    """Equal in type and value, all the way down."""
    assert type(a) is type(b)
    if isinstance(a, Stream):
        assert_same(a.dataset, b.dataset)
    elif dataclasses.is_dataclass(a):
        for field in dataclasses.fields(a):
            assert_same(getattr(a, field.name), getattr(b, field.name))
    elif isinstance(a, dict):
        assert_same(list(a.items()), list(b.items()))
    elif isinstance(a, list | tuple):
        for pair in zip(a, b, strict=True):
            assert_same(*pair)
    elif isinstance(a, np.ndarray):
        assert (a.dtype, a.shape) == (b.dtype, b.shape)
        if a.dtype == object:
            assert_same(a.tolist(), b.tolist())
        else:
            assert a.tobytes() == b.tobytes()
    elif sparse.issparse(a):
        assert_same(a.toarray(), b.toarray())
    elif isinstance(a, pd.DataFrame | pd.Series | pd.Index):
        assert a.equals(b)
    elif isinstance(a, np.random.RandomState):
        assert_same(a.get_state(), b.get_state())
    elif isinstance(a, BaseEstimator):
        assert vars(a).keys() == vars(b).keys()
        assert_same(a.get_params(), b.get_params())
        assert_same(a._model, b._model)
    elif hasattr(a, "get_n_splits"):
        assert_same(vars(a), vars(b))
    elif isinstance(a, frozenset | set | range):
        assert a == b
    else:
        assert repr(a) == repr(b)


def two_values(X):
    return (1, 0) if sparse.issparse(X) else pd.unique(pd.DataFrame(X).iloc[:, 0])[:2]


def results(model, X, y):
    """What every fitted attribute and every public method that reads the model gives."""
    draws = {"n_samples": 3, "random_state": 0}
    calls = {
        "score": lambda method: method(X, y),
        "expected_loss": lambda method: (method(X, y), method(X)),
        "prob_greater": lambda method: method(X[:3], X[3:6]),
        "sample_posterior": lambda method: method(X, **draws),
        "sample": lambda method: method(**draws),
        "summary": lambda method: [method(term) for term in model._model.layout.term_names],
        "explain": lambda method: method(X),
        "decision_function": lambda method: method(X),
        "term_summary": lambda method: method(),
        "contrast": lambda method: method(0, *two_values(X)),
        "get_feature_names_out": lambda method: method(),
    }
    found = {}
    for name in dir(model):
        if name.startswith("_") or not hasattr(model, name):
            continue
        if name.endswith("_"):
            found[name] = getattr(model, name)
        elif name in calls:
            found[name] = calls[name](getattr(model, name))
        elif name.startswith(("predict", "transform", "score_samples")):
            found[name] = getattr(model, name)(X)
    return found


@pytest.mark.parametrize("name", cases.CASES)
def test_a_loaded_model_is_identical(name, reloaded):
    model = cases.fit(name)
    loaded = reloaded(model)
    assert_same(model, loaded)
    new = cases.data(name, 30, seed=5)
    expected = results(cases.fit(name), *new)
    assert len(expected) > 5
    assert_same(results(loaded, *new), expected)
    assert_same(results(reloaded(loaded), *new), expected)


@pytest.mark.parametrize(
    "name", [name for name in cases.CASES if not name.endswith(("_terms", "slopes", "slope"))]
)
def test_streaming_merging_and_decay_go_on(name, reloaded):
    batch, X = cases.data(name, 60, seed=4), cases.data(name, 30, seed=5)[0]

    def go_on(model):
        model = model.decay(0.5).merge(cases.fit(name))
        return model.partial_fit(*batch) if hasattr(model, "partial_fit") else model

    found = cases.answers(go_on(reloaded(cases.fit(name))), X)
    for method, expected in cases.answers(go_on(cases.fit(name)), X).items():
        np.testing.assert_allclose(found[method], expected, rtol=1e-8)


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_a_stream_saved_after_every_batch_follows_the_theorem(frame, reloaded):
    model = ConjugateBernoulli(n0=1, prior_mean=0.5, categorical_features="all")
    for keys, y in [(["a", None], [1, 1]), (["b", "a"], [0, 1]), (["b"], [0])]:
        model = reloaded(model.partial_fit(frame({"ad": keys}), y))
    found = model.predict_proba(frame({"ad": ["a", "b", None, "new"]}))[:, 1]
    np.testing.assert_allclose(found, [5 / 6, 1 / 6, 3 / 4, 1 / 2])


def test_feature_names_are_still_checked(reloaded):
    model = reloaded(cases.fit("bernoulli_one_key"))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(pd.DataFrame({"other": ["a"]}))


@pytest.mark.parametrize("family", ["bernoulli", "poisson", "gaussian", "multinomial"])
@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.coo_array])
def test_every_column_family_and_container(family, container, reloaded):
    rng = np.random.default_rng(0)
    X, y = container(rng.poisson(1, (40, 3)).astype(np.float32)), rng.integers(3, size=40)
    for model in ConjugateNB(families.get_family(family)), ConjugateDensity(family):
        assert_same(results(reloaded(model.fit(X, y)), X, y), results(model, X, y))


def test_count_tables_and_constant_columns(reloaded):
    X, y = np.ones((6, 2)), binomial_counts([1, 0, 3, 2, 5, 1], [4, 2, 3, 9, 5, 1])
    model = ConjugateBernoulli().fit(X, y)
    assert_same(reloaded(model), model)


TEXT = st.text(st.characters(exclude_categories=[])) | st.just("\ud83d\ude00")
SCALARS = st.one_of(
    st.none(),
    st.booleans(),
    st.integers(),
    st.integers(-(2**200), 2**200),
    st.floats(-1e15, 1e15),
    TEXT,
    st.binary(),
    st.uuids(),
    st.times(),
    st.dates(),
    st.datetimes(),
    st.timedeltas(dt.timedelta(-9999), dt.timedelta(9999)),
    st.integers(-(2**62), 2**62).map(lambda ticks: np.datetime64(ticks, "ns")),
    st.integers(-(2**62), 2**62).map(lambda ticks: np.timedelta64(ticks, "ns")),
)


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(SCALARS | st.tuples(SCALARS, SCALARS), min_size=1, max_size=8))
def test_keys_keep_their_types(reloaded, keys):
    X, y = object_array(keys)[:, None], np.arange(len(keys)) % 2
    model = ConjugateBernoulli(n0=1, prior_mean=0.3, categorical_features="all").fit(X, y)
    loaded = reloaded(model)
    assert_same(loaded, model)
    assert_same(loaded.predict_proba(X), model.predict_proba(X))


def test_integers_too_long_for_decimal_text(reloaded):
    assert reloaded(small().set_params(n0=10**5000)).n0 == 10**5000


@pytest.mark.parametrize(
    "column",
    [
        pd.cut([0.1, 0.2, 0.8, 0.9], 2),
        pd.cut(pd.to_datetime(["2020-01-01", "2020-01-02", "2021-01-01", "2021-01-02"]), 2),
        pd.PeriodIndex(["2020Q1", "2020Q1", "2020Q2", "2020Q2"], freq="Q"),
        pd.to_datetime([1, 1, 2, 2]).tz_localize("Europe/Paris"),
        np.array([2**63, 2**63, 2**63 + 1, 2**63 + 1], dtype=np.uint64),
        pd.array([2**53 + 1, 2**53 + 1, None, None], dtype="Int64"),
    ],
)
def test_pandas_keys(column, reloaded):
    X = pd.DataFrame({"key": column})
    model = ConjugateBernoulli(n0=1, prior_mean=0.5, categorical_features="all").fit(X, Y_SMALL)
    np.testing.assert_allclose(reloaded(model).predict_proba(X)[::2, 1], [5 / 6, 1 / 6])


@pytest.mark.parametrize(
    "y",
    [
        [True, True, False, False],
        np.array([3, 3, 9, 9], dtype=np.uint8),
        [1.0, 1.0, 2.0, 2.0],
        ["é", "é", "😀", "😀"],
        pd.Categorical(["x", "x", "y", "y"]),
        pl.Series(["x", "x", "y", "y"]),
        [2**70, 2**70, 1, 1],
        np.array([1, 1, 2, 2], dtype="M8[ns]"),
    ],
)
@pytest.mark.parametrize(
    "estimator", [ConjugateMultinomial(), ConjugateNB(), ConjugateEncoder("multinomial")]
)
def test_classes_keep_their_types(estimator, y, reloaded):
    model = clone(estimator).fit(X_SMALL, y)
    assert_same(reloaded(model).classes_, model.classes_)


NUMPY_VALUES = st.sampled_from(
    [
        *(np.float16(0.1), np.float32(0.1), np.float64("-inf"), np.uint64(2**64 - 1), np.True_),
        *(np.datetime64("NaT", "s"), np.array(2.5), np.array([[1, 2], [3, 4]], ">i2", order="F")),
        *(np.array(["a", ""]), np.array([["a", 1], [None, (2,)]], object), np.empty((0, 3))),
        *(range(0), range(5, 0, -2), *cases.OTHER_VALUES, *cases.KEYS),
    ]
)
PARAMETERS = st.recursive(
    SCALARS | st.floats() | NUMPY_VALUES,
    lambda inner: st.one_of(
        st.lists(inner, max_size=3),
        st.lists(inner, max_size=3).map(tuple),
        st.dictionaries(st.integers() | TEXT | st.tuples(TEXT, st.integers()), inner, max_size=3),
    ),
    max_leaves=8,
)


@settings(max_examples=100, deadline=None, derandomize=True)
@given(PARAMETERS)
def test_parameters_keep_their_types(reloaded, value):
    assert_same(reloaded(small().set_params(n0=value)).n0, value)


def test_a_learned_regularizer_and_its_n0_as_a_parameter(reloaded):
    X, y = cases.data("multinomial_several_terms")
    regularizer = ConjugateMultinomial().fit(X, y).regularizer_
    model = ConjugateMultinomial().fit(X, y, regularizer=regularizer)
    assert_same(reloaded(model), model)
    assert reloaded(model.set_params(n0=regularizer.n0)).n0 == regularizer.n0


@pytest.mark.filterwarnings("ignore:cv never holds out", "ignore:The groups parameter")
@pytest.mark.parametrize(
    "cv", [*cases.splitters(), 3, list(KFold(3).split(range(12)))], ids=lambda cv: type(cv).__name__
)
def test_the_encoder_cross_fits_as_before(cv, reloaded):
    X, y = (np.arange(12) % 3)[:, None], [0, 1, 1, 0] * 3
    groups = None if isinstance(cv, list) else np.arange(12) // 3
    seed = np.random.RandomState(0) if isinstance(cv, int) else None
    model = ConjugateEncoder(n0=1, cv=cv, random_state=seed).fit(X, y)
    loaded = reloaded(model)
    assert_same(loaded, model)
    assert_same(loaded.fit_transform(X, y, groups=groups), model.fit_transform(X, y, groups=groups))


@pytest.mark.parametrize("everywhere", ["default", "pandas"])
@pytest.mark.parametrize("output", [None, "default", "pandas", "polars"])
def test_set_output_survives(output, everywhere, reloaded):
    model = clone(ConjugateEncoder().set_output(transform=output)).fit(X_SMALL, Y_SMALL)
    with config_context(transform_output=everywhere):
        loaded = reloaded(model)
        assert type(loaded.transform(X_SMALL)) is type(model.transform(X_SMALL))
    assert type(loaded.transform(X_SMALL)) is type(model.transform(X_SMALL))


@pytest.mark.parametrize("estimator", STATES)
def test_every_metadata_request_survives(estimator, reloaded):
    model = estimator().fit([[0.0], [1.0], [2.0], [4.0]], np.add(Y_SMALL, 1))
    methods = [name[4:-8] for name in dir(model) if name.endswith("_request") and name[0] == "s"]
    assert "fit" in methods
    with config_context(enable_metadata_routing=True):
        for method in methods:
            names = getattr(model.get_metadata_routing(), method).requests
            getattr(model, f"set_{method}_request")(**{name: f"my_{name}" for name in names})
    found, expected = reloaded(model).get_metadata_routing(), model.get_metadata_routing()
    for method in methods:
        assert getattr(found, method).requests == getattr(expected, method).requests


def test_keys_are_stored_once_and_equal_models_give_equal_files(tmp_path):
    X, y = cases.data("gaussian_one_key")
    for name in "ab":
        save(ConjugateGaussian().fit(X, y), tmp_path / name)
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()
    assert (tmp_path / "a").read_bytes().count(b'"ad12"') == 1


# The schema, and files that users already hold


@pytest.mark.parametrize("name", RECORDS)
def test_the_schema_lists_every_field(name):
    record = RECORDS[name]
    if dataclasses.is_dataclass(record.cls):
        actual = {field.name for field in dataclasses.fields(record.cls)}
        actual -= {"observed"} if name == "groups" else set()  # the rows, which only `fit` reads
    else:
        actual = set(inspect.signature(record.cls).parameters)
    assert set(record.attributes.values()) == actual, (
        f"{record.cls.__name__} no longer matches its record: see persistence/_schema.py."
    )


def test_the_schema_covers_every_estimator_and_family_under_distinct_names():
    public = [getattr(sklearn_bayesreg, name) for name in sklearn_bayesreg.__all__]
    estimators = {c for c in public if inspect.isclass(c) and issubclass(c, BaseEstimator)}
    assert set(STATES) == estimators - {TuneRegSearchCV}
    built_in = {getattr(families, name) for name in families.__all__} - {families.Family}
    assert built_in <= {record.cls for record in RECORDS.values()}
    assert RECORDS.keys().isdisjoint([*KINDS, "array", "objects"])


KEPT = [file.with_suffix("") for file in sorted(SAVED.glob("version_*/*.json"))]


def test_every_case_is_kept_in_the_present_format():
    assert {stem.name for stem in KEPT if stem.parent.name == f"version_{VERSION}"} == set(
        cases.CASES
    )


@pytest.mark.parametrize("stem", KEPT, ids=lambda stem: f"{stem.parent.name}-{stem.name}")
def test_kept_files_give_their_answers(stem):
    name = stem.name
    expected = json.loads(stem.with_suffix(".json").read_text())
    found = cases.answers(load(stem.with_suffix(".zip")), cases.data(name, 6, seed=9)[0])
    assert found.keys() == expected.keys()
    for method in expected:
        np.testing.assert_allclose(found[method], expected[method], rtol=1e-6)


@pytest.mark.parametrize("name", ["bernoulli_several_terms", "poisson_several_keys"])
def test_files_of_version_1_give_summaries_and_plots(name):
    model, X = load(SAVED / "version_1" / f"{name}.zip"), cases.data(name)[0]
    table = model.summary("region", threshold=0.5)
    rows = [X.assign(region=region) for region in table["key"]]
    predict = getattr(model, "predict_proba", model.predict)
    means = [np.ravel(predict(own).mean(0))[-1] for own in rows]
    assert np.all((table["lower"] < means) & (means < table["upper"]))
    assert EffectDisplay.from_estimator(model, ax=Figure().subplots()).effects
    with pytest.raises(ValueError, match="Fit the model again"):
        model.contrast("region", "north", "south")


def test_a_file_does_not_grow_with_the_rows(tmp_path):
    sizes = []
    for n_rows in 2_000, 20_000:
        frame = cases.rows(n_rows, 0)
        terms = [Curve("price"), Interaction("price", "region"), RandomSlope("years", by="ad")]
        model = ConjugateBernoulli(n0=5, terms=terms)
        save(model.fit(frame[["ad", "region", "price", "years"]], frame.clicked), tmp_path / "m")
        sizes.append((tmp_path / "m").stat().st_size)
    assert sizes[1] <= 1.01 * sizes[0]  # it may shrink, as the reports' bins of η follow the fit


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_kept_files_give_their_parameters(version):
    assert_same(load(SAVED / f"version_{version}" / "parameters.zip").cv, cases.parameters())


def test_kept_files_use_every_name_in_the_format():
    used = set()
    for file in (SAVED / f"version_{VERSION}").glob("*.zip"):
        for name, content in members(file).items():
            if name.endswith(".json"):
                json.loads(content, object_hook=used.update)
    assert used >= {*RECORDS, *KINDS}


# Refusals and failed writes


class OwnFamily(families.Poisson):
    pass


class OwnEstimator(ConjugateBernoulli):
    pass


class OwnSplitter(KFold):
    pass


class Colour(enum.Enum):
    RED = 1


def encoder(**parameters):
    return ConjugateEncoder(**parameters).fit(X_SMALL, Y_SMALL)


def own_family():
    return ConjugateDensity(OwnFamily()).fit([[1, 2], [0, 5]])


def with_key(key):
    return ConjugateBernoulli(categorical_features="all").fit(np.array([[key], ["a"]]), [0, 1])


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (ConjugateBernoulli, NotFittedError, "call fit first"),
        (ConjugateEncoder, NotFittedError, "call fit first"),
        (lambda: TuneRegSearchCV(small(), {}), TypeError, "best_estimator_"),
        (lambda: GridSearchCV(small(), {}), TypeError, "best_estimator_"),
        (lambda: make_pipeline(small()), TypeError, r"pipeline\[-1\]"),
        (Ridge, TypeError, "takes one of ConjugateBernoulli"),
        (lambda: OwnEstimator().fit(X_SMALL, Y_SMALL), TypeError, "subclass"),
        (own_family, TypeError, "own family, OwnFamily"),
        (lambda: own_family().set_params(family="poisson"), TypeError, "own family"),
        (lambda: encoder(cv=OwnSplitter()), TypeError, "parameter cv .* OwnSplitter.* set_params"),
        (lambda: encoder(cv=KFold(2).split(X_SMALL)), TypeError, "parameter cv .* generator"),
        (
            lambda: encoder(random_state=np.random.RandomState(np.random.PCG64(0))),
            TypeError,
            "parameter random_state",
        ),
        (lambda: with_key(Colour.RED), TypeError, "key.* Colour.* strings or numbers"),
        (lambda: with_key(dt.time(tzinfo=ZoneInfo("Asia/Tokyo"))), TypeError, "key.* ZoneInfo"),
    ],
)
def test_refusals_leave_the_path_alone(make, error, message, path):
    model, before = make(), path.read_bytes()
    for target in path, path.with_name("new.zip"):
        with pytest.raises(error, match=message):
            save(model, target)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
@pytest.mark.parametrize("step", ["numpy.lib.format.write_array", "os.fsync", "os.replace"])
def test_a_failed_write_leaves_the_old_file(step, error, path, monkeypatch):
    def fail(*args, **kwargs):
        raise error

    before = path.read_bytes()
    with monkeypatch.context() as patch:
        patch.setattr(step, fail)
        with pytest.raises(error):
            save(encoder(), path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.skipif(os.name != "posix", reason="POSIX permissions, links and pipes")
def test_permissions_links_and_special_files(path):
    plain, link, pipe = (path.with_name(name) for name in ("plain", "link", "pipe"))
    plain.touch()
    assert path.stat().st_mode == plain.stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    save(encoder(), link)
    assert link.is_symlink()
    assert isinstance(load(path), ConjugateEncoder)
    assert stat.S_IMODE(path.stat().st_mode) == 0o640
    os.mkfifo(pipe)
    with pytest.raises(OSError, match="not a regular file"):
        save(small(), pipe)


def test_bad_paths_are_named(tmp_path):
    with pytest.raises(IsADirectoryError, match="is a folder"):
        save(small(), tmp_path)
    with pytest.raises(FileNotFoundError, match=r"model\.zip"):
        save(small(), tmp_path / "absent" / "model.zip")
    with pytest.raises(FileNotFoundError):
        load(tmp_path / "model.zip")
    assert not list(tmp_path.iterdir())


# Bad files


def members(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def rewrite(path, changes, compression=zipfile.ZIP_STORED):
    contents = members(path) | changes
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, content in contents.items():
            archive.writestr(name, content)


def npy_bytes(write, *arguments):
    buffer = io.BytesIO()
    write(buffer, *arguments)
    return buffer.getvalue()


def test_truncated_files(path):
    whole = path.read_bytes()
    for length in [*range(0, len(whole), 41), len(whole) - 1]:
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="truncated"):
            load(path)


def test_a_flipped_bit_is_refused_or_changes_nothing(path):
    whole, model, refused = path.read_bytes(), small(), 0
    positions = range(0, len(whole), 7)
    for at in positions:
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 1 << at % 8]) + whole[at + 1 :])
        try:
            loaded = load(path)
        except ValueError:
            refused += 1
        else:
            assert_same(loaded, model)
    assert refused > len(positions) / 2


@pytest.mark.parametrize(
    "content",
    [b"", b"ad,clicked\na,1\n", pickle.dumps([1]), npy_bytes(np.savez, [1]), npy_bytes(np.save, 1)],
    ids=["empty", "csv", "pickle", "npz", "npy"],
)
def test_foreign_files(content, path):
    path.write_bytes(content)
    with pytest.raises(ValueError, match=r"not a model written by sklearn_bayesreg\.save"):
        load(path)


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ({"format": "sklearn_bayesreg", "version": VERSION + 1}, "newer .* Upgrade"),
        ({"format": "sklearn_bayesreg", "version": "1"}, "not a model"),
        ({"format": "sklearn_bayesreg", "version": 0}, "not a model"),
        ({"format": "other", "version": 1}, "not a model"),
        ([], "not a model"),
    ],
)
def test_headers(header, message, path):
    rewrite(path, {"header.json": json.dumps(header), "model.json": "unreadable"})
    with pytest.raises(ValueError, match=message):
        load(path)


@pytest.mark.parametrize(
    ("state", "message"),
    [
        ({"collections.Counter": []}, "not a record"),
        ({"vocabulary": {}}, "has the fields"),
        ({"vocabulary": {"keys": [], "extra": 1}}, "has the fields"),
        ({"poisson": {}}, "fitted state"),
        ({"array": ["absent.npy"]}, "absent.npy"),
        ({"objects": ["model.json", 10**12]}, "damaged"),
        ({"range": [10**12]}, "damaged"),
        ({"numpy_number": ["<U500000000", 1]}, "dtype"),
        ({"csr": [[1.0], [7], [0, 1], 1, 2]}, "must be < 2"),
        ({"random_state": [[0] * 624, 9999, 0, 0.0]}, "position"),
    ],
)
def test_malformed_contents(state, message, path):
    document = json.loads(members(path)["model.json"]) | {"state": state}
    rewrite(path, {"model.json": json.dumps(document)})
    with pytest.raises(ValueError, match=message):
        load(path)


def test_deep_nesting_and_pickled_arrays(path):
    name = next(name for name in members(path) if name.endswith(".npy"))
    rewrite(path, {name: npy_bytes(np.save, np.array([None]))})
    with pytest.raises(ValueError, match="dtype object"):
        load(path)
    rewrite(path, {"model.json": "[" * 100_000})
    with pytest.raises(ValueError, match="damaged"):
        load(path)


@pytest.mark.parametrize("claim", ["declares", "more bytes", "compressed"])
def test_a_small_file_cannot_claim_much_memory(claim, path):
    name = next(name for name in members(path) if name.endswith(".npy"))
    header = {"descr": "<f8", "fortran_order": False, "shape": (10**8,)}
    content = npy_bytes(np.lib.format.write_array_header_1_0, header)
    rewrite(path, {name: content})
    if claim == "compressed":
        rewrite(path, {"header.json": b" " * 10**7}, zipfile.ZIP_DEFLATED)
    if claim == "more bytes":  # the zip's directory agrees with the array's header
        whole = bytearray(path.read_bytes())
        sizes_at = whole.rindex(name.encode()) - 26
        struct.pack_into("<II", whole, sizes_at, *[len(content) + 8 * 10**8] * 2)
        path.write_bytes(whole)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match=claim):
            load(path)
        assert tracemalloc.get_traced_memory()[1] < 10**6
    finally:
        tracemalloc.stop()
