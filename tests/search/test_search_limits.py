"""The bounds on the search's work, and on the terms that it takes."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import sklearn_bayesreg as sb
from sklearn_bayesreg._search import keys, pairs
from sklearn_bayesreg.terms import Curve, Fixed, Interaction, Key, RandomSlope

pytestmark = pytest.mark.filterwarnings("error")


def normal_table(n_rows, n_columns, seed=0):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_columns))).add_prefix("x")
    return X, rng.normal(size=n_rows)


def found(X, y, **settings):
    return sb.ConjugateGaussian(**settings).fit(X, y).terms_


@pytest.fixture
def pairs_scored(monkeypatch):
    counts, surfaces = [], pairs.surfaces

    def counted(training, offered, residuals):
        counts.append(len(offered))
        return surfaces(training, offered, residuals)

    monkeypatch.setattr(pairs, "surfaces", counted)
    return counts


def test_pairs_are_formed_among_sixteen_columns(pairs_scored):
    X, noise = normal_table(1000, 30)
    found(X, np.abs(X.x0) + noise)
    assert max(pairs_scored) == 16 * 15 / 2


def test_few_pairs_of_a_linear_table_get_a_closer_look(pairs_scored):
    X, noise = normal_table(1000, 16)
    found(X, X.x0 + noise)
    assert pairs_scored[0] < 12


def test_surfaces_hold_at_most_1500_coefficients():
    X, noise = normal_table(8000, 1)
    rng = np.random.default_rng(1)
    level = rng.integers(200, size=8000)
    y = np.sin(3 * X.x0 + rng.uniform(0, 7, 200)[level]) + noise / 10
    model = sb.ConjugateGaussian().fit(X.assign(key=level.astype(str)), y)
    n0 = model.regularizer_.coefficient_n0 or {}
    assert sum(len(own) for term, own in n0.items() if isinstance(term, Interaction)) <= 1500


def test_later_looks_add_more_pairs_than_one_can():
    X, noise = normal_table(3000, 6)
    products = sum(X[a] * X[b] for a, b in combinations(X, 2))
    assert sum(isinstance(t, Interaction) for t in found(X, products + 3 * X.x0**2 + noise)) == 15


def test_a_mild_curve_joins_more_easily_beside_a_clear_one():
    counts = np.zeros(2)
    for seed in range(12):
        X, noise = normal_table(600, 6, seed)
        mild = 0.2 * np.abs(X.x1) + noise
        counts += [Curve("x1") in found(X, mild + bend * np.abs(X.x0)) for bend in (0, 1)]
    assert counts[1] >= counts[0] + 3


@pytest.mark.parametrize(("bend", "other_bend"), [(0.1, 3), (0.24, 0)])
def test_a_curve_that_adds_almost_nothing_to_the_gain_is_left_out(bend, other_bend):
    """Beside a larger curve the bar is 0.1%, and alone it is the 0.3% that pays for another fit."""
    X, noise = normal_table(20_000, 3)
    y = bend * np.abs(X.x1) + other_bend * np.abs(X.x2) + noise
    assert Curve("x1") in found(X, y - other_bend * np.abs(X.x2))
    assert Curve("x1") not in found(X, y + 100 * X.x0)


def test_a_trifling_curve_does_not_end_the_search_before_the_pairs():
    X, noise = normal_table(20_000, 4)
    y = 100 * X.x0 + 0.33 * np.abs(X.x1) + X.x2 * X.x3 + noise
    assert Interaction("x2", "x3") in found(X, y)


def test_numbers_of_few_values_are_paired_value_by_value():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.integers(40, size=(6000, 2)), columns=["week", "route"])
    X["x"], effects = rng.normal(size=6000), rng.normal(size=(40, 40))
    effects -= effects.mean(0) + effects.mean(1, keepdims=True)
    y = effects[X.week, X.route] + np.abs(X.x) + rng.normal(size=6000)
    assert Key("week", "route") in found(X, y)


def test_arms_get_their_own_slopes_beside_random_ones_without_evidence():
    rng, subject = np.random.default_rng(0), np.arange(360) // 6
    X = pd.DataFrame({"subject": subject, "arm": subject % 3}).astype(str)
    X["day"] = np.arange(360) % 6
    y = rng.normal(size=60)[subject] * X.day + rng.normal(size=360)
    terms = found(X, y, terms=[Fixed("day"), RandomSlope("day", "subject")])
    assert Interaction("arm", "day") in terms


def test_a_choice_of_spread_reads_a_sample_of_many_levels(monkeypatch):
    rng, sizes, of = np.random.default_rng(0), [], keys.Residuals.of

    def counted(family, levels, *others):
        sizes.append(len(levels))
        return of(family, levels, *others)

    monkeypatch.setattr(keys, "Residuals", type("Counted", (), {"of": staticmethod(counted)}))
    model = sb.ConjugateMultinomial(categorical_features=[0])
    model.fit(np.arange(20_000)[:, None], rng.multinomial(5, [0.5, 0.3, 0.2], 20_000) * 1.0)
    assert 4000 < max(sizes) <= 8192
