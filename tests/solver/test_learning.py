"""What "auto" learns, and what it does when the data cannot say."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from simulation import CANONICAL, PRIOR_MEANS, estimator, predict, simulate

from sklearn_bayesreg import binomial_counts

every_family = pytest.mark.parametrize("family", CANONICAL)
pytestmark = pytest.mark.filterwarnings("error")


@every_family
@pytest.mark.parametrize(
    "shape", [{"levels": [2000]}, {"levels": [2000, 600]}, {"levels": [3000, 600], "nested": True}]
)
def test_auto_recovers_the_true_prior(family, shape):
    sample = simulate(family, 30_000, n0=8, **shape)
    model = estimator(family).fit(sample.X, sample.y)
    assert_allclose(pd.Series(model.n0_), 8, rtol=0.3)
    assert_allclose(model.prior_mean_, PRIOR_MEANS[family], rtol=0.06)
    assert model.dispersion_ == pytest.approx(1, abs=0.05)


@every_family
def test_auto_stays_finite_with_five_small_groups(family):
    samples = [simulate(family, 25, [5], seed=seed) for seed in range(30)]
    learned = np.array([estimator(family).fit(s.X, s.y).n0_ for s in samples])
    assert np.all((learned > 0.3) & (learned < 100))


@pytest.mark.parametrize("keys", [["shop"], ["shop", "day"]])
def test_overdispersion_is_estimated_and_strengthens_the_prior(keys):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": rng.integers(500, size=6000), "day": rng.integers(7, size=6000)})[
        keys
    ]
    rates, shares = rng.gamma(40, 1 / 4, 500)[X.shop], rng.beta(30, 70, 500)[X.shop]
    targets = {
        "poisson": rng.negative_binomial(rates / 3, 1 / 4),
        "bernoulli": binomial_counts(rng.binomial(31, rng.beta(9 * shares, 9 * (1 - shares))), 31),
    }
    for family, y in targets.items():
        model = estimator(family, categorical_features="all").fit(X, y)
        plain = estimator(family, categorical_features="all", dispersion=1).fit(X, y)
        assert model.dispersion_ == pytest.approx(4, rel=0.1)
        assert pd.Series(model.n0_).iloc[0] > 3 * pd.Series(plain.n0_).iloc[0]
        same = estimator(family, categorical_features="all", dispersion=1)
        same.fit(X, y, regularizer=model.regularizer_)
        assert_allclose(predict(same, X), predict(model, X), rtol=1e-6)


@pytest.mark.parametrize("keys", [["shop"], ["shop", "day"]])
@pytest.mark.parametrize("share", [None, 0.05, 0.5], ids=["poisson", "rare", "even"])
def test_clumped_counts_in_tiny_levels_are_not_taken_for_differences(keys, share):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": np.arange(6000) // 2, "day": rng.integers(7, size=6000)})[keys]
    if share is None:
        family, y = "poisson", rng.negative_binomial(1, 1 / 4, 6000)
    else:
        shares = rng.beta(16 / 3 * share, 16 / 3 * (1 - share), 6000)
        family, y = "bernoulli", binomial_counts(rng.binomial(20, shares), 20)
    model = estimator(family, categorical_features="all").fit(X, y)
    assert model.dispersion_ == pytest.approx(4, rel=0.15)
    assert model.summary("shop")["prior_weight"].mean() > 0.85


@pytest.mark.parametrize("as_exposure", [False, True])
def test_counts_whose_variance_grows_with_the_mean_squared_show_no_false_levels(as_exposure):
    rng, shop = np.random.default_rng(0), np.arange(3000) // 3
    volume = np.exp(0.8 * rng.normal(size=3000))[3 * shop if as_exposure else slice(None)]
    X = pd.DataFrame({"shop": shop.astype(str), "x": volume if as_exposure else np.log(volume)})
    model = estimator("poisson", exposure="x" if as_exposure else None)
    noise = rng.gamma(3, 1 / 3, 3000)
    table = model.fit(X, rng.poisson(20 * volume * noise)).summary("shop")
    assert table["prior_weight"].mean() > 0.85
    assert ((table["ratio_lower"] > 1) | (table["ratio_upper"] < 1)).sum() <= 10
    truth = 20 * volume * rng.gamma(4, 1 / 4, 1000)[shop]
    low, high = model.fit(X, rng.poisson(truth * noise)).predict_interval(X).T
    largest = np.bincount(shop, volume)[shop] > 10
    assert 0.8 < ((low < truth) & (truth < high))[largest].mean() < 0.97


def test_dispersion_is_one_without_repeated_keys():
    X, y = pd.DataFrame({"id": list("abcdef"), "side": list("xxxyyy")}), [0, 90, 3, 40, 1, 7]
    assert estimator("poisson").fit(X, y).dispersion_ == 1
    assert estimator("poisson").fit(X[["id"]], y).dispersion_ == 1


@pytest.mark.parametrize("n_rows", [300, 1500])
def test_wide_slopes_get_an_n0_near_the_best_in_hindsight(n_rows):
    rng = np.random.default_rng(0)
    X = sparse.csr_array(rng.random((n_rows + 3000, 1000)) < 0.02, dtype=float)
    y = X @ rng.normal(0, 0.3, 1000) + rng.normal(size=X.shape[0])

    def error(n0):
        model = estimator("gaussian", n0=n0).fit(X[:n_rows], y[:n_rows])
        return np.mean((model.predict(X[n_rows:]) - y[n_rows:]) ** 2)

    assert error("auto") < 1.02 * min(map(error, [1, 3, 10, 30, 100]))


def test_one_group_shrinks_classifiers_toward_equal_shares():
    assert_allclose(
        estimator("bernoulli").fit([["a"]] * 3, [0, 0, 0]).predict_proba([["a"]]), [[0.8, 0.2]]
    )
    model = estimator("multinomial").fit(np.ones((4, 1)), list("aabc"))
    assert_allclose(model.predict_proba([[1.0]]), [[3 / 7, 2 / 7, 2 / 7]])


@pytest.mark.parametrize("family", ["poisson", "gaussian"])
def test_n0_with_nothing_to_act_on_warns(family):
    with pytest.warns(UserWarning, match="nothing to act on"):
        model = estimator(family, n0=5).fit([["a"]] * 3, [1, 2, 6])
    assert_allclose(model.predict([["a"]]), 3)


@every_family
@pytest.mark.parametrize("columns", [["k0"], ["x0"], ["k0", "k1"], ["k0", "x0"]])
@pytest.mark.parametrize("case", ["constant", "single rows", "one row", "two rows", "noiseless"])
@pytest.mark.parametrize("n0", ["auto", "ml"])
def test_uninformative_data_gives_finite_interior_answers(family, columns, case, n0):
    sample = simulate(family, 30, [5, 3], n_numeric=1)
    X, y = sample.X, sample.y
    if case == "constant":
        y = np.zeros(30, dtype=int)
    elif case == "single rows":
        X = X.assign(k0=np.arange(30).astype(str))
    elif case == "noiseless":
        y = pd.factorize(X.k0)[0] % 2
    else:
        X, y = (X[:1], y[:1]) if case == "one row" else (X[:2], np.array([0, 1]))
    model = estimator(family, n0=n0).fit(X[columns], y)
    new = pd.concat([X, X.assign(k0="new")])[columns]
    predicted = predict(model, new)
    assert np.isfinite(predicted).all()
    assert np.isfinite(model.predict_interval(new)).all()
    assert np.isfinite([model.score(new, np.tile(y, 2)), model.score(new)]).all()
    if family != "gaussian":
        assert predicted.min() > 0
    if family == "bernoulli":
        assert predicted.max() < 1


def test_an_unseen_key_at_zero_n0_is_scored_with_the_pooled_variance():
    sample = simulate("gaussian", 200, [10], n0=0.5)
    model = estimator("gaussian", n0=0).fit(sample.X, sample.y)
    std = model.predict(sample.X[:1].assign(k0="new"), return_std=True)[1]
    assert_allclose(std, sample.y.std(ddof=1))


def test_verbose_reports_each_round(capsys):
    sample = simulate("poisson", 200, [10, 5])
    estimator("poisson").fit(sample.X, sample.y)
    assert not capsys.readouterr().out
    estimator("poisson", verbose=1).fit(sample.X, sample.y)
    assert "round 2" in capsys.readouterr().out


@pytest.mark.parametrize("numeric", [False, True])
def test_an_id_passed_as_y_is_refused(numeric):
    ids = np.arange(60_000)
    model = estimator("multinomial", categorical_features=[] if numeric else "all")
    with pytest.raises(ValueError, match="60,000 classes is over the limit of 100,000,000"):
        model.fit(ids[:, None], ids)


@pytest.mark.parametrize("family", ["bernoulli", "multinomial"])
@pytest.mark.parametrize("keys", [[], ["k0"]])
def test_a_threshold_far_from_a_skewed_columns_mean_is_learned(family, keys):
    """The intercept, η at the column's mean, must end up far beyond any sensible prior mean."""
    sample = simulate(family, 1200, [20], n_numeric=1)
    X = sample.X.assign(x0=np.exp(1.5 * sample.X.x0))[[*keys, "x0"]]
    y = np.digitize(X.x0, [1.0] if family == "bernoulli" else [0.5, 1.5])
    model = estimator(family).fit(X[:600], y[:600])
    assert np.mean(model.predict(X[600:]) == y[600:]) > 0.97
    again = estimator(family).fit(X[:600], y[:600], regularizer=model.regularizer_)
    assert_allclose(again.predict_proba(X), model.predict_proba(X), atol=1e-5)


def test_a_signal_between_two_nearly_equal_columns_is_found():
    rng = np.random.default_rng(0)
    base, signal = rng.normal(size=(2, 1000))
    X, y = np.column_stack([base, base + signal / 100]), signal + rng.normal(size=1000)
    model = estimator("gaussian").fit(X[:500], y[:500])
    assert np.mean((model.predict(X[500:]) - y[500:]) ** 2) < 1.1


@every_family
@pytest.mark.parametrize("wild", [100, -300, 1e5])
def test_one_wild_value_does_not_silence_the_other_columns(family, wild):
    sample = simulate(family, 1000, n_numeric=4, seed=1)
    X = sample.X.to_numpy().copy()
    clean = estimator(family).fit(X, sample.y).coef_[..., 1:]
    X[0, 0] = wild
    spoiled = estimator(family).fit(X, sample.y).coef_[..., 1:]
    assert np.linalg.norm(spoiled - clean) < 0.3 * np.linalg.norm(clean)


@pytest.mark.parametrize("wild", [-30, -1000])
def test_one_event_where_none_is_expected_does_not_inflate_the_dispersion(wild):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(20_000, 2))
    y = rng.poisson(np.exp(0.6 * X[:, 0]))
    X[0, 0], y[0] = wild, 1
    assert estimator("poisson").fit(X, y).dispersion_ < 1.1


@pytest.mark.parametrize("n_wild", [1, 2])
def test_nor_does_it_move_the_dispersion_within_levels_of_two_rows(n_wild):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"shop": (np.arange(6000) // 2).astype(str), "x": rng.normal(size=6000)})
    y = rng.poisson(rng.gamma(np.exp(1 + 0.6 * X.x) / 2, 2))
    X.loc[: n_wild - 1, "x"], y[:2] = -20, [1, 0]
    assert estimator("poisson", search=False).fit(X, y).dispersion_ == pytest.approx(3, rel=0.15)


@pytest.mark.parametrize("family", ["bernoulli", "multinomial"])
@pytest.mark.parametrize("settled", [False, True])
def test_tiny_levels_recover_an_n0_below_one_trial(family, settled):
    sample = simulate(family, 1500, [600], n_numeric=1, n0=0.5)
    y = pd.Series(sample.y).groupby(sample.X.k0).transform("first") if settled else sample.y
    model = estimator(family).fit(sample.X, y)
    if settled:
        assert model.n0_["k0"] < 0.05
        assert -model.score(sample.X, y) < 0.01
    else:
        assert model.n0_["k0"] == pytest.approx(0.5, rel=0.25)


@pytest.mark.parametrize("family", ["bernoulli", "multinomial"])
def test_large_levels_recover_an_n0_below_one_trial(family):
    sample = simulate(family, 6000, [300], n_numeric=1, n0=0.4)
    assert estimator(family).fit(sample.X, sample.y).n0_["k0"] == pytest.approx(0.4, rel=0.35)


def test_gaussian_keys_stay_near_the_likelihood_when_the_model_holds():
    for seed in range(20):
        sample = simulate("gaussian", 600, [100], n_numeric=2, n0=2, seed=seed)
        auto, ml = (estimator("gaussian", n0=n).fit(sample.X, sample.y).n0_ for n in ("auto", "ml"))
        assert auto["k0"] == pytest.approx(ml["k0"], rel=0.15)


def test_columns_that_nearly_separate_the_classes_are_not_shrunk_to_doubt():
    rng = np.random.default_rng(0)
    y = np.arange(1100) % 5
    X = rng.normal(size=(1100, 200)) + 0.8 * rng.normal(size=(5, 200))[y]
    model = estimator("multinomial", search=False).fit(X[:100], y[:100])
    assert model.expected_loss(X[100:], y[100:]) < 0.1  # the classes' true means would give 0


@pytest.mark.parametrize("n_levels", [100, 400])
def test_two_keys_do_not_fit_clumps_of_events(n_levels):
    errors = []
    for rng in map(np.random.default_rng, range(7)):
        X, y = rng.integers([n_levels, 30], size=(800, 2)), rng.poisson(rng.gamma(0.05, 4, 800))
        rate = estimator("poisson", categorical_features="all").fit(X, y).predict(X)
        errors.append(np.mean(rate - 0.2 - 0.2 * np.log(rate / 0.2)))
    assert np.median(errors) < 0.02  # fitting each clump loses over 0.2 nats a row


def test_one_large_slope_is_not_shrunk_with_many_idle_ones():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 60))
    slopes = estimator("gaussian", search=False).fit(X, 2 * X[:, 0] + rng.normal(size=200)).coef_
    assert slopes[0] == pytest.approx(2, abs=2 / 200**0.5)
    assert slopes[1:].std() < 0.5 / 200**0.5  # half the error of least squares


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("family", ["bernoulli", "multinomial", "poisson"])
def test_a_prior_mean_that_a_very_weak_prior_cannot_pin_down_still_converges(family):
    sample = simulate(family, 400, [100, 50, 10], 2, n0=0.5)
    assert np.isfinite(estimator(family, n0=1e-4).fit(sample.X, sample.y).score(sample.X, sample.y))


def test_many_noise_columns_do_not_make_classes_look_separated():
    losses = []
    for rng in map(np.random.default_rng, range(5)):
        X, y = rng.normal(size=(1100, 500)), rng.integers(4, size=1100)
        model = estimator("multinomial", search=False).fit(X[:100], y[:100])
        losses.append(model.expected_loss(X[100:], y[100:]))
    assert np.mean(losses) < np.log(4) + 0.05


@pytest.mark.parametrize("columns", [["a"], ["a", "b"], ["a", "b", "x"]])
def test_the_dispersion_counts_a_weight_as_repeated_rows_of_unequal_exposure(columns):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers([60, 25], size=(400, 2)).astype(str), columns=["a", "b"])
    X = X.assign(x=rng.normal(size=400))[columns].assign(years=rng.lognormal(0, 0.8, 400))
    y, copies = rng.poisson(rng.gamma(1, 3 * X.years)), rng.integers(1, 3, 400)
    rows = np.arange(400).repeat(copies)
    for search in True, False:
        model = estimator("poisson", exposure="years", search=search)
        expected = model.fit(X.iloc[rows], y[rows]).dispersion_
        assert model.fit(X, y, copies).dispersion_ == pytest.approx(expected)
        # Copies agree within the cells of a joint key, so the search may explain them by one.
        assert expected > 2 or len(model.terms_) > len(columns)
    assert model.set_params(search=True).fit(X, y).dispersion_ > 2


def test_large_clumped_counts_are_not_soaked_up_by_keys_of_small_levels():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers([300, 300, 300, 300, 8], size=(1000, 5)).astype(str))
    truth = 1e5 * np.exp(rng.normal(0, 1, 8)[X[4].astype(int)])
    y = rng.poisson(rng.gamma(0.3, truth / 0.3))
    model = estimator("poisson", search=False).fit(X, y)
    assert model.dispersion_ > 1e5
    assert np.std(np.log(model.predict(X) / truth)) < 0.6
