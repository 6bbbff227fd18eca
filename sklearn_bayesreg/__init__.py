"""scikit-learn estimators regularized by conjugate priors, for data with many small groups."""

from . import families
from ._data.targets import binomial_counts
from ._estimators.classifiers import ConjugateBernoulli, ConjugateMultinomial
from ._estimators.density import ConjugateDensity
from ._estimators.encoder import ConjugateEncoder
from ._estimators.naive_bayes import ConjugateNB
from ._estimators.regressors import ConjugateGaussian, ConjugatePoisson
from .persistence import load, save
from .plotting import PriorDisplay, RankingDisplay, ShrinkageDisplay, TheoremDisplay
from .regularizer import ConjugateRegularizer
from .tuning import TuneRegSearchCV, learn_linear_regularizer

__version__ = "0.1.0"

__all__ = [
    "ConjugateBernoulli",
    "ConjugateDensity",
    "ConjugateEncoder",
    "ConjugateGaussian",
    "ConjugateMultinomial",
    "ConjugateNB",
    "ConjugatePoisson",
    "ConjugateRegularizer",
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
]
