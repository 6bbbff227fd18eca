"""The names that a file uses, and the classes and attributes that they stand for.

Users hold files with these names. To rename a class or an attribute, change only the right. To
change a record, raise `VERSION`, add a migration, and add files of the new version to tests/saved
beside the old ones.
"""

from collections.abc import Callable
from operator import attrgetter
from typing import Any

from sklearn import model_selection as splitters

from .. import families, terms
from .._encoder.encodings import Encodings
from .._encoder.estimator import ConjugateEncoder
from .._input.dataset import Dataset
from .._input.keys import Vocabulary
from .._input.layout import Layout
from .._input.levels import Levels
from .._input.row_sums import RowSums
from .._input.scaling import Scaling
from .._input.stream import Stream
from .._input.totals import Totals
from .._input.weights import Weighting
from .._models.amounts import ConjugateGamma, ConjugateNegativeBinomial, ConjugateTweedie
from .._models.classifiers import ConjugateBernoulli, ConjugateMultinomial
from .._models.model import Model
from .._models.plan import Plan
from .._models.regressors import ConjugateGaussian, ConjugatePoisson
from .._naive_bayes.density import ConjugateDensity
from .._naive_bayes.estimator import ConjugateNB
from .._naive_bayes.groups import ColumnGroup
from .._naive_bayes.likelihood import ColumnPrior
from .._naive_bayes.row_sample import RowSample
from .._naive_bayes.state import ColumnModel, ColumnSettings
from .._naive_bayes.totals import ColumnTotals
from .._naive_bayes.values import Values
from .._solver.covariance import Covariance
from .._solver.level_posterior import LevelPosterior
from .._solver.normal_posterior import NormalPosterior
from .._solver.prior import Prior
from .._solver.units import Units
from ..regularizer import ConjugateRegularizer
from ..terms.base import Fitted
from ..terms.curve import CurveBasis
from ..terms.fixed import FixedSlope
from ..terms.interaction import SurfaceBasis
from ..terms.key import KeyBasis
from ..terms.level_size import LevelSizeBasis
from ..terms.population import Background, Cells, Population, Strata
from ..terms.random_slope import RandomSlopeBasis
from ..terms.slopes import SlopesBasis
from ._records import Saved

FORMAT = "sklearn_bayesreg"
VERSION = 2


class Record:
    """A class that is rebuilt by passing its saved attributes to its constructor.

    `fields` lists the names in the file, with `name=attribute` where the two differ. `getters`
    supply the arguments that are not simply the attribute.
    """

    def __init__(self, cls: type, fields: str = "", **getters: Callable[[Any], Any]) -> None:
        self.cls, self.getters = cls, getters
        pairs = (field.split("=") for field in fields.split())
        self.attributes = {pair[0]: pair[-1] for pair in pairs}

    def fields(self, value: Any) -> dict[str, Any]:
        return {
            field: self.getters[name](value) if name in self.getters else getattr(value, name)
            for field, name in self.attributes.items()
        }

    def build(self, fields: dict[str, Any]) -> Any:
        if fields.keys() != self.attributes.keys():
            raise ValueError(f"a record has the fields {[*fields]}, not {[*self.attributes]}")
        make: Any = self.cls.of if issubclass(self.cls, terms.Term) else self.cls
        return make(**{self.attributes[field]: value for field, value in fields.items()})


def _pooled(stream: Stream) -> tuple[Dataset]:
    """Waiting batches repeat their keys, and may hold them in a frame library's own series."""
    return (stream.dataset,)


def _folds(repeated: Any) -> int:
    return repeated.get_n_splits() // repeated.n_repeats


_MODEL = "n0 prior_mean categorical_features terms search dispersion weights verbose"
_TERM = "columns form"
_POSTERIOR = "family prior_mean dispersion"
_FOLDS = "n_splits shuffle random_state"
_REPEATS = "n_splits n_repeats random_state"
_SHUFFLES = "n_splits test_size train_size random_state"

RECORDS = {
    # Estimators, with their parameters
    "bernoulli_estimator": Record(ConjugateBernoulli, _MODEL),
    "multinomial_estimator": Record(ConjugateMultinomial, _MODEL),
    "poisson_estimator": Record(ConjugatePoisson, f"{_MODEL} exposure"),
    "gaussian_estimator": Record(ConjugateGaussian, _MODEL),
    "gamma_estimator": Record(ConjugateGamma, f"{_MODEL} shape"),
    "tweedie_estimator": Record(ConjugateTweedie, f"{_MODEL} exposure power"),
    "negative_binomial_estimator": Record(ConjugateNegativeBinomial, f"{_MODEL} exposure theta"),
    "density_estimator": Record(ConjugateDensity, "family n0 prior_mean binarize weights"),
    "naive_bayes_estimator": Record(ConjugateNB, "family n0 prior_mean calibrate binarize weights"),
    "encoder_estimator": Record(
        ConjugateEncoder,
        "family n0 prior_mean categorical_features exposure weights extra_columns cv random_state",
    ),
    # Families and priors
    "bernoulli": Record(families.Bernoulli),
    "multinomial": Record(families.Multinomial),
    "poisson": Record(families.Poisson),
    "gaussian": Record(families.Gaussian),
    "gamma": Record(families.Gamma, "shape"),
    "tweedie": Record(families.Tweedie, "power dispersion"),
    "negative_binomial": Record(families.NegativeBinomial, "theta"),
    "gaussian_mean_variance": Record(families.GaussianMeanVariance),
    "regularizer": Record(
        ConjugateRegularizer,
        "n0 mean variance free_intercept coefficient_n0 terms shape=family_shape balanced",
    ),
    "prior": Record(Prior, "n0 mean dispersion ml repulsion free_intercept free_scale balanced"),
    # Keys and their statistics
    "layout": Record(Layout, "terms numeric exposure"),
    "vocabulary": Record(Vocabulary, "keys=values"),
    "levels": Record(Levels, "widths stages"),
    "totals": Record(Totals, "rows size total scatter origin single_trials squares size_squares"),
    "weighting": Record(Weighting, "setting plain countable total count quantum rounded"),
    "units": Record(Units, "importance precision"),
    "groups": Record(Dataset, "vocabularies codes totals numeric sums"),
    "row_sums": Record(RowSums, "log_base moment log_weights"),
    "stream": Record(Stream, "parts", parts=_pooled),
    # The state of the regression estimators
    "model": Record(
        Model,
        "family layout prior regularizer classes weighting plan stream solution=solved verbose",
    ),
    "solution": Record(
        Fitted,
        "vocabularies terms n0 active posterior coefficient_n0 units spelled population times "
        "log_base effect_covariances",
    ),
    "population": Record(Population, "cells row size backgrounds expected unevenness"),
    "background": Record(Background, "constant cells row strata"),
    "strata": Record(Strata, "values cells kept share"),
    "cells": Record(Cells, "weight eta response"),
    "plan": Record(Plan, "more search found_n0 unnamed"),
    "key": Record(terms.Key, _TERM),
    "slopes": Record(terms.Slopes, _TERM),
    "curve": Record(terms.Curve, _TERM),
    "interaction": Record(terms.Interaction, _TERM),
    "level_size": Record(terms.LevelSize, _TERM),
    "fixed": Record(terms.Fixed, _TERM),
    "random_slope": Record(terms.RandomSlope, _TERM),
    "key_basis": Record(KeyBasis, "term columns levels totals values parents"),
    "slopes_basis": Record(SlopesBasis, "term columns scaling variances gaps learned"),
    "curve_basis": Record(CurveBasis, "term columns variance knots shapes n_coarse units"),
    "surface_basis": Record(SurfaceBasis, "term columns variance parts knots cells units"),
    "level_size_basis": Record(LevelSizeBasis, "term columns key"),
    "fixed_slope": Record(FixedSlope, "term columns"),
    "random_slope_basis": Record(
        RandomSlopeBasis, "term columns key numbers mean scale bounds is_centred errors"
    ),
    "scaling": Record(Scaling, "centre inverse_range low least greatest"),
    "one_key_posterior": Record(
        LevelPosterior,
        f"{_POSTERIOR} n0 means size level_priors importance log_n0_variance "
        "mean_variance dispersion_variance "
        "unseen_strength keyed",
    ),
    "normal_posterior": Record(
        NormalPosterior,
        f"{_POSTERIOR} slices coefficients credibility covariances=uncertainty unseen_variance "
        "penalties free_intercept precisions correlated evidence learned_with",
        evidence=attrgetter("log_evidence"),
        uncertainty=attrgetter("covariances"),
    ),
    "covariance": Record(Covariance, "loadings ties own variances"),
    # The state of a density or of naive Bayes
    "column_model": Record(
        ColumnModel, "settings classes class_size totals sample n_rows weighting squares"
    ),
    "column_settings": Record(ColumnSettings, "groups priors binarize calibrate regularizer"),
    "column_group": Record(ColumnGroup, "term family positions categorical"),
    "column_prior": Record(ColumnPrior, "n0 mean variance ml"),
    "column_totals": Record(ColumnTotals, "size total scatter vocabulary"),
    "row_sample": Record(RowSample, "values codes weight single priority by_content"),
    "column_values": Record(Values, "data absent"),
    # The state of an encoder, and its splitters
    "encodings": Record(
        Encodings, "family layout prior streams regularizer classes weighting extra_columns"
    ),
    "k_fold": Record(splitters.KFold, _FOLDS),
    "group_k_fold": Record(splitters.GroupKFold, _FOLDS),
    "stratified_k_fold": Record(splitters.StratifiedKFold, _FOLDS),
    "stratified_group_k_fold": Record(splitters.StratifiedGroupKFold, _FOLDS),
    "repeated_k_fold": Record(splitters.RepeatedKFold, _REPEATS, n_splits=_folds),
    "repeated_stratified_k_fold": Record(
        splitters.RepeatedStratifiedKFold, _REPEATS, n_splits=_folds
    ),
    "shuffle_split": Record(splitters.ShuffleSplit, _SHUFFLES),
    "group_shuffle_split": Record(splitters.GroupShuffleSplit, _SHUFFLES),
    "stratified_shuffle_split": Record(splitters.StratifiedShuffleSplit, _SHUFFLES),
    "time_series_split": Record(splitters.TimeSeriesSplit, "n_splits max_train_size test_size gap"),
    "predefined_split": Record(splitters.PredefinedSplit, "test_fold"),
    "leave_one_out": Record(splitters.LeaveOneOut),
    "leave_p_out": Record(splitters.LeavePOut, "p"),
    "leave_one_group_out": Record(splitters.LeaveOneGroupOut),
    "leave_p_groups_out": Record(splitters.LeavePGroupsOut, "n_groups"),
}

RECORD_NAMES = {record.cls: name for name, record in RECORDS.items()}

#: The estimators that can be saved, and the class of each one's fitted state.
STATES: dict[type, type] = {
    ConjugateBernoulli: Model,
    ConjugateMultinomial: Model,
    ConjugatePoisson: Model,
    ConjugateGaussian: Model,
    ConjugateGamma: Model,
    ConjugateTweedie: Model,
    ConjugateNegativeBinomial: Model,
    ConjugateDensity: ColumnModel,
    ConjugateNB: ColumnModel,
    ConjugateEncoder: Encodings,
}


def construct(saved: Saved) -> Any:
    """Return the object that a record of the current version stands for."""
    if saved.name not in RECORDS:
        raise ValueError(f"{saved.name[:50]!r} is not a record or a kind of value")
    return RECORDS[saved.name].build(saved.fields)
