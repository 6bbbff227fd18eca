"""What a file holds about an estimator, and why some estimators cannot be saved."""

from typing import Any

from sklearn.pipeline import Pipeline

from .._base.stateful import StatefulEstimator
from ..families import Family
from ._kinds import UnstorableError
from ._migrations import MIGRATIONS
from ._records import map_records
from ._schema import STATES, construct
from ._settings import apply_settings, read_output, read_requests
from ._tree import Reader, Writer

_PICKLE = "use joblib.dump, whose files hold only within one version"


def describe(estimator: Any, writer: Writer) -> dict[str, Any]:
    """Return the estimator as JSON, leaving its arrays with the writer."""
    if type(estimator) not in STATES:
        raise TypeError(f"Cannot save a {type(estimator).__name__}: {_instead(estimator)}.")
    contents = {
        "n_features": getattr(estimator, "n_features_in_", None),
        "feature_names": getattr(estimator, "feature_names_in_", None),
        "output": read_output(estimator),
        "requests": read_requests(estimator),
        "state": estimator._fitted(),
    }
    for name, value in estimator.get_params(deep=False).items():
        advice = f"Give {name} a plain value, such as a number or a list, with set_params"
        _encode(Writer(), value, f"The parameter {name}", advice)
    advice = "Convert such values to strings or numbers and fit again"
    return {
        name: _encode(writer, value, "A key, label or column name", advice)
        for name, value in {"estimator": estimator, **contents}.items()
    }


def rebuild(document: dict[str, Any], reader: Reader, version: int) -> Any:
    """Return the estimator that `describe` described: decode, migrate, and then construct."""
    contents = {name: reader.decode(node) for name, node in document.items()}
    for migration in MIGRATIONS[version - 1 :]:
        contents = map_records(migration, contents)
    contents = map_records(construct, contents)
    estimator, names = contents["estimator"], contents["feature_names"]
    if type(contents["state"]) is not STATES.get(type(estimator)):
        raise ValueError("it does not hold an estimator and that estimator's fitted state")
    estimator._model, estimator.n_features_in_ = contents["state"], int(contents["n_features"])
    if names is not None:
        estimator.feature_names_in_ = names
    apply_settings(estimator, contents["output"], contents["requests"])
    return estimator


def _encode(writer: Writer, value: Any, subject: str, advice: str) -> Any:
    try:
        return writer.encode(value)
    except UnstorableError as error:
        found = type(error.value).__name__
        if isinstance(error.value, Family):
            raise TypeError(
                f"Cannot save a model of your own family, {found}: a file holds no code. "
                f"Use a built-in family, or {_PICKLE}."
            ) from None
        raise TypeError(
            f"{subject} holds a value of type {found}, which cannot be saved. "
            f"{advice}, or {_PICKLE}."
        ) from None


def _instead(estimator: Any) -> str:
    if isinstance(estimator, Pipeline):
        return f"save each Conjugate step on its own, as in save(pipeline[-1], path), or {_PICKLE}"
    if hasattr(estimator, "refit"):
        return "save its best_estimator_"
    if isinstance(estimator, StatefulEstimator):
        return f"a file holds no code, so it would lose the subclass. Instead {_PICKLE}"
    return f"save(model, path) takes one of {', '.join(cls.__name__ for cls in STATES)}"
