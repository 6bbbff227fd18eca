"""Targets and weights given as names of X's columns, which splitters and scorers cannot read."""

from typing import Any

from .._input.named import split_named


def take_named(
    X: Any, y: Any, params: dict[str, Any], weights: list[Any], n_features: int | None
) -> tuple[Any, Any, dict[str, Any]]:
    """Return X, y and `params`, with the columns that y and any of `weights` name moved out of X.

    Under metadata routing a weight may have any keyword, so it is found in `params` by value.
    """
    columns = {}
    for name in dict.fromkeys(weight for weight in weights if isinstance(weight, str)):
        X, _, columns[name] = split_named(X, None, name, None)
    X, y, _ = split_named(X, y, None, n_features)
    return X, y, {k: columns.get(v, v) if isinstance(v, str) else v for k, v in params.items()}
