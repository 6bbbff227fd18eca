"""Every public method through each input type, at three sizes, beside its nearest peer.

    python examples/benchmarks/every_method.py [GROUP ...]

Each cell is how many times faster ours is. The last two are peak megabytes at the largest size.
"""

import pickle
import subprocess
import sys
import tempfile
import warnings
from collections import defaultdict
from functools import partial
from pathlib import Path

import catboost
import glum
import numpy as np
import pandas as pd
import polars as pl
import whole_tables
from measure import compare, peak_megabytes, seconds
from scipy import sparse, stats
from sklearn import ensemble, linear_model, metrics, naive_bayes
from sklearn.compose import make_column_transformer
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, TargetEncoder
from synthetic import as_text, estimator, numeric_problem, outcomes, zipf_keys

import sklearn_bayesreg as sb

SIZES = [100, 10_000, 2_000_000]


def key_inputs(keys):
    text = pd.DataFrame({"key": pd.Series(as_text(keys), dtype="str")})
    return {"numpy": keys[:, None], "pandas": text, "polars": pl.from_pandas(text)}


def numeric_inputs(X):
    frame = pd.DataFrame(X).add_prefix("x")
    return {"numpy": X, "pandas": frame, "polars": pl.from_pandas(frame)}


def keyed(n_rows, rng):
    keys = zipf_keys(n_rows, n_rows // 20, rng)
    return keys, rng.normal(0, 0.5, n_rows // 20)[keys]


def paired(ours, peer, methods, *arguments):
    """Yield the same calls on both sides. A method is a name, or ours and the peer's."""
    for method in methods:
        own, other = (method, method) if isinstance(method, str) else method
        yield (
            own,
            partial(getattr(ours, own), *arguments),
            partial(getattr(peer, other), *arguments),
        )


def labelled(model, kind, jobs):
    for method, ours, peer in jobs:
        yield f"{model}: {method}", kind, ours, peer


def one_key(n_rows, rng):
    """Beside TargetEncoder, followed by scikit-learn's metric or SciPy's distribution."""
    keys, eta = keyed(n_rows, rng)
    y = outcomes("bernoulli", eta, rng)
    for kind, X in key_inputs(keys).items():
        ours, peer = estimator("bernoulli", categorical_features="all"), TargetEncoder()
        yield from labelled(
            "one key", kind, one_key_jobs(ours, peer, X, y, np.bincount(keys)[keys])
        )


def one_key_jobs(ours, peer, X, y, sizes):
    def beta():
        rate = np.clip(peer.transform(X)[:, 0], 0.01, 0.99)
        return stats.beta(rate * (sizes + 2), (1 - rate) * (sizes + 2))

    yield from paired(ours, peer, ["fit"], X, y)
    predictions = ["predict", "predict_proba", "predict_log_proba"]
    yield from paired(ours, peer, [(name, "transform") for name in predictions], X)

    def log_loss():
        return metrics.log_loss(y, peer.transform(X))

    yield "score", partial(ours.score, X, y), log_loss
    yield "expected_loss", partial(ours.expected_loss, X), log_loss
    yield "predict_interval", partial(ours.predict_interval, X), lambda: beta().interval(0.9)
    yield "sample_posterior", partial(ours.sample_posterior, X, 5), lambda: beta().rvs((5, len(y)))
    # The usual way to compare two rates is by simulation; 200 draws give one digit.
    few, draws = X[:10_000], (200, min(len(y), 10_000))
    yield (
        "prob_greater",
        partial(ours.prob_greater, few, X[:1]),
        lambda: (
            peer.transform(few),
            (stats.beta.rvs(3, 5, size=draws) > stats.beta.rvs(3, 5, size=draws)).mean(0),
        ),
    )


def totals(n_rows, rng):
    """Beside pandas arithmetic on a table of totals, and pickle."""
    keys, eta = keyed(n_rows, rng)
    y, X = outcomes("bernoulli", eta, rng), key_inputs(keys)["pandas"]
    model = estimator("bernoulli", categorical_features="all").fit(X, y)

    def grouped():
        return pd.Series(y).groupby(X.key).agg(["sum", "size"])

    table = grouped()

    def summary():
        ordered = table.sort_index()
        return stats.beta(ordered["sum"] + 2, ordered["size"] - ordered["sum"] + 2).interval(0.9)

    with tempfile.TemporaryDirectory() as folder:
        saved, pickled = Path(folder, "model"), Path(folder, "pickle")
        jobs = [
            ("summary", model.summary, summary),
            (
                "save",
                partial(sb.save, model, saved),
                lambda: pickled.write_bytes(pickle.dumps(model)),
            ),
            ("load", partial(sb.load, saved), lambda: pickle.loads(pickled.read_bytes())),
            ("merge", partial(model.merge, model), partial(table.add, table[::-1], fill_value=0)),
            ("decay", partial(model.decay, 0.999), partial(table.mul, 0.999)),
            (
                "partial_fit",
                partial(model.partial_fit, X, y),
                lambda: table.add(grouped(), fill_value=0),
            ),
        ]
        yield from labelled("one key", "pandas", jobs)


def numeric(n_rows, rng):
    """Beside LogisticRegressionCV and RidgeCV, on ten columns."""
    X, eta = numeric_problem(n_rows, 10, None, rng)
    inputs = numeric_inputs(X) | {"sparse": sparse.csr_array(X * (np.abs(X) > 1))}
    peers = {
        "bernoulli": linear_model.LogisticRegressionCV(scoring="neg_log_loss"),
        "gaussian": linear_model.RidgeCV(),
    }
    for family, peer in peers.items():
        y, ours = outcomes(family, eta, rng), estimator(family)
        for kind, X in inputs.items():
            method = "predict_proba" if family == "bernoulli" else "predict"
            yield from labelled(
                f"numeric {family}", kind, paired(ours, peer, ["fit", "score"], X, y)
            )
            yield from labelled(f"numeric {family}", kind, paired(ours, peer, [method], X))


def mixed(n_rows, rng):
    """Beside one-hot columns and one untuned PoissonRegressor: two keys and two numbers."""
    (first, eta), (X, signal) = keyed(n_rows, rng), numeric_problem(n_rows, 2, None, rng)
    frame = numeric_inputs(X)["pandas"].assign(
        a=as_text(first), b=as_text(rng.integers(20, size=n_rows))
    )
    y, ours = outcomes("poisson", eta + signal / 2, rng), estimator("poisson")
    one_hot = make_column_transformer((OneHotEncoder(), ["a", "b"]), remainder="passthrough")
    peer = make_pipeline(one_hot, linear_model.PoissonRegressor(alpha=4 / n_rows))
    for kind, X in {"pandas": frame, "polars": pl.from_pandas(frame)}.items():
        yield from labelled("mixed poisson", kind, paired(ours, peer, ["fit", "score"], X, y))
        yield from labelled(
            "mixed poisson", kind, paired(ours, peer, ["predict", ("predict_rate", "predict")], X)
        )


def amounts(n_rows, rng):
    """Beside one untuned fit in glum, on a key and two numbers. Reports are set against predict."""
    (keys, eta), (X, signal) = keyed(n_rows, rng), numeric_problem(n_rows, 2, None, rng)
    frame = numeric_inputs(X)["pandas"].assign(key=pd.Categorical(as_text(keys)))
    laws = {
        sb.ConjugateGamma: (sb.families.Gamma(2), "gamma"),
        sb.ConjugateTweedie: (sb.families.Tweedie(1.5, 1), "tweedie"),
        sb.ConjugateNegativeBinomial: (sb.families.NegativeBinomial(1), "negative.binomial"),
    }
    for cls, (law, name) in laws.items():
        y, ours = law.sample(np.exp(eta + signal / 2), rng), cls()
        peer = glum.GeneralizedLinearRegressor(family=name, alpha=4 / n_rows, solver="lbfgs")
        for kind, X in {"pandas": frame, "polars": pl.from_pandas(frame)}.items():
            for method, more in ("fit", [y]), ("score", [y]), ("predict", []):
                own, other = getattr(ours, method), getattr(peer, method)  # glum gets pandas
                yield (
                    f"{law.name}: {method}",
                    kind,
                    partial(own, X, *more),
                    partial(other, frame, *more),
                )
        reports = {
            "predict_interval": partial(ours.predict_interval, frame),
            "sample_posterior": partial(ours.sample_posterior, frame),
            "explain": partial(ours.explain, frame),
            "summary": partial(ours.summary, "key"),
            "term_summary": ours.term_summary,
            "contrast": partial(ours.contrast, "x0", 1, 0),
        }
        jobs = ((method, job, partial(peer.predict, frame)) for method, job in reports.items())
        yield from labelled(law.name, "pandas", jobs)


def encoder(n_rows, rng):
    """Beside TargetEncoder."""
    keys, eta = keyed(n_rows, rng)
    y, ours, peer = outcomes("bernoulli", eta, rng), sb.ConjugateEncoder(), TargetEncoder()
    for kind, X in key_inputs(keys).items():
        yield from labelled("encoder", kind, paired(ours, peer, ["fit", "fit_transform"], X, y))
        yield from labelled("encoder", kind, paired(ours, peer, ["transform"], X))


def bayes(n_rows, rng):
    """Beside GaussianNB or, on sparse input, MultinomialNB; n0 is given and calibration off."""
    X, eta = numeric_problem(n_rows, 10, None, rng)
    y, ours = outcomes("multinomial", eta, rng), sb.ConjugateNB(n0=1, calibrate=False)
    inputs = numeric_inputs(X) | {"sparse": numeric_problem(n_rows, 1000, 10, rng)[0]}
    for kind, X in inputs.items():
        peer = naive_bayes.MultinomialNB() if kind == "sparse" else naive_bayes.GaussianNB()
        yield from labelled("naive Bayes", kind, paired(ours, peer, ["fit", "score"], X, y))
        yield from labelled(
            "naive Bayes", kind, paired(ours, peer, ["predict", "predict_proba"], X)
        )


def density(n_rows, rng):
    """Beside a diagonal GaussianMixture of one component."""
    ours = sb.ConjugateDensity()
    peer = GaussianMixture(covariance_type="diag", init_params="random_from_data")
    for kind, X in numeric_inputs(rng.normal(size=(n_rows, 10))).items():
        yield from labelled(
            "density", kind, paired(ours, peer, ["fit", "score", "score_samples"], X)
        )
    yield from labelled("density", "numpy", paired(ours, peer, ["sample"], n_rows))


def latency():
    """One row on a model of a million keys, one and many on a searched model, and the import."""
    rng = np.random.default_rng(0)
    keys, y = np.arange(2_000_000) % 1_000_000, rng.integers(2, size=2_000_000)
    for kind, X in key_inputs(keys).items():
        times = []
        for n_rows in 1000, len(keys):
            ours = estimator("bernoulli", categorical_features="all").fit(X[:n_rows], y[:n_rows])
            times.append(seconds(partial(ours.predict_proba, X[:1]), repeats=200) * 1e3)
        peer = seconds(partial(TargetEncoder().fit(X, y).transform, X[:1]), is_peer=True) * 1e3
        print(
            f"one row, {kind}: {times[0]:.3f} ms at 1,000 keys, {times[1]:.3f} ms at 1,000,000;"
            f" TargetEncoder {peer:.1f} ms"
        )
    X, y = whole_tables.mixed("bernoulli", 10_000, rng)
    keys = list(X.select_dtypes("category"))
    X = X.assign(**{key: "k" + X[key].astype(str) for key in keys})  # CatBoost's quicker form
    ours = estimator("bernoulli").fit(X, y)
    peer = catboost.CatBoostClassifier(cat_features=keys, verbose=0, allow_writing_files=False)
    peer.fit(X, y)
    frames = {"pandas": X[:1], "polars": pl.from_pandas(X[:1])}
    for kind, row in (frames | {"dict": X[:1].to_dict("records")}).items():
        compare(
            f"one row of a searched model, {kind}",
            partial(ours.predict_proba, row),
            partial(peer.predict_proba, frames.get(kind, X[:1]), thread_count=1),
            repeats=200,
        )
    many = X.iloc[rng.integers(len(X), size=200_000)]
    coded = X.assign(**{key: X[key].factorize()[0] for key in keys})
    trees = ensemble.HistGradientBoostingClassifier().fit(coded, y)
    compare(
        "200,000 rows of it, beside boosted trees",
        partial(ours.predict_proba, many),
        partial(trees.predict_proba, coded.loc[many.index]),
    )
    ours, peer = (
        seconds(
            partial(subprocess.run, [sys.executable, "-c", f"import {name}"], check=True), 5, 10
        )
        for name in ("sklearn_bayesreg", "sklearn.linear_model")
    )
    print(f"import: {ours:.2f} s, {ours / peer:.2f} times sklearn.linear_model's (goal 1.2)")


def tabulate(group):
    cells = defaultdict(list)
    for n_rows in SIZES:
        repeats = 2 if n_rows == SIZES[-1] else 15
        for name, kind, ours, peer in group(n_rows, np.random.default_rng(0)):
            ratio = seconds(peer, repeats, 0.5, is_peer=True) / seconds(ours, repeats, patience=0.5)
            cells[name, kind].append(f"{ratio:.1f}" if ratio < 10 else f"{ratio:.0f}")
            if n_rows == SIZES[-1]:
                cells[name, kind] += [f"{peak_megabytes(job):.0f}" for job in (ours, peer)]
    for (name, kind), row in cells.items():
        print(f"{name:34} {kind:7}", *(f"{cell:>9}" for cell in row), flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    groups = {
        g.__name__: g for g in (one_key, totals, numeric, mixed, amounts, encoder, bayes, density)
    }
    print(f"{'':42}", *(f"{size:9,}" for size in SIZES), f"{'our MB':>9} {'peer MB':>9}")
    for name in sys.argv[1:] or [*groups, "latency"]:
        latency() if name == "latency" else tabulate(groups[name])
