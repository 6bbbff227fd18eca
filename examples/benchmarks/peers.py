"""The models that ours are measured against.

`fit_gpboost`, `fit_sklearn_cv` and `fit_null` take `(family, X, y, exposure=None)` and return a
function from new X to predictions: class probabilities, counts or means. X is an array, a sparse
matrix, or a data frame whose non-numeric columns are the keys. `gpboost`, `sklearn_cv` and `null`
do both steps for a task.
"""

import numpy as np
import pandas as pd
from gpboost import GPModel
from joblib import cpu_count
from scipy import sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegressionCV, PoissonRegressor, RidgeCV
from sklearn.model_selection import GridSearchCV, KFold, StratifiedKFold
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

MAX_ITER = 1000
# Beyond this, the dense decomposition in RidgeCV's leave-one-out is slower than five folds.
MAX_LEAVE_ONE_OUT = 3000


def split_columns(X, exposure=None):
    """The names of the keys, and of the numeric features."""
    if not isinstance(X, pd.DataFrame):
        return [], []
    numeric = X.select_dtypes(["number", "bool"]).columns
    return [name for name in X if name not in numeric], [n for n in numeric if n != exposure]


def exposure_of(X, exposure):
    return X[exposure].to_numpy(float) if exposure else np.ones(X.shape[0])


def gpboost_applies(family, X):
    """GPBoost needs a random effect, and has no multinomial likelihood."""
    return family != "multinomial" and bool(split_columns(X)[0])


def fit_gpboost(family, X, y, exposure=None):
    """A mixed model with a normal random intercept for each key and unpenalised slopes."""
    keys, numeric = split_columns(X, exposure)
    y, trials = np.asarray(y, dtype=float), None
    likelihood = "bernoulli_logit" if family == "bernoulli" else family
    if y.ndim == 2:
        likelihood, trials = "binomial_logit", y.sum(axis=1)
        y = y[:, 1] / trials
    scaler = StandardScaler().fit(X[numeric]) if numeric else None

    def design(X):
        ones = np.ones((len(X), 1))
        return np.hstack([ones, scaler.transform(X[numeric])]) if numeric else ones

    def offset(X):
        return np.log(exposure_of(X, exposure)) if exposure else None

    # Left alone, it keeps whatever thread limit its first fit ran under.
    model = GPModel(
        likelihood=likelihood,
        group_data=X[keys].to_numpy(),
        weights=trials,
        num_parallel_threads=cpu_count(),
    )
    model.fit(y, X=design(X), offset=offset(X))

    def predict(X):
        mean = model.predict(
            group_data_pred=X[keys].to_numpy(), X_pred=design(X), offset_pred=offset(X)
        )["mu"]
        return np.column_stack([1 - mean, mean]) if family == "bernoulli" else mean

    return predict


def make_encoder(X, exposure=None):
    """One-hot keys and scaled numeric columns. Sparse input is passed through."""
    if sparse.issparse(X):
        return FunctionTransformer()
    keys, numeric = split_columns(X, exposure)
    if not keys and not exposure:
        return StandardScaler()
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), keys), (StandardScaler(), numeric)
    )


def fit_sklearn_cv(family, X, y, exposure=None):
    """An L2-penalised linear model whose one penalty is chosen by cross-validation."""
    encoder, y = make_encoder(X, exposure), np.asarray(y)
    Z = encoder.fit_transform(X)
    folds = KFold(5, shuffle=True, random_state=0)
    if family == "gaussian":
        too_large = sparse.issparse(Z) and min(Z.shape) > MAX_LEAVE_ONE_OUT
        ridge = RidgeCV(
            np.logspace(-4, 4, 17),
            cv=folds if too_large else None,
            scoring="neg_mean_squared_error" if too_large else None,
        ).fit(Z, y)
        return lambda X: ridge.predict(encoder.transform(X))
    if family == "poisson":
        search = _poisson_search(Z, y, exposure_of(X, exposure), folds)
        return lambda X: search.predict(encoder.transform(X)) * exposure_of(X, exposure)
    classifier = _logistic_search(Z, y, folds)
    return lambda X: classifier.predict_proba(encoder.transform(X))


def _poisson_search(Z, y, exposure, folds):
    # The loss is a mean over exposure, so the useful penalties scale with the overall rate.
    rate = y.sum() / exposure.sum()
    search = GridSearchCV(
        PoissonRegressor(max_iter=MAX_ITER, tol=1e-4 * min(rate, 1)),
        {"alpha": rate * np.logspace(-5.5, 0.5, 10)},
        scoring="neg_mean_poisson_deviance",
        cv=folds,
    )
    return search.fit(Z, y / exposure, sample_weight=exposure)


def _logistic_search(Z, y, folds):
    cv, weights = StratifiedKFold(5, shuffle=True, random_state=0), None
    if y.ndim == 2:
        # Each cell of a count table becomes a weighted row. A row's cells must share a fold.
        rows, labels = np.nonzero(y)
        cv = [
            tuple(np.flatnonzero(np.isin(rows, part)) for part in fold) for fold in folds.split(y)
        ]
        Z, weights, y = Z[rows], y[rows, labels], labels
    model = LogisticRegressionCV(
        cv=cv,
        scoring="neg_log_loss",
        l1_ratios=(0,),
        max_iter=MAX_ITER,
        use_legacy_attributes=False,
    )
    return model.fit(Z, y, sample_weight=weights)


def fit_null(family, X, y, exposure=None):
    """The training mean, rate or class shares, whatever the row."""
    y = np.asarray(y)
    if family in ("gaussian", "poisson"):
        rate = y.sum() / exposure_of(X, exposure).sum()
        return lambda X: rate * exposure_of(X, exposure)
    totals = y.sum(axis=0) if y.ndim == 2 else np.bincount(y)
    return lambda X: np.tile(totals / totals.sum(), (X.shape[0], 1))


def held_out(fit, task):
    """Predictions for the task's test rows, after `fit` on its training rows."""
    return fit(task.family, task.X_train, task.y_train, task.exposure)(task.X_test)


def gpboost(task):
    return held_out(fit_gpboost, task)


def sklearn_cv(task):
    return held_out(fit_sklearn_cv, task)


def null(task):
    return held_out(fit_null, task)


def losses(task):
    """The held-out loss of the null model and of each peer that can fit the task."""
    models = [null, sklearn_cv]
    if gpboost_applies(task.family, task.X_train):
        models.append(gpboost)
    return {model.__name__: task.loss(model(task)) for model in models}
