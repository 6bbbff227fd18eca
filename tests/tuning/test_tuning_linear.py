"""learn_linear_regularizer, against problems whose answer is known."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from sklearn_bayesreg import learn_linear_regularizer


def perfect_problem(k, n_models, seed, constant=0.0):
    rng = np.random.default_rng(seed)
    coef, alpha = rng.uniform(0.1, 3, k), rng.uniform(0.5, 2)
    training, penalties = rng.uniform(1, 2, n_models), rng.uniform(0, 1, (n_models, k))
    return (training + penalties @ coef + constant) / alpha, training, penalties, alpha, coef


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize("k", [1, 2, 3, 6, 20])
def test_exact_recovery_from_the_fewest_models(k, fit_intercept):
    for seed in range(5):
        constant = -0.7 * fit_intercept
        *models, alpha, coef = perfect_problem(k, k + 1 + fit_intercept, seed, constant)
        found = learn_linear_regularizer(*models, fit_intercept=fit_intercept)
        assert_allclose([found.alpha, found.intercept, *found.coef], [alpha, constant, *coef], 1e-7)
        assert_allclose(found.slack, 0, atol=1e-9)
        assert found.best_index == models[0].argmin()


@pytest.mark.parametrize("fit_intercept", [False, True])
@pytest.mark.parametrize(("held_out_unit", "training_unit"), [(1e-12, 1e9), (1e15, 1e-14)])
def test_units_do_not_matter(held_out_unit, training_unit, fit_intercept):
    held_out, training, penalties, *_ = perfect_problem(3, 12, seed=0)
    held_out += np.random.default_rng(1).normal(0, 0.1, 12)
    units = np.array([1e-15, 1.0, 1e18])
    plain = learn_linear_regularizer(held_out, training, penalties, fit_intercept=fit_intercept)
    scaled = learn_linear_regularizer(
        held_out * held_out_unit,
        training * training_unit,
        penalties * units,
        fit_intercept=fit_intercept,
    )
    assert_allclose(scaled.coef * units / training_unit, plain.coef, rtol=1e-7)
    assert_allclose(scaled.alpha * held_out_unit / training_unit, plain.alpha, rtol=1e-7)
    assert_allclose(scaled.slack / training_unit, plain.slack, atol=1e-8)


@pytest.mark.parametrize("fit_intercept", [False, True])
def test_small_differences_between_large_losses(fit_intercept):
    held_out, training, penalties, alpha, coef = perfect_problem(2, 5, seed=0)
    found = learn_linear_regularizer(
        held_out + 1e8 / alpha, training + 1e8, penalties, fit_intercept=fit_intercept
    )
    assert_allclose(found.coef, coef, rtol=1e-5)


def test_noisy_data_matches_brute_force():
    held_out, training, penalties, *_ = perfect_problem(1, 9, seed=3)
    held_out += np.random.default_rng(0).normal(0, 0.05, 9)
    found = learn_linear_regularizer(held_out, training, penalties)

    objective = training + np.linspace(0, 5, 50_001)[:, None] * penalties.T
    objective = objective[objective.argmin(axis=1) == found.best_index]
    slack = objective - (objective / held_out).min(axis=1, keepdims=True) * held_out
    assert found.slack.sum() == pytest.approx(slack.sum(axis=1).min(), rel=1e-3)
    assert_allclose(
        found.slack, training + penalties @ found.coef - found.alpha * held_out, atol=1e-9
    )


def test_skips_a_model_that_no_strength_makes_best():
    # The first model lies above the line through the other two.
    found = learn_linear_regularizer([1, 2, 3], [2.5, 1, 3], [2, 3, 1])
    assert found.best_index == 1


def test_bounds_hold():
    *models, _, coef = perfect_problem(2, 8, seed=0)
    found = learn_linear_regularizer(*models, bounds=[(0, coef[0] / 2), (0, np.inf)])
    assert found.coef[0] == pytest.approx(coef[0] / 2)


def test_a_penalty_that_is_always_zero_changes_nothing():
    held_out, training, penalties, _, coef = perfect_problem(2, 6, seed=0)
    found = learn_linear_regularizer(held_out, training, np.c_[penalties, np.zeros(6)])
    assert_allclose(found.coef, [*coef, 0], atol=1e-9)


@pytest.mark.parametrize(("truth", "n_models", "rtol"), [("posterior", 3, 1e-7), ("bias", 8, 0.05)])
def test_recovers_the_beta_prior_of_coins(truth, n_models, rtol):
    rng = np.random.default_rng(0)
    a, b, flips = 2.0, 5.0, 10
    bias = rng.beta(a, b, 100_000)
    heads = rng.binomial(flips, bias)
    future = bias if truth == "bias" else (heads + a) / (flips + a + b)
    held_out, training, penalties = [], [], []
    for extra_heads, extra_tails in rng.uniform(0.1, 10, (n_models, 2)):
        p = (heads + extra_heads) / (flips + extra_heads + extra_tails)
        on_heads, on_tails = -np.log(p), -np.log1p(-p)
        held_out.append(future @ on_heads + (1 - future) @ on_tails)
        training.append(heads @ on_heads + (flips - heads) @ on_tails)
        penalties.append([on_heads.sum(), on_tails.sum()])
    found = learn_linear_regularizer(held_out, training, penalties)
    assert_allclose([*found.coef, found.alpha], [a, b, flips + a + b], rtol=rtol)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"validation_loss": [1, np.nan, 3]}, "validation_loss has NaN or infinity at model 1"),
        ({"training_loss": [1, 2, np.inf]}, "training_loss has NaN or infinity at model 2"),
        ({"penalties": [[None], [1], [2]]}, "penalties has NaN or infinity at model 0"),
        ({"penalties": ["a", "b", "c"]}, "penalties must be an array of real numbers"),
        ({"penalties": [[1], [1, 2], [3]]}, "penalties must be an array of real numbers"),
        ({"penalties": [1j, 2, 3]}, "penalties must be an array of real numbers"),
        ({"training_loss": [1, 2]}, "lengths are 3, 2 and 3"),
        ({"training_loss": [[1, 2, 3]]}, "training_loss must be 1-D"),
        ({"penalties": np.empty((3, 0))}, "not empty"),
        ({"penalties": np.eye(3)}, "At least 4 models"),
        ({"penalties": np.eye(3, 2), "fit_intercept": True}, "At least 4 models"),
        ({"fit_intercept": "yes"}, "True or False"),
        ({"bounds": (2, 1)}, "low <= high"),
        ({"bounds": (0, None)}, "np.inf"),
        ({"bounds": [(0, 1)] * 2}, "one .low, high. pair"),
        ({"training_loss": [-1, -2, -3], "penalties": [0, 0, 0]}, "infeasible"),
        ({"bounds": (-9, -8)}, "infeasible"),
    ],
)
def test_bad_input(change, message):
    good = {"validation_loss": [1, 2, 3], "training_loss": [3, 2, 1], "penalties": [1, 2, 4]}
    with pytest.raises(ValueError, match=message):
        learn_linear_regularizer(**good | change)
