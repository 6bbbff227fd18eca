"""The terms that an estimator's settings ask for, checked against the columns of X."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from .._base.parameters import is_word
from .._input.layout import SLOPES, Layout, locate
from .._input.table import Table
from .._typing import Array, TermName
from ..regularizer import ConjugateRegularizer
from ..terms import Fixed, Key, RandomSlope, Slopes, Term
from ..terms.key import OWN_VALUES
from ..terms.slopes import BOUNDED


@dataclass(frozen=True)
class Plan:
    #: Terms beyond the plain keys and slopes of the layout, or other forms of those.
    more: tuple[Term, ...] = ()
    search: bool = False
    #: The n0 of terms that the search finds; None to learn it.
    found_n0: float | None = None
    #: Key columns that nobody named, each with its order if it has one.
    unnamed: dict[int, Array | None] = field(default_factory=dict)

    @classmethod
    def resolve(
        cls, estimator: Any, table: Table, regularizer: ConjugateRegularizer | None
    ) -> tuple[Layout, Self]:
        labels, asked = table.labels, estimator.terms
        if not isinstance(asked, list | tuple) or not all(isinstance(t, Term) for t in asked):
            raise ValueError(
                f"terms must be a list of terms, such as [Curve('age')]; got {asked!r}."
            )
        terms = [by_label(term, labels) for term in (*asked, *getattr(regularizer, "terms", ()))]
        keys = [term for term in terms if isinstance(term, Key) and OWN_VALUES not in term.form]
        keys += [term.key for term in terms if isinstance(term, RandomSlope)]
        groups = [
            tuple(locate(column, labels, repr(key)) for column in key.columns) for key in keys
        ]
        exposure = getattr(estimator, "exposure", None)
        layout = Layout.resolve(
            table, estimator.categorical_features, exposure, list(dict.fromkeys(groups))
        )
        for term in terms:
            if layout.exposure is not None and labels[layout.exposure] in term.columns:
                raise ValueError(f"{term} names the exposure, which cannot have an effect too.")
        n0 = estimator.n0 if getattr(regularizer, "n0", None) is None else regularizer.n0  # type: ignore[union-attr]
        _check_fixed(terms, n0, labels)
        if not isinstance(estimator.search, bool | np.bool_) and not is_word(
            estimator.search, "auto"
        ):
            raise ValueError(f"search must be 'auto', True or False; got {estimator.search!r}.")
        search = (
            is_word(n0, "auto") if is_word(estimator.search, "auto") else bool(estimator.search)
        )
        more = {term: term for term in terms if term.form or not (term in keys or term == Slopes())}
        if search and layout.numeric:
            more[Slopes()] = Slopes.of((), [BOUNDED])
        unnamed: dict[int, Array | None] = {}
        if is_word(estimator.categorical_features, "from_dtype"):
            named = {at for group in groups for at in group}
            unnamed = {at: table.order(at) for at in layout.key_columns if at not in named}
        found_n0 = None if n0 is None or isinstance(n0, str | Mapping) else float(n0)
        return layout, cls(tuple(more.values()), search and not table.is_sparse, found_n0, unnamed)

    def terms(self, layout: Layout) -> list[Term]:
        """Return the keys, the slopes and then the rest, which is the order of the prior's n0."""
        plain = [Key(*name) if isinstance(name, tuple) else Key(name) for name in layout.terms]
        every = {
            term: term
            for term in [*plain, *[Slopes()] * (SLOPES in layout.term_names[len(plain) :])]
        }
        # A fixed key takes the place of the shrunk one.
        fixed: dict[Term, Term] = {
            Key(*term.columns): term for term in self.more if isinstance(term, Fixed)
        }
        every = {fixed.get(term, term): fixed.get(term, term) for term in every}
        for term in self.more:
            every[term] = type(term).of(every.get(term, term).columns, term.form)
        return [term for term in every.values() if term != Slopes() or layout.numeric or not plain]

    def asked_n0(self, planned: Sequence[float | None], n_terms: int) -> list[float | None]:
        """Return the n0 asked of each fitted term: the `planned` ones', then those found."""
        return [*planned, *[self.found_n0] * (n_terms - len(planned))]

    def names(self, layout: Layout) -> list[TermName]:
        return [term.name for term in self.terms(layout)]


def _check_fixed(terms: list[Term], n0: Any, labels: Sequence[str | int]) -> None:
    given = {term_name(name, labels): n0[name] for name in n0} if isinstance(n0, Mapping) else {}
    for term in terms:
        if isinstance(term, Fixed) and given.get(term.name, 0) != 0:
            raise ValueError(f"{term} is not shrunk, but n0 gives it {given[term.name]!r}.")


def by_label(term: Term, labels: Sequence[str | int]) -> Term:
    """Return the term with its columns named as X names them."""
    return type(term).of([labels[locate(c, labels, repr(term))] for c in term.columns], term.form)


def term_name(name: Any, labels: Sequence[str | int]) -> TermName:
    """Return the name that a model of these columns knows a term by."""
    return by_label(name, labels).name if isinstance(name, Term) else name


class ByTerm(dict[TermName, float]):
    """A dict by terms' names, in which a `Key` finds its name too."""

    def __missing__(self, term: Any) -> float:
        if isinstance(term, Term) and term.name is not term:
            return self[term.name]
        raise KeyError(term)
