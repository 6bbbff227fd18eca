"""Reports at the ends of what a fit can be, and the figures that their conventions fix."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit
from trials import estimator

from sklearn_bayesreg._reports.contrast import Pair
from sklearn_bayesreg._reports.loosening import kept_strength
from sklearn_bayesreg.families import Gaussian
from sklearn_bayesreg.terms import Fixed, Key

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
ROWS = np.arange(120)
X = pd.DataFrame({"shop": (ROWS % 6).astype(str), "arm": (ROWS // 60).astype(str), "x": ROWS % 5})


@pytest.mark.parametrize("family", ["gaussian", "bernoulli", "poisson"])
@pytest.mark.parametrize("y", [0 * ROWS, 1 * (ROWS % 6 > 2)], ids=["constant", "separated"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"n0": "ml"},
        {"n0": np.inf, "prior_mean": 0.5},
        {"n0": {"shop": 1e-14, "arm": 1e20}},
        {"n0": {"shop": np.inf, "arm": np.inf, "slopes": 1}, "prior_mean": 0.5},
        {"terms": [Key("shop", "arm")]},
    ],
    ids=["auto", "ml", "all prior", "extreme", "slope alone", "joint"],
)
def test_fits_with_nothing_left_in_doubt_still_report_numbers(family, y, settings):
    model = estimator(family, search=False, **settings).fit(X, y)
    levels = model.summary("shop", threshold=0.5)
    assert (levels["lower"] <= levels["upper"]).all()
    assert ((levels["q_value"] >= 0) & (levels["q_value"] <= 1)).all()
    assert ((levels["prior_weight"] >= 0) & (levels["prior_weight"] <= 1)).all()
    assert np.isfinite(model.term_summary()["upper"]).all()
    assert np.isfinite(model.predict_interval(X)).all()


def test_a_huge_n0_has_the_likelihood_of_one_pool():
    y = ROWS % 4
    model = estimator("poisson", n0=1e16, prior_mean=1.5).fit(X[["shop"]], y)
    assert model.log_likelihood_ == pytest.approx(stats.poisson.logpmf(y, 1.5).sum())


def test_a_keys_share_is_the_latent_intraclass_correlation():
    rng, shop = np.random.default_rng(0), np.arange(20_000) % 200
    y = rng.random(len(shop)) < expit(rng.normal(0, 0.5, 200)[shop])
    table = estimator("bernoulli", search=False).fit(shop.astype(str)[:, None], y).term_summary()
    variance = table["sd"][0] ** 2
    assert table["share"][0] == pytest.approx(variance / (variance + stats.logistic.var()), 0.02)


def test_a_shrunk_contrast_stops_at_the_edge_of_the_80_percent_interval():
    pair = Pair(Gaussian(), np.array([[5.0], [0.0]]), np.eye(2)[..., None] / 2)
    assert_allclose(pair.limited(np.zeros(1), "difference"), stats.norm.ppf(0.1, 5))


def test_intervals_count_on_a_prior_only_if_many_effects_taught_it():
    assert kept_strength(8) == 0
    assert kept_strength(80) > 0.9


def test_a_rare_outcomes_levels_are_averages_over_rows_of_unequal_risk():
    rng, shop = np.random.default_rng(0), np.arange(20_000) % 4
    rows = pd.DataFrame({"shop": shop.astype(str), "x": rng.normal(size=len(shop))})
    y = rng.random(len(shop)) < expit(2.5 * rows.x + 1.5 * shop - 5)
    model = estimator("bernoulli", n0=1, terms=[Fixed("x")]).fit(rows, y)
    each = [model.predict_proba(rows.assign(shop=str(at)))[:, 1].mean() for at in range(4)]
    assert_allclose(model.summary("shop")["estimate"], each, rtol=0.02)
