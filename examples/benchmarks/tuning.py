"""Count the fits that TuneRegSearchCV needs to match 30 fits of Optuna's TPE or a random search.

    python examples/benchmarks/tuning.py [--cache FILE] [PROBLEM ...]

All three search the same bounds on the same scale, and score on the same held-out rows. A curve is
the least validation loss so far, as the median over ten seeds. The goal is 15 fits or fewer.
"""

import argparse
import json
import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
from real_tasks import TASKS
from scipy import stats
from sklearn.base import clone
from sklearn.linear_model import ElasticNet, Lasso, LogisticRegression, PoissonRegressor, Ridge
from sklearn.metrics import check_scoring
from sklearn.model_selection import RandomizedSearchCV
from sklearn.preprocessing import scale

import sklearn_bayesreg
from sklearn_bayesreg import TuneRegSearchCV

FITS, SEEDS = 30, range(10)
N0_BOUNDS = (1e-2, 1e4)
SCORING = {
    "gaussian": "neg_mean_squared_error",
    "poisson": "neg_mean_poisson_deviance",
    "bernoulli": "neg_log_loss",
}

# A task, then scikit-learn's model and its bounds. Without them, our model's n0 for every term.
PROBLEMS = {
    "meat_fat": (TASKS["meat_fat"], Ridge(), {"alpha": (1e-8, 1e2)}),
    "diabetes": (TASKS["diabetes"], Lasso(), {"alpha": (1e-3, 1e2)}),
    "cells": (TASKS["cells"], LogisticRegression(max_iter=1000), {"C": (1e-4, 1e2)}),
    "boat_trips": (TASKS["boat_trips"], PoissonRegressor(), {"alpha": (1e-4, 1e2)}),
    "permeability": (
        TASKS["permeability"],
        ElasticNet(),
        {"alpha": (1e-1, 1e2), "l1_ratio": (0.01, 1)},
    ),
    "batting": (TASKS["batting"],),
    "immunisation": (TASKS["immunisation"],),
    "chemistry": (TASKS["chemistry"],),
    "aggression": (TASKS["aggression"],),
    "job_lengths": (TASKS["job_lengths"],),
    "ticks": (TASKS["ticks"],),
    "lecturers": (TASKS["lecturers"],),
    "crash_deaths": (TASKS["crash_deaths"],),
    "bad_loans": (
        replace(
            TASKS["bad_loans"], keys="sub_grade addr_state emp_length term verification_status"
        ),
    ),
}


@dataclass
class Problem:
    """One estimator on one split. `bounds` is by parameter, or by term of n0 if `by_term`."""

    estimator: object
    bounds: dict
    by_term: bool
    X: object
    y: np.ndarray
    n_train: int
    scoring: str | None = None

    @classmethod
    def load(cls, load_task, estimator=None, bounds=None):
        task = load_task()
        X, y = pd.concat([task.X_train, task.X_test]), np.concatenate([task.y_train, task.y_test])
        if estimator is not None:
            scoring = SCORING[task.family]
            return cls(estimator, bounds, False, scale(X), y, len(task.y_train), scoring)
        keys = list(X.select_dtypes(exclude="number"))
        terms = keys + ["slopes"] * (len(keys) < X.shape[1])
        estimator = getattr(sklearn_bayesreg, "Conjugate" + task.family.capitalize())()
        X = X.astype(dict.fromkeys(keys, "category"))
        return cls(estimator, dict.fromkeys(terms, N0_BOUNDS), True, X, y, len(task.y_train))

    @cached_property
    def options(self):
        split = np.split(np.arange(len(self.y)), [self.n_train])
        return {"n_iter": FITS, "cv": [split], "scoring": self.scoring, "refit": False}

    def params(self, values):
        return {"n0": values} if self.by_term else values

    def losses(self, search_class, space, seed):
        search = search_class(self.estimator, space, random_state=seed, **self.options)
        return -search.fit(self.X, self.y).cv_results_["mean_test_score"]


@dataclass
class Draws:
    """A distribution over dicts, which is how RandomizedSearchCV can draw n0 by term."""

    distributions: dict

    def rvs(self, random_state):
        return {key: d.rvs(random_state=random_state) for key, d in self.distributions.items()}


def tunereg(problem, seed):
    return problem.losses(TuneRegSearchCV, problem.params(problem.bounds), seed)


def random(problem, seed):
    space = {
        name: stats.uniform(low, high - low) if name == "l1_ratio" else stats.loguniform(low, high)
        for name, (low, high) in problem.bounds.items()
    }
    return problem.losses(
        RandomizedSearchCV, {"n0": Draws(space)} if problem.by_term else space, seed
    )


def tpe(problem, seed):
    scorer = check_scoring(problem.estimator, problem.scoring)
    X, y, n = problem.X, problem.y, problem.n_train

    def loss(trial):
        values = {
            name: trial.suggest_float(name, *ends, log=name != "l1_ratio")
            for name, ends in problem.bounds.items()
        }
        model = clone(problem.estimator).set_params(**problem.params(values))
        return -scorer(model.fit(X[:n], y[:n]), X[n:], y[n:])

    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=seed))
    study.optimize(loss, n_trials=FITS)
    return [trial.value for trial in study.trials]


def curve(method, problem):
    losses = [method(problem, seed) for seed in SEEDS]
    return np.median(np.fmin.accumulate(losses, axis=1), axis=0)


def compare(name, targets):
    """Print the problem's row. `targets` holds the peers' losses, and gains any that it lacks."""
    problem = Problem.load(*PROBLEMS[name])
    if name not in targets:
        targets[name] = [curve(peer, problem)[-1] for peer in (tpe, random)]
    ours = curve(tunereg, problem)
    # A curve never rises, so the fits above a target are those before it is reached.
    needed = [int(np.sum(ours > target)) + 1 for target in targets[name]]
    print(
        f"{name:13} {type(problem.estimator).__name__:21} {len(problem.bounds):2}",
        *(f"{loss:12.7g}" for loss in (*targets[name], ours[FITS // 2 - 1])),
        *(f"{fits if fits <= FITS else f'>{FITS}':>9}" for fits in needed),
        "" if max(needed) <= FITS // 2 else "MISS",
        flush=True,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cache", type=Path, help="a JSON file that keeps the peers' losses")
    parser.add_argument("problems", nargs="*", help=f"default: {' '.join(PROBLEMS)}")
    args = parser.parse_args()
    if unknown := set(args.problems) - set(PROBLEMS):
        parser.error(f"unknown problems: {sorted(unknown)}")
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    warnings.simplefilter("ignore")  # the weakest penalties stop short of convergence
    targets = json.loads(args.cache.read_text()) if args.cache and args.cache.exists() else {}
    print(
        f"{'problem':13} {'estimator':21} {'k':>2}",
        *(f"{title:>12}" for title in ("TPE at 30", "random at 30", "ours at 15")),
        *(f"{title:>9}" for title in ("to TPE", "to random")),
    )
    for name in args.problems or PROBLEMS:
        compare(name, targets)
        if args.cache:
            args.cache.write_text(json.dumps(targets))


if __name__ == "__main__":
    main()
