"""A draft whose family's shape follows its fits."""

from collections.abc import Callable, Iterable

import numpy as np

from .._solver.effects import Start
from .._solver.prior import Prior
from .._solver.several_terms import Problem
from .._solver.shape import CLOSE, MAX_ROUNDS, ShapeLikelihood
from .._typing import Array
from ..families._regression import RegressionFamily
from ..terms.base import Basis, Fitted, Term
from ..terms.key import KeyBasis
from ..terms.training import Training
from .draft import Draft
from .finish import finish

#: How often a finished fit may go back for another shape.
_MAX_RETURNS = 2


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
        factor = self._noise_ratio()
        super().add(terms, n0)
        if self._proposal is not None:
            self.family, self._proposal = self._proposal, None
            self.report(f"took {self.family!r}")
            # A term that plain likelihood switched off under the last shape gets another hearing.
            self.starts = {
                term: Start([factor * x for x in own.shared_n0], factor * own.n0, own.coefficients)
                for term, own in self.starts.items()
                if np.isfinite(own.shared_n0).all()
            }

    def _noise_ratio(self) -> float:
        """Return the factor on n0 at which effects keep their variance under the proposal.

        Noise above the family's is in the dispersion, which a new shape takes over.
        """
        if self._proposal is None or not isinstance(self._solver, Problem):
            return 1.0
        mean, dispersion = self._solver.newton.prior_mean, self._solver.learner.dispersion
        ratio = (self.family.information(mean) / self._proposal.information(mean)).item()
        return max(ratio / dispersion, 1.0) if dispersion > 1 else ratio

    def approach(self, n_rounds: int) -> tuple[Array, Array, dict[Basis, Array], dict[int, float]]:
        fit = super().approach(n_rounds)
        if not self.likelihood.is_known:
            self._propose()
        return fit

    def settle(self, tolerance: float) -> None:
        """Take shapes until one moves the family's log variance by less than `tolerance`."""
        for n_taken in range(0 if self.likelihood.is_known else MAX_ROUNDS):
            if self._proposal is None:
                self._refit(tolerance < CLOSE, max(n_taken, 1))
            distance = self._distance()
            if distance > tolerance / 5:
                self.add([], [])
            if distance < tolerance:
                return

    def finish(self, tolerance: float) -> Fitted:
        """Settle the shape and solve. The last of the learning may find another maximum."""
        self.settle(tolerance)
        fitted = finish(self)
        if self.likelihood.is_known or tolerance < CLOSE or not isinstance(self.solver, Problem):
            return fitted
        for _ in range(_MAX_RETURNS):
            self._propose()
            if self._distance() < 2 * tolerance:
                break
            self.settle(tolerance)
            fitted = finish(self)
        return fitted

    def _distance(self) -> float:
        assert self._proposal is not None
        return self.likelihood.distance(self._proposal, self.family)

    def _refit(self, exact: bool, n_rounds: int) -> None:
        """n0 need not settle under a shape about to change, unless the two keep swinging."""
        if isinstance(solver := self.solver, Problem):
            if exact or not solver.learner.components:
                solver.approach(5)
                solver.newton.minimize(1e-12, 1e-10 * solver.learner.pooled.information)
            else:
                solver.learner.climb(n_rounds, staleness=0.3)
        self._propose()

    def _propose(self) -> None:
        if isinstance(solver := self.solver, Problem):
            mean, weights = solver.newton.point.mean, 1 - solver.learner.credibility.clip(0, 1)
            pairs = zip(self.active, solver.slices, strict=False)
            prior_weights = {basis: weights[at] for basis, at in pairs}
        else:
            mean, _, prior_weights, _ = super().approach(0)
        mean = self.family.interior(mean[:, 0])
        variance = self._link_variance(mean, prior_weights)
        self._proposal = self.likelihood.best(
            self.family, mean, variance, isinstance(solver, Problem)
        )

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
