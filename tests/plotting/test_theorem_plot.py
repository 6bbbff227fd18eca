"""The theorem's picture where the link is not canonical, or the key is a column of numbers."""

import numpy as np
import pytest
from matplotlib.figure import Figure

from sklearn_bayesreg import (
    ConjugateGamma,
    ConjugateGaussian,
    ConjugateNegativeBinomial,
    ConjugateTweedie,
    TheoremDisplay,
)
from sklearn_bayesreg.terms import Key


@pytest.mark.parametrize(
    "model", [ConjugateGamma(), ConjugateTweedie(power=1.5), ConjugateNegativeBinomial(theta=2)]
)
def test_losses_of_amounts_are_least_at_the_raw_mean_and_the_estimate(model):
    X, y = [["a"]] * 4 + [["b"]] * 3, [1.0, 2, 3, 6, 1, 1, 2]
    model.set_params(n0=4, prior_mean=1).fit(X, y)
    display = TheoremDisplay.from_estimator(model, X, y, key="a", ax=Figure().subplots())
    assert display.theta[display.training_loss.argmin()] == pytest.approx(3)
    assert display.theta[display.regularized_loss.argmin()] == pytest.approx(2)
    np.testing.assert_allclose(display.regularized_loss, display.expected_loss, atol=1e-12)


def test_a_key_that_the_search_made_of_a_numeric_column_is_drawn():
    rng = np.random.default_rng(0)
    X = rng.integers(40, size=(1500, 1))
    y = rng.normal(size=40)[X[:, 0]] + rng.normal(size=len(X))
    model = ConjugateGaussian().fit(X, y)
    assert Key(0) in model.terms_
    display = TheoremDisplay.from_estimator(model, X, y, term=0, key=7, ax=Figure().subplots())
    assert display.value_name.endswith("is 7")
    with pytest.raises(ValueError, match="not a level"):
        TheoremDisplay.from_estimator(model, X, y, term=0, key=7.5)
