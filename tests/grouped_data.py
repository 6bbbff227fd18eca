"""Seeded data for each kind of target, and the comparison of two fitted models."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from hypothesis import Phase, settings
from numpy.testing import assert_allclose

from sklearn_bayesreg import (
    ConjugateBernoulli,
    ConjugateGaussian,
    ConjugateMultinomial,
    ConjugatePoisson,
)

QUICK = settings(
    max_examples=3, deadline=None, derandomize=True, database=None, phases=[Phase.generate]
)


@dataclass(frozen=True)
class Case:
    """An estimator, and the columns of `simulate` that it reads."""

    estimator: type
    y: str | list
    settings: dict = field(default_factory=dict)
    classes: list | None = None

    def model(self, keys, **settings):
        return self.estimator(categorical_features=keys, **self.settings, **settings)

    def features(self, columns):
        return [*columns, *self.settings.values()]

    def columns(self, columns):
        return [*self.features(columns), *np.atleast_1d(self.y).tolist()]


CASES = {
    "clicks": Case(ConjugateBernoulli, "clicked", classes=[0, 1]),
    "binomial": Case(ConjugateBernoulli, ["misses", "hits"]),
    "labels": Case(ConjugateMultinomial, "pet", classes=["cat", "dog", "fish"]),
    "table": Case(ConjugateMultinomial, ["misses", "hits", "walks"]),
    "counts": Case(ConjugatePoisson, "claims"),
    "exposure": Case(ConjugatePoisson, "claims", {"exposure": "years"}),
    "amounts": Case(ConjugateGaussian, "amount"),
}


def simulate(seed, n_rows=300):
    """Keys with missing values, overdispersed counts, and rows of no weight, trials or exposure."""
    rng = np.random.default_rng(seed)
    ad, site = rng.integers(12, size=n_rows), rng.integers(5, size=n_rows)
    price = rng.integers(4, size=n_rows) / 2
    effect = rng.normal(size=12)[ad] + rng.normal(0, 0.5, size=5)[site] + price / 3
    noisy = effect + rng.normal(0, 0.7, size=n_rows)
    trials, years = rng.integers(9, size=n_rows), rng.integers(6, size=n_rows) / 2
    hits = rng.binomial(trials, 1 / (1 + np.exp(-noisy)))
    return pd.DataFrame(
        {
            "ad": [f"ad{key}" if key else None for key in ad],
            "site": pd.array([2**53 + int(key) if key else None for key in site], dtype="Int64"),
            "shop": ad * 7,
            "price": price,
            "years": years,
            "weight": rng.integers(5, size=n_rows) / 2,
            "clicked": (noisy > 0).astype(int),
            "pet": np.array(["cat", "dog", "fish"])[np.digitize(noisy, [-0.5, 0.5])],
            "misses": trials - hits,
            "hits": hits,
            "walks": rng.poisson(0.5, size=n_rows),
            "claims": rng.poisson(years * np.exp(noisy)),
            "amount": noisy,
        }
    )


def predictions(model, X):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else model.predict(X)


def assert_same_model(found, expected, X, tolerance=1e-8):
    assert list(found.feature_names_in_) == list(expected.feature_names_in_)
    assert list(getattr(found, "classes_", [])) == list(getattr(expected, "classes_", []))
    for read in (
        lambda model: pd.Series(model.n0_).to_numpy(),
        lambda model: model.prior_mean_,
        lambda model: model.dispersion_,
        lambda model: predictions(model, X),
        lambda model: model.expected_loss(X),
    ):
        assert_allclose(read(found), read(expected), rtol=tolerance, atol=tolerance / 100)
