"""ConjugateNB against scikit-learn, SciPy and brute force."""

import datetime as dt
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import optimize, sparse, special, stats
from sklearn import datasets, naive_bayes
from sklearn.base import clone
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.utils import estimator_checks

from sklearn_bayesreg import ConjugateNB, ConjugateRegularizer
from sklearn_bayesreg._naive_bayes.row_sample import SAMPLE_ROWS
from sklearn_bayesreg._naive_bayes.values import Values

FAMILIES = ["gaussian", "bernoulli", "poisson", "multinomial", "categorical"]
MIXED = {"poisson": [0, 1], "categorical": [2], "bernoulli": 3, "gaussian": [4, 5]}
quick = settings(max_examples=30, deadline=None, derandomize=True)


def counts(seed=0, rows=90, columns=6, missing=0.0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(rows) % 3
    X = rng.poisson(rng.gamma(4, 0.4, (3, columns))[y]).astype(float)
    X[rng.random(X.shape) < missing] = np.nan
    return X, y


def assert_same(model, other, X, tolerance=1e-8):
    assert model.n0_ == pytest.approx(other.n0_, rel=tolerance)
    assert model.temperature_ == pytest.approx(other.temperature_, rel=tolerance)
    assert_allclose(model.predict_proba(X), other.predict_proba(X), atol=tolerance, rtol=0)


@estimator_checks.parametrize_with_checks([ConjugateNB(), ConjugateNB("multinomial")])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_feature_names():
    estimator_checks.check_dataframe_column_names_consistency("ConjugateNB", ConjugateNB())


@pytest.mark.parametrize("alpha", [0.01, 1, 7])
def test_a_uniform_prior_equals_scikit_learn(alpha):
    X, y = counts()
    X = np.column_stack([np.unique(column, return_inverse=True)[1] for column in X.T])
    weight = np.random.default_rng(0).random(len(y)) + 0.1
    wide = sparse.csr_matrix(np.column_stack([X, np.zeros(len(y))]))
    widths = dict(enumerate(alpha * (X.max(0) + 1)))
    for family, n0, peer, data, options in [
        ("multinomial", 6 * alpha, naive_bayes.MultinomialNB, X, {}),
        ("auto", 7 * alpha, naive_bayes.MultinomialNB, wide, {}),
        ("bernoulli", 2 * alpha, naive_bayes.BernoulliNB, wide, {}),
        ("bernoulli", 2 * alpha, naive_bayes.BernoulliNB, X, {"binarize": 1.5}),
        ("categorical", widths, naive_bayes.CategoricalNB, X, {}),
    ]:
        ours = ConjugateNB(family, n0=n0, prior_mean="uniform", calibrate=False, **options)
        ours, theirs = ours.fit(data, y, weight), peer(alpha=alpha, **options).fit(data, y, weight)
        assert_allclose(ours.predict_proba(data), theirs.predict_proba(data), atol=1e-10, rtol=0)
        assert_allclose(ours.predict_log_proba(data), theirs.predict_log_proba(data), atol=1e-10)


def test_no_prior_equals_gaussian_nb():
    X, y = datasets.load_wine(return_X_y=True)
    ours = ConjugateNB(n0=0, calibrate=False).fit(X, y)
    theirs = naive_bayes.GaussianNB(var_smoothing=0).fit(X, y)
    assert_allclose(ours.variance_, theirs.var_)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-10)


def test_mixed_columns_shrink_to_the_pool_and_leave_out_missing_values():
    X, y = counts(columns=2, missing=0.2)
    model = ConjugateNB({"poisson": [0]}, n0=5, calibrate=False).fit(X, y)
    logs = []
    for own in (X[y == label] for label in range(3)):
        first, second = (
            (5 * np.nanmean(X**power, 0) + np.nansum(own**power, 0)) / (5 + np.isfinite(own).sum(0))
            for power in (1, 2)
        )
        poisson = stats.poisson.logpmf(X[:, 0], first[0])
        gaussian = stats.norm.logpdf(X[:, 1], first[1], np.sqrt(second[1] - first[1] ** 2))
        logs.append(np.nansum([poisson, gaussian], axis=0))
    assert_allclose(model.predict_proba(X), special.softmax(logs, axis=0).T, atol=1e-12)


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("missing", [0, 0.2])
def test_leave_one_out_scores_equal_refitting(family, missing):
    X, y = counts(rows=24, missing=missing)
    X = np.minimum(X[:, :1], 1) if family == "categorical" else X
    mean = "uniform" if family in ("multinomial", "categorical") else 0.4
    prior = ConjugateRegularizer(variance=2.0) if family == "gaussian" else None
    weight = 1.0 + np.arange(24) % 2
    state = ConjugateNB(family, n0=3, prior_mean=mean).fit(X, y, weight, regularizer=prior)._model
    (part,), sample = state.classifier.parts, state.sample
    if family == "gaussian":
        part.reach, part.pooling = np.inf, 0.0
    scores = part.held_out(sample.values[0], sample.codes, np.ones(len(sample.codes)))(3.0)
    for at, label in enumerate(sample.codes):
        row = sample.values[0].take(np.array([at]))
        data = sparse.csr_array(row.data).toarray()
        absent = None if row.absent is None else sparse.csr_array(row.absent).toarray()
        raw = data if absent is None else np.where(absent, np.nan, data)
        if family == "categorical":
            raw = np.array([[data.argmax() if data.any() else np.nan]])
        seen = np.where(np.isnan(X), np.nan, X > 0) if family == "bernoulli" else X
        same = np.isclose(seen, raw, equal_nan=True).all(1) & (y == label)
        lighter = weight - (np.arange(24) == same.argmax())
        refit = ConjugateNB(family, n0=3, prior_mean=mean, calibrate=False)
        refit.fit(X, y, lighter, regularizer=prior)
        expected = refit._model.classifier.parts[0].scorer(3.0)(Values(data, absent))[:, 0]
        assert_allclose(scores[:, at] - scores[0, at], expected - expected[0], atol=1e-9)


def test_the_temperature_undoes_repeated_columns():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=4000)
    X = np.tile(rng.normal(size=(4000, 2)) + y[:, None], 6)
    model = ConjugateNB().fit(X, y)
    assert ConjugateNB(n0=1).fit(X, y).temperature_ == pytest.approx(6, rel=0.1)
    truth = special.expit(X[:, :2].sum(1) - 1)
    assert np.abs(model.predict_proba(X)[:, 1] - truth).mean() < 0.02


def test_noise_is_not_mistaken_for_signal():
    rng = np.random.default_rng(0)
    X, y = rng.poisson(0.2, (400, 300)), rng.integers(2, size=400)
    for family in FAMILIES[:4]:
        model = ConjugateNB(family).fit(X[:200], y[:200])
        assert log_loss(y[200:], model.predict_proba(X[200:])) < np.log(2) + 0.04


def test_learned_n0_is_near_the_best_on_new_documents():
    rng = np.random.default_rng(0)
    topics = rng.dirichlet(600 * rng.dirichlet(np.full(500, 2.0)) + 1e-3, size=4)
    y = np.arange(2200) % 4
    X = sparse.csr_array(rng.multinomial(15, topics[y]))

    def loss(n0):
        return log_loss(y[200:], ConjugateNB(n0=n0).fit(X[:200], y[:200]).predict_proba(X[200:]))

    assert loss("auto") < 1.02 * min(map(loss, np.logspace(0, 5, 11)))


def test_digits_beat_grid_searched_gaussian_nb():
    X, y = datasets.load_digits(return_X_y=True)
    X, X_new, y, y_new = train_test_split(X, y, random_state=0)
    grid = {"var_smoothing": np.logspace(-4, 0, 5)}
    peer = GridSearchCV(naive_bayes.GaussianNB(), grid, scoring="neg_log_loss").fit(X, y)
    model = ConjugateNB().fit(X, y)
    assert log_loss(y_new, model.predict_proba(X_new)) < -peer.score(X_new, y_new)


def test_calibrated_probabilities_follow_from_the_fitted_attributes():
    X, y = datasets.load_digits(return_X_y=True)
    X = X[:, X.std(0) > 0]
    model = ConjugateNB().fit(X, y)
    assert model.reach_ < np.inf
    assert model.pooling_ > 0
    mean, variance, size = model.mean_, model.variance_, model.class_count_
    margin = model.reach_ * np.sqrt(variance)
    clipped = np.clip(X, (mean - margin).min(0), (mean + margin).max(0))
    variance += model.pooling_ * (np.average(variance, axis=0, weights=size) - variance)
    logs = stats.norm.logpdf(clipped[:, None], mean, np.sqrt(variance)).sum(2)
    shares = special.softmax(logs / model.temperature_ + np.log(size), axis=1)
    doubt = 1 / (len(y) + 2)
    assert_allclose(model.predict_proba(X), (1 - doubt) * shares + doubt / 10, atol=1e-10)


def test_auto_reads_the_family_from_the_container():
    X, y = counts()
    words = sparse.csr_matrix(X.astype(int))
    frame = pd.DataFrame.sparse.from_spmatrix(words)
    for data, family in (words, "multinomial"), (frame, "multinomial"), (-words, "gaussian"):
        assert_same(ConjugateNB().fit(data, y), ConjugateNB(family).fit(data, y), data)
    table = pl.DataFrame({"name": X[:, 0].astype(str), "size": X[:, 1]})
    assert list(ConjugateNB().fit(table, y).n0_) == ["name", "gaussian"]


def test_ml_is_the_plain_marginal_likelihood():
    X, y = counts()
    heads = np.array([(X[y == label] > 0).sum(0) for label in range(3)])
    best = optimize.minimize_scalar(
        lambda t: -stats.betabinom.logpmf(heads, 30, 0.7 * np.exp(t), 0.3 * np.exp(t)).sum(), (0, 2)
    )
    model = ConjugateNB("bernoulli", n0="ml", prior_mean=0.7).fit(X, y)
    assert model.n0_ == pytest.approx(np.exp(best.x), rel=1e-3)
    same = np.tile(X, (2, 1)), np.repeat([0, 1], len(y))
    assert ConjugateNB("poisson", n0="ml").fit(*same).n0_ == np.inf


@pytest.mark.parametrize("rows", [200, 3 * SAMPLE_ROWS])
def test_rescaling_or_shifting_a_gaussian_column_changes_nothing(rows):
    X, y = counts(rows=rows, columns=4, missing=0.05)
    moved = X * [1e-7, 1e7, -1, 1] + [0, 0, 0, 1e9]
    expected = ConjugateNB().fit(X, y).predict_proba(X)
    assert_allclose(ConjugateNB().fit(moved, y).predict_proba(moved), expected, atol=1e-6)


@pytest.mark.parametrize("family", [*FAMILIES, MIXED], ids=str)
def test_weights_containers_and_regularizer_give_the_same_model(family):
    X, y = counts(missing=0.05)
    weight = np.arange(len(y)) % 4
    model = ConjugateNB(family).fit(X, y, weight)
    assert_same(clone(model).fit(X, y, weight, regularizer=model.regularizer_), model, X)
    assert_same(pickle.loads(pickle.dumps(model)), model, X)
    for convert in np.asarray, np.float32, np.asfortranarray, sparse.csc_matrix, pd.DataFrame:
        assert_same(clone(model).fit(convert(X.repeat(weight, 0)), y.repeat(weight)), model, X)


@quick
@given(
    st.sampled_from([*FAMILIES, MIXED]), st.integers(0, 99), st.integers(1, 89), st.floats(0.05, 1)
)
def test_streamed_merged_and_decayed_equal_batch(family, seed, cut, factor):
    X, y = counts(seed, missing=0.1)
    parts = (X[:cut], y[:cut]), (X[cut:], y[cut:])
    first, second = (ConjugateNB(family).partial_fit(*part, classes=[0, 1, 2]) for part in parts)
    batch = ConjugateNB(family).fit(X, y)
    assert_same(first.merge(second), batch, X)
    assert_same(second.merge(first), batch, X)
    assert_same(pickle.loads(pickle.dumps(first)).partial_fit(*parts[1]), batch, X)
    batch.fit(X, y, np.where(np.arange(90) < cut, factor, 1))
    assert_same(first.decay(factor).partial_fit(*parts[1]), batch, X)


@pytest.mark.parametrize("family", ["gaussian", "multinomial", "categorical"])
def test_long_streams_equal_batch_and_keep_a_bounded_sample(family):
    X, y = counts(rows=3 * SAMPLE_ROWS, columns=8)
    batch, streamed = ConjugateNB(family).fit(X, y), ConjugateNB(family)
    for rows in np.split(np.arange(len(y)), 6):
        streamed.partial_fit(X[rows], y[rows])
    assert_same(streamed, batch, X[:99])
    assert len(streamed._model.sample.codes) <= SAMPLE_ROWS
    first, second = (ConjugateNB(family).fit(X[at::2], y[at::2]) for at in (0, 1))
    merged = first.merge(second)
    assert_same(merged, second.merge(first), X[:99])
    if family == "multinomial":
        assert_same(merged, batch, X[:99])
    losses = [log_loss(y, model.predict_proba(X)) for model in (merged, batch)]
    assert losses[0] == pytest.approx(losses[1], rel=0.01)


def test_merging_a_model_that_missed_a_class():
    X, y = counts()
    early = (y > 0) & (np.arange(90) < 50)
    first, second = (ConjugateNB(MIXED).fit(X[rows], y[rows]) for rows in (early, ~early))
    assert_same(first.merge(second), ConjugateNB(MIXED).fit(X, y), X)


def test_bad_batches_and_mismatched_models_change_nothing():
    X, y = counts()
    model = ConjugateNB(MIXED).partial_fit(X, y)
    before = model.predict_proba(X)
    with pytest.raises(ValueError, match=r"y has \[3\]"):
        model.partial_fit(X, y + 1)
    with pytest.raises(ValueError, match="Column 0 of X holds -"):
        model.partial_fit(-1 - X, y)
    with pytest.raises(ValueError, match="Column 2 of X held numbers"):
        model.partial_fit([[1, 1, "1", 1, 1, 1]], [0])
    for name, value in {"family": "auto", "n0": 2, "calibrate": False, "binarize": 1}.items():
        with pytest.raises(ValueError, match=f"differ in {name}"):
            model.merge(clone(model).set_params(**{name: value}).fit(X, y))
    with pytest.raises(ValueError, match="family differs"):
        model.set_params(family="poisson").partial_fit(X, y)
    assert_allclose(model.predict_proba(X), before)


def keyed(values, frame=pd.DataFrame):
    return frame({"key": values})


BIG = [2**53, 2**53, 2**53 + 1, 2**53 + 1]
DAYS = [dt.date(2020, 1, day) for day in (1, 1, 2, 2)]
KEYS = {
    "strings": (keyed(list("aabb")), keyed(list("aabb"), pl.DataFrame)),
    "Int64": (keyed(pd.array(BIG, "Int64")), keyed(np.array(BIG, np.uint64), pa.table)),
    "int and float": (keyed([1, 1, 2, 2]), keyed([1.0, 1.0, 2.0, 2.0])),
    "category order": (
        keyed(pd.Categorical(list("aabb"))),
        keyed(pd.Categorical(list("aabb"), ["b", "z", "a"])),
    ),
    "mixed": (keyed([1, 1, "1", "1"]),) * 2,
    "dates": (keyed(pd.to_datetime(DAYS)), keyed(DAYS, pl.DataFrame)),
}


@pytest.mark.parametrize("case", KEYS)
def test_keys_match_in_any_spelling(case):
    train, new = KEYS[case]
    model = ConjugateNB("categorical", n0=1, prior_mean=0.5, calibrate=False)
    model.fit(train, pd.Series([1, 1, 0, 0], index=[3, 2, 1, 0]))
    assert_allclose(model.predict_proba(new)[:, 1], [5 / 6, 5 / 6, 1 / 6, 1 / 6])


def test_large_ids_stay_distinct_beside_floats():
    X = pd.DataFrame({"key": BIG, "x": 0.5})
    model = ConjugateNB({"categorical": "key"}, n0=1, calibrate=False).fit(X, [1, 1, 0, 0])
    assert_allclose(model.predict_proba(X)[:, 1], [5 / 6, 5 / 6, 1 / 6, 1 / 6])


@pytest.mark.parametrize("missing", [None, np.nan, pd.NA, pd.NaT])
def test_missing_and_unseen_values_are_left_out(missing):
    X = pd.DataFrame({"key": ["a", "a", "b", missing], "x": [1, 2, missing, 4]}, dtype=object)
    model = ConjugateNB(calibrate=False).fit(X, [0, 0, 0, 1])
    assert model.categories_["key"].tolist() == ["a", "b"]
    for new in {"key": ["new", None], "x": [None, None]}, {"key": [None], "x": [None]}:
        assert_allclose(model.predict_proba(pl.DataFrame(new))[:, 1], 0.25)


def test_a_first_batch_of_only_missing_keys():
    y, keys = [0, 1, 0, 1, 1], [None, None, 1, 2, 2]
    model = ConjugateNB("categorical").partial_fit(keyed(keys[:2]), y[:2])
    assert_allclose(model.predict_proba(keyed(["a"])), 0.5)
    model.partial_fit(keyed(keys[2:]), y[2:])
    assert_same(model, ConjugateNB("categorical").fit(keyed(keys), y), keyed(keys))


def test_keys_of_another_type_are_an_error():
    model = ConjugateNB("categorical").fit(keyed([1, 2]), [0, 1])
    with pytest.raises(ValueError, match="Column 'key' of X held numbers"):
        model.predict(keyed(["1", "2"]))


@pytest.mark.parametrize("family", FAMILIES)
def test_degenerate_data_gives_probabilities_strictly_inside(family):
    new = np.array([[0, 0], [1e6, 0], [0, 1]])
    for X in (
        np.zeros((4, 2)),
        np.full((4, 2), 0.1),
        np.full((4, 2), np.nan),
        np.eye(2)[[0, 0, 1, 1]],
    ):
        probabilities = ConjugateNB(family).fit(X, [0, 0, 1, 1]).predict_proba(new)
        assert ((probabilities > 0) & (probabilities < 1)).all()
        assert_allclose(probabilities.sum(1), 1)
        assert X[0, 0] == 1 or np.allclose(probabilities, 0.5)
    assert_allclose(ConjugateNB(family).fit(new, ["a"] * 3).predict_proba(new), 1)
    lone = ConjugateNB(family).partial_fit(new[:1], [0], classes=[0, 1]).predict_proba(new)
    assert ((lone[:, 0] > 0.5) & (lone[:, 0] < 1)).all()


@pytest.mark.parametrize("family", FAMILIES)
@pytest.mark.parametrize("calibrate", [False, True])
def test_extreme_n0(family, calibrate):
    X, y = np.eye(2)[[0, 0, 1, 1]], [0, 0, 1, 1]
    raw = ConjugateNB(family, n0=0, calibrate=calibrate).fit(X, y)
    assert raw.predict(X).tolist() == y
    assert np.isfinite(raw.predict_proba([[1, 1], [0, 0]])).all()
    assert family == "categorical" or np.array_equal(raw.mean_, np.eye(2))
    for n0 in 1e308, np.inf:
        assert_allclose(
            ConjugateNB(family, n0=n0, calibrate=calibrate).fit(X, y).predict_proba(X), 0.5
        )


@pytest.mark.parametrize(
    ("family", "values", "cause"),
    [
        ("multinomial", [1, -1], "-1 at row 1"),
        ("poisson", [1, np.inf], "infinity"),
        ("gaussian", [1, -np.inf], "infinity"),
        ("gaussian", [1, 1e200], "too large"),
        ("gaussian", ["1", "x"], "text.*family='categorical'"),
        ("auto", pd.to_datetime(DAYS[1:3]), "family='categorical'"),
    ],
)
def test_bad_values_name_the_column_and_change_nothing(family, values, cause):
    good = pd.DataFrame({"a": [1, 2], "b": [3, 4]})
    model = ConjugateNB(family).fit(good, [0, 1])
    before = model.predict_proba(good)
    with pytest.raises(ValueError, match=f"Column 'b' of X .*{cause}"):
        model.fit(good.assign(b=values), [1, 0])
    assert_allclose(model.predict_proba(good), before)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"family": "normal"}, "family must be"),
        ({"family": {"poisson": ["a"]}}, "no column names"),
        ({"family": {"poisson": [0], "gaussian": [0]}}, "more than once"),
        ({"n0": {"poisson": 1}}, "terms are"),
        ({"prior_mean": {"poisson": 1}}, "terms are"),
        ({"family": "categorical", "prior_mean": 0.5}, "2 shares for column 0"),
        ({"family": "multinomial", "prior_mean": 1}, "prior_mean"),
        ({"binarize": 0.5}, "cannot apply"),
        ({"calibrate": "no"}, "True or False"),
    ],
)
def test_bad_parameters(parameters, message):
    with pytest.raises(ValueError, match=message):
        ConjugateNB(**parameters).fit(*counts())


def test_inputs_that_cannot_work_are_refused():
    X, y = counts()
    with pytest.raises(ValueError, match="both in the constructor"):
        ConjugateNB(n0=1).fit(X, y, regularizer=ConjugateRegularizer(2))
    with pytest.raises(ValueError, match="one label a row"):
        ConjugateNB().fit(X, X[:, :2])
    with pytest.raises(ValueError, match="over the limit"):
        ConjugateNB().fit(np.ones((20_000, 1)), np.arange(20_000))
    with pytest.raises(ValueError, match="over the limit"):
        ConjugateNB("gaussian").fit(sparse.eye_array(20_000), np.arange(20_000) % 2)


def test_the_input_is_neither_changed_nor_kept():
    X, y = counts(missing=0.1)
    for family in FAMILIES:
        own = X.copy()
        model = ConjugateNB(family).partial_fit(own, y)
        assert_allclose(own, X)
        own[:] = 0
        assert_same(model, ConjugateNB(family).fit(X, y), X)


def test_a_pandas_table_of_text_and_many_numbers_equals_its_array():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(60, 5))).add_prefix("x").assign(key=list("abc") * 20)
    y, array = rng.integers(2, size=60), X.to_numpy()
    assert_allclose(
        ConjugateNB().fit(X, y).predict_proba(X), ConjugateNB().fit(array, y).predict_proba(array)
    )


def test_ml_in_a_dict_is_ml():
    rng, y = np.random.default_rng(0), np.arange(300) % 3
    X = rng.poisson(rng.gamma(2, 1, (3, 40))[y])
    word, in_dict = (ConjugateNB("multinomial", n0=n0) for n0 in ("ml", {"multinomial": "ml"}))
    assert in_dict.fit(X, y).n0_ == word.fit(X, y).n0_


def test_separable_classes_do_not_drive_the_temperature_to_zero():
    y = np.arange(40) % 2
    model = ConjugateNB("bernoulli", n0=40).fit(y[:, None], y)
    assert 0.1 < model.temperature_ < 1
