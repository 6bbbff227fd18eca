"""A model while it is being fitted: its terms, and where the solver stands."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import cast

import numpy as np

from .._input.levels import find_parents
from .._solver.blocks import Intercept
from .._solver.closed_form import fit_levels
from .._solver.criterion import key_hyperprior
from .._solver.effects import Batch, Effects, Start
from .._solver.level_posterior import LevelPosterior
from .._solver.penalties import Conjugate, Normal
from .._solver.prior import Pooled, Prior
from .._solver.several_terms import Problem
from .._typing import Array
from ..families._regression import RegressionFamily
from ..terms import Fixed, LevelSize, RandomSlope, Term
from ..terms.base import Basis
from ..terms.key import KeyBasis
from ..terms.level_size import LevelSizeBasis
from ..terms.random_slope import RandomSlopeBasis, SharedCovariance
from ..terms.slopes import SlopesBasis
from ..terms.smooth import SmoothBasis
from ..terms.training import Training


class Draft:
    def __init__(
        self,
        family: RegressionFamily,
        training: Training,
        prior: Prior,
        report: Callable[[str], None],
    ) -> None:
        self.family, self.training, self.prior, self.report = family, training, prior, report
        self.bases: dict[Term, Basis] = {}
        #: Each term's n0, or None where it is learned.
        self.n0: dict[Term, float | None] = {}
        #: Where each term's next fit starts, and under None the intercept's.
        self.starts: dict[Term | None, Start] = {}
        self.effects: dict[Term, Effects] = {}
        #: By the key whose slopes are correlated with it.
        self.shared: dict[Term, SharedCovariance] = {}
        self._prior_mean: Array | None = None
        self._solver: Problem | LevelPosterior | None = None

    def add(self, terms: Iterable[Term], n0: Iterable[float | None]) -> None:
        """Add terms, or give known ones another form."""
        self._remember()
        for term, strength in zip(terms, n0, strict=True):
            self.bases[term] = basis = term.bind(self.training)
            self.n0[term] = (
                0.0 if isinstance(term, LevelSize | Fixed) else self.n0.get(term, strength)
            )
            self.effects.pop(term, None)
            if isinstance(basis, KeyBasis):
                self._find_parents(basis)
            elif isinstance(basis, RandomSlopeBasis):
                self._correlate(basis)

    @contextmanager
    def leaving_out(self, terms: list[Term]) -> Iterator[None]:
        given = {term: self.n0[term] for term in terms}
        self._remember()
        self.n0 |= dict.fromkeys(terms, np.inf)
        yield
        self._remember()
        self.n0 |= given

    def switch_off_ids(self) -> None:
        """Beside other terms, a key that nothing tells from noise would only slow the fit."""
        if len(active := self.active) < 2:
            return
        pooled = Pooled(self.family, self.training.dataset.totals, self.prior, one_group=False)
        ids = [
            basis.term
            for basis in active
            if isinstance(basis, KeyBasis)
            and self.n0[basis.term] is None
            and basis.term not in self.shared
            and not key_hyperprior(self.family, basis.totals, self.prior, pooled).trust
        ]
        if len(ids) < len(active):
            self.n0 |= dict.fromkeys(ids, np.inf)

    @property
    def active(self) -> list[Basis]:
        """The terms to fit, in the solver's order. One switched off must not sway the rest."""
        varied = [term for term, basis in self.bases.items() if basis.varies]
        chosen = [self.bases[term] for term in varied if self.n0[term] != np.inf]
        chosen = chosen or [self.bases[term] for term in varied[:1]]
        return sorted(
            chosen, key=lambda b: (not isinstance(b, KeyBasis), isinstance(b, SmoothBasis))
        )

    @property
    def is_one_group(self) -> bool:
        return all(isinstance(basis, KeyBasis) and basis.width == 1 for basis in self.active)

    @property
    def solver(self) -> Problem | LevelPosterior:
        if self._solver is None:
            self._solver = self._closed_form() or self._problem()
        return self._solver

    def approach(self, n_rounds: int) -> tuple[Array, Array, dict[Basis, Array], dict[int, float]]:
        """Fit roughly. Return rows' means, the prior mean, its weights and columns' importances."""
        solver, active, totals = self.solver, self.active, self.training.dataset.totals
        if isinstance(solver, LevelPosterior):
            keys = [basis for basis in active if isinstance(basis, KeyBasis)]
            levels = (
                self.training.memo["level", keys[0].name]
                if keys
                else np.zeros(len(totals), np.intp)
            )
            weights: dict[Basis, Array] = {key: solver.prior_weights(0) for key in keys}
            return solver.means[levels] - totals.origin, solver.prior_mean, weights, {}
        solver.approach(n_rounds)
        newton, weights = solver.newton, {}
        importances = dict.fromkeys(self.training.layout.numeric, 0.0)
        for basis, at in zip(active, solver.slices, strict=False):
            credibility = solver.learner.credibility[at]
            weights[basis] = 1 - credibility.clip(0, 1)
            if isinstance(basis, SlopesBasis):
                variances = np.square(newton.coefficients[at]).sum(1) * basis.variances
                found = zip(basis.columns, variances, strict=False)
            else:
                block = self.effects[basis.term].block
                shares, effects = self.training.centred(block, newton.coefficients[at])
                variance = (shares @ np.square(effects, out=effects)).sum()
                found = zip(basis.columns, np.full(len(basis.columns), variance), strict=True)
            for column, variance in found:
                importances[column] = importances.get(column, 0.0) + variance
        return newton.point.mean, newton.prior_mean, weights, importances

    def _remember(self) -> None:
        """Keep where the solver stands, for the next one."""
        solver, self._solver = self._solver, None
        if isinstance(solver, Problem):
            names = [*(basis.term for basis in self.active), None]
            self.starts |= dict(zip(names, solver.starts(), strict=True))
            self._prior_mean = solver.newton.prior_mean

    def _correlate(self, slope: RandomSlopeBasis) -> None:
        """A covariance is learned whole, or given whole by a fitted model's terms and n0."""
        term = cast(RandomSlope, slope.term)
        n0 = [self.n0.get(term.key, 0.0), self.n0[term]]
        is_given = term.form and all(0 < (own or 0) < np.inf for own in n0)
        if term.correlated and (n0 == [None, None] or is_given):
            self.bases[term] = slope = replace(slope, is_centred=True)
            slopes = [*self.shared[term.key].slopes, slope] if term.key in self.shared else [slope]
            strengths = [n0[0], *(self.n0[own.term] for own in slopes)]
            self.shared[term.key] = SharedCovariance(slopes, strengths, self.prior.ml)
        elif term.correlated:
            self.bases[term] = replace(slope, term=RandomSlope.of(term.columns))

    def _find_parents(self, key: KeyBasis) -> None:
        memo = self.training.memo
        for other in self.bases.values():
            if isinstance(other, KeyBasis) and other is not key:
                pair = key, other
                found = find_parents(
                    [memo["level", own.name] for own in pair], [own.width for own in pair]
                )
                for own, parents in zip(pair, found, strict=True):
                    own.parents.update({pair[at].name: codes for at, codes in parents.items()})

    def _closed_form(self) -> LevelPosterior | None:
        """One conjugate key, with any trend in level size. With no key the rows are one level."""
        key, others = next(iter(self.active), None), self.active[1:]
        totals, prior, covariate = self.training.dataset.totals, self.prior, None
        if key is None:
            levels = totals.group(np.zeros(len(totals), np.intp), 1)
            n0 = next(iter(self.n0.values()))
        elif isinstance(key, KeyBasis) and key.is_conjugate:
            levels, n0 = key.totals, self.n0[key.term]
            is_free = prior.mean is None or prior.free_intercept
            if is_free and [own.term for own in others] == [LevelSize(*key.term.columns)]:
                covariate = cast(LevelSizeBasis, others[0]).covariate
                prior = replace(prior, mean=None)
            elif others:
                return None
        else:
            return None
        posterior = fit_levels(self.family, levels, replace(prior, n0=(n0,)), covariate)
        return replace(posterior, keyed=key is not None)

    def _problem(self) -> Problem:
        active, totals = self.active, self.training.dataset.totals
        for basis in active:
            if basis.term not in self.effects:
                self.effects[basis.term] = basis.effects(self.training, self.n0[basis.term], active)
        pooled = Pooled(self.family, totals, self.prior, self.is_one_group)
        effects = {basis.term: self.effects[basis.term] for basis in active} | {
            None: self._intercept(pooled)
        }
        for key, shared in self.shared.items():
            effects[key] = Effects(effects[key].block, Normal, None)
            for term in key, *(slope.term for slope in shared.slopes):
                effects[term] = replace(effects[term], correlated=shared.prior)
        started = [replace(own, start=self.starts.get(term)) for term, own in effects.items()]
        return Problem(
            self.family, totals, started, self.prior, pooled, self.report, self._prior_mean
        )

    def _intercept(self, pooled: Pooled) -> Effects:
        """A given mean fixes the intercept; with no key, it is the prior of the rows' one level."""
        block = Intercept(len(self.training.dataset.totals))
        if pooled.fixed_mean is None or (self.prior.free_intercept and pooled.has_every_outcome):
            return Effects(block, Normal, 0.0)
        if self.training.layout.terms:
            return Effects(block, Normal, np.inf)
        n0 = next(iter(self.n0.values()))  # the slopes'
        if n0 is not None and self.training.coefficient_n0:
            n0 = self.training.coefficient_n0.get(None, n0)
        return Effects(block, Conjugate, n0, [Batch(np.zeros(1, dtype=np.intp))])
