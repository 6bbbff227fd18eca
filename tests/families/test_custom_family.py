"""Families defined outside the package, in the regularizer, densities and naive Bayes."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, special, stats

from sklearn_bayesreg import ConjugateDensity, ConjugateNB, ConjugateRegularizer
from sklearn_bayesreg.families import Family


class Exponential(Family):
    name = "exponential"
    bounds = (0.0, np.inf)

    def natural(self, theta):
        return -1 / theta

    def log_partition(self, eta):
        return -np.log(-eta)

    def sample(self, theta, rng):
        return rng.exponential(theta)


class Rayleigh(Exponential):
    """Has its own statistic and base measure."""

    name = "rayleigh"

    def statistic(self, z):
        return z**2

    def log_base_measure(self, z):
        return np.log(2 * z)

    def sample(self, theta, rng):
        return np.sqrt(rng.exponential(theta))


class Erlang(Exponential):
    """Each value is the sum of three waits."""

    def size(self, z):
        return np.full(z.shape, 3.0)


@pytest.fixture
def waits():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=600)
    return rng.exponential(np.array([[1.0, 2, 5], [4, 1, 5]])[y]), y


def test_the_theorem_holds():
    family, prior, z = Exponential(), ConjugateRegularizer(3, 2.0), np.array([0.5, 4, 1.5, 9])
    for theta in 0.1, 2.0, 30.0:
        assert_allclose(family.loss(theta, z), -stats.expon.logpdf(z, scale=theta))
        left = family.loss(theta, z).mean() + prior.penalty(family, theta, 4)
        assert left == pytest.approx(7 / 4 * prior.update(family, z).expected_loss(family, theta))


def test_density_matches_scipy(waits):
    X, _ = waits
    model = ConjugateDensity(Exponential(), n0=5, prior_mean=2).fit(X)
    mean = (10 + X.sum(0)) / 605
    assert_allclose(model.mean_, mean)
    assert_allclose(model.score_samples(X), stats.expon.logpdf(X, scale=mean).sum(1))
    assert model.expected_loss() == pytest.approx(stats.expon.entropy(scale=mean).sum())
    assert_allclose(model.sample(20_000, random_state=0).mean(0), mean, rtol=0.03)


def test_density_with_a_statistic_and_a_base_measure(waits):
    X = np.sqrt(waits[0])
    model = ConjugateDensity(Rayleigh(), n0=0).fit(X)
    law = stats.rayleigh(scale=np.sqrt((X**2).mean(0) / 2))
    assert_allclose(model.score_samples(X), law.logpdf(X).sum(1))
    assert model.expected_loss() == pytest.approx(law.entropy().sum(), abs=0.01)


def test_values_that_stand_for_several_observations(waits):
    X, y = waits
    assert_allclose(ConjugateDensity(Erlang(), n0=0).fit(X).mean_, X.mean(0) / 3)
    model = ConjugateNB(Erlang(), n0=0, calibrate=False).fit(X, y)
    logs = [stats.gamma.logpdf(X, 3, scale=X[y == c].mean(0) / 3).sum(1) for c in (0, 1)]
    expected = special.softmax(np.transpose(logs) + np.log(np.bincount(y)), axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-10)


def test_density_learns_the_prior_of_many_columns():
    rng = np.random.default_rng(0)
    # At n0 = 6 and mean 2, the rates are Gamma(n0 + 1, n0 × mean).
    X = rng.exponential(1 / rng.gamma(7, 1 / 12, size=5000), size=(8, 5000))
    model = ConjugateDensity(Exponential()).fit(X)
    assert model.prior_mean_ == pytest.approx(2, rel=0.03)
    assert model.n0_ == pytest.approx(6, rel=0.15)


def test_naive_bayes_matches_scipy_and_leaves_out_missing_values(waits):
    X, y = waits
    X[::7, 1] = np.nan
    model = ConjugateNB(Exponential(), n0=2, prior_mean=3, calibrate=False).fit(X, y)
    means = [(6 + np.nansum(X[y == c], 0)) / (2 + np.isfinite(X[y == c]).sum(0)) for c in (0, 1)]
    logs = np.transpose([np.nansum(stats.expon.logpdf(X, scale=mean), 1) for mean in means])
    expected = special.softmax(logs + np.log(np.bincount(y)), axis=1)
    assert_allclose(model.predict_proba(X), expected, atol=1e-12)


def test_naive_bayes_learns_and_mixes_it_with_other_families(waits):
    X, y = waits
    model = ConjugateNB({Exponential(): [0, 1]}).fit(X, y)
    assert set(model.n0_) == {"exponential", "gaussian"}
    assert model.temperature_ == pytest.approx(1, abs=0.25)  # the model is true
    assert model.score(X, y) > 0.72


@pytest.mark.parametrize("family", [Exponential(), Rayleigh(), Erlang()])
def test_sparse_equals_dense(waits, family):
    X, y = np.floor(waits[0]), waits[1]
    expected = ConjugateNB(family).fit(X, y).predict_proba(X)
    X = sparse.csr_array(X)
    assert_allclose(ConjugateNB(family).fit(X, y).predict_proba(X), expected, atol=1e-9)


def test_refusals():
    with pytest.raises(ValueError, match=r"Column 1 of X holds -2 .* exponential"):
        ConjugateDensity(Exponential()).fit([[1, -2]])

    class TwoParameters(Exponential):
        vector = True

    with pytest.raises(ValueError, match="scalar statistic"):
        ConjugateDensity(TwoParameters()).fit([[1, 2]])
