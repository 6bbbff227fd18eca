"""A family with a link that is not canonical needs nothing but its own class."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats

from sklearn_bayesreg import ConjugatePoisson
from sklearn_bayesreg.families._regression import RegressionFamily, log_minus_digamma


class Waits(RegressionFamily):
    """Exponential waiting times with a log link. The conjugate prior is an inverse gamma."""

    bounds = (0.0, np.inf)
    link, inverse_link, variance = map(staticmethod, (np.log, np.exp, np.square))

    def natural(self, theta):
        return -1 / theta

    def natural_slope(self, mean):
        return 1 / mean

    def log_partition(self, eta):
        return -np.log(-eta)

    def divergence(self, mean, effect):
        return (np.expm1(-effect) + effect)[..., 0]

    def spread(self, prior_mean, mean, strength):
        return (log_minus_digamma(strength) + (prior_mean / mean - 1) / strength)[..., 0]

    def conjugate(self, mean, strength):
        return stats.invgamma, (strength + 1, np.zeros(mean.shape), strength * mean)

    observed_loss = expected_loss = None


class ConjugateWaits(ConjugatePoisson):
    _family = Waits()


def waits(n_rows, levels):
    rng = np.random.default_rng(0)
    key, x = rng.integers(levels, size=n_rows), rng.normal(size=n_rows)
    mean = stats.invgamma.rvs(7, scale=12, size=levels, random_state=rng)[key] * np.exp(0.4 * x)
    return pd.DataFrame({"key": key.astype(str), "x": x}), rng.exponential(mean)


def test_the_fit_minimises_the_documented_objective():
    X, y = waits(100, 5)
    key, x = X.key.astype(int), (X.x - X.x.mean()) / np.ptp(X.x)

    def eta(u):
        return np.log(2) + u[key] + u[5] * x

    def loss(u):
        prior = np.sum(np.exp(-u[:5]) + u[:5]) + np.cosh(u[5])
        return np.sum(y * np.exp(-eta(u)) + eta(u)) + 3 * prior

    best = optimize.minimize(loss, np.zeros(6), jac="3-point", tol=1e-8).x
    assert_allclose(ConjugateWaits(3, prior_mean=2).fit(X, y).predict(X), np.exp(eta(best)), 1e-6)


@pytest.mark.parametrize("columns", [["key"], ["key", "x"]])
def test_the_prior_is_learned(columns):
    X, y = waits(20_000, 1000)
    y = y if "x" in columns else y / np.exp(0.4 * X.x)
    model = ConjugateWaits(dispersion=1).fit(X[columns], y)
    assert pd.Series(model.n0_).iloc[0] == pytest.approx(6, rel=0.2)
