"""The kinds of term that a model adds up, one a file."""

from .base import Term
from .curve import Curve
from .fixed import Fixed
from .interaction import Interaction
from .key import Key
from .level_size import LevelSize
from .random_slope import RandomSlope
from .slopes import Slopes

__all__ = ["Curve", "Fixed", "Interaction", "Key", "LevelSize", "RandomSlope", "Slopes", "Term"]
