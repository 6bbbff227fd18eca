"""One key of 100,000 Zipf-distributed levels in 2 million rows, beside TargetEncoder.

python examples/benchmarks/one_key.py [pandas] [polars] [numpy]
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
import polars as pl
from measure import compare
from scipy import stats
from sklearn.preprocessing import TargetEncoder
from synthetic import FAMILIES, as_text, estimator, outcomes, zipf_keys

TARGET_TYPES = {"bernoulli": "binary", "multinomial": "multiclass"}


def inputs(libraries, keys, rng):
    """Shared objects are one for all equal strings, as the readers of files leave them."""
    text = pd.Series(as_text(keys), dtype="str")
    columns = {"integer": pd.Series(keys), "string": text, "category": text.astype("category")}
    columns["64-bit ID"] = pd.Series(rng.integers(-(2**63), 2**63, 100_000)[keys])
    frames = {kind: column.to_frame("key") for kind, column in columns.items()}
    arrays = {kind: frames[kind].to_numpy() for kind in ("integer", "64-bit ID")}
    arrays |= {"string": text.to_numpy(str)[:, None], "shared objects": as_text(keys)[:, None]}
    arrays["separate objects"] = arrays["string"].astype(object)
    held = {"pandas": frames, "numpy": arrays}
    held["polars"] = {kind: pl.from_pandas(frame) for kind, frame in frames.items()}
    return {f"{name} {kind}": X for name in libraries for kind, X in held[name].items()}


def main():
    rng = np.random.default_rng(0)
    keys = zipf_keys(2_000_000, 100_000, rng)
    eta = rng.normal(0, 0.5, 100_000)[keys]
    tables = inputs(sys.argv[1:] or ["pandas"], keys, rng)
    for family in FAMILIES:
        y = outcomes(family, eta, rng)
        for kind, X in tables.items():
            ours = estimator(family, categorical_features="all")
            peer = TargetEncoder(target_type=TARGET_TYPES.get(family, "continuous"))
            goal = 15 if kind.endswith("ID") else 10
            fits = partial(ours.fit, X, y), partial(peer.fit, X, y)
            compare(f"{family}, {kind}: fit", *fits, goal, memory=family == "bernoulli")
            predict = getattr(ours, "predict_proba", ours.predict)
            predictions = partial(predict, X), partial(peer.transform, X)
            compare(f"{family}, {kind}: predict", *predictions, 4, memory=family == "bernoulli")

    X, y = keys[:, None], outcomes("bernoulli", eta, rng)
    model = estimator("bernoulli", n0=10, prior_mean=0.4, categorical_features="all").fit(X, y)
    a, b = 4 + np.bincount(keys, y)[keys], 6 + np.bincount(keys, 1 - y)[keys]
    compare(
        "intervals, beside scipy.stats.beta.ppf",
        partial(model.predict_interval, X),
        partial(stats.beta.ppf, [[0.05], [0.95]], a, b),
        goal=10,
    )


if __name__ == "__main__":
    main()
