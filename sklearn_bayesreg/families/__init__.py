"""Exponential families: the maths of one distribution a file."""

from .base import Family
from .bernoulli import Bernoulli
from .gamma import Gamma
from .gaussian import Gaussian
from .gaussian_mean_variance import GaussianMeanVariance
from .multinomial import Multinomial
from .negative_binomial import NegativeBinomial
from .poisson import Poisson
from .tweedie import Tweedie

__all__ = [
    "Bernoulli",
    "Family",
    "Gamma",
    "Gaussian",
    "GaussianMeanVariance",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Tweedie",
]

_BY_NAME = {
    family.name: family
    for family in (Bernoulli, Gamma, Gaussian, Multinomial, NegativeBinomial, Poisson, Tweedie)
}


def get_family(family: Family | str) -> Family:
    """Return the family that an object or a name stands for."""
    if isinstance(family, Family):
        return family
    if isinstance(family, str) and family in _BY_NAME:
        return _BY_NAME[family]()
    raise ValueError(f"family must be a Family object or one of {list(_BY_NAME)}; got {family!r}.")
