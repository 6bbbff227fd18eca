"""Under a link that is not canonical, the fit still minimises the documented objective."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import optimize, stats

from sklearn_bayesreg import ConjugateGamma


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
    assert_allclose(ConjugateGamma(3, prior_mean=2).fit(X, y).predict(X), np.exp(eta(best)), 1e-6)
