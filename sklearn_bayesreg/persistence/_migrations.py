"""From each version of the format to the next. Records stay plain, and no class is consulted."""

from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from scipy import sparse

from .._typing import Array
from ._records import Saved

_NEW_IN_2: dict[str, dict[str, Any]] = {
    "regularizer": {"coefficient_n0": None, "terms": (), "shape": None, "balanced": False},
    "prior": {"free_scale": False, "balanced": False},
    "groups": {
        "sums": Saved(
            "row_sums",
            dict.fromkeys(["log_base", "moment", "log_weights"], np.nan),
        )
    },
    "totals": {"squares": None, "size_squares": None},
    "one_key_posterior": {"importance": None, "level_priors": None},
}


def _from_version_1(saved: Saved) -> Saved:
    """Version 1 held lists of the keys' properties, and coefficients in its solver's order."""
    fields = saved.fields | _NEW_IN_2.get(saved.name, {})
    if saved.name.endswith("_estimator"):
        fields["weights"] = "frequency"
    if saved.name in ("model", "encodings", "column_model"):
        total = float(saved["class_size"].sum()) if "class_size" in fields else 1.0
        facts = {"setting": "frequency", "plain": False, "countable": True, "rounded": True}
        fields["weighting"] = Saved(
            "weighting", facts | {"total": total, "count": total, "quantum": None}
        )
        fields |= {"squares": total} if "class_size" in fields else {}
    if "dispersion" in fields and saved.name.endswith("_estimator"):
        fields |= {"terms": (), "search": "auto"}
    if saved.name == "model":
        fields["plan"] = Saved(
            "plan", {"more": (), "search": False, "found_n0": None, "unnamed": {}}
        )
    if saved.name == "scaling":
        # Only plots read these in such a model. The range is taken to lie evenly about the mean.
        scale = saved["inverse_range"]
        half = 0.5 / np.where(scale > 0, scale, np.inf)
        low, high = saved["centre"] - half, saved["centre"] + half
        fields |= {"low": low, "least": low, "greatest": high}
    if saved.name == "row_sample":
        fields["single"] = np.minimum(saved["weight"], 1)
    if saved.name == "one_key_posterior":
        fields["n0"] = float(fields["n0"][0])
        fields["dispersion_variance"] = fields.pop("noise_doubt")
    if saved.name == "model" and saved["solution"] is not None:
        fields["solution"] = _solution(saved["solution"], saved["layout"])
        fields["prior"] = Saved("prior", saved["prior"].fields | {"repulsion": None})
    return Saved(saved.name, fields)


def _solution(old: Saved, layout: Saved) -> Saved:
    posterior, names, terms = old["posterior"], list(layout["terms"]), []
    for at, (name, columns) in enumerate(layout["terms"].items()):
        found = posterior["parents"][at] if "parents" in posterior.fields else {}
        own = {"levels": old["levels"][at], "totals": old["by_level"][at]}
        parents = {names[parent]: codes for parent, codes in found.items()}
        term = Saved("key", {"columns": name if isinstance(name, tuple) else (name,), "form": ()})
        own |= {"term": term, "columns": columns, "values": {}, "parents": parents}
        terms.append(Saved("key_basis", own))
    scaling, numeric = posterior.fields.get("scaling"), layout["numeric"]
    active = list(range(len(names) + (scaling is not None)))
    if len(numeric) or not names:
        zeros, parts = (
            np.zeros(len(numeric)),
            ["centre", "inverse_range", "low", "least", "greatest"],
        )
        scaling = scaling or Saved("scaling", dict.fromkeys(parts, zeros))
        term = Saved("slopes", {"columns": (), "form": ()})
        own = {
            "term": term,
            "gaps": np.zeros(0, np.intp),
            "columns": numeric,
            "scaling": scaling,
            "learned": False,
        }
        # The columns' variances were not kept; take each as uniform over its range.
        terms.append(Saved("slopes_basis", own | {"variances": zeros + 1 / 12}))
    if posterior.name == "several_terms_posterior":
        posterior = _normal_posterior(posterior)
    fields = {"vocabularies": old["vocabularies"], "n0": old["n0"], "coefficient_n0": None}
    fields |= {"spelled": {}, "times": {}, "log_base": np.nan, "effect_covariances": None}
    fields["population"] = _population(posterior, terms) if len(numeric) else None
    fields["units"] = Saved("units", {"importance": 1.0, "precision": 1.0})
    return Saved("solution", fields | {"terms": terms, "active": active, "posterior": posterior})


def _population(posterior: Saved, terms: list[Saved]) -> Saved | None:
    """The rows were not described. One row of average keys and numbers stands in for them."""
    if posterior.name != "normal_posterior":
        return None
    coefficients = posterior["coefficients"]
    row, size = np.zeros(coefficients.shape), 1.0
    for term, at in zip(terms, posterior["slices"], strict=False):
        if term.name == "key_basis":
            size = float(term["totals"]["size"].sum())
            row[at] = term["totals"]["size"][:, None] / size
    row[-1] = 1
    eta = (row * coefficients).sum(0, keepdims=True)
    cells = Saved("cells", {"weight": np.ones(1), "eta": eta, "response": np.ones(1)})
    fields = {"cells": cells, "row": row, "size": size, "backgrounds": {}, "expected": {}}
    return Saved("population", fields | {"unevenness": {}})


def _normal_posterior(old: Saved) -> Saved:
    blocks, intercept = old["blocks"], old["blocks"]["intercept"]
    places, parts = list(blocks["keys"]), [effects[:-1] for effects in old["effects"]]
    if old["scaling"] is not None:
        scale = old["scaling"]["inverse_range"][:, None]
        places.append(blocks["slopes"])
        parts.append(old["slopes"] / np.where(scale > 0, scale, 1))
    places.append(slice(intercept, intercept + 1))
    parts.append(old["baseline"][None])
    order, edges = np.r_[tuple(places)], [0, *accumulate(map(len, parts))]
    unseen_variance = old["unseen_variance"]
    fields = {name: old[name] for name in ("family", "prior_mean", "dispersion", "free_intercept")}
    fields |= {
        "slices": [slice(start, stop) for start, stop in pairwise(edges)],
        "coefficients": np.vstack(parts),
        "credibility": 1 - old["prior_weights"][order],
        "covariances": [_covariance(own, order, intercept) for own in old["covariances"]],
        "unseen_variance": np.pad(
            unseen_variance, [(0, len(parts) - len(unseen_variance)), (0, 0)]
        ),
        "penalties": np.append(old["term_penalties"], 0.0),
        "precisions": None,
        "correlated": (),
        "evidence": np.nan,
        "learned_with": None,
    }
    return Saved("normal_posterior", fields)


def _covariance(old: Saved, order: Array, intercept: int) -> Saved:
    """Wide slopes lay past the intercept, with no loadings and a factor on row variances."""
    loadings = np.pad(old["loadings"], [(0, len(order) - len(old["loadings"])), (0, 0)])
    own, ties = old["own"].copy(), old["ties"]
    variances = own + np.square(loadings).sum(1)
    own[intercept + 1 :] *= old["wide_scale"]
    if ties is not None:
        ties = sparse.csr_array(ties, copy=True)
        ties.resize((len(order), ties.shape[1]))
        variances += ties.power(2).sum(1)
        ties = ties[order]
    fields = {"loadings": loadings[order], "own": own[order], "variances": variances[order]}
    return Saved("covariance", fields | {"ties": ties})


MIGRATIONS = [_from_version_1]
