"""Effect and funnel plots, and the plots of levels beside other terms."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from matplotlib.dates import date2num
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from reports.trials import FAMILIES, estimator, league, observational
from scipy import stats
from scipy.special import logit

from sklearn_bayesreg import (
    EffectDisplay,
    FunnelDisplay,
    PriorDisplay,
    RankingDisplay,
    ShrinkageDisplay,
    binomial_counts,
)
from sklearn_bayesreg.terms import Curve, Fixed, Interaction, Key, LevelSize, RandomSlope

pytestmark = pytest.mark.filterwarnings("error")
EVERY_KIND = [
    *(Curve("age"), Fixed("dose"), LevelSize("site"), RandomSlope("dose", by="site")),
    *(Interaction("age", "dose"), Interaction("arm", "age"), Interaction("arm", "site")),
]


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    plt.close("all")


def axes():
    return Figure().subplots()


def effects(model, term=None, **options):
    return EffectDisplay.from_estimator(model, term, ax=axes(), **options)


@pytest.fixture(scope="module")
def full():
    X, y = observational("poisson", 400)
    return estimator("poisson", n0=5, terms=EVERY_KIND).fit(X, y), X


def test_a_curve_is_its_summary_with_a_band_and_a_rug(full):
    model, X = full
    display, table = effects(model, Curve("age")), model.summary(Curve("age"))
    (line,), (rug, band) = display.ax_.lines[1:], display.ax_.collections
    x, y = line.get_data()
    assert_allclose(y, np.interp(x, table["key"], table["estimate"]), atol=1e-9)
    inner = slice(3, -3)
    edge = band.get_paths()[0].vertices
    for key, low, high in zip(
        *(table[name][inner] for name in ("key", "lower", "upper")), strict=True
    ):
        assert_allclose(np.unique(edge[np.isclose(edge[:, 0], key), 1].round(9)), [low, high])
    assert np.isin([tick[0, 0] for tick in rug.get_segments()], X.age).all()


@pytest.mark.parametrize("term", EVERY_KIND[3:6], ids=str)
def test_two_columns_show_what_explain_gives(full, term):
    model, X = full
    (effect,) = effects(model, term).effects
    grid = pd.MultiIndex.from_product([axis.values for axis in effect.axes]).to_frame(index=False)
    grid.columns = [axis.label for axis in effect.axes]
    rows = X.iloc[[0] * len(grid)].reset_index(drop=True).assign(**grid)
    assert_allclose(effect.estimate.ravel(), model.explain(rows)[term], atol=1e-12)


def test_levels_are_measured_from_an_average_one():
    X, y = observational("gaussian", 300)
    model = estimator("gaussian", n0=0, dispersion=1).fit(X[["site"]], y)
    display, levels = effects(model), pd.Series(y).groupby(X.site).agg(["mean", "size"])
    levels = levels.sort_values("mean")
    assert [label.get_text() for label in display.ax_.get_xticklabels()] == list(levels.index)
    assert_allclose(display.ax_.lines[1].get_ydata(), levels["mean"] - y.mean())
    ends = np.array(display.ax_.collections[0].get_segments())[..., 1]
    assert_allclose(
        np.ptp(ends, axis=1), 2 * stats.norm.ppf(0.95) * np.sqrt(1 / levels["size"] - 1 / 300)
    )


def test_a_missing_number_is_a_point_and_a_flag_is_two():
    X = pd.DataFrame({"x": [0, 1, 2, np.nan] * 10, "flag": [True] * 20 + [False] * 20})
    model = estimator("gaussian", n0=0, dispersion=1).fit(X, X.x.fillna(8) + 3 * X.flag)
    gap, flag = effects(model).axes_
    assert [text.get_text() for text in gap.texts] == ["missing"]
    assert gap.lines[2].get_ydata() == pytest.approx(7)  # from the mean of the numbers
    assert_allclose(flag.lines[1].get_ydata(), [-1.5, 1.5])


@pytest.mark.parametrize("family", ["multinomial", "tweedie"])
def test_a_whole_model_has_every_term_by_importance(family):
    X, y = observational(family, 300)
    model = estimator(family, n0=5, terms=EVERY_KIND).fit(X, y)
    display = effects(model)
    shown = [frozenset(np.hstack([axis.label for axis in own.axes])) for own in display.effects]
    assert set(shown) == {frozenset(term.columns) for term in model.terms_ if term.columns}
    assert len(display.axes_) == len(shown)
    assert len(effects(model, top=2).effects) == 2
    assert all(np.isfinite(ax.axis()).all() for ax in display.axes_)


def test_panels_are_ordered_by_importance_on_one_scale():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=["low", "high", "mid"])
    display = EffectDisplay.from_estimator(
        estimator("gaussian", n0=1).fit(X, X @ [1, 5, -3]), "slopes"
    )
    assert [ax.get_xlabel() for ax in display.axes_] == ["high", "mid", "low"]
    assert len({ax.get_ylim() for ax in display.axes_}) == 1


@pytest.mark.parametrize("as_text", [False, True])
def test_dates_are_drawn_as_dates(as_text):
    dates = pd.date_range("2024-01-01", periods=90).insert(90, None)
    X = pd.DataFrame({"day": dates.strftime("%Y-%m-%d") if as_text else dates})
    model = estimator("gaussian", n0=1, terms=[Curve("day")]).fit(X, np.sin(np.arange(91) / 9))
    display = effects(model, Curve("day"))
    display.figure_.draw_without_rendering()
    assert_allclose(display.ax_.lines[1].get_xydata()[[0, -1], 0], date2num(dates[[0, -2]]))
    assert "Feb" in [label.get_text() for label in display.ax_.get_xticklabels()]


def test_users_text_shows_as_typed_and_legends_lie_clear_of_the_data():
    keys = [r"$\bad{$", "_under"]
    X = pd.DataFrame({"$k_$": keys * 10, "$x^$": np.arange(20.0)})
    model = estimator("bernoulli", n0=1, terms=[Interaction("$k_$", "$x^$")])
    display = EffectDisplay.from_estimator(model.fit(X, ["$^$", "$_$", "$_$", "$^$"] * 5))
    svg = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(svg, format="svg")
    assert all(text in svg.getvalue() for text in [*keys, *X, "$_$"])
    (ax,) = (own for own in display.axes_ if own.get_legend())
    assert [text.get_text() for text in ax.get_legend().get_texts()] == keys
    assert ax.get_legend().get_window_extent().y0 >= ax.get_window_extent().y1 - 1e-6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"term": "town"}, "names the column 'town'"),
        ({"term": Curve("dose")}, "term must be one of"),
        ({"term": ("age", "dose", "arm")}, "joint key or two columns"),
        ({"term": []}, "no effect to draw"),
        ({"top": 0}, "top must"),
        ({"coverage": 90}, "coverage must"),
        ({"ax": Figure().subplots(2)}, "at least"),
    ],
)
def test_bad_options(full, options, message):
    with pytest.raises(ValueError, match=message):
        EffectDisplay.from_estimator(full[0], **options)
    assert not plt.get_fignums()


@pytest.mark.parametrize("family", ["bernoulli", "poisson"])
def test_a_funnel_flags_what_an_exact_test_does(family):
    rng = np.random.default_rng(0)
    n = rng.integers(5, 2000, 500)
    events, X = rng.binomial(n, rng.beta(8, 92, 500)), pd.DataFrame({"id": np.arange(500)})
    settings = {"n0": 1e-6, "dispersion": 1, "terms": [Key("id")]}
    if family == "poisson":
        model = estimator(family, exposure="n", **settings).fit(X.assign(n=n), events)
        law = stats.poisson(n * events.sum() / n.sum())
    else:
        model = estimator(family, **settings).fit(X, binomial_counts(events, n))
        law = stats.binom(n, events.sum() / n.sum())
    display = FunnelDisplay.from_estimator(model, coverage=0.95, ax=axes())
    assert_allclose(display.points_.get_xydata(), np.c_[n, events / n])
    assert_array_equal(display.outside, np.minimum(law.cdf(events), law.sf(events - 1)) < 0.025)


@pytest.mark.parametrize("family", FAMILIES)
def test_equal_levels_with_unequal_rows_stay_inside_the_funnel(family):
    world = league(family, 0, 200, 8000, 0)
    model = estimator(family, search=False).fit(world.X, world.y)
    display = FunnelDisplay.from_estimator(model, coverage=0.9, ax=axes())
    assert 0.02 <= display.outside.mean() <= 0.14


@pytest.mark.parametrize("family", FAMILIES)
def test_the_plots_of_levels_compare_like_with_like(family):
    world = league(family, 0.3, 60, 12_000, 0)
    model = estimator(family, search=False).fit(world.X, world.y)
    shrinkage, ranking, prior = (
        display.from_estimator(model, ax=axes())
        for display in (ShrinkageDisplay, RankingDisplay, PriorDisplay)
    )
    spread = world.truth.std()
    assert np.std(shrinkage.raw - world.truth) < 0.6 * spread  # unadjusted, it is over 1.2
    assert shrinkage.prior_mean == pytest.approx(world.truth.mean(), abs=0.25 * spread)
    assert ranking.reference == pytest.approx(world.overall, abs=0.25 * spread)
    assert prior.prior.std() == pytest.approx(spread, rel=0.3)


def test_the_prior_mean_follows_a_trend_in_size():
    rng = np.random.default_rng(0)
    trials = np.exp(rng.uniform(5, 10, 300)).astype(int)
    centre = stats.logistic.cdf(0.4 * np.log(trials) - 4)
    hits = rng.binomial(trials, rng.beta(300 * centre, 300 * (1 - centre)))
    model = estimator("bernoulli", terms=[Key(0), LevelSize(0)])
    model.fit(np.arange(300)[:, None], binomial_counts(hits, trials))
    assert_allclose(ShrinkageDisplay.from_estimator(model, ax=axes()).prior_mean, centre, atol=0.01)
    prior = PriorDisplay.from_estimator(model, min_n=1000, ax=axes())
    assert prior.raw.std() == pytest.approx(prior.prior.std(), rel=0.3)
    (trend,) = effects(model, LevelSize(0)).effects
    assert np.ptp(trend.estimate) == pytest.approx(np.ptp(logit(centre)), rel=0.05)


def test_many_levels_are_ranked_thinned_and_mostly_left_unnamed():
    rng = np.random.default_rng(0)
    level = np.r_[np.arange(3000) % 250, np.arange(500) % 100]
    X = pd.DataFrame({"site": level.astype(str), "x": rng.normal(size=3500)})
    y = rng.normal(rng.normal(0, 3, 250)[level] + X.x)
    model = estimator("gaussian", n0=1, terms=[RandomSlope("x", by="site")]).fit(X, y)
    assert effects(model, "site").ax_.get_xlabel() == "rank of site"
    lines = effects(model, RandomSlope("x", by="site"))
    assert sorted(map(int, lines.effects[0].axes[1].values)) == list(range(100))
    assert len(lines.ax_.get_legend().get_texts()) == 3
    assert ShrinkageDisplay.from_estimator(model, "site", ax=axes()).links_ is None
    assert (
        RankingDisplay.from_estimator(model, "site", ax=axes()).ax_.get_ylabel() == "rank of site"
    )
    funnel = FunnelDisplay.from_estimator(model, "site", ax=axes())
    assert 0 < len(funnel.ax_.texts) <= 8 < funnel.outside.sum()


def test_a_long_thin_tail_is_left_out_and_any_two_values_are_two_points():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 0.8, 3000)
    X = pd.DataFrame({"line": x, "curve": rng.permutation(x), "dose": rng.choice([0.1, 0.7], 3000)})
    model = estimator("gaussian", n0=1, terms=[Curve("curve")]).fit(X, rng.normal(X.sum(axis=1)))
    line, curve, dose = (effects(model, name).effects[0].axes[0] for name in X)
    assert line.values[line.bulk].max() == pytest.approx(x.mean() + 4 * x.std())
    assert len(line.values) > 40
    assert np.quantile(x, 0.98) < curve.values[curve.bulk].max() < np.quantile(x, 0.999)
    assert_allclose(dose.values, [0.1, 0.7])
