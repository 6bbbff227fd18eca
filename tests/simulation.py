"""Seeded data for all the tests: drawn from the model itself, or as messy as users hold it."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from hypothesis import Phase, settings
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import expit, logit, softmax

import sklearn_bayesreg as sb

CANONICAL = ["bernoulli", "multinomial", "poisson", "gaussian"]
#: The shapes that simulated data have.
SHAPES = {
    "gamma": {"shape": 2.0},
    "tweedie": {"power": 1.5, "dispersion": 1.0},
    "negative_binomial": {"theta": 2.0},
}
FAMILIES = [*CANONICAL, *SHAPES]
PRIOR_MEANS = {"bernoulli": 0.3, "multinomial": [0.5, 0.3, 0.2], "poisson": 2.0, "gaussian": 1.0}
PRIOR_MEANS |= dict.fromkeys(SHAPES, 2.0)
LINKS = dict.fromkeys(PRIOR_MEANS, np.log) | {"bernoulli": logit, "gaussian": np.asarray}
MEANS = dict.fromkeys(PRIOR_MEANS, np.exp) | {
    "bernoulli": expit,
    "multinomial": lambda eta: softmax(eta, axis=-1),
    "gaussian": np.asarray,
}


def estimator(family, **parameters):
    return getattr(sb, f"Conjugate{family.title().replace('_', '')}")(**parameters)


def predict(model, X):
    """The mean parameter: P(class 1), class shares, or the regression's prediction."""
    if not hasattr(model, "predict_proba"):
        return model.predict(X)
    shares = model.predict_proba(X)
    return shares[:, 1] if isinstance(model, sb.ConjugateBernoulli) else shares


def draw_prior(family, n0, size, rng):
    mean = np.asarray(PRIOR_MEANS[family])
    return {
        "bernoulli": lambda: rng.beta(n0 * mean, n0 * (1 - mean), size),
        "multinomial": lambda: rng.dirichlet(n0 * mean, size),
        "poisson": lambda: rng.gamma(n0 * mean, 1 / n0, size),
        "gaussian": lambda: rng.normal(mean, n0**-0.5, size),
        "gamma": lambda: 2 * n0 * mean / rng.gamma(2 * n0 + 1, size=size),
        "tweedie": lambda: (
            stats.geninvgauss.rvs(-1, 4 * n0 * mean**0.5, 0, mean**0.5, size, random_state=rng) ** 2
        ),
        "negative_binomial": lambda: 2 / (1 / rng.beta(n0 * mean, 2 * n0 + 1, size) - 1),
    }[family]()


def draw_outcomes(family, mean, rng):
    return {
        "bernoulli": lambda: rng.binomial(1, mean),
        "multinomial": lambda: rng.multinomial(1, mean).argmax(1),
        "poisson": lambda: rng.poisson(mean),
        "gaussian": lambda: rng.normal(mean),
        "gamma": lambda: rng.gamma(2, mean / 2),
        "tweedie": lambda: rng.gamma(rng.poisson(2 * mean**0.5), mean**0.5 / 2),
        "negative_binomial": lambda: rng.negative_binomial(2, 2 / (2 + mean)),
    }[family]()


@dataclass
class Sample:
    X: pd.DataFrame
    y: np.ndarray
    truth: np.ndarray


def simulate(family, n_rows, levels=(), n_numeric=0, n0=8.0, nested=False, seed=0):
    """Keys k0, k1, ... with conjugate effects, each nested in the next if asked; numeric x0, ..."""
    rng, link = np.random.default_rng(seed), LINKS[family]
    origin = link(PRIOR_MEANS[family])
    eta, X, codes = np.zeros((n_rows, *origin.shape)) + origin, {}, None
    for at, count in enumerate(levels):
        codes = codes % count if nested and at else rng.integers(count, size=n_rows)
        X[f"k{at}"] = np.char.add("level", codes.astype(str))
        eta += (link(draw_prior(family, n0, count, rng)) - origin)[codes]
    for at in range(n_numeric):
        X[f"x{at}"] = values = rng.normal(size=n_rows)
        eta += np.multiply.outer(values, rng.normal(0, 0.5 / n_numeric**0.5, origin.shape))
    truth = MEANS[family](eta)
    return Sample(pd.DataFrame(X), draw_outcomes(family, truth, rng), truth)


QUICK = settings(
    max_examples=10, deadline=None, derandomize=True, database=None, phases=[Phase.generate]
)


@dataclass(frozen=True)
class Case:
    """An estimator, and the columns of `messy_table` that it reads."""

    estimator: type
    y: str | list
    settings: dict = field(default_factory=dict)
    classes: list | None = None
    shape: dict = field(default_factory=dict)

    def model(self, keys, **settings):
        return self.estimator(categorical_features=keys, **self.settings, **self.shape, **settings)

    def features(self, columns):
        return [*columns, *self.settings.values()]

    def columns(self, columns):
        return [*self.features(columns), *np.atleast_1d(self.y).tolist()]


CASES = {
    "clicks": Case(sb.ConjugateBernoulli, "clicked", classes=[0, 1]),
    "binomial": Case(sb.ConjugateBernoulli, ["hits", "misses"], classes=["hits", "misses"]),
    "labels": Case(sb.ConjugateMultinomial, "pet", classes=["cat", "dog", "fish"]),
    "table": Case(sb.ConjugateMultinomial, ["misses", "hits", "walks"]),
    "counts": Case(sb.ConjugatePoisson, "claims"),
    "exposure": Case(sb.ConjugatePoisson, "claims", {"exposure": "years"}),
    "amounts": Case(sb.ConjugateGaussian, "amount"),
}
SHAPED_CASES = {
    "sizes": Case(sb.ConjugateGamma, "size"),
    "premiums": Case(sb.ConjugateTweedie, "paid", {"exposure": "years"}, shape={"power": 1.6}),
    "clumps": Case(
        sb.ConjugateNegativeBinomial, "claims", {"exposure": "years"}, shape={"theta": 2}
    ),
}


def messy_table(seed, n_rows=300):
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
            "size": 100 * np.exp(noisy),
        }
    ).eval("paid = claims * size ** 0.5")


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


def covered(bounds, truth):
    return np.mean((bounds[..., 0] <= truth) & (truth <= bounds[..., 1]))


def bounds_of(model, X, **options):
    """Intervals for what `predict` returns."""
    bounds = model.predict_interval(X, **options)
    return bounds[:, 1] if bounds.shape[1:] == (2, 2) else bounds


def slopes(model, name="estimate"):
    """A column of `summary("slopes")`, shaped like `coef_`."""
    table = model.summary("slopes")
    return (
        table[name] if name in table else np.array([table[f"{name}_{c}"] for c in model.classes_])
    )


def curved(family, n_rows, seed=0):
    """A key, a slope, a curve in `age`, a surface in `lat` and `long`, and a column of noise."""
    rng, origin = np.random.default_rng(seed), LINKS[family](PRIOR_MEANS[family])
    shop = rng.integers(40, size=n_rows)
    X = pd.DataFrame(
        rng.uniform(-1, 1, (n_rows, 5)), columns=["price", "age", "lat", "long", "noise"]
    )
    eta = rng.normal(0, 0.4, 40)[shop] + X.eval("price / 2 + sin(4 * age) * 0.8 + lat * long * 1.5")
    truth = MEANS[family](origin + np.multiply.outer(eta.values, [1, 0, -1] if origin.ndim else 1))
    X["shop"] = np.char.add("shop", shop.astype(str))
    return Sample(X, draw_outcomes(family, truth, rng), truth)
