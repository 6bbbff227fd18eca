"""Writes a small file for each estimator and kind of state, and what each one answers.

Run `python tests/saved/write.py` when the format's version rises. Files that exist stand for
those that users hold, so they are never rewritten.
"""

import datetime as dt
import json
from decimal import Decimal
from fractions import Fraction
from pathlib import Path
from uuid import UUID

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import config_context
from sklearn import model_selection as selection

from sklearn_bayesreg import (
    ConjugateBernoulli,
    ConjugateDensity,
    ConjugateEncoder,
    ConjugateGamma,
    ConjugateGaussian,
    ConjugateMultinomial,
    ConjugateNB,
    ConjugateNegativeBinomial,
    ConjugatePoisson,
    ConjugateRegularizer,
    ConjugateTweedie,
    save,
)
from sklearn_bayesreg.persistence._schema import VERSION
from sklearn_bayesreg.terms import Curve, Fixed, Interaction, Key, LevelSize, RandomSlope

KEYS = [
    *("a", "", 'é"\\\n\0😀', b"\0\xff", None, True, -7, 2**64 + 1, 0.1, np.inf, UUID(int=5)),
    *(dt.datetime(2020, 1, 2, 3), np.datetime64("2020-01-02T03:04:05.000000006"), dt.time(1, 2)),
    *(dt.timedelta(-1, 2, 3), np.timedelta64(7, "ns"), ("a", (1, None)), frozenset([3])),
    *(Fraction(1, 3), pd.Interval(0.5, 2.0), pd.Period("2020-03", "M")),
]
#: Values that only parameters and labels can hold, because keys are brought to one spelling.
OTHER_VALUES = [
    *(Decimal("1.10"), dt.date(2020, 1, 2), {4}, range(2, 9, 3), np.str_("a"), np.bytes_(b"b")),
    *(pd.Timestamp("2020-01-02 03:04:05.000000006+02:00"), pd.Timedelta(7, "ns")),
    *(pd.Index(["a", "b"], name="n"), pd.Series([0.5, 0.25], ["a", "b"])),
]


def rows(n_rows, seed):
    """RandomState's draws are the same in every NumPy release."""
    rng = np.random.RandomState(seed)
    ad, site, price = rng.randint(60, size=n_rows), rng.randint(50, size=n_rows), rng.rand(n_rows)
    signal = np.sin(ad) + np.cos(site) + price
    return pd.DataFrame(
        {
            "ad": [f"ad{number}" for number in ad],
            "site": site,
            "region": np.where(site % 3, "north", "south"),
            "mixed": pd.Series([KEYS[number % len(KEYS)] for number in ad], dtype=object),
            "price": price,
            "gaps": np.where(ad % 7, signal, np.nan),
            "years": 0.5 + rng.rand(n_rows),
            "clicked": (signal + rng.randn(n_rows) > 0.5).astype(int),
            "colour": np.array(["red", "green", "blue"])[np.digitize(signal, [0, 1])],
            "claims": rng.poisson(np.exp(signal)),
            "spend": 1e3 + signal + rng.randn(n_rows),
        }
    )


def _columns(*names):
    return lambda frame: frame[list(names)]


def _words(width):
    def counts(frame):
        cells = np.arange(len(frame)), frame["site"].to_numpy() * 7 % width
        return sparse.csr_array((1.0 + frame["claims"].to_numpy(), cells), (len(frame), width))

    return counts


def _crossed(frame):
    """Two keys with too many levels for either to be solved densely."""
    return np.column_stack([frame.index % 300, frame["price"].argsort() % 300])


def _encoder():
    cv = selection.KFold(3, shuffle=True, random_state=np.random.RandomState(0))
    keys = [("region", "ad")]
    encoder = ConjugateEncoder(
        n0=2, prior_mean=(0.2, 0.3, 0.5), categorical_features=keys, extra_columns=["std"], cv=cv
    )
    with config_context(enable_metadata_routing=True):
        return encoder.set_output(transform="pandas").set_fit_request(sample_weight="weight")


#: By name: a new estimator, its X and the column that is its y.
CASES = {
    "bernoulli_one_key": (ConjugateBernoulli, _columns("ad"), "clicked"),
    "bernoulli_mixed_keys": (
        lambda: ConjugateBernoulli(categorical_features="all"),
        _columns("mixed"),
        "clicked",
    ),
    "bernoulli_several_terms": (
        lambda: ConjugateBernoulli(categorical_features=["region", ("region", "ad")]),
        _columns("ad", "region", "price"),
        "clicked",
    ),
    "bernoulli_mid_stream": (
        lambda: ConjugateBernoulli(3, prior_mean=0.4, categorical_features="all"),
        _columns("ad"),
        "clicked",
    ),
    "multinomial_one_key": (ConjugateMultinomial, _columns("ad"), "colour"),
    "multinomial_several_terms": (ConjugateMultinomial, _columns("region", "price"), "colour"),
    "poisson_one_key": (
        lambda: ConjugatePoisson(categorical_features=["site"], exposure="years"),
        _columns("site", "years"),
        "claims",
    ),
    "poisson_several_keys": (
        lambda: ConjugatePoisson({"region": np.float32(2.5)}, categorical_features="all"),
        _columns("ad", "region"),
        "claims",
    ),
    "gaussian_one_key": (ConjugateGaussian, _columns("ad"), "spend"),
    "gaussian_crossed_keys": (
        lambda: ConjugateGaussian(categorical_features="all"),
        _crossed,
        "spend",
    ),
    "gaussian_wide_slopes": (ConjugateGaussian, _words(1100), "spend"),
    "gaussian_named_terms": (
        lambda: ConjugateGaussian(
            terms=[Curve("gaps"), Interaction("price", "region"), Key("site"), LevelSize("ad")]
        ),
        _columns("ad", "site", "region", "price", "gaps"),
        "spend",
    ),
    "bernoulli_random_slope": (
        lambda: ConjugateBernoulli(
            terms=[Fixed("price"), Fixed("region"), RandomSlope("price", by="ad")]
        ),
        _columns("ad", "region", "price"),
        "clicked",
    ),
    "gaussian_uncorrelated_slope": (
        lambda: ConjugateGaussian(
            terms=[RandomSlope("price", by="region", correlated=False)], search=False
        ),
        _columns("region", "price"),
        "spend",
    ),
    "poisson_level_size": (
        lambda: ConjugatePoisson(categorical_features="all", terms=[LevelSize("ad")]),
        _columns("ad"),
        "claims",
    ),
    "gamma_one_key": (ConjugateGamma, _columns("ad"), "spend"),
    "tweedie_several_terms": (
        lambda: ConjugateTweedie(exposure="years"),
        _columns("region", "price", "years"),
        "claims",
    ),
    "negative_binomial_several_keys": (
        lambda: ConjugateNegativeBinomial(theta=2.5),
        _columns("ad", "region"),
        "claims",
    ),
    "density_gaussian": (ConjugateDensity, _columns("price", "spend"), None),
    "density_multinomial_mid_stream": (
        lambda: ConjugateDensity("multinomial", n0=4),
        _words(9),
        None,
    ),
    "naive_bayes_mixed": (ConjugateNB, _columns("region", "gaps"), "colour"),
    "naive_bayes_sparse_mid_stream": (
        lambda: ConjugateNB(n0=2, calibrate=False),
        _words(9),
        "clicked",
    ),
    "encoder_joint_key": (_encoder, _columns("region", "ad", "price"), "colour"),
    "encoder_mid_stream": (lambda: ConjugateEncoder(prior_mean=0.4), _columns("ad"), "clicked"),
}


def data(name, n_rows=240, seed=0):
    _, features, target = CASES[name]
    frame = rows(n_rows, seed)
    return features(frame), target and frame[target]


def fit(name):
    model = CASES[name][0]()
    if not name.endswith("mid_stream"):
        return model.fit(*data(name, 600 if "crossed" in name else 240))
    regularizer = ConjugateRegularizer(n0=3) if name.startswith("encoder") else None
    for seed in range(3):
        model.partial_fit(*data(name, 80, seed), regularizer=regularizer)
    return model


def answers(model, X):
    methods = ["predict_proba" if hasattr(model, "predict_proba") else "predict"]
    methods += ["predict_interval", "score_samples", "transform"]
    return {m: np.asarray(getattr(model, m)(X)).tolist() for m in methods if hasattr(model, m)}


def main():
    folder = Path(__file__).with_name(f"version_{VERSION}")
    folder.mkdir(exist_ok=True)
    for name in CASES:
        if not (folder / f"{name}.zip").exists():
            model = fit(name)
            save(model, folder / f"{name}.zip")
            expected = answers(model, data(name, 6, seed=9)[0])
            (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")
    if not (folder / "parameters.zip").exists():
        save(fit("encoder_mid_stream").set_params(cv=parameters()), folder / "parameters.zip")


def parameters():
    """Every kind of value and splitter that no fitted state holds."""
    return [*OTHER_VALUES, *splitters()]


def splitters():
    return [
        selection.KFold(3, shuffle=True, random_state=np.random.RandomState(1)),
        selection.GroupKFold(3, shuffle=True, random_state=1),
        selection.StratifiedKFold(4),
        selection.StratifiedGroupKFold(2),
        selection.RepeatedKFold(n_splits=3, n_repeats=2, random_state=1),
        selection.RepeatedStratifiedKFold(n_splits=2, n_repeats=3, random_state=1),
        selection.ShuffleSplit(3, test_size=0.5, random_state=1),
        selection.GroupShuffleSplit(3, train_size=2, random_state=1),
        selection.StratifiedShuffleSplit(3, test_size=4, random_state=1),
        selection.TimeSeriesSplit(2, max_train_size=3, test_size=2, gap=1),
        selection.PredefinedSplit([0, 1, -1] * 4),
        selection.LeaveOneOut(),
        selection.LeavePOut(2),
        selection.LeaveOneGroupOut(),
        selection.LeavePGroupsOut(2),
    ]


if __name__ == "__main__":
    main()
