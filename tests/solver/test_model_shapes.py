"""A seeded sweep over shapes of model: held-out loss against the null model, and coverage.

The tests run a few seeds. `python tests/solver/test_model_shapes.py` prints thirty of each.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import rel_entr

sys.path.insert(0, str(Path(__file__).parents[1]))
from simulation import (
    FAMILIES,
    LINKS,
    MEANS,
    PRIOR_MEANS,
    bounds_of,
    covered,
    draw_outcomes,
    estimator,
    predict,
)

pytestmark = pytest.mark.filterwarnings("error")
N_ROWS = 4000  # half of them held out


def uniform(*levels):
    return lambda rng: [rng.integers(count, size=N_ROWS) for count in levels]


def nested(rng):
    child = rng.integers(600, size=N_ROWS)
    return [child, child // 3, child // 30]


def duplicated(rng):
    key = rng.integers(400, size=N_ROWS)
    return [key, key, key, rng.integers(30, size=N_ROWS)]


def dominated(n_keys, share):
    keys = uniform(*[300] * n_keys)
    return lambda rng: [key * (rng.random(N_ROWS) > share) for key in keys(rng)]


def with_ids(rng):
    return [np.arange(N_ROWS), rng.integers(40, size=N_ROWS)]


def skewed(rng):
    return [rng.zipf(1.4, N_ROWS) % 500 for _ in range(3)]


#: The keys, each one's standard deviation on the link scale, a slope's, and a shift of the mean.
SHAPES = {
    "one key": (uniform(200), [0.6], 0, 0),
    "few levels": (uniform(2, 3, 5), [0.6, 0.6, 0.6], 0.3, 0),
    "crossed": (uniform(150, 100), [0.6, 0.4], 0.3, 0),
    "crossed, small levels": (uniform(500, 500, 500, 500), [0.5] * 4, 0, 0),
    "many keys": (uniform(*[100] * 12), [0.4] * 4 + [0.0] * 8, 0.3, 0),
    "nested": (nested, [0.4, 0.4, 0.4], 0.3, 0),
    "duplicated": (duplicated, [0.7, 0, 0, 0.3], 0, 0),
    "one dominant level": (dominated(1, 0.9), [0.6], 0.5, 0),
    "mostly missing": (dominated(5, 0.9), [0.6] * 5, 0, 0),
    "mostly missing noise": (dominated(8, 0.9), [0.0] * 8, 0, 0),
    "skewed sizes": (skewed, [0.5] * 3, 0.3, 0),
    "an ID column": (with_ids, [0.0, 0.5], 0.8, 0),
    "rare events": (uniform(100, 30), [0.7, 0.4], 0.4, -3),
    "a key separates": (uniform(100, 30), [4.0, 0.3], 0.3, 0),
    "a column separates": (uniform(100, 30), [0.3, 0.3], 8.0, 0),
}
CASES = [
    (family, shape)
    for family in FAMILIES
    for shape in SHAPES
    if family != "poisson" or "separates" not in shape  # rates would span twenty powers of ten
]


def excess_loss(family, truth, predicted):
    """Expected test loss above that of the truth."""
    if family == "gaussian":
        return np.mean((truth - predicted) ** 2) / 2
    if family == "bernoulli":
        truth, predicted = np.c_[truth, 1 - truth], np.c_[predicted, 1 - predicted]
    return (rel_entr(truth, predicted) - truth + predicted).sum() / len(truth)


def run(family, shape, seed):
    """Return held-out excess loss, that of the training mean, and the intervals' coverage."""
    rng, (keys, spreads, slope, shift) = np.random.default_rng([seed, len(family)]), SHAPES[shape]
    origin, codes = LINKS[family](PRIOR_MEANS[family]), keys(rng)
    eta = np.zeros((N_ROWS, *origin.shape)) + origin
    eta += shift * (np.arange(3) > 0) if origin.ndim else shift
    for key, spread in zip(codes, spreads, strict=True):
        eta += rng.normal(0, spread, (key.max() + 1, *origin.shape))[key]
    X = pd.DataFrame({f"k{at}": key.astype(str) for at, key in enumerate(codes)})
    if slope:
        X["x"] = rng.normal(size=N_ROWS)
        eta += np.multiply.outer(X.x.to_numpy(), slope * np.arange(-1, 2) if origin.ndim else slope)
    truth = MEANS[family](eta)
    y, train, test = draw_outcomes(family, truth, rng), slice(N_ROWS // 2), slice(N_ROWS // 2, None)
    model = estimator(family).fit(X[train], y[train])
    null = np.eye(3)[y[train]].mean(0) if origin.ndim else y[train].mean()
    return (
        excess_loss(family, truth[test], predict(model, X[test])),
        excess_loss(family, truth[test], np.broadcast_to(null, truth[test].shape)),
        covered(bounds_of(model, X[test]), truth[test]),
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_beats_the_null_model_and_covers(shape):
    families = [family for family, own in CASES if own == shape]
    results = np.array([[run(family, shape, seed) for seed in range(2)] for family in families])
    loss, null, coverage = results.mean(1).T
    assert np.all(loss < null + 0.005 * ("noise" in shape))
    assert coverage.mean() >= 0.85


if __name__ == "__main__":
    for family, shape in CASES:
        results = np.array([run(family, shape, seed) for seed in range(30)])
        loss, null, coverage = results.mean(0)
        print(
            f"{family:12} {shape:22} excess loss {loss:.4f}, null {null:.4f}, at worst "
            f"{np.max(results[:, 0] - results[:, 1]):+.4f} on it; coverage {coverage:.3f}"
        )
