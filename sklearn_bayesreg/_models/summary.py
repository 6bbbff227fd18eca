"""The table behind `summary`."""

from typing import Any

import numpy as np

from .._solver.distributions import central_interval, q_values
from .._typing import Array, TermName
from ..terms.base import Basis, Term
from ..terms.key import KeyBasis
from .model import Model
from .plan import term_name


def choose_term(model: Model, labels: Array, term: Any) -> Basis:
    """Return the term of this name; by default the one key that the columns give, or the slopes."""
    terms = {own.name: own for own in model.solution.terms}
    if term is None and len(model.layout.terms) <= 1:
        return next(iter(terms.values()))
    is_name = isinstance(term, str | int | np.integer | tuple | Term)
    if not is_name or (name := term_name(term, labels.tolist())) not in terms:
        raise ValueError(f"term must be one of the model's terms, {list(terms)}; got {term!r}.")
    return terms[name]


def summarize(
    model: Model, labels: Array, term: TermName | None, coverage: float, threshold: float | None
) -> dict[str, Array]:
    chosen, (low, high) = choose_term(model, labels, term), model.family.bounds
    if isinstance(chosen, KeyBasis) and threshold is not None and not low <= threshold <= high:
        raise ValueError(f"threshold must lie between {low} and {high}; got {threshold}.")
    columns, law, arguments = chosen.report(model.solution, labels)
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
