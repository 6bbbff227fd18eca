"""Compare ConjugateNB with scikit-learn's grid-searched naive Bayes, in loss and in speed.

    python examples/benchmarks/naive_bayes.py [accuracy | speed]

Both train on a random half of each data set. The peer's smoothing is the best of 10 values by
5-fold log loss. Goals: a log loss no worse on any data set and 15% lower on average, with
accuracy within a point on average.
"""

import argparse
from dataclasses import dataclass
from typing import Any

import numpy as np
from measure import compare
from real_tasks import bundled, commonest, random_half, read, tweets
from scipy import sparse
from sklearn import datasets
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import BernoulliNB, CategoricalNB, GaussianNB, MultinomialNB

from sklearn_bayesreg import ConjugateNB

ALPHAS = {"alpha": np.logspace(-2.5, 2, 10)}
SMOOTHINGS = {"var_smoothing": np.logspace(-9, 0, 10)}


@dataclass
class Task:
    X: Any
    y: np.ndarray
    family: str
    peer: Any

    def halves(self):
        is_train = random_half(len(self.y))
        return self.X[is_train], self.y[is_train], self.X[~is_train], self.y[~is_train]

    def search(self):
        grid = SMOOTHINGS if self.family == "gaussian" else ALPHAS
        return GridSearchCV(self.peer, grid, scoring="neg_log_loss", cv=5)


def text(source, target, column, vectorizer=CountVectorizer, family="multinomial"):
    frame = read(source)
    words = vectorizer().fit(frame[column][random_half(len(frame))])
    peer = MultinomialNB() if family == "multinomial" else BernoulliNB()
    return Task(words.transform(frame[column]), frame[target].to_numpy(str), family, peer)


def numbers(source, target):
    frame = read(source).dropna()
    X = frame.drop(columns=[target, "rownames"], errors="ignore").select_dtypes("number")
    return Task(X.to_numpy(float), frame[target].to_numpy(str), "gaussian", GaussianNB())


def categories(source, target, columns=None):
    """The peer needs integer codes, and to be told of the categories that only new rows have."""
    frame = read(source)
    keys = frame[columns.split()] if columns else frame.select_dtypes(exclude="number")
    keys = keys.drop(columns=target, errors="ignore")
    X = keys.apply(lambda key: key.factorize(use_na_sentinel=False)[0]).to_numpy()
    peer = CategoricalNB(min_categories=X.max(axis=0) + 1)
    return Task(X, frame[target].to_numpy(str), "categorical", peer)


def films():
    frame = read("dslabs/movielens").drop_duplicates("movieId").dropna(subset="title")
    return frame.assign(comedy=frame.genres.str.contains("Comedy"))


def houses():
    frame = read("modeldata/ames")
    return frame.assign(quartile=np.ceil(4 * frame.Sale_Price.rank(pct=True)))


ARTISTS = commonest("modeldata/tate_text", "artist", 10, "title")
TASKS = {
    "food_reviews": lambda: text("modeldata/training_data", "score", "review"),
    "film_titles": lambda: text(films, "comedy", "title"),
    "tweet_apps": lambda: text(tweets, "source", "text"),
    "artists": lambda: text(ARTISTS, "artist", "title"),
    "tweet_apps_tfidf": lambda: text(tweets, "source", "text", TfidfVectorizer),
    "food_reviews_binary": lambda: text(
        "modeldata/training_data", "score", "review", family="bernoulli"
    ),
    "house_prices": lambda: categories(houses, "quartile"),
    "hotel_meals": lambda: categories(
        "modeldata/hotel_rates", "meal", "agent country company market_segment customer_type"
    ),
    "attrition": lambda: categories("modeldata/attrition", "Attrition"),
    "crash_deaths": lambda: categories(
        "DAAG/nassCDS", "dead", "dvcat seatbelt airbag frontal sex yearVeh occRole"
    ),
    "digits": lambda: numbers(bundled(datasets.load_digits), "target"),
    "breast_cancer": lambda: numbers(bundled(datasets.load_breast_cancer), "target"),
    "wine": lambda: numbers(bundled(datasets.load_wine), "target"),
    "cells": lambda: numbers("modeldata/cells", "class"),
    "spam": lambda: numbers("DAAG/spam7", "yesno"),
    "votes": lambda: numbers("carData/BEPS", "vote"),
}


def accuracy():
    print(f"{'':20} {'':12} {'log loss':^26} {'accuracy, %':^15}")
    print(
        f"{'task':20} {'family':12} {'ours':>8} {'peer':>8} {'change':>8} {'ours':>7} {'peer':>7}"
    )
    changes, points = [], []
    for name, load in TASKS.items():
        task = load()
        X, y, X_new, y_new = task.halves()
        models = ConjugateNB(task.family).fit(X, y), task.search().fit(X, y).best_estimator_
        ours, peer = (log_loss(y_new, model.predict_proba(X_new)) for model in models)
        right = [100 * model.score(X_new, y_new) for model in models]
        changes.append(ours / peer - 1)
        points.append(right[0] - right[1])
        print(
            f"{name:20} {task.family:12} {ours:8.4f} {peer:8.4f} {changes[-1]:+8.1%}"
            f" {right[0]:7.1f} {right[1]:7.1f}{'  MISS' if ours > peer else ''}",
            flush=True,
        )
    print(f"Mean change: log loss {np.mean(changes):+.1%}, accuracy {np.mean(points):+.2f} points")


def simulated(family, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=100_000)
    if family == "gaussian":
        X = rng.normal(size=(len(y), 50)) + rng.normal(0, 0.2, (n_classes, 50))[y]
        return Task(X, y, family, GaussianNB())
    rows = np.repeat(np.arange(len(y)), 60)
    words = (20_000 ** rng.random(len(rows))).astype(np.int32)
    words += y[rows].astype(np.int32) * (rng.random(len(rows)) < 0.1)
    X = sparse.csr_matrix((np.ones(len(rows), dtype=np.int64), (rows, words)))
    return Task(X, y, family, MultinomialNB())


def compare_learning(name, task):
    X, y, _, _ = task.halves()
    ours, peer = ConjugateNB(task.family), task.search()
    compare(f"learn n0, {name}", lambda: ours.fit(X, y), lambda: peer.fit(X, y), goal=5)


def compare_given(name, task):
    X, y, peer = task.X, task.y, task.peer
    ours = ConjugateNB(task.family, n0=10, calibrate=False)
    compare(f"fit at a given n0, {name}", lambda: ours.fit(X, y), lambda: peer.fit(X, y), goal=2)
    default = ConjugateNB(task.family).fit(X, y)
    goal = 3 if task.family == "gaussian" else 1
    jobs = (lambda: default.predict_proba(X)), (lambda: peer.predict_proba(X))
    compare(f"predict_proba, {name}", *jobs, goal=goal)


def speed():
    for name in "food_reviews", "food_reviews_binary", "artists", "house_prices", "digits":
        compare_learning(name, TASKS[name]())
    for family in "gaussian", "multinomial":
        for n_classes in 2, 10:
            name, task = f"{family}, {n_classes} classes", simulated(family, n_classes)
            compare_learning(name, task)
            compare_given(name, task)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("part", nargs="?", choices=["accuracy", "speed"], help="default: both")
    chosen = parser.parse_args().part
    for part in accuracy, speed:
        if chosen in (None, part.__name__):
            part()
