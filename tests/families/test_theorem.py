"""Lemma 1 and Theorem 2, in the regularizer and through the estimators."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats
from simulation import (
    FAMILIES,
    PRIOR_MEANS,
    SHAPES,
    draw_outcomes,
    draw_prior,
    estimator,
    predict,
    simulate,
)

from sklearn_bayesreg import ConjugateRegularizer, binomial_counts
from sklearn_bayesreg.families import get_family

every_family = pytest.mark.parametrize("family", FAMILIES)


@every_family
@settings(max_examples=40, deadline=None, derandomize=True)
@given(seed=st.integers(0, 2**32), n=st.integers(1, 50), n0=st.floats(0, 100))
def test_regularized_training_loss_is_proportional_to_expected_test_loss(family, seed, n, n0):
    rng = np.random.default_rng(seed)
    theta, mean, truth = draw_prior(family, 10, 3, rng)
    z = draw_outcomes(family, np.repeat([truth], n, axis=0), rng)
    prior = ConjugateRegularizer(n0, mean)
    family = type(get_family(family))(**SHAPES.get(family, {}))
    left = family.loss(theta, z).mean() + prior.penalty(family, theta, n)
    right = (n + n0) / n * prior.update(family, z).expected_loss(family, theta)
    assert_allclose(left, right, rtol=1e-10, atol=1e-10)


@pytest.mark.parametrize(
    ("family", "theta", "z", "expected"),
    [
        ("bernoulli", 0.3, [0, 1], stats.bernoulli(0.3).logpmf([0, 1])),
        ("poisson", 2.5, [0, 4], stats.poisson(2.5).logpmf([0, 4])),
        ("gaussian", 0.5, [-1, 2], stats.norm(0.5).logpdf([-1, 2])),
        ("multinomial", [0.2, 0.8], [[1, 0], [0, 1]], np.log([0.2, 0.8])),
    ],
)
def test_loss_is_the_negative_log_likelihood_less_the_base_measure(family, theta, z, expected):
    family = get_family(family)
    assert_allclose(family.log_base_measure(np.array(z)) - family.loss(theta, z), expected)


@every_family
def test_family_derivatives_match_differences(family):
    rng, family = np.random.default_rng(0), get_family(family)
    mean = np.atleast_1d(PRIOR_MEANS[family.name])
    eta, step = family.link(mean), rng.normal(size=(5, len(mean)))
    start, moved = (family.natural(family.inverse_link(own)) for own in (eta, eta + step))
    rise = family.log_partition(moved).ravel() - family.log_partition(start)
    assert_allclose(family.divergence(mean, step), rise - (moved - start) @ mean)
    assert_allclose(family.inverse_link(eta), mean)
    slope = (family.inverse_link(eta + 1e-6 * step) - family.inverse_link(eta - 1e-6 * step)) / 2e-6
    assert_allclose(family.apply_information(mean, step), family.gradient(mean, slope), atol=1e-8)


def test_constructors_match_the_textbook_priors():
    assert ConjugateRegularizer.beta(2, 6) == ConjugateRegularizer(8, 0.25)
    assert ConjugateRegularizer.gamma(3, 2).tau0 == 3
    assert_allclose(ConjugateRegularizer.dirichlet([1, 2, 5]).tau0, [1, 2, 5])
    posterior = ConjugateRegularizer.gamma(3, 2).update("poisson", [4, 0, 1])
    assert (posterior.n0, posterior.mean) == pytest.approx((5, 8 / 5))


def test_regularizer_is_immutable_and_pickles():
    prior = ConjugateRegularizer({"shop": 2}, [0.5, 0.5])
    with pytest.raises(AttributeError):
        prior.n0 = 3
    with pytest.raises(TypeError):
        prior.n0["shop"] = 3
    assert {pickle.loads(pickle.dumps(prior))} == {prior}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ConjugateRegularizer(-1), "n0"),
        (lambda: ConjugateRegularizer(np.nan), "n0"),
        (lambda: ConjugateRegularizer(1, np.inf), "mean"),
        (lambda: ConjugateRegularizer.beta(0, 1), "a must be positive"),
        (lambda: ConjugateRegularizer(1).update("poisson", [1]), "mean"),
        (lambda: ConjugateRegularizer(1, 2).update("bernoulli", [1]), "between"),
        (lambda: ConjugateRegularizer(1, 2).update("poisson", [-1]), "within"),
        (lambda: ConjugateRegularizer(1, 2).update("cauchy", [1]), "family"),
    ],
)
def test_regularizer_refuses_nonsense(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@every_family
def test_the_true_prior_has_the_lowest_test_loss_and_predicts_it(family):
    rng, n0, n_levels = np.random.default_rng(1), 4.0, 20_000
    keys = np.repeat(np.arange(n_levels), 4)
    truth = draw_prior(family, n0, n_levels, rng)[keys]
    X, y, new_y = (
        keys[:, None],
        draw_outcomes(family, truth, rng),
        draw_outcomes(family, truth, rng),
    )
    models = {
        strength: estimator(
            family,
            n0=strength,
            prior_mean=PRIOR_MEANS[family],
            categorical_features="all",
            **SHAPES.get(family, {"dispersion": 1}),
        ).fit(X, y)
        for strength in (0, 1, 2, n0, 8, 16, np.inf)
    }
    losses = {strength: model.expected_loss(X, new_y) for strength, model in models.items()}
    assert min(losses, key=losses.get) == n0
    assert np.isfinite(list(losses.values())).all()
    assert models[n0].expected_loss(X) == pytest.approx(losses[n0], rel=0.006)
    assert models[n0].score(X, new_y) == -losses[n0]


@every_family
def test_constant_columns_give_theorem_2(family):
    y = simulate(family, 30, [3]).y
    prior = ConjugateRegularizer(3, PRIOR_MEANS[family])
    model = estimator(family).fit(np.full((30, 2), 7.0), y, regularizer=prior)
    statistic = np.eye(3)[y] if family == "multinomial" else y
    assert_allclose(predict(model, [[7.0, 7.0]])[0], (prior.tau0 + statistic.sum(0)) / 33)


@pytest.mark.parametrize("exposure", [1e-4, 1, 30, 1e5])
def test_poisson_expected_loss_equals_the_sum_over_outcomes(exposure):
    model = estimator("poisson", n0=2, prior_mean=1.5, exposure=1).fit([["a", 3.0]], [4])
    outcome = stats.nbinom(7, 5 / (5 + exposure))
    counts = np.arange(outcome.isf(1e-15) + 2)
    expected = -outcome.pmf(counts) @ stats.poisson(7 / 5 * exposure).logpmf(counts)
    assert model.expected_loss([["a", exposure]]) == pytest.approx(expected, rel=1e-7)


def test_losses_equal_scipy_log_likelihoods():
    X, new = [["a"], ["a"], ["b"]], [["a"], ["new"]]
    normal = estimator("gaussian", n0=2, prior_mean=0, dispersion=3).fit(X, [1.0, 3.0, 0.0])
    expected = stats.norm([1, 0], np.sqrt([3 + 3 / 4, 3 + 3 / 2])).logpdf([2, -1])
    assert normal.score(new, [2, -1], [3, 1]) == pytest.approx(np.average(expected, weights=[3, 1]))
    counts = estimator("poisson", n0=2, prior_mean=1).fit(X, [1, 3, 0])
    assert counts.score(new, [2, 0]) == pytest.approx(stats.poisson([1.5, 1]).logpmf([2, 0]).mean())
    trials = estimator("bernoulli", n0=2, prior_mean=0.5).fit(X, binomial_counts([1, 4, 0], 4))
    expected = (2 * np.log(0.6) + np.log(0.4) + 5 * np.log(0.5)) / 8
    assert trials.score(new, binomial_counts([2, 1], [3, 5])) == pytest.approx(expected)
