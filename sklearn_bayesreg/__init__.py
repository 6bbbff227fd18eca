"""scikit-learn estimators regularized by conjugate priors, for data with many small groups."""

from . import families
from ._data.targets import binomial_counts
from ._estimators.classifiers import ConjugateBernoulli, ConjugateMultinomial
from ._estimators.regressors import ConjugateGaussian, ConjugatePoisson
from .regularizer import ConjugateRegularizer
from .tuning import TuneRegSearchCV, learn_linear_regularizer

__version__ = "0.1.0"

__all__ = [
    "ConjugateBernoulli",
    "ConjugateGaussian",
    "ConjugateMultinomial",
    "ConjugatePoisson",
    "ConjugateRegularizer",
    "TuneRegSearchCV",
    "binomial_counts",
    "families",
    "learn_linear_regularizer",
]
