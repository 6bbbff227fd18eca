"""What `set_output` and `set_*_request` have set, which `get_params` does not report."""

from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import TransformerMixin

from .._input.columns import object_array
from .._typing import Array

_ROUTED_METHODS = ("fit", "partial_fit", "predict", "score")


class _Probe(TransformerMixin):
    """`set_output` has no getter, so this takes on an estimator's attributes and shows them."""

    def transform(self, X: Array) -> Any:
        return X

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        return object_array(["x"])

    def container(self, unless_set: str) -> str:
        with config_context(transform_output=unless_set):
            library = type(self.transform(np.zeros((1, 1)))).__module__.partition(".")[0]
        return "default" if library == "numpy" else library


def read_output(estimator: Any) -> str | None:
    """Return the argument of `set_output`, or None if the global setting decides."""
    probe = _Probe()
    probe.__dict__.update(vars(estimator))
    own = probe.container("default")
    if own != "default":
        return own
    everywhere = get_config()["transform_output"]
    return None if probe.container(everywhere) == everywhere else own


def read_requests(estimator: Any) -> dict[str, dict[str, Any]]:
    """Return the metadata requests of each method whose requests differ from a new estimator's."""
    new = type(estimator)(**estimator.get_params(deep=False))  # the encoder's follow its splitter
    own, usual = (
        {method: getattr(routing, method).requests for method in _ROUTED_METHODS}
        for routing in (estimator.get_metadata_routing(), new.get_metadata_routing())
    )
    return {method: requests for method, requests in own.items() if requests != usual[method]}


def apply_settings(estimator: Any, output: str | None, requests: dict[str, dict[str, Any]]) -> None:
    if output is not None:
        estimator.set_output(transform=output)
    with config_context(enable_metadata_routing=True):
        for method in _ROUTED_METHODS:
            if method in requests:
                getattr(estimator, f"set_{method}_request")(**requests[method])
