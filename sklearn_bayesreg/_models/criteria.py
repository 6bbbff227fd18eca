"""Figures for whole terms and for the whole model."""

from typing import cast

import numpy as np

from .._reports.likelihood import count_parameters, one_key_evidence
from .._reports.spread import term_table
from .._solver.level_posterior import LevelPosterior
from .._solver.normal_posterior import NormalPosterior
from .._typing import Array
from ..terms.key import KeyBasis
from .reporting import ReportingMixin
from .summary import check_coverage, learned_priors


class CriteriaMixin(ReportingMixin):
    def term_summary(self, coverage: float = 0.9) -> dict[str, Array]:
        """Return a row for each term, as columns for a data frame.

        Parameters
        ----------
        coverage : float, default=0.9
            The probability inside each interval.

        Returns
        -------
        dict of ndarray
            ``term``, as text; ``n0``; ``sd`` on the link scale, with ``lower`` and ``upper``;
            ``df``, the degrees of freedom used; and ``share`` of the variance of η plus the noise,
            which for a lone key is the intraclass correlation. A shrunk key's ``sd`` is that
            between its levels, and a random slope's is for one unit of its column. Any other
            term's is that of its effect over the training rows. A correlated random slope adds its
            ``correlation`` with the key, and ``correlation_<column>`` with the key's other slopes.
        """
        check_coverage(coverage)
        model = self._fitted()
        return term_table(model.solution, coverage, model.prior.ml)

    @property
    def log_likelihood_(self) -> float:
        """The log marginal likelihood of the training rows, with all constants."""
        model = self._fitted()
        fitted, posterior = model.solution, model.solution.posterior
        keys = [fitted.terms[at] for at in fitted.active]
        learns_noise = model.prior.dispersion is None
        if not isinstance(posterior, LevelPosterior):
            evidence = cast(NormalPosterior, posterior).log_evidence
        elif keys:
            evidence = one_key_evidence(posterior, cast(KeyBasis, keys[0]).totals, learns_noise)
        elif model.stream is not None:
            levels = fitted.units.totals(model.stream.dataset.totals)
            evidence = one_key_evidence(posterior, levels, learns_noise)
        else:
            raise AttributeError("log_likelihood_ needs a key, or a column of X that varies.")
        if np.isnan(evidence + fitted.log_base):
            raise AttributeError(
                "log_likelihood_ needs the training rows, which this model did not see together: "
                "it was streamed, or saved by release 0.1.0. Call fit."
            )
        return float(evidence + fitted.log_base)

    @property
    def aic_(self) -> float:
        """Akaike's criterion, counting unshrunk coefficients and the priors' learned values."""
        model = self._fitted()
        fitted, prior = model.solution, model.prior
        count = count_parameters(fitted, learned_priors(model)) + model.n_learned_shapes
        if prior.mean is None or prior.free_intercept:
            count += model.family.free_parameters(len(fitted.posterior.prior_mean))
        count += model.family.quadratic and prior.dispersion is None
        return 2 * (count - self.log_likelihood_)
