"""Lemma 1 and Theorem 2 of Streeter, "Learning Optimal Linear Regularizers" (ICML 2019)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from ._typing import Array, TermName
from .families import Family, get_family


@dataclass(frozen=True)
class ConjugateRegularizer:
    """A conjugate prior, as ``n0`` pseudo-observations with a given mean. Immutable.

    With ``R*(θ) = penalty(family, θ, n)``, training loss plus ``R*`` equals ``(n + n0) / n``
    times the posterior's expected test loss, for every ``θ``. So minimising one minimises the
    other, and the minimiser is ``(tau0 + Σ T(z)) / (n0 + n)``.

    Parameters
    ----------
    n0 : float, dict or None, default=None
        Prior strength, in observations. Estimators also take a dict by term. None leaves it
        to the estimator.
    mean : float, sequence of float or None, default=None
        Prior mean of the sufficient statistic. None leaves it to the estimator.
    variance : float, sequence of float or None, default=None
        Variance of the pseudo-observations, for the Gaussian of unknown variance only:
        :class:`~sklearn_bayesreg.families.GaussianMeanVariance`, and the Gaussian columns of
        :class:`ConjugateDensity` and :class:`ConjugateNB`.
    free_intercept : bool, default=False
        Leave the intercept unpenalised, so that ``mean`` only shapes the terms' priors. A fitted
        ``regularizer_`` sets this if the mean was learned. It has no effect on one key alone.
    coefficient_n0 : dict or None, default=None
        Normal priors with a strength for each coefficient, where ``n0`` has only a typical one: a
        number for each slope's column, a sequence for each curve or surface, and under ``None``
        the intercept's. A fitted ``regularizer_`` sets this for the priors that it learned.
    terms : sequence of terms, default=()
        Terms to fit beside the estimator's own. A fitted ``regularizer_`` holds those that the
        columns do not give by themselves, so a refit with it needs no search.
    family_shape : float or None, default=None
        The Tweedie's power or the negative binomial's θ, for an estimator that has it as
        ``"auto"``. A fitted ``regularizer_`` sets this, because n0 is relative to it.
    balanced : bool, default=False
        For the Gamma, Tweedie and negative binomial with a free intercept: make the predictions on
        the training rows add up to the observed total, as ``n0="auto"`` does.

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateRegularizer
    >>> ConjugateRegularizer.beta(1, 1).update("bernoulli", [1, 1, 0])
    ConjugateRegularizer(n0=5.0, mean=0.6)
    """

    n0: float | Mapping[TermName, float] | None = None
    mean: Any = None
    variance: Any = None
    free_intercept: bool = field(default=False, kw_only=True, repr=False)
    coefficient_n0: Mapping[Any, Any] | None = field(default=None, kw_only=True, repr=False)
    terms: Sequence[Any] = field(default=(), kw_only=True, repr=False)
    family_shape: float | None = field(default=None, kw_only=True, repr=False)
    balanced: bool = field(default=False, kw_only=True, repr=False)

    def __post_init__(self) -> None:
        if self.coefficient_n0 is not None:
            object.__setattr__(self, "coefficient_n0", _frozen_strengths(self.coefficient_n0, True))
        object.__setattr__(self, "terms", tuple(self.terms))
        if isinstance(self.n0, Mapping):
            object.__setattr__(self, "n0", _frozen_strengths(self.n0))
        elif self.n0 is not None:
            object.__setattr__(self, "n0", check_strength(self.n0))
        if self.mean is not None:
            object.__setattr__(self, "mean", _frozen_numbers(self.mean, "mean"))
        if self.variance is not None:
            object.__setattr__(self, "variance", _frozen_numbers(self.variance, "variance"))
            if np.min(self.variance) < 0:
                raise ValueError(f"variance must be at least 0; got {self.variance!r}.")

    def __repr__(self) -> str:
        variance = "" if self.variance is None else f", variance={self.variance!r}"
        return f"{type(self).__name__}(n0={self.n0!r}, mean={self.mean!r}{variance})"

    @classmethod
    def beta(cls, a: float, b: float) -> Self:
        """Return the ``Beta(a, b)`` prior: ``n0 = a + b`` and ``mean = a / n0``."""
        _check_positive(a=a, b=b)
        return cls(a + b, a / (a + b))

    @classmethod
    def gamma(cls, shape: float, rate: float) -> Self:
        """Return the ``Gamma(shape, rate)`` prior: ``n0 = rate`` and ``mean = shape / rate``."""
        _check_positive(shape=shape, rate=rate)
        return cls(rate, shape / rate)

    @classmethod
    def dirichlet(cls, alpha: ArrayLike) -> Self:
        """Return the ``Dirichlet(alpha)`` prior: ``n0 = Σ alpha`` and ``mean = alpha / n0``."""
        _check_positive(alpha=alpha)
        counts = np.asarray(alpha, dtype=float)
        if counts.ndim != 1 or counts.size < 2:
            raise ValueError(f"alpha must hold one number for each class; got {alpha!r}.")
        return cls(counts.sum(), counts / counts.sum())

    @property
    def tau0(self) -> Any:
        """The pseudo-observations' total, ``n0 × mean``; None until both are set.

        With a variance it is their totals of ``z`` and of ``z²``, on the last axis.
        """
        if self.n0 is None or self.mean is None:
            return None
        mean = np.asarray(self.mean)
        if self.variance is not None:
            mean = np.stack(np.broadcast_arrays(mean, mean**2 + self.variance), axis=-1)
        if isinstance(self.n0, Mapping):
            return {term: n0 * mean for term, n0 in self.n0.items()}
        return self.n0 * mean

    def penalty(self, family: Family | str, theta: ArrayLike, n: float) -> Array:
        """Return the perfect regularizer ``R*(θ) = q(θ)·φ0 / n`` for ``n`` observations."""
        _check_positive(n=n)
        return self._strength() / n * self.expected_loss(family, theta)

    def expected_loss(self, family: Family | str, theta: ArrayLike) -> Array:
        """Return the expected loss of ``θ`` on new data drawn under this prior."""
        family, theta = get_family(family), np.asarray(theta, dtype=float)
        return family.mean_loss(theta, self._mean(family))

    def update(self, family: Family | str, z: ArrayLike) -> Self:
        """Return the posterior after the observations ``z``, one a row."""
        family = get_family(family)
        n0, mean = self._strength(), self._mean(family)
        data = family.check_data(np.atleast_1d(z), mean)
        n = family.size(data).sum(0).max()
        if n == 0:
            return self
        mean = posterior_mean(family, mean, n0, family.average(data), n)
        return type(self)(n0 + n, *(np.moveaxis(mean, -1, 0) if family.has_variance else [mean]))

    def _strength(self) -> float:
        if not isinstance(self.n0, float):
            raise ValueError(f"This needs a regularizer with one number as n0; got {self.n0!r}.")
        return self.n0

    def _mean(self, family: Family) -> Array:
        if self.mean is None:
            raise ValueError("This needs a regularizer with a mean.")
        if family.has_variance:
            if self.variance is None:
                raise ValueError(f"{family!r} needs a regularizer with a variance.")
            return np.stack(np.broadcast_arrays(self.mean, self.variance), axis=-1)
        if self.variance is not None:
            raise ValueError(
                f"A prior variance cannot apply to {family!r}. For the Gaussian of unknown "
                "variance, use families.GaussianMeanVariance()."
            )
        mean = np.asarray(self.mean)
        # A posterior at n0 = 0 may sit on the edge of the domain; anything else is a prior's check.
        if not np.isin(mean, family.bounds).any():
            family.check_mean(mean)
        return mean


def shrinkage(size: Array, n0: float) -> Array:
    """Return `n0 / (n0 + size)`, the weight of the prior, for any n0 from 0 to inf."""
    if n0 == 0:
        return np.equal(size, 0).astype(float)
    with np.errstate(over="ignore"):
        return 1 / (1 + size / n0)


def posterior_mean(family: Family, prior_mean: Array, n0: float, raw: Array, size: Array) -> Array:
    """Theorem 2: return `(n0 × prior mean + size × raw mean) / (n0 + size)`."""
    return family.blend(raw, prior_mean, shrinkage(size, n0))


def check_strength(n0: Any) -> float:
    """Return a prior strength as a float."""
    if isinstance(n0, bool) or not isinstance(n0, Real) or not float(n0) >= 0:
        raise ValueError(f"n0 must be a number that is at least 0; got {n0!r}.")
    return float(n0)


def _frozen_strengths(n0: Mapping[Any, Any], several: bool = False) -> Mapping[Any, Any]:
    def frozen(value: Any) -> Any:
        return (
            tuple(map(check_strength, value))
            if several and np.iterable(value)
            else check_strength(value)
        )

    return _FrozenDict({name: frozen(value) for name, value in n0.items()})


def _frozen_numbers(values: Any, name: str) -> float | tuple[float, ...]:
    array = np.asarray(values)
    if array.dtype.kind not in "iuf" or array.ndim > 1 or not np.isfinite(array).all():
        raise ValueError(f"{name} must be a finite number or a sequence of them; got {values!r}.")
    return tuple(array.astype(float).tolist()) if array.ndim else float(array)


def _check_positive(**arguments: Any) -> None:
    for name, value in arguments.items():
        if np.min(_frozen_numbers(value, name)) <= 0:
            raise ValueError(f"{name} must be positive; got {value!r}.")


class _FrozenDict(dict[TermName, Any]):
    """A dict that cannot change; unlike a mapping proxy, it pickles."""

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TypeError("A ConjugateRegularizer is immutable.")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse

    def __hash__(self) -> int:  # type: ignore[override]
        return hash(frozenset(self.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (dict(self),)
