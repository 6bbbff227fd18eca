"""Constructor parameters and `regularizer`, checked and turned into a `Prior`."""

from collections.abc import Callable, Mapping, Sequence
from functools import wraps
from numbers import Integral, Real
from typing import Any, TypeVar, cast

import numpy as np

from .._solver.prior import Prior
from .._typing import Array, TermName
from ..families import Family
from ..families._regression import RegressionFamily
from ..regularizer import ConjugateRegularizer, check_strength

Naming = Callable[[Any], TermName] | None
Method = TypeVar("Method", bound=Callable[..., Any])


def is_word(value: Any, *words: str) -> bool:
    """Compare a parameter, which may be an array, with strings."""
    return isinstance(value, str) and value in words


def combine(
    n0: Any, prior_mean: Any, regularizer: Any, takes_variance: bool = False
) -> tuple[Any, Any]:
    """Return n0 and the prior mean, each from the one place that sets it."""
    if regularizer is None:
        return n0, prior_mean
    if not isinstance(regularizer, ConjugateRegularizer):
        raise TypeError(f"regularizer must be a ConjugateRegularizer; got {regularizer!r}.")
    if regularizer.variance is not None and not takes_variance:
        raise ValueError(
            "The regularizer's variance cannot apply here: it is for the Gaussian columns of "
            "ConjugateDensity and ConjugateNB. ConjugateGaussian's noise variance is dispersion."
        )
    for name, own, passed in (
        ("n0", n0, regularizer.n0),
        ("prior_mean", prior_mean, regularizer.mean),
    ):
        if passed is not None and not is_word(own, "auto"):
            raise ValueError(
                f"{name} is set both in the constructor and by regularizer. Set it in one place: "
                "otherwise a search over it would be silently ignored."
            )
    return (
        n0 if regularizer.n0 is None else regularizer.n0,
        prior_mean if regularizer.mean is None else regularizer.mean,
    )


def strengths(
    n0: Any, terms: Sequence[TermName], naming: Naming = None
) -> tuple[float | None, ...]:
    """Return one n0 a term, None where it is to be learned. `naming` reads a dict's keys."""
    if is_word(n0, "auto", "ml"):
        return (None,) * len(terms)
    if isinstance(n0, Mapping):
        n0 = {naming(term): value for term, value in n0.items()} if naming else n0
        unknown = [term for term in n0 if term not in terms]
        if unknown:
            raise ValueError(f"n0 names {unknown}, but the model's terms are {list(terms)}.")
        by_term = [n0.get(term, "auto") for term in terms]
        return tuple(
            None if is_word(value, "auto", "ml") else check_strength(value) for value in by_term
        )
    if not isinstance(n0, Real):
        raise ValueError(f"n0 must be 'auto', 'ml', a number or a dict by term; got {n0!r}.")
    return (check_strength(n0),) * len(terms)


def asks_ml(n0: Any) -> bool:
    words = {
        value
        for value in (n0.values() if isinstance(n0, Mapping) else [n0])
        if isinstance(value, str)
    }
    if words >= {"auto", "ml"}:
        raise ValueError(
            f"All learned terms are learned together, by 'auto' or by 'ml'; got {n0!r}."
        )
    return "ml" in words


def given_mean(prior_mean: Any, family: Family, channels: int) -> Array | None:
    """Return the prior mean with one entry a channel, or None if it is to be learned."""
    if is_word(prior_mean, "auto"):
        return None
    mean = np.asarray(prior_mean)
    if mean.dtype.kind not in "iuf" or mean.shape != ((channels,) if family.vector else ()):
        wanted = f"{channels} shares, in the order of classes_" if family.vector else "a number"
        raise ValueError(f"prior_mean must be 'auto' or {wanted}; got {prior_mean!r}.")
    try:
        return np.atleast_1d(family.check_mean(prior_mean))
    except ValueError as error:
        raise ValueError(f"Invalid prior_mean. {error}") from None


def resolve_prior(
    estimator: Any,
    regularizer: Any,
    family: RegressionFamily,
    terms: Sequence[TermName],
    channels: int,
    naming: Naming = None,
) -> Prior:
    """Read an estimator's `n0`, `prior_mean` and `dispersion`, if it has one."""
    n0, prior_mean = combine(estimator.n0, estimator.prior_mean, regularizer)
    dispersion = getattr(estimator, "dispersion", "auto")
    if not is_word(dispersion, "auto") and not is_between(dispersion, 0, np.inf):
        raise ValueError(f"dispersion must be 'auto' or a positive number; got {dispersion!r}.")
    by_term = strengths(n0, terms, naming)
    balanced = (None in by_term and not asks_ml(n0)) or getattr(regularizer, "balanced", False)
    return Prior(
        n0=by_term,
        mean=given_mean(prior_mean, family, channels),
        dispersion=None if is_word(dispersion, "auto") else float(dispersion),
        ml=asks_ml(n0),
        free_intercept=regularizer is not None and regularizer.free_intercept,
        balanced=balanced and not family.is_canonical,
    )


def is_between(value: Any, low: float, high: float) -> bool:
    """Return whether a value is a number strictly between the bounds."""
    return isinstance(value, Real) and not isinstance(value, bool) and low < float(value) < high


def check_count(value: Any, name: str, minimum: int) -> int:
    if not isinstance(value, Integral) or int(value) < minimum:
        raise ValueError(f"{name} must be an integer that is at least {minimum}; got {value!r}.")
    return int(value)


class MisplacedArgument(TypeError, ValueError):
    """A keyword of other libraries, which is a column or a part of y here."""


_ELSEWHERE = {
    "exposure": "put it in a column of X, and name that with the constructor's exposure=",
    "offset": "put exp(offset) in a column of X, and name that with the constructor's exposure=; "
    "for the Gaussian, subtract it from y",
    "trials": "pass binomial_counts(successes, trials) as y",
    "weights": "pass them as sample_weight",
}


def redirecting(method: Method) -> Method:
    """Answer the keywords that users of other libraries try, and keep the method's signature."""

    @wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        for name in sorted(_ELSEWHERE.keys() & kwargs.keys()):
            raise MisplacedArgument(f"{method.__name__} takes no {name}=: {_ELSEWHERE[name]}.")
        return method(*args, **kwargs)

    return cast(Method, checked)
