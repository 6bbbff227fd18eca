"""A draft whose family's shape follows its fits."""

from collections.abc import Callable, Iterable

import numpy as np

from .._solver.prior import Prior
from .._solver.several_terms import Problem
from .._solver.shape import CLOSE, MAX_ROUNDS, ShapeLikelihood
from .._typing import Array
from ..families._regression import RegressionFamily
from ..terms.base import Basis, Term
from ..terms.key import KeyBasis
from ..terms.training import Training
from .draft import Draft


class ShapedDraft(Draft):
    """Each rough fit proposes a shape, which is taken when the solver is next set up anyway."""

    def __init__(
        self,
        likelihood: ShapeLikelihood,
        training: Training,
        prior: Prior,
        report: Callable[[str], None],
    ) -> None:
        super().__init__(likelihood.start(), training, prior, report)
        self.likelihood = likelihood
        self._proposal: RegressionFamily | None = None

    def add(self, terms: Iterable[Term], n0: Iterable[float | None]) -> None:
        super().add(terms, n0)
        if self._proposal is not None:
            self.family, self._proposal = self._proposal, None
            self.report(f"took {self.family!r}")
            # A term that plain likelihood switched off under the last shape gets another hearing.
            self.starts = {t: s for t, s in self.starts.items() if np.isfinite(s.shared_n0).all()}

    def approach(self, n_rounds: int) -> tuple[Array, Array, dict[Basis, Array], dict[int, float]]:
        fit = mean, _, prior_weights, _ = super().approach(n_rounds)
        if not self.likelihood.is_known:
            self._propose(mean, prior_weights)
        return fit

    def settle(self, tolerance: float) -> None:
        """Take shapes until one moves the family's log variance by less than `tolerance`."""
        for _ in range(0 if self.likelihood.is_known else MAX_ROUNDS):
            if self._proposal is None:
                self._refit(exact=tolerance < CLOSE)
            assert self._proposal is not None
            distance = self.likelihood.distance(self._proposal, self.family)
            if distance > tolerance / 5:
                self.add([], [])
            if distance < tolerance:
                return

    def _refit(self, exact: bool) -> None:
        mean, _, prior_weights, _ = super().approach(5)
        if exact and isinstance(self.solver, Problem):
            self.solver.newton.minimize(1e-12, 1e-10 * self.solver.learner.pooled.information)
            mean = self.solver.newton.point.mean
        self._propose(mean, prior_weights)

    def _propose(self, mean: Array, prior_weights: dict[Basis, Array]) -> None:
        mean = self.family.interior(mean[:, 0])
        variance, is_mode = (
            self._link_variance(mean, prior_weights),
            isinstance(self.solver, Problem),
        )
        self._proposal = self.likelihood.best(self.family, mean, variance, is_mode)

    def _link_variance(self, mean: Array, prior_weights: dict[Basis, Array]) -> Array:
        """Return roughly each group's variance in η: its terms' df over their information.

        Unpenalised ones are maximised over, as in plain likelihood.
        """
        information = self.training.dataset.totals.size * self.family.information(mean)
        variance = np.zeros(len(mean))
        for basis, weights in prior_weights.items():
            if self.n0[basis.term] == 0:
                continue
            if isinstance(basis, KeyBasis):
                levels = self.training.memo["level", basis.name]
                variance += ((1 - weights) / np.bincount(levels, information)).take(levels)
            else:
                variance += (1 - weights).sum() / information.sum()
        return variance
