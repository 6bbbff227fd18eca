"""Fits of several terms, learning n0 included, beside GPBoost and scikit-learn.

python examples/benchmarks/several_terms.py [keys] [classes] [numeric] [growth]
"""

import resource
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context

import numpy as np
import pandas as pd
from measure import compare, peak_megabytes, seconds
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from synthetic import estimator, numeric_problem, outcomes


def crossed(family, n_rows, levels, n_numeric):
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(n_rows, n_numeric))).add_prefix("x")
    eta = X.to_numpy() @ rng.normal(0, 0.2, n_numeric)
    for count in levels:
        codes = rng.integers(count, size=n_rows)
        X[f"key{count}"] = pd.Categorical.from_codes(codes, np.arange(count))
        eta += rng.normal(0, 0.4, count)[codes]
    return X, outcomes(family, eta, rng)


def on_tasks(names, fit_peer, goal):
    from real_tasks import TASKS

    for name in names:
        task = TASKS[name]()
        data = task.X_train, task.y_train
        fits = partial(estimator(task.family).fit, *data), partial(fit_peer, task.family, *data)
        compare(name, *fits, goal)


def keys():
    from peers import fit_gpboost

    for family in "gaussian", "bernoulli", "poisson":
        X, y = crossed(family, 200_000, [20_000, 4_000, 50], 5)
        for search, goal in (False, 10), (True, 5):
            ours = partial(estimator(family, search=search).fit, X, y)
            name = f"{family}, 3 keys and 5 numbers, search={search}"
            compare(name, ours, partial(fit_gpboost, family, X, y), goal, repeats=2)
    on_tasks(["flights", "lecturers"], fit_gpboost, goal=5)


def classes():
    from peers import fit_sklearn_cv

    on_tasks(["grades", "pet_breeds"], fit_sklearn_cv, goal=10)


def equally_precise(peer, X, y):
    """The peer at the loosest tolerance that brings η within 1e-7 of its limit, as ours is."""

    def eta(tolerance):
        with warnings.catch_warnings(action="ignore"):
            return X @ peer.set_params(tol=tolerance, max_iter=10_000).fit(X, y).coef_.T

    limit = eta(1e-13)
    for tolerance in np.logspace(-6, -12, 7):
        if np.sqrt(np.mean((eta(tolerance) - limit) ** 2)) < 1e-7:
            break
    return peer


def single_fit(family, kind, X, n0):
    """scikit-learn's model with about the same penalty, and its quickest solver for this X."""
    alpha = n0 * (1 if kind == "sparse" else np.ptp(X, axis=0).mean() ** 2)
    solver = "newton-cholesky" if kind == "correlated" else "lbfgs"
    if family == "gaussian":
        return linear_model.Ridge(alpha)
    if family == "poisson":
        return linear_model.PoissonRegressor(alpha=alpha / X.shape[0], solver=solver)
    return linear_model.LogisticRegression(C=4 / alpha, solver=solver)


def numeric():
    rng = np.random.default_rng(0)
    searches = {
        "bernoulli": linear_model.LogisticRegressionCV(
            scoring="neg_log_loss", l1_ratios=(0,), use_legacy_attributes=False
        ),
        "poisson": GridSearchCV(linear_model.PoissonRegressor(), {"alpha": np.logspace(-6, 0, 10)}),
        "gaussian": linear_model.RidgeCV(),
    }
    searches["multinomial"] = searches["bernoulli"]
    dense, signal = numeric_problem(100_000, 100, None, rng)
    problems = {
        "dense": (dense, signal),
        "correlated": (dense.cumsum(1) / np.sqrt(np.arange(1, 101)), signal),
        "sparse": numeric_problem(50_000, 50_000, 50, rng),
    }
    for kind, (X, eta) in problems.items():
        for family, search in searches.items():
            if (kind, family) == ("sparse", "multinomial"):
                continue  # its peers take many minutes
            y = outcomes(family, eta, rng)
            # On the sparse problem, RidgeCV would need a 20 GB matrix.
            if kind == "dense" or (kind == "sparse" and family != "gaussian"):
                fits = partial(estimator(family, search=False).fit, X, y), partial(search.fit, X, y)
                compare(f"{family}, {kind}, n0 learned", *fits, 2 if family == "gaussian" else 3)
            single = equally_precise(single_fit(family, kind, X, n0=10), X, y)
            fits = partial(estimator(family, n0=10).fit, X, y), partial(single.fit, X, y)
            compare(f"{family}, {kind}, n0 given", *fits, repeats=7)


def cost(family, n_rows):
    """Seconds, allocated megabytes, and the peak gigabytes of this whole process."""
    X, y = crossed(family, n_rows, [n_rows // 10, n_rows // 100], 0)
    fit = partial(estimator(family).fit, X, y)
    peak = peak_megabytes(fit)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    return seconds(fit, repeats=2), peak, resident


def growth():
    for family in "gaussian", "bernoulli", "poisson":
        with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as pool:
            costs = list(pool.map(cost, [family] * 3, [100_000, 1_000_000, 10_000_000]))
        (time, memory, resident), growths = costs[-1], np.divide(costs[1:], costs[:-1]).round(1)
        print(
            f"{family}, 10 million rows: {time:.1f} s, {memory:.0f} MB, process {resident:.1f} GB"
            f" (goal 2); each tenfold step takes {growths[:, 0]} times the time (goal 15)"
            f" and {growths[:, 1]} times the memory (goal 12)",
            flush=True,
        )


if __name__ == "__main__":
    parts = {part.__name__: part for part in (keys, classes, numeric, growth)}
    for name in sys.argv[1:] or parts:
        parts[name]()
