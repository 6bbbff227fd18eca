"""What every kind of term offers once it has seen the training data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, ClassVar, NamedTuple, Self, cast

import numpy as np

from .._input.features import Features
from .._input.keys import Vocabulary
from .._solver.blocks import Block, Design, Intercept
from .._solver.effects import Effects
from .._solver.posterior import Posterior
from .._solver.units import Units
from .._typing import Array, TermName
from .population import Population
from .times import as_times, time_kind
from .training import Training


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Term(ABC):
    """One part of a model. Terms are immutable, and equal if their kinds and columns are.

    Attributes
    ----------
    columns : tuple of str or int
        Names or positions in X.
    form : tuple
        What the search chose within the kind, so that a refit builds the same term.
    """

    columns: tuple[Any, ...]
    form: tuple[Any, ...]

    def __init__(self, *columns: str | int) -> None:
        valid = all(isinstance(c, str | Integral) and not isinstance(c, bool) for c in columns)
        if not valid or len(set(columns)) < len(columns):
            raise ValueError(
                f"{type(self).__name__} takes the names or positions of different columns of X, "
                f"each as an argument of its own; got {columns!r}."
            )
        plain = tuple(str(c) if isinstance(c, str) else int(c) for c in columns)
        vars(self).update(columns=plain, form=())

    @classmethod
    def of(cls, columns: Sequence[Any], form: Sequence[Any] = ()) -> Self:
        """Return the term on these columns, in this form."""
        term = cls(*columns)
        vars(term)["form"] = tuple(form)
        return term

    @property
    def name(self) -> TermName:
        """What ``n0_`` and ``summary`` call the term."""
        return self

    @abstractmethod
    def bind(self, training: Training) -> "Basis":
        """Learn from the training rows how to turn the columns into a block."""

    def __eq__(self, other: Any) -> bool:
        return type(other) is type(self) and set(other.columns) == set(self.columns)

    def __hash__(self) -> int:
        return hash((type(self).__name__, frozenset(self.columns)))

    def __repr__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(repr, self.columns))})"


@dataclass(frozen=True)
class Fitted:
    """A solved model. Its posterior has a block for each active term, and then the intercept."""

    vocabularies: dict[int, Vocabulary]
    terms: list["Basis"]
    #: One a term.
    n0: list[float]
    #: The positions of the terms that had something to fit.
    active: list[int]
    posterior: Posterior
    #: As in `ConjugateRegularizer`.
    coefficient_n0: dict[Any, Any] | None = None
    #: The terms and the posterior count in these; `n0` and `coefficient_n0` are in the user's.
    units: Units = field(default_factory=Units)
    #: The key columns that terms read as numbers, each with its order if it has one.
    spelled: dict[int, Array | None] = field(default_factory=dict)
    #: Kept unless the model has keys alone, and so still has its totals.
    population: Population | None = None
    #: The numeric columns that held dates ("M") or durations ("m").
    times: dict[int, str] = field(default_factory=dict)
    #: The part of the training rows' log-likelihood that no coefficient moves.
    log_base: float = np.nan
    #: Each coefficient's column's covariance with its own term's effect over the training rows,
    #: by the term's position.
    effect_covariances: dict[int, Array] | None = None

    @cached_property
    def surveys(self) -> dict[tuple[int, ...], Population]:
        """Without a `population`, those that reports have worked out, by their columns."""
        return {}

    def block(self, term: "Basis") -> int | None:
        """Return a term's position among the posterior's blocks."""
        return next((block for block, at in enumerate(self.active) if self.terms[at] is term), None)

    def n0_of(self, term: "Basis") -> float:
        return self.n0[self.terms.index(term)]

    def shown(self, at: int, numbers: Array) -> Array:
        """Return a column's numbers as the dates or durations that they stand for, if they do."""
        is_text = at in self.spelled and self.spelled[at] is None
        kind = time_kind(self.vocabularies[at].values[:200]) if is_text else self.times.get(at)
        return as_times(numbers, kind)

    def design(self, features: Features, with_unknown: bool = True) -> Design:
        terms = [self.terms[at] for at in self.active]
        blocks = [*(term.block(features) for term in terms), Intercept(features.n_rows)]
        found = [term.unknown(features, self) for term in terms] if with_unknown else []
        variances = [variance for variance in found if variance is not None]
        return Design(blocks, np.sum(variances, axis=0) if variances else None)


class Report(NamedTuple):
    """A table's first columns, and the SciPy distribution of each row's estimate."""

    columns: dict[str, Array]
    law: Any
    arguments: tuple[Array, ...]


class Settled(NamedTuple):
    """What a model keeps of a term once it is fitted."""

    basis: "Basis"
    #: See `Basis.covariances`. None if the term can work them out without the rows.
    covariances: Array | None = None
    #: Its entries in `Fitted.coefficient_n0`.
    coefficient_n0: Mapping[Any, Any] = {}


@dataclass(frozen=True, eq=False)
class Basis(ABC):
    """Turns columns into a block of the model matrix, and that block's posterior into a table."""

    term: Term
    #: Positions in X.
    columns: Sequence[int]
    #: Whether its columns add up to the intercept's, which costs it a degree of freedom.
    spans_intercept: ClassVar[bool] = False

    @property
    def name(self) -> TermName:
        return self.term.name

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of coefficients."""

    @property
    def varies(self) -> bool:
        """Whether the training rows give it anything to fit."""
        return self.width > 0

    @property
    def numbers_read(self) -> Sequence[int]:
        """The columns that it reads as numbers, even if they are held as keys."""
        return ()

    @property
    def n_variances(self) -> int:
        """The number of values that learning its prior fits."""
        return 1

    def n_unshrunk(self, fitted: Fitted) -> int:
        """Return the number of parameters that it adds to a channel when its n0 is 0."""
        return self.width * self.varies

    @abstractmethod
    def block(self, features: Features) -> Block:
        """Return the term's part of the model matrix for these rows."""

    def breaks(self) -> dict[int, Array | None]:
        """Return, by column, the numbers between which the effect is straight; None for a key.

        Beyond them it must be level. A term of which that is not true returns nothing.
        """
        return {}

    def training_block(self, training: Training) -> Block:
        """Return `block` for the training rows."""
        return self.block(training.features)

    @abstractmethod
    def effects(self, training: Training, n0: float | None, others: Sequence["Basis"]) -> Effects:
        """Return the training block with its prior. An n0 of None is to be learned."""

    def unknown(self, features: Features, fitted: Fitted) -> Array | None:
        """Return each row's variance in η where it lies outside what training saw, if any does."""
        return None

    def settle(self, training: Training, prior: Effects, effects: Array, n0: Array) -> Settled:
        """Return what to keep, given its fitted coefficients and the n0 of each."""
        return Settled(self, training.covariances(prior.block, effects))

    def covariances(self, fitted: Fitted, effects: Array) -> Array:
        """Return each of its block's columns' covariance with its effect over the training rows."""
        return cast(dict[int, Array], fitted.effect_covariances)[fitted.terms.index(self)]

    def described(self, fitted: Fitted) -> tuple["Basis", Array]:
        """Return the term that holds the coefficients of its row in `term_summary`, and which."""
        return self, np.arange(self.width)

    def explained(self, fitted: Fitted) -> Array:
        """Return the variance of η over the training rows that each of `columns` accounts for."""
        if (block := fitted.block(self)) is None:
            return np.zeros(len(self.columns))
        effects = fitted.posterior.effects(block)
        variance = abs(np.vdot(self.covariances(fitted, effects), effects))
        return np.full(len(self.columns), variance / len(self.columns))

    def report(self, fitted: Fitted, labels: Array) -> Report:
        """Return the rows of `summary`, on the link scale. A key's are standardised instead."""
        raise NotImplementedError
