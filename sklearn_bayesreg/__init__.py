"""scikit-learn estimators regularized by conjugate priors, for data with many small groups."""

from . import families, terms
from ._encoder.estimator import ConjugateEncoder
from ._input.targets import binomial_counts
from ._models.amounts import ConjugateGamma, ConjugateNegativeBinomial, ConjugateTweedie
from ._models.classifiers import ConjugateBernoulli, ConjugateMultinomial
from ._models.regressors import ConjugateGaussian, ConjugatePoisson
from ._naive_bayes.density import ConjugateDensity
from ._naive_bayes.estimator import ConjugateNB
from .persistence import load, save
from .plotting import (
    EffectDisplay,
    FunnelDisplay,
    PriorDisplay,
    RankingDisplay,
    ShrinkageDisplay,
    TheoremDisplay,
)
from .regularizer import ConjugateRegularizer
from .tuning import TuneRegSearchCV, learn_linear_regularizer

__version__ = "0.2.0"

__all__ = [
    "ConjugateBernoulli",
    "ConjugateDensity",
    "ConjugateEncoder",
    "ConjugateGamma",
    "ConjugateGaussian",
    "ConjugateMultinomial",
    "ConjugateNB",
    "ConjugateNegativeBinomial",
    "ConjugatePoisson",
    "ConjugateRegularizer",
    "ConjugateTweedie",
    "EffectDisplay",
    "FunnelDisplay",
    "PriorDisplay",
    "RankingDisplay",
    "ShrinkageDisplay",
    "TheoremDisplay",
    "TuneRegSearchCV",
    "binomial_counts",
    "families",
    "learn_linear_regularizer",
    "load",
    "save",
    "terms",
]
