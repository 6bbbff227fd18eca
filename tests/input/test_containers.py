"""Every estimator on mixed columns in every container, against the same rows as plain floats."""

from dataclasses import dataclass
from functools import cache

import numpy as np
import pandas as pd
import pytest
from containers import CONTAINERS, table_of
from numpy.testing import assert_allclose
from sklearn.base import clone
from sklearn.model_selection import KFold

import sklearn_bayesreg as sb

pytestmark = pytest.mark.filterwarnings("error")

rng = np.random.default_rng(0)
ad, shop, price = rng.integers(4, size=40), rng.integers(3, size=40), rng.integers(16, size=40) / 4
signal = ad - shop + price / 2 + rng.normal(size=40)
DATA = {
    "ad": [f"ad{key}" for key in ad],
    "token": [bytes([65 + key]) for key in rng.integers(3, size=40)],
    "shop": [2**53 + int(key) for key in shop],
    "gaps": [f"g{key}" if key else None for key in rng.integers(3, size=40)],
    "price": price.tolist(),
    "rooms": rng.integers(5, size=40).tolist(),
    "open": (rng.random(40) < 0.5).tolist(),
    "years": (rng.integers(1, 6, size=40) / 2).tolist(),
    "clicked": (signal > 1.5).tolist(),
    "pet": np.array(["cat", "dog", "fish"])[np.digitize(signal, [1, 2.5])].tolist(),
    "claims": rng.poisson(np.exp(signal / 3)).tolist(),
    "amount": signal.round(2).tolist(),
    "weight": (rng.integers(1, 4, size=40) / 2).tolist(),
}
KEYS, NUMBERS = ["ad", "token", "shop", "gaps"], ["price", "rooms", "open"]
#: Containers whose type makes every column a key, unless the keys are listed.
CODED = [name for name in CONTAINERS if "category" in name or "dictionary" in name]


@dataclass(frozen=True)
class Case:
    model: object
    columns: list
    y: str | None
    method: str
    streams: bool = False


def mixed(estimator, y, method, *extra, **settings):
    """With slopes, and as a stream of keys alone. Both take any extra columns last."""
    keyed = estimator(n0=2, categorical_features=[0, 1, 2, 3], **settings)
    name = estimator.__name__
    return {
        name: Case(keyed, [*KEYS, *NUMBERS, *extra], y, method),
        f"{name} stream": Case(keyed, [*KEYS, *extra], y, method, streams=True),
    }


FAMILIES = {"categorical": [0, 1, 2], "gaussian": [3], "poisson": [4]}
BY_FAMILY = [*KEYS[:3], *NUMBERS[:2]]
SEARCH = sb.TuneRegSearchCV(
    sb.ConjugateGaussian(categorical_features=[0, 1]),
    {"n0": (1, 9)},
    n_iter=2,
    cv=KFold(2),
    random_state=0,
)
CASES = {
    **mixed(sb.ConjugateBernoulli, "clicked", "predict_proba"),
    **mixed(sb.ConjugateMultinomial, "pet", "predict_proba"),
    **mixed(sb.ConjugatePoisson, "claims", "predict", "years", exposure=-1),
    **mixed(sb.ConjugateGaussian, "amount", "predict"),
    **mixed(sb.ConjugateEncoder, "amount", "transform", family="gaussian"),
    "ConjugateNB": Case(
        sb.ConjugateNB(FAMILIES, n0=2, calibrate=False), BY_FAMILY, "pet", "predict_proba"
    ),
    "ConjugateNB stream": Case(
        sb.ConjugateNB(FAMILIES, n0=2, calibrate=False), BY_FAMILY, "pet", "predict_proba", True
    ),
    "ConjugateDensity": Case(
        sb.ConjugateDensity(n0=2, prior_mean=1), NUMBERS, None, "score_samples"
    ),
    "ConjugateDensity stream": Case(
        sb.ConjugateDensity(n0=2, prior_mean=1), NUMBERS, None, "score_samples", True
    ),
    "TuneRegSearchCV": Case(SEARCH, ["ad", "token", "price"], "amount", "predict"),
}


@cache
def expected(name):
    case = CASES[name]
    X = np.column_stack(
        [pd.Series(DATA[c]).factorize()[0] if c in KEYS else DATA[c] for c in case.columns]
    ).astype(float)
    y, weight = case.y and np.array(DATA[case.y]), np.array(DATA["weight"])
    return getattr(clone(case.model).fit(X, y, sample_weight=weight), case.method)(X)


def held(make, case, rows=slice(None)):
    X = table_of(make, {name: DATA[name][rows] for name in case.columns})
    return X, case.y and make(DATA[case.y][rows]), make(DATA["weight"][rows])


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("name", CASES)
def test_every_estimator_reads_every_container(name, container):
    case, make = CASES[name], CONTAINERS[container]
    model, (X, y, weight) = clone(case.model), held(make, case)
    if case.streams:
        for rows in slice(25), slice(25, None):
            batch, targets, weights = held(make, case, rows)
            model.partial_fit(batch, targets, sample_weight=weights)
    else:
        model.fit(X, y, sample_weight=weight)
    assert_allclose(getattr(model, case.method)(X), expected(name), rtol=1e-6)


@pytest.mark.parametrize("container", [name for name in CONTAINERS if name not in CODED])
@pytest.mark.parametrize("model", [sb.ConjugateBernoulli(n0=2), sb.ConjugateNB()], ids=str)
def test_types_alone_tell_keys_from_numbers(model, container):
    columns = {name: DATA[name] for name in ["ad", "token", "gaps", "price", "years"]}
    X, plain = table_of(CONTAINERS[container], columns), pd.DataFrame(columns)
    found, right = (clone(model).fit(t, DATA["clicked"]).predict_proba(t) for t in (X, plain))
    assert_allclose(found, right, rtol=1e-6)
