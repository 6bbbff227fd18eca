"""Beta quantiles at shapes where SciPy's own are wrong."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sklearn_bayesreg as sb
from sklearn_bayesreg.families._beta import beta_prime


def fitted(successes, trials, estimator=sb.ConjugateBernoulli, mean=0.5):
    """Each row is a key whose posterior is Beta(successes + 1, failures + 1)."""
    X = np.arange(len(successes))[:, None]
    model = estimator(2, prior_mean=mean, categorical_features="all", dispersion=1)
    return model.fit(X, sb.binomial_counts(successes, trials)), X


@pytest.mark.parametrize("successes", [999, 2140, 2855])
def test_rare_events_have_the_gamma_limit(successes):
    trials = np.geomspace(1e9, 1e13, 200).round()
    right = stats.gamma.ppf([0.05, 0.95], successes + 1) / trials[:, None]
    for settings in (), (sb.ConjugateMultinomial, [0.5, 0.5]):
        model, X = fitted(np.full(200, successes), trials, *settings)
        assert_allclose(model.predict_interval(X, coverage=0.9)[:, 1], right, rtol=1e-5)


def test_bounds_leave_the_binomial_tails():
    """P(Beta(a, b) ≤ x) is the chance of a or more successes in a + b − 1 trials."""
    trials = np.arange(9000, 12000, 7)
    model, X = fitted(np.full(len(trials), 999), trials)
    bounds = model.predict_interval(X, coverage=0.9)[:, 1]
    tails = stats.binom.pmf(np.arange(1000)[:, None, None], trials[:, None] + 1, bounds).sum(0)
    assert_allclose(tails, np.broadcast_to([0.95, 0.05], tails.shape), atol=1e-6)


def test_summary_and_comparison():
    model, X = fitted([999, 499], [1e9, 5e8])
    table = model.summary()
    assert np.all((table["lower"] < table["estimate"]) & (table["estimate"] < table["upper"]))
    # For Gamma variables, G / 1e9 > H / 5e8 when G / (G + H) > 2 / 3.
    right = stats.beta.sf(2 / 3, 1000, 500)
    assert_allclose(model.prob_greater(X[:1], X[1:]), right, atol=1e-5)


def test_the_drawn_prior():
    model = sb.ConjugateBernoulli(2**30, prior_mean=1000 / 2**30, dispersion=1)
    model.fit([["a"], ["b"]], sb.binomial_counts([990, 1010], 2**30))
    prior = sb.PriorDisplay.from_estimator(model).prior
    assert_allclose(prior.ppf([0.05, 0.95]) * 2**30, stats.gamma.ppf([0.05, 0.95], 1000), rtol=1e-5)


def test_the_beta_primes_distribution_function_is_scipys():
    x, a, b = np.meshgrid(np.logspace(-8, 20, 29), [0.01, 2, 500], [0.02, 3, 1e4])
    assert_allclose(beta_prime.cdf(x, a, b), stats.betaprime.cdf(x, a, b), atol=1e-15)
