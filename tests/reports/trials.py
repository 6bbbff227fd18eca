"""Simulated studies with known answers, for the tests of reports."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import simulation
from scipy.special import expit

import sklearn_bayesreg as sb

AMOUNTS = ["gamma", "tweedie", "negative_binomial"]
FAMILIES = [*simulation.CANONICAL, *AMOUNTS]


def estimator(family, **parameters):
    return getattr(sb, f"Conjugate{family.title().replace('_', '')}")(**parameters)


def mean_of(family, eta):
    """Classes move by η, 0 and −η."""
    if family in AMOUNTS:
        return np.exp(eta)
    if family == "gaussian":
        return 5 + eta  # positive, so that it has ratios
    origin = simulation.LINKS[family](simulation.PRIOR_MEANS[family])
    signs = [-1, 0, 1] if origin.ndim else 1
    return simulation.MEANS[family](origin + np.multiply.outer(eta, signs))


def draw(family, eta, rng):
    mean = mean_of(family, eta)
    if family == "tweedie":
        parts = rng.poisson(mean**0.5 / 0.75)
        return rng.gamma(np.maximum(parts, 1), 0.75 * mean**0.5) * (parts > 0)
    if family in AMOUNTS:
        amount = rng.gamma(2, mean / 2)
        return amount if family == "gamma" else rng.poisson(amount)
    return simulation.draw_outcomes(family, mean, rng)


def last(values):
    """The multinomial's last class, or else the one number."""
    return np.ravel(values)[-1]


def column(table, name):
    return table[name] if name in table else table[f"{name}_2"]


def predicted(model, X):
    """The rate, or the last class's probability."""
    if hasattr(model, "predict_proba"):
        return model.predict_proba(X)[:, -1]
    return getattr(model, "predict_rate", model.predict)(X)


def observational(family, n_rows=1200, seed=0):
    """Sites differ in age, the old are treated more often, and treatment works better for them."""
    rng = np.random.default_rng(seed)
    site = rng.integers(12, size=n_rows)
    age, dose = rng.normal(site / 6 - 1), rng.gamma(2, 0.5, n_rows)
    arm = (rng.random(n_rows) < expit(age)).astype(int)
    eta = rng.normal(0, 0.5, 12)[site] + np.sin(age) / 2 + arm * (0.6 + 0.3 * age) - dose / 2
    X = pd.DataFrame(
        {
            "site": np.char.add("site", site.astype(str)),
            "arm": np.array(["control", "treated"])[arm],
            "age": age,
            "dose": np.where(rng.random(n_rows) < 0.1, np.nan, dose),
        }
    )
    return X, draw(family, eta, rng)


@dataclass
class League:
    X: pd.DataFrame
    y: np.ndarray
    #: Each hospital's true mean over all the patients, and the true mean of all.
    truth: np.ndarray
    overall: float


def league(family, spread, n_hospitals, n_rows, seed):
    """Hospitals whose mixes of patients differ."""
    rng = np.random.default_rng(seed)
    hospital = np.arange(n_rows) % n_hospitals
    age = rng.normal(rng.normal(0, 0.7, n_hospitals)[hospital])
    effects, mix = spread * rng.normal(size=n_hospitals), 0.6 * age
    X = pd.DataFrame({"hospital": (100 + hospital).astype(str), "age": age})
    truth = np.array([last(mean_of(family, mix + own).mean(0)) for own in effects])
    eta = mix + effects[hospital]
    return League(X, draw(family, eta, rng), truth, last(mean_of(family, eta).mean(0)))
