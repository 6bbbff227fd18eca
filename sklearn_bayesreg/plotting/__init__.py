"""Plots of fitted estimators, in scikit-learn's Display style. Drawing needs matplotlib."""

from ._effect import EffectDisplay
from ._funnel import FunnelDisplay
from ._prior import PriorDisplay
from ._ranking import RankingDisplay
from ._shrinkage import ShrinkageDisplay
from ._theorem import TheoremDisplay

__all__ = [
    "EffectDisplay",
    "FunnelDisplay",
    "PriorDisplay",
    "RankingDisplay",
    "ShrinkageDisplay",
    "TheoremDisplay",
]
