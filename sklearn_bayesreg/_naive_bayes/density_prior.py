"""The prior of a density: one class, whose columns are the groups that share a prior."""

from dataclasses import replace

import numpy as np

from .._input.totals import Totals
from .._solver.closed_form import fit_levels
from .._solver.prior import Prior
from ..families import Family
from ..families._regression import RegressionFamily
from .classifier import columns_of
from .likelihood import ColumnPrior, Columns
from .scalars import Scalars
from .totals import ColumnTotals


def fit_density(family: Family, totals: ColumnTotals, prior: ColumnPrior) -> tuple[Columns, float]:
    """Return the columns under their prior mean, and n0."""
    if family.has_variance:
        if prior.n0 is None and prior.mean is None and prior.variance is None:
            prior = replace(prior, n0=1.0)  # the prior is the data, so n0 has no effect
    elif prior.mean is None and family.vector:
        prior = replace(prior, mean=np.ones(1))
    elif prior.mean is None:
        prior = _shared_prior(family, totals, prior)
    columns = columns_of(family, totals, prior)
    return columns, columns.likeliest_n0() if prior.n0 is None else prior.n0


def _shared_prior(family: Family, totals: ColumnTotals, prior: ColumnPrior) -> ColumnPrior:
    """Learn one prior mean for all the columns, and with it n0 where there is a closed form."""
    size = np.broadcast_to(totals.size, totals.total.shape)[0]
    if isinstance(family, RegressionFamily):
        levels = Totals(size, size, totals.total.T)
        learned = fit_levels(
            family, levels, Prior((prior.n0,), dispersion=1.0, ml=prior.ml, repulsion=0.5)
        )
        return replace(prior, n0=learned.n0, mean=learned.prior_mean)
    mean = Scalars(family, totals, prior).interior(totals.total.sum(1) / size.sum())
    return replace(prior, n0=1.0 if prior.n0 is None and len(size) == 1 else prior.n0, mean=mean)
