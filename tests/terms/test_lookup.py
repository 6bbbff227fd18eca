"""A few rows are predicted from tables, which must give what the blocks give."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from simulation import estimator

from sklearn_bayesreg.terms import Curve, Interaction, Key, LevelSize, RandomSlope
from sklearn_bayesreg.terms.key import OWN_VALUES

TERMS = [
    Curve("x"),
    Curve("day"),
    Curve("grade"),
    Interaction("x", "z"),
    Interaction("shop", "z"),
    Interaction("day", "shop"),
    Interaction("shop", "grade"),
    Interaction.of(("hour", "z"), [(24, 0.0), (3, 21)]),
    Key.of(("hour",), [OWN_VALUES]),
    Key.of(("hour", "shop"), [OWN_VALUES]),
    Key.of(("hour", "shop", "grade"), [OWN_VALUES]),
    LevelSize("shop"),
    RandomSlope("x", by="shop", correlated=False),
]


def rows(n_rows, reach, rng):
    """A `reach` above 1 brings new keys, new values, and numbers past the range."""
    X = pd.DataFrame(
        {
            "x": rng.lognormal(size=n_rows) * reach**2 - reach**3,
            "z": rng.normal(0, reach, n_rows).round(1),
            "hour": rng.integers(8 * reach, size=n_rows) / reach,
            "day": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(-50 * reach, 50 * reach, n_rows), "D"),
            "shop": [f"s{at}" for at in rng.zipf(1.5, n_rows) % (5 + reach)],
            "grade": pd.Categorical(rng.choice([*"abcd"], n_rows), [*"abcd"], ordered=True),
        }
    )
    gaps = X.columns if reach > 1 else ["z", "hour"]
    return X.assign(**{name: X[name].mask(rng.random(n_rows) < 0.05) for name in gaps})


@pytest.mark.parametrize("family", ["gaussian", "multinomial"])
@pytest.mark.parametrize("settings", [{"terms": TERMS, "n0": 2}, {}], ids=["given", "searched"])
def test_a_few_rows_predict_as_they_do_among_many(family, settings):
    rng = np.random.default_rng(0)
    X = rows(800, 1, rng)
    y = np.sin(X.x) + (X.z > 0.5) * (1 + (X.shop == "s1")) + X.hour.fillna(3) % 2
    y += rng.normal(0, 0.3, len(X))
    model = estimator(family, **settings).fit(X, y if family == "gaussian" else y.round() % 3)
    new = pd.concat([X[:200], rows(400, 2, rng), rows(200, 5, rng)])
    for name in ["predict"] if family == "gaussian" else ["predict_proba", "decision_function"]:
        predict = getattr(model, name)
        few = [predict(new[start : start + 50]) for start in range(0, len(new), 50)]
        assert_allclose(np.concatenate(few), predict(new), atol=1e-10)
    assert b"Lookup" not in pickle.dumps(model)
