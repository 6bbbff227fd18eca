"""`summary` for 100,000 levels, and `explain`, against a prediction on the training rows.

python examples/benchmarks/reports.py
"""

import numpy as np
import pandas as pd
from measure import peak_megabytes, seconds
from scipy.special import expit

from sklearn_bayesreg import ConjugateBernoulli, ConjugateGaussian, ConjugatePoisson
from sklearn_bayesreg.terms import RandomSlope

N_ROWS, N_LEVELS, GOAL = 1_000_000, 100_000, 5

rng = np.random.default_rng(0)
user, shop = rng.integers(N_LEVELS, size=N_ROWS), rng.integers(50, size=N_ROWS)
table = pd.DataFrame(
    {
        "user": np.char.add("user", user.astype(str)),
        "shop": np.char.add("shop", shop.astype(str)),
        "price": rng.normal(size=N_ROWS),
        "age": rng.normal(size=N_ROWS),
    }
)
eta = rng.normal(0, 0.6, N_LEVELS)[user] + rng.normal(0, 0.4, 50)[shop] - 0.5
eta += table["price"] * rng.normal(0.4, 0.2, N_LEVELS)[user] - 0.3 * table["age"]
OUTCOMES = {
    ConjugateBernoulli: rng.random(N_ROWS) < expit(eta),
    ConjugatePoisson: rng.poisson(np.exp(eta)),
    ConjugateGaussian: rng.normal(eta),
}
MODELS = {
    "one key": (["user"], []),
    "two keys": (["user", "shop"], []),
    "two keys, two slopes": (list(table), []),
    "random slope": (["user", "price"], [RandomSlope("price", by="user")]),
}


def report(name, model, X):
    prediction = seconds(lambda: getattr(model, "predict_proba", model.predict)(X))
    first = seconds(lambda: model.summary("user"), repeats=1)  # works out the covariance
    ratios = [
        seconds(job) / prediction
        for job in (lambda: model.summary("user"), lambda: model.explain(X))
    ]
    peak = peak_megabytes(lambda: model.summary("user"))
    print(
        f"{name:40} predict {prediction:.3f} s  summary {ratios[0]:4.1f}x "
        f"(first call {first / prediction:4.1f}x, peak {peak:3.0f} MB)  explain {ratios[1]:3.1f}x"
        f"  goal {GOAL}x" + "  MISS" * (max(ratios) > GOAL),
        flush=True,
    )


if __name__ == "__main__":
    for estimator, y in OUTCOMES.items():
        for shape, (columns, terms) in MODELS.items():
            X = table[columns]
            report(
                f"{estimator.__name__}, {shape}", estimator(terms=terms, search=False).fit(X, y), X
            )
