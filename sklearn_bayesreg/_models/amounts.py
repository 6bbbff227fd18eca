"""The regressors whose family has a shape."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from .._base.parameters import is_word
from .._input.layout import Layout
from .._input.table import Table
from .._input.targets import Observations, read_positive
from .._typing import Array
from ..families import Gamma, NegativeBinomial, Tweedie
from ..regularizer import ConjugateRegularizer
from ..terms import Term
from .docs import with_shared_docs
from .regressors import RateRegressor, Regressor


class _Shaped(Regressor):
    @property
    def dispersion_(self) -> float:
        """Pearson's dispersion, at weight 1."""
        return super().dispersion_ * getattr(self._posterior.family, "scale", 1.0)

    @property
    def regularizer_(self) -> ConjugateRegularizer:
        """The prior as a regularizer, which gives the same fit on the same data."""
        family = self._posterior.family
        shape = getattr(family, family.row_parameter, None)
        return replace(
            super().regularizer_, family_shape=shape, balanced=self._model.prior.balanced
        )

    def _shape(self, regularizer: Any) -> Any:
        own, passed = (
            getattr(self, self._family.row_parameter),
            getattr(regularizer, "family_shape", None),
        )
        return passed if passed is not None and is_word(own, "auto") else own


@with_shared_docs
class ConjugateGamma(_Shaped):
    """Positive amounts, such as claim sizes or durations: Gamma regression with a log link.

    With one key, each level predicts its exact posterior mean,
    ``(n0 × prior mean + Σy) / (n0 + rows)``.

    Parameters
    ----------
    {parameters}
    prior_mean : float or "auto", default="auto"
        The prior's mean amount.
    shape : float or "auto", default="auto"
        The Gamma's shape, which sets ``score`` and the intervals for an observation. ``"auto"``
        learns it by likelihood, or takes one over a given ``dispersion``.
    dispersion : float or "auto", default="auto"
        The variance over the squared mean. It moves the learned n0 and the intervals for a mean,
        never the formula. ``"auto"`` is Pearson's estimate, or one over a given ``shape``.

    Attributes
    ----------
    {attributes}
    shape_ : float
        The shape, at weight 1. With heavy tails it exceeds ``1 / dispersion_``.

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateGamma
    >>> model = ConjugateGamma(n0=2, prior_mean=100)
    >>> model.fit([["a"], ["a"], ["b"]], [150.0, 450.0, 40.0]).predict([["a"], ["b"], ["new"]])
    array([200.,  80., 100.])
    """

    _family = Gamma()

    def __init__(
        self,
        n0: Any = "auto",
        *,
        prior_mean: Any = "auto",
        categorical_features: Any = "from_dtype",
        terms: Sequence[Term] = (),
        search: bool | str = "auto",
        shape: float | str = "auto",
        dispersion: float | str = "auto",
        weights: str = "auto",
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n0,
            prior_mean=prior_mean,
            categorical_features=categorical_features,
            terms=terms,
            search=search,
            dispersion=dispersion,
            weights=weights,
            verbose=verbose,
        )
        self.shape: Any = shape

    @property
    def shape_(self) -> float:
        """The shape, at weight 1."""
        family: Any = self._posterior.family
        return family.shape / self._model.solution.units.precision

    def _given_family(self, regularizer: Any) -> Gamma:
        return Gamma(self.shape)

    def _observe(
        self, y: Any, weight: Array, table: Table, layout: Layout, classes: Array | None
    ) -> Observations:
        return read_positive(y, weight)


@with_shared_docs
class ConjugateTweedie(_Shaped, RateRegressor):
    """Amounts with exact zeros, such as pure premiums: Tweedie regression with a log link.

    With one key, each level's rate is its exact posterior mean,
    ``(n0 × prior mean + Σy) / (n0 + exposure)``.

    Parameters
    ----------
    {parameters}
    prior_mean : float or "auto", default="auto"
        The prior's amount for each unit of exposure.
    power : float or "auto", default="auto"
        The variance grows as the mean to this power, strictly between 1 and 2. ``"auto"`` learns it
        by likelihood, which needs the rows: streams and query engines must be given a number.
    dispersion : float or "auto", default="auto"
        The variance of a unit of exposure over ``mean ** power``. It moves the learned n0, the
        intervals and ``score``, never the formula.
    exposure : str or int, default=None
        The name or position of the column of X over which each row's amount arose. It is a column
        so that cross-validation passes it to ``score`` too.

    Attributes
    ----------
    {attributes}
    power_ : float
        The power.
    deviance_dispersion_ : float
        The dispersion at which the deviance is as expected. It sets ``score`` and the intervals for
        an observation. With heavy tails it is less than ``dispersion_``, which is Pearson's.

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateTweedie
    >>> model = ConjugateTweedie(n0=2, prior_mean=100, exposure=1)
    >>> model.fit([["a", 3.0], ["b", 8.0]], [800.0, 0.0]).predict([["a", 1.0], ["b", 1.0]])
    array([200.,  20.])
    """

    _family = Tweedie()

    def __init__(
        self,
        n0: Any = "auto",
        *,
        prior_mean: Any = "auto",
        categorical_features: Any = "from_dtype",
        terms: Sequence[Term] = (),
        search: bool | str = "auto",
        power: float | str = "auto",
        dispersion: float | str = "auto",
        exposure: str | int | None = None,
        weights: str = "auto",
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n0,
            prior_mean=prior_mean,
            categorical_features=categorical_features,
            terms=terms,
            search=search,
            dispersion=dispersion,
            exposure=exposure,
            weights=weights,
            verbose=verbose,
        )
        self.power = power

    @property
    def power_(self) -> float:
        """The power."""
        family: Any = self._posterior.family
        return family.power

    @property
    def deviance_dispersion_(self) -> float:
        """The dispersion of the fitted density, at weight 1."""
        return self.dispersion_ / self._posterior.dispersion

    def _given_family(self, regularizer: Any) -> Tweedie:
        return Tweedie(self._shape(regularizer))


@with_shared_docs
class ConjugateNegativeBinomial(_Shaped, RateRegressor):
    """Clumped counts, whose variance is ``mean + mean² / theta``: regression with a log link.

    With one key, each level's rate is its exact posterior mean,
    ``(n0 × prior mean + events) / (n0 + exposure)``.

    Parameters
    ----------
    {parameters}
    prior_mean : float or "auto", default="auto"
        The prior's rate for each unit of exposure.
    theta : float or "auto", default="auto"
        The shape for one unit of exposure; the lower, the more clumped. ``"auto"`` learns it by
        likelihood, which needs the rows: streams and query engines must be given a number.
    dispersion : float or "auto", default="auto"
        The counts' variance relative to the negative binomial's. ``"auto"`` estimates it, at least
        1, for tails that θ does not account for. It moves the learned n0 and the intervals for a
        mean, never the formula.
    exposure : str or int, default=None
        The name or position of the column of X over which each row's events were counted. A row
        is the sum of that many independent units, so its shape is ``exposure × theta``.

    Attributes
    ----------
    {attributes}
    theta_ : float
        The shape.

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateNegativeBinomial
    >>> model = ConjugateNegativeBinomial(n0=2, prior_mean=1, exposure=1)
    >>> model.fit([["a", 3.0], ["b", 8.0]], [8, 3]).predict([["a", 10.0], ["b", 10.0]])
    array([20.,  5.])
    """

    _family = NegativeBinomial()

    def __init__(
        self,
        n0: Any = "auto",
        *,
        prior_mean: Any = "auto",
        categorical_features: Any = "from_dtype",
        terms: Sequence[Term] = (),
        search: bool | str = "auto",
        theta: float | str = "auto",
        dispersion: float | str = "auto",
        exposure: str | int | None = None,
        weights: str = "auto",
        verbose: int = 0,
    ) -> None:
        super().__init__(
            n0,
            prior_mean=prior_mean,
            categorical_features=categorical_features,
            terms=terms,
            search=search,
            dispersion=dispersion,
            exposure=exposure,
            weights=weights,
            verbose=verbose,
        )
        self.theta = theta

    @property
    def theta_(self) -> float:
        """The shape."""
        family: Any = self._posterior.family
        return family.theta

    def _given_family(self, regularizer: Any) -> NegativeBinomial:
        return NegativeBinomial(self._shape(regularizer))
