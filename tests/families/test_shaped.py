"""The Gamma's, Tweedie's and negative binomial's maths, against SciPy, sums and quadrature."""

from decimal import Decimal, localcontext
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from sklearn_bayesreg.families import Gamma, NegativeBinomial, Tweedie

SHAPED = [Gamma(0.6), Tweedie(1.05, 2), Tweedie(1.5, 2), Tweedie(1.95, 0.7), NegativeBinomial(0.7)]
every_shaped = pytest.mark.parametrize("family", SHAPED, ids=repr)


def forecast(mean, strength, n_rows=1):
    return SimpleNamespace(
        mean=np.full((n_rows, 1), mean), strength=np.full((n_rows, 1), strength), dispersion=1
    )


def log_density(family, mean, y, size=1.0):
    return -family.observed_loss(forecast(mean, 1.0, len(y)), np.full(len(y), size), y[:, None])


def parts(family, mean, size):
    """The Tweedie's Poisson number of parts, and the Gamma law of each number's sum."""
    p, phi = family.power, family.dispersion
    expected = size * mean ** (2 - p) / (phi * (2 - p))
    counts = np.arange(1, int(3 * expected) + 400)[:, None]
    law = stats.gamma(counts * (2 - p) / (p - 1), scale=phi * (p - 1) * mean ** (p - 1))
    return expected, stats.poisson.logpmf(counts, expected), law


@pytest.mark.parametrize("size", [1, 0.3, 40])
def test_densities_equal_scipy(size):
    y = np.array([1e-6, 0.4, 3, 900])
    expected = stats.gamma.logpdf(y, 0.6 * size, scale=2.5 / 0.6)
    assert_allclose(log_density(Gamma(0.6), 2.5, y, size), expected, rtol=1e-12)
    y = np.array([0.0, 1, 7, 900])
    expected = stats.nbinom.logpmf(y, 0.7 * size, 0.7 / 3.2)
    assert_allclose(log_density(NegativeBinomial(0.7), 2.5, y, size), expected, rtol=1e-11)


@pytest.mark.parametrize("power", [1.02, 1.3, 1.7, 1.98])
@pytest.mark.parametrize("dispersion", [0.01, 1, 60])
@pytest.mark.parametrize("size", [1, 2.5])
def test_the_tweedie_density_equals_the_sum_over_parts(power, dispersion, size):
    family = Tweedie(power, dispersion)
    y, (expected, chances, law) = size * np.array([0.3, 1.9, 2, 4]), parts(family, 2.0, size)
    brute = logsumexp(chances + law.logpdf(y), axis=0)
    assert_allclose(log_density(family, 2.0, y, size), brute, rtol=1e-9, atol=1e-9)
    assert_allclose(log_density(family, 2.0, np.zeros(1), size), -expected)
    many = log_density(family, 2.0, np.r_[y, np.linspace(y[0], y[-1], 3000)], size)
    assert_allclose(many[:4], brute, atol=1e-5)


@pytest.mark.parametrize("power", [1.1, 1.5, 1.9])
@pytest.mark.parametrize("dispersion", [0.02, 1, 20])
def test_tweedie_quantiles_equal_the_sum_over_parts(power, dispersion):
    family, levels = Tweedie(power, dispersion), np.array([0.05, 0.5, 0.95, 0.999])
    law, arguments = family.predictive(forecast(2.0, 1e12), np.ones(1))
    quantiles, (expected, chances, sums) = law.ppf(levels, *arguments), parts(family, 2.0, 1)
    reached = np.exp(-expected) + (np.exp(chances) * sums.cdf(quantiles)).sum(0)
    assert_allclose(reached, np.maximum(levels, np.exp(-expected)), atol=5e-4)
    assert_allclose(law.cdf(quantiles, *arguments), reached, atol=5e-4)


def conjugate_grid(family, strength):
    """Means, and their weights under the conjugate law of mean 2, from its definition."""
    means = np.exp(np.linspace(-150, 25, 70_001))
    weights = np.exp(
        -strength * family.mean_loss(means, 2.0) - family.log_normalizer(strength, 2.0)
    )
    return means, weights * family.natural_slope(means) * 0.0025


@every_shaped
@pytest.mark.parametrize("strength", [1.5, 200])
def test_the_conjugate_law_equals_quadrature(family, strength):
    (means, weights), mean = conjugate_grid(family, strength), np.array([[2.0]])
    assert_allclose([weights.sum(), weights @ means], [1, 2], rtol=1e-5)
    law, arguments = family.conjugate(mean, np.array([[strength]]))
    quantiles = law.ppf([0.05, 0.5, 0.95], *(argument.item() for argument in arguments))
    reached = np.interp(quantiles, means, weights.cumsum() - weights / 2)
    assert_allclose(reached, [0.05, 0.5, 0.95], atol=3e-4)
    spread = weights @ family.mean_loss(means, 3.0) - family.mean_loss(2.0, 3.0)
    assert_allclose(family.spread(1.5 * mean, mean, np.array([[strength]])), spread, rtol=1e-4)


@every_shaped
def test_expected_loss_and_curvature(family):
    rng, (means, weights) = np.random.default_rng(0), conjugate_grid(family, 12)
    y = family.sample(rng.choice(means, 200_000, p=weights / weights.sum()), rng)
    expected = family.expected_loss(forecast(2.0, 12.0), np.ones(1))
    assert expected == pytest.approx(-log_density(family, 2.0, y).mean(), abs=0.015)
    losses = family.mean_loss(2 * np.exp([-1e-3, 0, 1e-3]), 7.0)
    assert family.curvature(2.0, 7.0) == pytest.approx(losses @ [1, -2, 1] * 1e6, rel=1e-5)


@every_shaped
def test_concentration_gives_the_scatter_of_rows_with_a_total(family):
    y = family.sample(np.full((100_000, 3), 2.0), np.random.default_rng(0))
    y = y[y.any(1)]
    shares = y.var(1, ddof=1) / (3 * y.mean(1) ** 2)
    assert np.mean(family.concentration(y.mean(1), 3.0)) == pytest.approx(shares.mean(), rel=0.01)


@pytest.mark.parametrize("mean", [1e-12, 3, 1e25])
@pytest.mark.parametrize("effect", [-60, -2, -1e-3, 0.5, 40])
def test_the_negative_binomials_divergence_keeps_its_digits(mean, effect):
    with localcontext(prec=80):
        m, k, u = Decimal(mean), Decimal(2), Decimal(effect)
        expected = (m + k) * ((m * u.exp() + k) / (m + k)).ln() - m * u
    found = NegativeBinomial(2).divergence(np.array([mean]), np.array([[effect]]))
    assert found == pytest.approx([float(expected)], rel=1e-10, abs=0)
