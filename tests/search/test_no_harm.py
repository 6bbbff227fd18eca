"""Where the truth is linear and additive, the search must cost next to nothing in accuracy.

Run this file for the share of the gain that it loses over many simulations.
"""

import numpy as np
import pandas as pd
import pytest
from scipy.special import xlogy
from simulation import CANONICAL, LINKS, MEANS, PRIOR_MEANS, draw_outcomes, estimator, predict

CASES = [
    *(("random", family) for family in CANONICAL),
    ("overdispersed", "poisson"),
    ("unequal noise", "gaussian"),
    *((kind, f) for kind in ("weighted", "by time", "new groups") for f in CANONICAL),
]


def divergence(family, truth, predicted):
    if family == "gaussian":
        return np.mean((truth - predicted) ** 2)
    if family == "bernoulli":
        truth, predicted = np.c_[truth, 1 - truth], np.c_[predicted, 1 - predicted]
    return np.sum(xlogy(truth, truth / predicted) - truth + predicted) / len(truth)


def gains(kind, family, seed, n_rows=3000):
    """Return the gain over the pooled mean on held-out rows, with the search and without."""
    rng, origin = np.random.default_rng(seed), LINKS[family](PRIOR_MEANS[family])
    shop, day = rng.integers(90, size=n_rows), np.sort(rng.integers(300, size=n_rows))
    X = pd.DataFrame(rng.normal(size=(n_rows, 3)), columns=["a", "b", "noise"]).assign(
        skewed=rng.exponential(size=n_rows), area=rng.normal(size=90)[shop], day=day
    )
    eta = X.eval("a / 2 - b / 4 + skewed / 5 + area / 3 + day / 600 - 0.5").to_numpy()
    eta = eta + rng.normal(0, 0.4, 90)[shop]
    X["shop"] = np.char.add("shop", shop.astype(str))
    truth = MEANS[family](origin + np.multiply.outer(eta, [1, 0, -1] if origin.ndim else 1))
    y = draw_outcomes(family, truth, rng)
    if kind == "overdispersed":
        y = rng.poisson(truth * rng.gamma(1.0, 1.0, n_rows))
    if kind == "unequal noise":
        y = truth + rng.standard_t(5, n_rows) * np.exp(X.a.to_numpy() / 3)
    masks = {"by time": day < 200, "new groups": shop < 60}
    train = masks.get(kind, rng.random(n_rows) < 2 / 3)
    weights = rng.uniform(0.2, 3, train.sum()) if kind == "weighted" else None
    null = divergence(family, truth[~train], truth[train].mean(0) + 0 * truth[~train])
    models = (estimator(family, search=s).fit(X[train], y[train], weights) for s in (True, False))
    return [null - divergence(family, truth[~train], predict(m, X[~train])) for m in models]


def share_lost(kind, family, seeds):
    searched, plain = np.sum([gains(kind, family, seed) for seed in seeds], axis=0)
    return 1 - searched / plain


@pytest.mark.parametrize("kind", dict(CASES))
def test_little_of_the_gain_is_lost(kind):
    families = [family for own, family in CASES if own == kind]
    seeds = range(8 // len(families))
    assert np.mean([share_lost(kind, family, seeds) for family in families]) < 0.005


if __name__ == "__main__":
    for kind, family in CASES:
        print(f"{kind}, {family}: loses {share_lost(kind, family, range(40)):.2%} of the gain")
