"""Seeded inputs for the speed benchmarks."""

import numpy as np
from scipy import sparse
from scipy.special import expit

import sklearn_bayesreg

FAMILIES = ["bernoulli", "multinomial", "poisson", "gaussian"]


def estimator(family, **parameters):
    return getattr(sklearn_bayesreg, f"Conjugate{family.title()}")(**parameters)


def zipf_keys(n_rows, n_keys, rng):
    """Shuffled keys whose frequencies fall as 1 / rank."""
    shares = 1 / np.arange(1, n_keys + 1)
    return rng.permutation(n_keys)[rng.choice(n_keys, n_rows, p=shares / shares.sum())]


def as_text(keys):
    return np.array([f"key-{key}" for key in range(keys.max() + 1)], dtype=object)[keys]


def outcomes(family, eta, rng):
    """Draw y given the link-scale signal. The multinomial has four classes."""
    if family == "gaussian":
        return rng.normal(eta)
    if family == "poisson":
        return rng.poisson(np.exp(eta))
    return rng.binomial(3 if family == "multinomial" else 1, expit(eta - 0.5))


def numeric_problem(n_rows, n_columns, per_row, rng):
    """X, sparse if `per_row` entries are asked for, and a signal of standard deviation 0.7."""
    if per_row is None:
        X = rng.normal(size=(n_rows, n_columns))
    else:
        rows = np.repeat(np.arange(n_rows, dtype=np.int32), per_row)
        columns = zipf_keys(len(rows), n_columns, rng).astype(np.int32)
        X = sparse.csr_array((np.ones(len(rows)), (rows, columns)), (n_rows, n_columns))
        X.data = rng.random(X.nnz)
    eta = X @ rng.normal(size=n_columns)
    return X, 0.7 * (eta - eta.mean()) / eta.std()
