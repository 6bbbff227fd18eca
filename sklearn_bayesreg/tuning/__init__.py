"""Learn a regularizer from a few fits (Streeter, ICML 2019)."""

from ._linear import learn_linear_regularizer
from ._search import TuneRegSearchCV

__all__ = ["TuneRegSearchCV", "learn_linear_regularizer"]
