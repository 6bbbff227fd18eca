"""The table behind `summary`."""

import datetime as dt
from typing import Any

import numpy as np
from scipy import stats

from .._input.keys import sort_order
from .._solver.distributions import central_interval, conjugate, q_values
from .._solver.mixed_posterior import MixedPosterior
from .._typing import Array, Term
from .model import Model


def choose_term(model: Model, term: Term | None) -> Term:
    names = model.layout.term_names
    if term is None and len(model.layout.terms) <= 1:
        return names[0]
    if not isinstance(term, str | int | np.integer | tuple) or term not in names:
        raise ValueError(f"term must be one of the model's terms, {names}; got {term!r}.")
    return term


def summarize(
    model: Model, labels: Array, term: Term | None, coverage: float, threshold: float | None
) -> dict[str, Array]:
    term = choose_term(model, term)
    if term in model.layout.terms:
        low, high = model.family.bounds
        if threshold is not None and not low <= threshold <= high:
            raise ValueError(f"threshold must lie between {low} and {high}; got {threshold}.")
        columns, law, arguments = _level_columns(model, labels, term)
    else:
        columns, law, arguments = _slope_columns(model, labels)
    bounds = central_interval(law, arguments, coverage)
    columns["lower"], columns["upper"] = bounds[..., 0], bounds[..., 1]
    if threshold is not None:
        columns["prob_exceeds"] = law.sf(threshold, *arguments)
        doubts = law.cdf(threshold, *arguments)
        columns["q_value"] = np.apply_along_axis(q_values, 0, doubts) if len(doubts) else doubts
    table = {}
    for name, values in columns.items():
        if values.ndim == 1:
            table[name] = values
        elif model.family.vector and model.classes is not None:
            table |= {
                f"{name}_{label}": values[:, at].copy() for at, label in enumerate(model.classes)
            }
        else:
            table[name] = values[:, 0].copy()
    return table


def _level_columns(
    model: Model, labels: Array, term: Term
) -> tuple[dict[str, Array], Any, tuple[Array, ...]]:
    solution, at = model.solution, list(model.layout.terms).index(term)
    positions = model.layout.terms[term]
    keys = [solution.vocabularies[position].values for position in positions]
    codes = solution.levels[at].components()
    ranks = [np.argsort(sort_order(values))[code] for values, code in zip(keys, codes, strict=True)]
    order = np.lexsort(ranks[::-1])
    parts = [values[code[order]] for values, code in zip(keys, codes, strict=True)]
    if len(parts) == 1:
        columns = {"key": _frame_ready(parts[0])}
    else:
        columns = {
            "key": np.array(
                [" / ".join(map(str, key)) for key in zip(*parts, strict=True)], dtype=object
            )
        }
        columns |= {
            f"key_{labels[p]}": _frame_ready(part) for p, part in zip(positions, parts, strict=True)
        }
    totals = solution.by_level[at].take(order)
    mean, strength, weight = (
        values[order] for values in solution.posterior.level_estimates(at, solution.by_level)
    )
    columns |= {
        "n": totals.size,
        "raw": totals.means() + totals.origin,
        "estimate": mean,
        "prior_weight": weight,
    }
    return columns, *conjugate(model.family, mean, strength)


def _slope_columns(model: Model, labels: Array) -> tuple[dict[str, Array], Any, tuple[Array, ...]]:
    posterior, keys = model.solution.posterior, labels[list(model.layout.numeric)]
    slopes = errors = np.zeros((len(keys), len(posterior.prior_mean)))
    weight = np.ones(len(keys))
    if isinstance(posterior, MixedPosterior) and posterior.scaling:
        slopes, errors = posterior.slopes, posterior.slope_errors()
        weight = posterior.prior_weights[posterior.blocks.slopes].copy()
    columns = {"key": keys, "estimate": slopes, "std_error": errors, "prior_weight": weight}
    return columns, stats.norm, (slopes, np.maximum(errors, 1e-300))


def _frame_ready(keys: Array) -> Array:
    """Give keys one type that every frame library reads; a mix of types is shown as text."""
    types = set(map(type, keys)) if keys.dtype == object else {str}
    present = types - {type(None)}
    if present <= {str}:
        return keys
    if present <= {dt.datetime, np.datetime64} or present <= {dt.timedelta, np.timedelta64}:
        kind = "M" if present & {dt.datetime, np.datetime64} else "m"
        return keys.astype(f"{kind}8[{'us' if present <= {dt.datetime, dt.timedelta} else 'ns'}]")
    if types == {bool}:
        return keys.astype(bool)
    if types == {int} and min(keys) >= 0 and max(keys) < 2**64:
        return keys.astype(np.uint64)
    if present <= {int, float} and all(key is None or abs(key) < 2**53 for key in keys):
        return keys.astype(float)
    return np.array([None if key is None else str(key) for key in keys], dtype=object)
