"""The objective of this package's estimators."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import get_tags

from .._typing import Array
from ._objectives import Known, half_deviance
from ._space import Space


class Conjugate(Known):
    """Total loss + Σ n0[term] × penalty[term], with one n0 tuned for all terms or for each."""

    def __init__(self, space: Space, estimator: Any) -> None:
        super().__init__(space, estimator, ["n0"])

    def _measure(self, model: Any, X: Any, y: Any, weight: Array) -> tuple[float, Array]:
        penalties = model._penalties()
        if model._family.is_canonical:
            loss = _total_loss(model, X, y, weight)
        else:
            loss, unit = _shaped_loss(model, X, y, weight)
            penalties = {term: unit * penalty for term, penalty in penalties.items()}
        if self.space.axes[0].term is None:
            return loss, np.array([sum(penalties.values())])
        tuned = [penalties.pop(axis.term) for axis in self.space.axes]
        given = self.model.n0
        if penalties and not isinstance(given, Mapping) and given != "auto":
            raise ValueError(
                f"n0={given!r} cannot apply to {list(penalties)} while other terms are tuned. "
                "Give n0 as a dict by term, leave it at 'auto', or tune every term."
            )
        # A term with n0 = inf has no penalty, and the product would be NaN.
        rest = sum(model.n0_[term] * penalty for term, penalty in penalties.items() if penalty)
        return loss + rest, np.array(tuned)


def _total_loss(model: Any, X: Any, y: Any, weight: Array) -> float:
    if not is_classifier(model):
        counts = get_tags(model).target_tags.positive_only
        return half_deviance(model.predict(X), y, weight, poisson=counts)
    is_table = np.ndim(y) == 2 and np.shape(y)[1] > 1
    trials = weight @ np.asarray(y, float).sum(axis=1) if is_table else weight.sum()
    return model.expected_loss(X, y, sample_weight=weight) * trials


def _shaped_loss(model: Any, X: Any, y: Any, weight: Array) -> tuple[float, float]:
    """Return half the deviance, and what puts the penalties on its scale.

    Each fit learns a shape of its own, which must not rescale its loss against the other fits'.
    """
    family, size = model._posterior.family, model._exposure(model._table(X))
    kept = weight * size > 0
    weight, size, total = weight[kept], size[kept], np.asarray(y, float).ravel()[kept]
    fitted, saturated = (
        family.linear_loss(np.maximum(own / size, 1e-300), size, total)
        for own in (model.predict(X)[kept], total)
    )
    mean = family.interior(weight @ total / (weight @ size))
    unit = float(model._model.family.information(mean) / family.information(mean))
    return unit * float(weight @ (fitted - saturated * (total > 0))), unit
