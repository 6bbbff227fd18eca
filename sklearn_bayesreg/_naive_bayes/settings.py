"""The parameters of a density or of naive Bayes, checked against the column groups."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._base.parameters import asks_ml, combine, is_between, is_word, strengths
from .._typing import Array
from .groups import ColumnGroup
from .likelihood import ColumnPrior
from .state import ColumnSettings


def resolve_settings(
    estimator: Any, groups: tuple[ColumnGroup, ...], regularizer: Any, calibrate: Any = False
) -> ColumnSettings:
    """Read an estimator's `n0`, `prior_mean` and `binarize`, and the regularizer."""
    gaussian = any(group.family.has_variance for group in groups)
    n0, mean = combine(estimator.n0, estimator.prior_mean, regularizer, takes_variance=gaussian)
    terms = [group.term for group in groups]
    if isinstance(mean, Mapping):
        if unknown := [term for term in mean if term not in terms]:
            raise ValueError(f"prior_mean names {unknown}, but the model's terms are {terms}.")
        means = [mean.get(term, "auto") for term in terms]
    else:
        means = [mean] * len(terms)
    variance = regularizer and regularizer.variance
    priors = tuple(
        ColumnPrior(strength, _mean(group, given), _variance(group, variance), asks_ml(n0))
        for group, strength, given in zip(groups, strengths(n0, terms), means, strict=True)
    )
    if not isinstance(calibrate, bool | np.bool_):
        raise ValueError(f"calibrate must be True or False; got {calibrate!r}.")
    binarize = _threshold(estimator.binarize, groups)
    return ColumnSettings(groups, priors, binarize, bool(calibrate), regularizer)


def _mean(group: ColumnGroup, given: Any) -> Array | None:
    family = group.family
    shares = family.vector and not family.has_variance
    if is_word(given, "auto"):
        return None
    if is_word(given, "uniform"):
        if not (shares or family.binary):
            raise ValueError(f"prior_mean='uniform' cannot apply to {family.name} columns.")
        return np.array([1.0 if shares else 0.5])
    mean = np.asarray(given)
    if shares and is_between(given, 1e-7, 1):  # one share for every category or column
        mean = np.full(round(1 / given), given)
    mean = _by_column(group, mean, "prior_mean must be 'auto', 'uniform',", given)
    try:
        return family.check_mean(mean)
    except ValueError as error:
        raise ValueError(f"Invalid prior_mean for {group.term!r}. {error}") from None


def _variance(group: ColumnGroup, given: Any) -> Array | None:
    if given is None or not group.family.has_variance:
        return None
    if np.min(given) <= 0:
        raise ValueError(f"The regularizer's variance must be positive; got {given!r}.")
    return _by_column(group, np.asarray(given), "The regularizer's variance must be", given)


def _by_column(group: ColumnGroup, values: Array, rule: str, given: Any) -> Array:
    width = len(group.positions)
    fits = values.ndim <= 1 and (group.categorical or values.size in (1, width))
    if values.dtype.kind not in "iuf" or not fits:
        each = "category" if group.categorical else f"of the {width} {group.term} columns"
        raise ValueError(f"{rule} a number, or one for each {each}; got {given!r}.")
    return np.atleast_1d(values).astype(float)


def _threshold(binarize: Any, groups: tuple[ColumnGroup, ...]) -> float | None:
    if binarize is not None and not is_between(binarize, -np.inf, np.inf):
        raise ValueError(f"binarize must be a finite number or None; got {binarize!r}.")
    if any(group.family.binary for group in groups):
        return None if binarize is None else float(binarize)
    if binarize:
        raise ValueError(f"binarize={binarize!r} cannot apply: no column is Bernoulli.")
    return None
