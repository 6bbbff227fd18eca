"""Fits through DuckDB beside its own group-by, and streams beside one fit.

    python examples/benchmarks/scaling.py [engine] [stream] [--rows 100000000]

The engine part writes about 1.3 GB of Parquet to a temporary folder. It needs Linux or macOS.
"""

import argparse
import multiprocessing
import resource
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
from measure import peak_megabytes, seconds

from sklearn_bayesreg import ConjugateBernoulli, ConjugateGaussian

N_KEYS, BATCH = 1_000_000, 100_000
#: What each model needs of a key, as one would ask the engine for it by hand.
MODELS = {
    "clicked": (ConjugateBernoulli, "count(*), sum(clicked)"),
    "amount": (ConjugateGaussian, "count(*), sum(amount), sum(amount * amount)"),
}


def write_parquet(path, n_rows):
    """Each ad has its own click rate and mean amount. Hashes stand in for seeded draws."""
    connect().sql(
        f"""
        SELECT ad, (hash(i, 1) % 1000 < level)::INT AS clicked,
               level / 100 + hash(i, 2) % 1000000 / 1e5 AS amount
        FROM (SELECT i, (hash(i) % {N_KEYS})::BIGINT AS ad, 20 + hash(ad) % 200 AS level
              FROM range({n_rows}) AS rows(i))
        """
    ).write_parquet(path)


def connect():
    connection = duckdb.connect()
    connection.execute("SET enable_progress_bar = false")
    return connection


def run_in_engine(path, target, ours):
    """Return the seconds and this process's peak resident megabytes, the engine's included."""
    rows, (estimator, sums) = connect().read_parquet(path).select("ad", target), MODELS[target]
    if ours:
        taken = seconds(lambda: estimator(categorical_features=["ad"]).fit(rows, target))
    else:
        taken = seconds(lambda: pa.table(rows.aggregate(f"ad, {sums}", "ad")))
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return taken, peak / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def in_new_process(job, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(job, *arguments).result()


def report(name, ours, baseline, goal, memory, memory_is_met):
    missed = "" if ours <= goal * baseline and memory_is_met else "  MISS"
    print(
        f"{name:46} {ours:6.2f} s vs {baseline:6.2f} s  {ours / baseline:4.2f}x  "
        f"goal at most {goal:g}x  {memory}{missed}",
        flush=True,
    )


def engine(n_rows):
    print(f"fit through DuckDB vs its own group-by: {n_rows:,} rows, {N_KEYS:,} keys")
    with tempfile.TemporaryDirectory() as folder:
        path = str(Path(folder) / "rows.parquet")
        in_new_process(write_parquet, path, n_rows)
        for target, (estimator, _) in MODELS.items():
            baseline, engine_peak = in_new_process(run_in_engine, path, target, False)
            ours, peak = in_new_process(run_in_engine, path, target, True)
            memory = f"peak {peak:.0f} MB vs {engine_peak:.0f} MB"
            report(estimator.__name__, ours, baseline, 1.5, memory, peak <= 2000)


def fit_batches(estimator, X, y, passes=1):
    model = estimator(categorical_features="all")
    for start in list(range(0, len(y), BATCH)) * passes:
        model.partial_fit(X[start : start + BATCH], y[start : start + BATCH])
    return model.n0_  # the prior is learned on first use, which belongs in the time


def stream():
    print(f"100 batches of {BATCH:,} rows vs one fit; peak memory after 100 and 300 batches")
    rng = np.random.default_rng(0)
    for n_keys in (1000, 100_000, N_KEYS):
        ad = rng.integers(n_keys, size=100 * BATCH)
        rate = rng.beta(2, 8, size=n_keys)[ad]
        targets = {"clicked": rng.binomial(1, rate), "amount": rng.normal(rate)}
        names = pd.array([f"ad{key}" for key in range(n_keys)], dtype="string[pyarrow]")
        for kind, keys in {"integer": ad, "string": names.take(ad)}.items():
            X = pd.DataFrame({"ad": keys})
            for target, (estimator, _) in MODELS.items():
                streamed = partial(fit_batches, estimator, X, targets[target])
                whole = partial(estimator(categorical_features="all").fit, X, targets[target])
                short, long = peak_megabytes(streamed), peak_megabytes(partial(streamed, passes=3))
                name = f"{estimator.__name__}, {n_keys:,} {kind} keys"
                memory = f"peak {short:.0f} MB, {long:.0f} MB"
                report(name, seconds(streamed), seconds(whole), 3, memory, long < 1.5 * short)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["engine", "stream"])
    parser.add_argument("--rows", type=int, default=100_000_000)
    options = parser.parse_args()
    for part in options.parts:
        {"engine": partial(engine, options.rows), "stream": stream}[part]()
