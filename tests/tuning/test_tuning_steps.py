"""The search's two kinds of step, on losses whose minimum is known."""

import numpy as np
from sklearn.linear_model import Ridge

from sklearn_bayesreg import TuneRegSearchCV
from sklearn_bayesreg.tuning._surrogate import surrogate_minimum


def test_the_local_step_finds_the_bottom_of_a_bowl_that_it_has_seen_well():
    rng, bottom = np.random.default_rng(0), np.array([0.4, 0.55, 0.6])
    points = bottom + rng.uniform(-0.1, 0.1, (60, 3))
    found = surrogate_minimum(points, ((points - bottom) ** 2).sum(1), rng)
    assert np.abs(found - bottom).max() < 0.005


def test_a_linear_step_goes_at_most_a_fifth_of_the_range():
    X = np.random.default_rng(0).normal(size=(60, 3))
    search = TuneRegSearchCV(Ridge(), {"alpha": (1e-2, 1e8)}, n_iter=6, random_state=0)
    results = search.fit(X, X.sum(1)).cv_results_
    place, scores = np.log10(results["param_alpha"].data) / 10, results["mean_test_score"]
    linear = np.flatnonzero(results["step"] == "linear")
    assert np.isclose(max(abs(place[at] - place[scores[:at].argmax()]) for at in linear), 0.2)
