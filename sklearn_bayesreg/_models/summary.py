"""The table behind `summary`."""

import numpy as np

from .._solver.distributions import central_interval, q_values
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
    low, high = model.family.bounds
    if term in model.layout.terms and threshold is not None and not low <= threshold <= high:
        raise ValueError(f"threshold must lie between {low} and {high}; got {threshold}.")
    fitted = model.solution
    columns, law, arguments = fitted.terms[model.layout.term_names.index(term)].report(
        fitted, labels
    )
    bounds = central_interval(law, arguments, coverage)
    columns["lower"], columns["upper"] = bounds[..., 0], bounds[..., 1]
    if threshold is not None:
        columns["prob_exceeds"] = law.sf(threshold, *arguments)
        errors = law.cdf(threshold, *arguments)
        columns["q_value"] = np.apply_along_axis(q_values, 0, errors) if len(errors) else errors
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
