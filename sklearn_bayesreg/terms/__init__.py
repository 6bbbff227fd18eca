"""The kinds of term that a model adds up, one a file."""

from .base import Term
from .curve import Curve
from .interaction import Interaction
from .key import Key
from .level_size import LevelSize
from .slopes import Slopes

__all__ = ["Curve", "Interaction", "Key", "LevelSize", "Slopes", "Term"]
