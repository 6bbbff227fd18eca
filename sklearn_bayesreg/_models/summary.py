"""The table behind `summary`."""

from dataclasses import replace
from typing import Any

import numpy as np

from .._base.parameters import is_between
from .._reports.discoveries import level_q_values
from .._reports.levels import LevelEstimates, prior_weights
from .._reports.parts import level_values
from .._reports.standardise import standardise
from .._reports.survey import Survey
from .._solver.distributions import central_interval, conjugate_interval, q_values
from .._solver.level_posterior import LevelPosterior
from .._typing import Array, TermName
from ..terms.base import Basis, Term
from ..terms.key import KeyBasis
from ..terms.population import Population
from ..terms.training import Training
from .model import Model
from .plan import term_name


def check_coverage(coverage: Any) -> None:
    if not is_between(coverage, 0, 1):
        raise ValueError(f"coverage must lie strictly between 0 and 1; got {coverage!r}.")


def choose_term(model: Model, labels: Array, term: Any) -> Basis:
    """Return the term of this name; by default the one key that the columns give, or the slopes."""
    terms = {own.name: own for own in model.solution.terms}
    if term is None and len(model.layout.terms) <= 1:
        return next(iter(terms.values()))
    is_name = isinstance(term, str | int | np.integer | tuple | Term)
    if not is_name or (name := term_name(term, labels.tolist())) not in terms:
        raise ValueError(f"term must be one of the model's terms, {list(terms)}; got {term!r}.")
    return terms[name]


def population_for(model: Model, columns: tuple[int, ...]) -> Population:
    """Return a description of the training rows in which these columns have a background."""
    fitted = model.solution
    if fitted.population is not None:
        return fitted.population
    if columns not in fitted.surveys:
        assert model.stream is not None
        dataset = model.stream.dataset
        dataset = replace(dataset, totals=fitted.units.totals(dataset.totals))
        training = Training(dataset, model.layout, (), fitted.spelled, False, None)
        fitted.surveys[columns] = Survey(fitted, training).describe([columns], [columns])
    return fitted.surveys[columns]


def level_estimates(model: Model, key: KeyBasis) -> LevelEstimates:
    fitted = model.solution
    if isinstance(fitted.posterior, LevelPosterior):
        return LevelEstimates.of_one_key(fitted, key)
    return LevelEstimates.of(fitted, key, population_for(model, tuple(level_values(fitted, key))))


def prior_centres(model: Model, key: KeyBasis) -> tuple[Array, Array]:
    """Return each level's standardised mean without its own effect, and its response to that."""
    fitted, values = model.solution, level_values(model.solution, key)
    posterior, block = fitted.posterior, fitted.block(key)
    if isinstance(posterior, LevelPosterior):
        trend = None if block is None else posterior.level_priors
        centres = np.tile(posterior.prior_mean, (key.width, 1)) if trend is None else trend[:-1]
        return centres, np.ones(centres.shape)
    own = 0.0 if block is None else posterior.effects(block)
    found = standardise(fitted, population_for(model, tuple(values)), values, own)
    return found.mean, found.response


def learned_priors(model: Model) -> list[bool]:
    """Return, for each term, whether the data chose its n0."""
    return [n0 is None for n0 in model.plan.asked_n0(model.prior.n0, len(model.solution.terms))]


def summarize(
    model: Model, labels: Array, term: TermName | None, coverage: float, threshold: float | None
) -> dict[str, Array]:
    chosen = choose_term(model, labels, term)
    tabulate: Any = _levels if isinstance(chosen, KeyBasis) else _effects
    columns = tabulate(model, chosen, labels, coverage, threshold)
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


def _effects(
    model: Model, term: Basis, labels: Array, coverage: float, threshold: float | None
) -> dict[str, Array]:
    fitted = model.solution
    columns, law, arguments = term.report(fitted, labels)
    bounds = central_interval(law, arguments, coverage)
    columns["lower"], columns["upper"] = bounds[..., 0], bounds[..., 1]
    for at in term.numbers_read:
        name = "key" if len(term.columns) == 1 else f"key_{labels[at]}"
        if name in columns:
            columns[name] = fitted.shown(at, columns[name])
    if threshold is not None:
        columns["prob_exceeds"] = law.sf(threshold, *arguments)
        columns["q_value"] = q_values(law.cdf(threshold, *arguments))
    return columns


def _levels(
    model: Model, key: KeyBasis, labels: Array, coverage: float, threshold: float | None
) -> dict[str, Array]:
    fitted, totals, (low, high) = model.solution, key.totals, model.family.bounds
    if threshold is not None and not low <= threshold <= high:
        raise ValueError(f"threshold must lie between {low} and {high}; got {threshold}.")
    found, posterior, block = level_estimates(model, key), fitted.posterior, fitted.block(key)
    bounds = conjugate_interval(posterior.family, found.mean, found.strength, coverage)
    ratio, ends = found.ratios(bounds)
    columns = {
        "n": totals.size * fitted.units.size,
        "raw": totals.means() + totals.origin,
        "estimate": found.mean,
        "prior_weight": np.ones(key.width) if block is None else prior_weights(posterior, block),
        "lower": bounds[..., 0],
        "upper": bounds[..., 1],
        "expected": found.expected,
        "ratio": ratio,
        "ratio_lower": ends[..., 0],
        "ratio_upper": ends[..., 1],
    }
    if threshold is not None:
        learned = learned_priors(model)[fitted.terms.index(key)]
        columns["prob_exceeds"], columns["q_value"] = level_q_values(
            fitted, key, found, threshold, learned
        )
    order, names = key.named_levels(fitted, labels)
    return names | {
        name: own.take(order, axis=0) for name, own in columns.items() if own is not None
    }
