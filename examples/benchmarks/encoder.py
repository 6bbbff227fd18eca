"""ConjugateEncoder beside TargetEncoder: speed, then the loss of gradient boosting downstream.

Run it with no argument for both parts, or with `speed` or `boosting`.
"""

import sys

import numpy as np
import pandas as pd
from measure import compare
from real_tasks import CLASSIFIERS, TASKS
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from sklearn_bayesreg import ConjugateEncoder

# Every task that has a key of 100 or more levels, and a y that TargetEncoder can take.
BOOSTING_TASKS = """wheeze immunisation prenatal_care flights aggression union_members doctor_visits
ticks chemistry maths_growth lecturers scottish_schools movie_ratings grades hotel_meals""".split()  # noqa: SIM905


def speed(n_rows=2_000_000, n_keys=100_000):
    rng = np.random.default_rng(0)
    keys = rng.integers(n_keys, size=n_rows)
    signal = rng.normal(size=n_keys)[keys] + rng.normal(size=n_rows)
    names = pd.Series(np.char.add("key", np.arange(n_keys).astype(str)).astype(object)[keys])
    columns = {"integer": keys, "string": names, "category": names.astype("category")}
    targets = {"binary": (signal > 1).astype(int), "continuous": signal}
    for kind, column in columns.items():
        X = pd.DataFrame({"key": column})
        for target, y in targets.items():
            compare(
                f"fit_transform, {kind} keys, {target} y",
                lambda X=X, y=y: ConjugateEncoder().fit_transform(X, y),
                lambda X=X, y=y: TargetEncoder().fit_transform(X, y),
                goal=5,
            )


def boosted_loss(task, encoder, seed):
    keys = task.X_train.select_dtypes(exclude="number").columns
    encode = make_column_transformer((encoder, keys), remainder="passthrough")
    settings = {"early_stopping": True, "random_state": seed}
    if task.family in CLASSIFIERS:
        model = make_pipeline(encode, HistGradientBoostingClassifier(**settings))
        return task.loss(model.fit(task.X_train, task.y_train).predict_proba(task.X_test))
    loss = "poisson" if task.family == "poisson" else "squared_error"
    model = make_pipeline(encode, HistGradientBoostingRegressor(loss=loss, **settings))
    return task.loss(model.fit(task.X_train, task.y_train).predict(task.X_test))


def target_encoder(family, seed):
    target_type = "auto" if family in CLASSIFIERS else "continuous"
    peer = TargetEncoder(target_type=target_type)
    if peer.get_params().get("shuffle") is True:  # before scikit-learn 1.9
        return peer.set_params(random_state=seed)
    folds = StratifiedKFold if family in CLASSIFIERS else KFold
    return peer.set_params(cv=folds(5, shuffle=True, random_state=seed))


def boosting(seeds=range(3)):
    ratios = []
    for name in BOOSTING_TASKS:
        task = TASKS[name]()
        family = task.family
        ours = np.mean(
            [boosted_loss(task, ConjugateEncoder(family, random_state=s), s) for s in seeds]
        )
        peer = np.mean([boosted_loss(task, target_encoder(family, s), s) for s in seeds])
        ratios.append(ours / peer)
        print(f"{name:18} ours {ours:9.4f}  peer {peer:9.4f}  ratio {ratios[-1]:.3f}", flush=True)
    print(f"Geometric mean of the held-out loss ratios: {np.exp(np.log(ratios).mean()):.3f}")


if __name__ == "__main__":
    for part in sys.argv[1:] or ["speed", "boosting"]:
        {"speed": speed, "boosting": boosting}[part]()
