"""What every kind of term offers once it has seen the training data."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .._input.features import Features
from .._input.keys import Vocabulary
from .._input.totals import Totals
from .._solver.blocks import Block, Design, Intercept
from .._solver.effects import Effects
from .._solver.posterior import Posterior
from .._solver.units import Units
from .._typing import Array, Term


@dataclass(frozen=True)
class Training:
    """What a term may consult to set up its prior."""

    features: Features
    totals: Totals
    #: The names or positions of X's columns.
    labels: Sequence[str | int]
    terms: Sequence["Basis"]
    #: The effects of the model's keys, which are set up first.
    keys: Sequence[Effects]
    ml: bool
    column_n0: Mapping[Any, float] | None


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
    column_n0: dict[Any, float] | None = None
    #: The terms and the posterior count in these; `n0` and `column_n0` are in the user's.
    units: Units = field(default_factory=Units)

    def block(self, term: "Basis") -> int | None:
        """Return a term's position among the posterior's blocks."""
        at = [own.name for own in self.terms].index(term.name)
        return self.active.index(at) if at in self.active else None

    def design(self, features: Features) -> Design:
        blocks = [self.terms[at].block(features) for at in self.active]
        return Design([*blocks, Intercept(features.n_rows)])


class Report(NamedTuple):
    """A table's first columns, and the SciPy distribution of each row's estimate."""

    columns: dict[str, Array]
    law: Any
    arguments: tuple[Array, ...]


@dataclass(frozen=True)
class Basis(ABC):
    """Turns columns into a block of the model matrix, and that block's posterior into a table."""

    name: Term
    #: Positions in X.
    columns: Sequence[int]

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of coefficients."""

    @abstractmethod
    def block(self, features: Features) -> Block:
        """Return the term's part of the model matrix for these rows."""

    @abstractmethod
    def effects(self, training: Training, n0: float | None) -> Effects:
        """Return the training block with its prior. An n0 of None is to be learned."""

    @abstractmethod
    def explained(self, fitted: Fitted) -> Array:
        """Return the variance of η over the training rows that each of `columns` accounts for."""

    @abstractmethod
    def report(self, fitted: Fitted, labels: Array) -> Report:
        """Return the rows of `summary`."""
