"""Target encoding with a learned prior."""

from collections import Counter
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import MetadataRequest, get_routing_for_object

from .._base.parameters import is_word, redirecting, resolve_prior
from .._base.stateful import StatefulEstimator
from .._input.columns import object_array
from .._input.keys import sort_order
from .._input.layout import Layout
from .._input.row_sums import RowSums
from .._input.stream import Stream
from .._input.table import Table
from .._input.targets import Observations, read_weights
from .._input.totals import MAX_OUTPUT, check_cells
from .._typing import Array, TermName
from ..families._power import PowerFamily
from ..regularizer import ConjugateRegularizer
from .encodings import Encodings, FittedTerm, Key, read_terms, with_parents, with_row_parameter
from .folds import check_cv, splits
from .targets import choose_family, observe, refuse_stream

#: Weaker than the regression estimators', so that a key that settles y is hardly shrunk at all.
_REPULSION = 0.1


class ConjugateEncoder(TransformerMixin, StatefulEstimator[Encodings]):
    """Replace each key by the posterior mean of its target, with the shrinkage learned.

    A level is encoded as ``(n0 × prior mean + Σy) / (n0 + size)``, with one ``n0`` for each
    column. An unseen key gets the prior mean, and missing is a key of its own. As with
    scikit-learn's ``TargetEncoder``, ``fit_transform`` cross-fits, so it differs from
    ``fit`` followed by ``transform``: use it for the training rows.

    Parameters
    ----------
    family : str or Family, default="auto"
        What y holds: ``"bernoulli"``, ``"multinomial"``, ``"poisson"``, ``"gaussian"``,
        ``"gamma"``, ``"tweedie"`` or ``"negative_binomial"``. An object such as
        ``families.Tweedie(1.5)`` gives a shape, which is otherwise learned. ``"auto"`` takes
        labels, tables of counts and up to 20 distinct whole numbers as classes, fractions as
        Gaussian, and any y with an ``exposure`` as Poisson. It refuses to guess for more whole
        numbers.
    n0 : float, dict, "auto" or "ml", default="auto"
        Prior strength, in observations: a number from 0 to ``inf`` for every term, or a dict by
        term, whose missing terms are learned. ``"ml"`` is plain marginal likelihood.
    prior_mean : float, array-like of shape (n_classes,) or "auto", default="auto"
        What single columns shrink toward. ``"auto"`` learns it for each.
    categorical_features : "all", "from_dtype" or list, default="all"
        Which columns are keys: all but the exposure; those of strings, categories and other
        objects; or a list of names or positions. A tuple in the list is a joint key, which
        shrinks toward the encoding of the same tuple without its last column. Other columns
        must be numeric, and follow the encodings unchanged.
    exposure : str or int, default=None
        For the Poisson, Tweedie and negative binomial: the column of X over which each row's y
        arose. Encodings are then rates.
    weights : {"auto", "frequency", "relative"}, default="auto"
        How ``sample_weight`` is read. A frequency of 3 is three rows. Of relative weights only the
        ratios matter. ``"auto"`` takes whole numbers as frequencies if y takes few values.
    extra_columns : sequence of {"std", "count"}, default=()
        More columns for each term: the posterior standard deviation of its encoding, and the
        rows, trials or exposure behind it.
    cv : int, splitter or list of (train, test) rows, default=5
        The folds of ``fit_transform``. A number gives shuffled folds, stratified for labels, or
        of whole groups if ``groups`` is passed.
    random_state : int, RandomState or None, default=None
        Seeds the shuffle when ``cv`` is a number.

    Attributes
    ----------
    family_ : str
        The family's name.
    classes_ : ndarray of shape (n_classes,) or None
        The sorted classes. With two, the encoding is the probability of ``classes_[1]``.
    n0_ : float or dict
        Prior strength: a float with one term, otherwise a dict by term, parents included.
    prior_mean_ : float, ndarray of shape (n_classes,) or dict
        The encoding of an unseen key: a dict by column if there are several.
    categories_ : list of ndarray
        The sorted keys of each encoded term; tuples for a joint key.
    encodings_ : list of ndarray
        Their encodings, with a column for each class if the family is multinomial.
    weights_ : str
        How ``sample_weight`` was read.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if all were strings.

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateEncoder
    >>> encoder = ConjugateEncoder(n0=2, prior_mean=0.5)
    >>> encoder.fit([["a"], ["a"], ["b"], ["b"]], [1, 1, 0, 0]).transform([["a"], ["b"], ["new"]])
    array([[0.75],
           [0.25],
           [0.5 ]])
    """

    def __init__(
        self,
        family: Any = "auto",
        *,
        n0: Any = "auto",
        prior_mean: Any = "auto",
        categorical_features: Any = "all",
        exposure: str | int | None = None,
        weights: str = "auto",
        extra_columns: Any = (),
        cv: Any = 5,
        random_state: Any = None,
    ) -> None:
        self.family = family
        self.n0 = n0
        self.prior_mean = prior_mean
        self.categorical_features = categorical_features
        self.exposure = exposure
        self.weights = weights
        self.extra_columns = extra_columns
        self.cv = cv
        self.random_state = random_state

    @redirecting
    def fit(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        regularizer: ConjugateRegularizer | None = None,
    ) -> Self:
        """Learn the encodings from all the rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Keys, any exposure, and numeric columns to pass through.
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            Targets, or a table of class counts as a data frame or a float array.
        sample_weight : array-like of shape (n_samples,), default=None
            Read as ``weights`` says.
        groups : array-like of shape (n_samples,), default=None
            Unused, as there are no folds. Metadata routing sends ``fit`` and ``fit_transform``
            the same arguments.
        regularizer : ConjugateRegularizer, default=None
            Sets n0, the prior mean or both, in place of the constructor.

        Returns
        -------
        self
            The fitted encoder.
        """
        model = self._read(Table(X), y, sample_weight, regularizer)[0]
        return self._adopt(X, model.solved())

    @redirecting
    def fit_transform(
        self,
        X: Any,
        y: Any = None,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        regularizer: ConjugateRegularizer | None = None,
    ) -> Array:
        """Fit, and encode each row from the rows outside its fold.

        All folds share the prior that is learned from all the rows. A row that ``cv`` holds out
        more than once is encoded the first time; one it never holds out counts as unseen.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            As in ``fit``.
        y : array-like of shape (n_samples,) or (n_samples, n_classes)
            As in ``fit``.
        sample_weight : array-like of shape (n_samples,), default=None
            As in ``fit``. A weighted row stays whole, in one fold.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group never encode each other. A splitter is passed them as they are.
        regularizer : ConjugateRegularizer, default=None
            As in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Columns as :meth:`get_feature_names_out` names them.
        """
        table = Table(X)
        model, observed, row_levels = self._read(table, y, sample_weight, regularizer)
        _check_input(table, model)
        folds = splits(self.cv, self.random_state, X, y, groups, observed)
        encoded = model.cross_fit(table, observed, row_levels, folds)
        self._adopt(X, model)
        return encoded

    partial_fit = redirecting(StatefulEstimator.partial_fit)

    def transform(self, X: Any) -> Array:
        """Encode new rows.

        Parameters
        ----------
        X : array-like or data frame of shape (n_samples, n_features)
            Rows whose targets the encoder has not seen.

        Returns
        -------
        ndarray of shape (n_samples, n_features_out)
            Columns as :meth:`get_feature_names_out` names them.
        """
        table = self._table(X)
        _check_input(table, self._model)
        return self._model.encode(table)

    def get_feature_names_out(self, input_features: ArrayLike | None = None) -> Array:
        """Return the output columns' names.

        A term keeps its column's name, or joins its columns' with ``_``. Classes and extra
        columns add suffixes, as in ``city_red``, ``city_red_std`` and ``city_count``.

        Parameters
        ----------
        input_features : array-like of str, default=None
            The input columns' names. They must equal ``feature_names_in_``, if there is one.

        Returns
        -------
        ndarray of str
            Each term's columns, then the columns that pass through.
        """
        model = self._fitted()
        inputs = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        stems = ["_".join(str(inputs[at]) for at in key) for key in model.layout.terms.values()]
        names = [stem + suffix for stem in stems for suffix in model.suffixes()]
        names += [inputs[at] for at in model.passed_through]
        repeated = [name for name, count in Counter(names).items() if count > 1]
        if repeated:
            raise ValueError(f"Two output columns would be named {repeated[0]!r}: rename a column.")
        return object_array(names)

    def get_metadata_routing(self) -> MetadataRequest:
        """Request ``groups`` if the splitter does, unless ``set_fit_request`` says otherwise.

        Returns
        -------
        MetadataRequest
            What the encoder's methods take under metadata routing.
        """
        request = super().get_metadata_routing()
        # A number of folds works with groups or without, so that choice stays with the user.
        if request.fit.requests.get("groups") is None and not isinstance(self.cv, Integral):
            wanted = get_routing_for_object(self.cv).split.requests.get("groups", False)
            request.fit.add_request(param="groups", alias=wanted)
        return request

    @property
    def family_(self) -> str:
        """The family's name."""
        return self._fitted().family.name

    @property
    def classes_(self) -> Array | None:
        """The sorted labels, or the sorted names of a count frame's columns."""
        return self._fitted().classes

    @property
    def n0_(self) -> float | dict[TermName, float]:
        """The prior's strength: a float with one term, otherwise a dict by term."""
        return self._by_term({key: term.n0 for key, term in self._fitted().terms.items()})

    @property
    def prior_mean_(self) -> Any:
        """The encoding of an unseen key: a dict by column if there are several."""
        model = self._fitted()
        unseen = {key: model.means(key, np.array([-1]))[0] for key in model.terms if len(key) == 1}
        return self._by_term({key: m if m.ndim else float(m) for key, m in unseen.items()})

    @property
    def categories_(self) -> list[Array]:
        """The sorted keys of each encoded term."""
        model = self._fitted()
        return [_sorted_levels(model.terms[key])[1] for key in model.layout.terms.values()]

    @property
    def encodings_(self) -> list[Array]:
        """The encodings of `categories_`."""
        model = self._fitted()
        keys = model.layout.terms.values()
        return [model.means(key, _sorted_levels(model.terms[key])[0]) for key in keys]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.input_tags.categorical = True
        tags.input_tags.allow_nan = True
        return tags

    def _by_term(self, values: dict[Key, Any]) -> Any:
        names = with_parents(self._model.layout)
        named = {names[key]: value for key, value in values.items()}
        return named if len(named) > 1 else next(iter(named.values()))

    def _read_batch(
        self, X: Any, y: Any, weight: Any, regularizer: Any, classes: Any, known: Encodings | None
    ) -> tuple[Any, Encodings]:
        table = self._training_table(X, known)
        if not is_word(self.family, "auto"):
            refuse_stream(self.family)
        return X, self._read(table, y, weight, regularizer, classes, known)[0]

    def _read(
        self,
        table: Table,
        y: Any,
        sample_weight: Any,
        regularizer: ConjugateRegularizer | None,
        classes: Array | None = None,
        known: Encodings | None = None,
    ) -> tuple[Encodings, Observations, dict[Key, Array]]:
        """Return the state of these rows alone, their targets, and their levels."""
        self._require_y(y)
        _refuse_sparse(table, y)
        check_cv(self.cv, self.random_state)
        layout = Layout.resolve(table, self.categorical_features, self.exposure)
        if not layout.terms:
            raise ValueError(
                f"categorical_features={self.categorical_features!r} finds no key column in X."
            )
        for at in layout.numeric:
            table.floats(at)
        asked = known.family if known and is_word(self.family, "auto") else self.family
        family = choose_family(asked, y, layout.exposure is not None, classes)
        weight = read_weights(sample_weight, table.n_rows)
        observed = observe(family, y, weight, table, layout, classes)
        earlier = known.weighting if known else None
        observed, weighting = observed.weighted(self.weights, family.measured, earlier)
        if known is None and observed.size is not None and not weight @ observed.size:
            raise ValueError("Nothing to fit: every row has zero weight, trials or exposure.")
        names = list(with_parents(layout).values())
        prior = resolve_prior(self, regularizer, family, names, observed.channels)
        extra_columns = _check_extra_columns(self.extra_columns)
        datasets, row_levels = read_terms(table, layout, observed)
        prior = replace(prior, repulsion=_REPULSION)
        if family.needs_rows:
            finest = max(datasets.values(), key=lambda dataset: len(dataset.totals))
            sums = RowSums.read(family, observed)
            finest = replace(finest, sums=sums, observed=observed)
            family = with_row_parameter(family, finest, weighting, prior)
        sums = RowSums.read(family, observed) if isinstance(family, PowerFamily) else RowSums()
        streams = {key: Stream((replace(own, sums=sums),)) for key, own in datasets.items()}
        model = Encodings(
            family, layout, prior, regularizer, observed.classes, weighting, streams, extra_columns
        )
        return model, observed, row_levels


def _check_extra_columns(names: Any) -> tuple[str, ...]:
    valid = isinstance(names, list | tuple) and all(is_word(n, "std", "count") for n in names)
    if not valid or len(set(names)) < len(names):
        raise ValueError(f"extra_columns must be a list of 'std', 'count' or both; got {names!r}.")
    return tuple(names)


def _refuse_sparse(table: Table, y: Any = None) -> None:
    if table.is_sparse or sparse.issparse(y):
        raise TypeError("Sparse data was passed, but the encoder needs dense: use toarray().")


def _check_input(table: Table, model: Encodings) -> None:
    """Refuse rows that cannot be encoded, before the output is allocated."""
    _refuse_sparse(table)
    if model.classes is not None:
        check_cells(table.n_rows, "rows", len(model.classes), MAX_OUTPUT)


def _sorted_levels(term: FittedTerm) -> tuple[Array, Array]:
    """Return the levels that have data, in the order of their keys, and those keys."""
    levels, columns = np.flatnonzero(term.totals.size), term.keys()
    for column in reversed(columns):
        levels = levels[sort_order(column[levels])]
    if len(columns) == 1:
        return levels, columns[0][levels]
    return levels, object_array(list(zip(*(c[levels].tolist() for c in columns), strict=True)))
