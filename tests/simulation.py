"""Data drawn from the model itself, for tests that need to know the truth."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, logit, softmax

import sklearn_bayesreg as sb

FAMILIES = ["bernoulli", "multinomial", "poisson", "gaussian"]
PRIOR_MEANS = {"bernoulli": 0.3, "multinomial": [0.5, 0.3, 0.2], "poisson": 2.0, "gaussian": 1.0}
LINKS = {"bernoulli": logit, "multinomial": np.log, "poisson": np.log, "gaussian": np.asarray}
MEANS = {
    "bernoulli": expit,
    "multinomial": lambda eta: softmax(eta, axis=-1),
    "poisson": np.exp,
    "gaussian": np.asarray,
}


def estimator(family, **parameters):
    return getattr(sb, f"Conjugate{family.title()}")(**parameters)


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
    }[family]()


def draw_outcomes(family, mean, rng):
    return {
        "bernoulli": lambda: rng.binomial(1, mean),
        "multinomial": lambda: rng.multinomial(1, mean).argmax(1),
        "poisson": lambda: rng.poisson(mean),
        "gaussian": lambda: rng.normal(mean),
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
