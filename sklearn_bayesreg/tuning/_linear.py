"""LearnLinReg: the linear program that finds a regularizer from fitted models."""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import linprog

from .._typing import Array


class LinearRegularizer(NamedTuple):
    """What `learn_linear_regularizer` returns; its docstring describes the fields."""

    alpha: float
    coef: Array
    slack: Array
    intercept: float
    best_index: int


def learn_linear_regularizer(
    validation_loss: ArrayLike,
    training_loss: ArrayLike,
    penalties: ArrayLike,
    *,
    fit_intercept: bool = False,
    bounds: ArrayLike | None = None,
) -> LinearRegularizer:
    """Find the penalty strengths that make training loss track validation loss.

    This is LearnLinReg (Streeter, "Learning Optimal Linear Regularizers", ICML 2019). With
    ``f = training_loss + penalties @ coef + intercept``, it minimises the total slack
    ``f - alpha * validation_loss`` over `coef` and ``alpha >= 0``. No slack may be negative, and
    `f` must be least at the best model by validation loss for which that is possible.

    Parameters
    ----------
    validation_loss : array-like of shape (n_models,)
        Each model's loss on held-out data.
    training_loss : array-like of shape (n_models,)
        Each model's loss on its training data, without penalties.
    penalties : array-like of shape (n_models, n_penalties) or (n_models,)
        Each model's penalty values, such as the squared norm of its coefficients, not multiplied
        by their strengths. There must be more models than penalties.
    fit_intercept : bool, default=False
        Add a free constant to `f`. It takes one more model, and suits real data, where the two
        losses differ by an offset that no penalty explains.
    bounds : array-like of shape (2,) or (n_penalties, 2), default=None
        ``(low, high)`` for every strength, or for each; ``(0, np.inf)`` rules out negative ones.
        By default they are free.

    Returns
    -------
    LinearRegularizer
        A named tuple of:

        alpha : float
            The scale of the validation loss. At 0, these models show no link between the losses.
        coef : ndarray of shape (n_penalties,)
            The strengths λ. They are not unique if the penalties are collinear.
        slack : ndarray of shape (n_models,)
            ``f - alpha * validation_loss``, which is all zero for a perfect regularizer.
        intercept : float
            The free constant, or 0.
        best_index : int
            The model at which `f` is least.

    Raises
    ------
    ValueError
        If a value is not finite, the lengths differ, there are too few models, or no strengths
        meet the constraints.

    See Also
    --------
    TuneRegSearchCV : Fits the models too, and repeats.

    Examples
    --------
    Here training loss + 3 × penalty is twice the validation loss, and two models reveal it.

    >>> from sklearn_bayesreg import learn_linear_regularizer
    >>> found = learn_linear_regularizer([3.5, 4.0], training_loss=[4.0, 2.0], penalties=[1.0, 2.0])
    >>> round(found.alpha, 6), found.coef.round(6)
    (2.0, array([3.]))
    """
    table = _check_models(validation_loss, training_loss, penalties, fit_intercept)
    n_models, n_penalties = table.shape[0], table.shape[1] - 2
    limits = _check_bounds(bounds, n_penalties)

    # HiGHS's tolerances are absolute, so it gets each column's differences in units of their
    # spread. The floor keeps the rounding noise of a constant column from being blown up.
    unit = np.maximum(np.ptp(table, axis=0), 1e-6 * np.abs(table).max(axis=0))
    unit[unit == 0] = 1
    to_user = unit[0] / unit[1:]
    # The variables are alpha, coef and the candidate's slack, which absorbs a free constant.
    ranges = [(0, np.inf), *(limits / to_user[1:, None]), (0, np.inf)]

    for best in np.argsort(-table[:, 1], kind="stable"):
        step, origin = (table - table[best]) / unit, table[best] / unit
        slack_rows = np.c_[step[:, 1:], np.ones(n_models)]
        least_rows = np.c_[np.zeros(n_models), step[:, 2:], np.zeros(n_models)]
        solution = linprog(
            slack_rows.sum(axis=0),
            A_ub=-np.r_[slack_rows, least_rows],
            b_ub=np.tile(step[:, 0], 2),
            A_eq=None if fit_intercept else [[*-origin[1:], 1]],
            b_eq=None if fit_intercept else origin[:1],
            bounds=ranges,
            method="highs",
        )
        if solution.success:
            weights = solution.x[:-1] * to_user
            offset = solution.x[-1] - origin[0] - origin[1:] @ solution.x[:-1]
            return LinearRegularizer(
                alpha=max(0.0, float(weights[0])),
                coef=np.clip(weights[1:], *limits.T),
                slack=np.maximum(step[:, 0] + slack_rows @ solution.x, 0) * unit[0],
                intercept=float(offset * unit[0]) if fit_intercept else 0.0,
                best_index=int(best),
            )
    raise ValueError(
        "The problem is infeasible: no strengths keep training_loss + penalties @ coef at or above "
        "alpha * validation_loss for every model. Check that the losses are not negated scores, "
        "widen `bounds`, or pass fit_intercept=True."
    )


def _check_models(
    validation_loss: ArrayLike, training_loss: ArrayLike, penalties: ArrayLike, fit_intercept: bool
) -> Array:
    """One row a model: training loss, minus validation loss, then the penalties."""
    if not isinstance(fit_intercept, bool | np.bool_):
        raise ValueError(f"fit_intercept must be True or False, got {fit_intercept!r}.")
    held_out = _finite("validation_loss", validation_loss, max_ndim=1)
    training = _finite("training_loss", training_loss, max_ndim=1)
    values = _finite("penalties", penalties, max_ndim=2)
    if not len(held_out) == len(training) == len(values):
        raise ValueError(
            "validation_loss, training_loss and penalties need one row for each model, but their "
            f"lengths are {len(held_out)}, {len(training)} and {len(values)}."
        )
    table = np.column_stack([training, -held_out, values])
    needed = table.shape[1] - 1 + fit_intercept
    if len(table) < needed:
        raise ValueError(
            f"At least {needed} models are needed, one for each penalty, one for alpha and one "
            f"for the intercept if there is one; got {len(table)}."
        )
    return table


def _finite(name: str, values: ArrayLike, max_ndim: int) -> Array:
    array = _floats(name, values)
    if not 1 <= array.ndim <= max_ndim or array.size == 0:
        shape = "1-D" if max_ndim == 1 else "1-D or 2-D"
        raise ValueError(f"{name} must be {shape} and not empty, got shape {array.shape}.")
    if not np.isfinite(array).all():
        model = np.argwhere(~np.isfinite(array))[0, 0]
        raise ValueError(f"{name} has NaN or infinity at model {model}.")
    return array


def _check_bounds(bounds: ArrayLike | None, n_penalties: int) -> Array:
    limits = _floats("bounds", (-np.inf, np.inf) if bounds is None else bounds)
    if limits.shape not in [(2,), (n_penalties, 2)]:
        raise ValueError(
            f"bounds must be one (low, high) pair or {n_penalties}, got shape {limits.shape}."
        )
    low, high = limits.T
    if not np.all((low <= high) & (low < np.inf) & (high > -np.inf)):
        raise ValueError(
            f"bounds must have low <= high, with np.inf or -np.inf for an open end; got {bounds!r}."
        )
    return np.broadcast_to(limits, (n_penalties, 2))


def _floats(name: str, values: ArrayLike) -> Array:
    try:
        if np.iscomplexobj(values):
            raise TypeError("it is complex")
        return np.asarray(values, dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must be an array of real numbers: {error}") from error
