"""`cv_results_`, and what to say about failed fits."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from sklearn.exceptions import FitFailedWarning

from ._folds import Outcome
from ._proposals import Trial
from ._space import Space


def tabulate(
    space: Space, trials: Sequence[Trial], outcomes: Sequence[Sequence[Outcome]], error_score: float
) -> dict[str, Any]:
    """The table of GridSearchCV, plus what the linear program saw. Raises if no score is usable."""
    scores = np.array(
        [[fit.test_score if fit.error is None else error_score for fit in row] for row in outcomes]
    )
    mean_scores = scores.mean(axis=1)
    _report_failures([fit for row in outcomes for fit in row], mean_scores)

    results: dict[str, Any] = {}
    for name in ("fit_time", "score_time"):
        times = np.array([[getattr(fit, name) for fit in row] for row in outcomes])
        results |= {f"mean_{name}": times.mean(axis=1), f"std_{name}": times.std(axis=1)}
    values = np.array([space.values(trial.point) for trial in trials])
    for axis, column in zip(space.axes, values.T, strict=True):
        results[f"param_{axis}"] = np.ma.MaskedArray(column, mask=False)
    results["params"] = [space.params(trial.point) for trial in trials]
    results |= {f"split{i}_test_score": column for i, column in enumerate(scores.T)}
    results["mean_test_score"] = mean_scores
    with np.errstate(invalid="ignore"):  # infinite scores
        results["std_test_score"] = scores.std(axis=1)
    # NaN sorts last, and ties share the best of their ranks.
    ranks = np.searchsorted(np.sort(-mean_scores), -mean_scores) + 1
    results["rank_test_score"] = ranks.astype(np.int32)
    results["step"] = np.array([trial.step for trial in trials], dtype=object)
    results["mean_training_loss"] = np.array([trial.training_loss for trial in trials])
    results["mean_penalties"] = [trial.penalties for trial in trials]
    return results


def _report_failures(fits: Sequence[Outcome], mean_scores: Any) -> None:
    # Errors in fitting come first: one in scoring is often a symptom of the same bad row.
    errors = [
        fit.error for fit in sorted(fits, key=lambda fit: fit.fitted) if fit.error is not None
    ]
    count = f"{len(errors)} of the {len(fits)} fits failed"
    unscored = not np.isfinite(mean_scores).any()
    if errors and (unscored or len(errors) == len(fits)):
        # The estimator's own error names the cause best, and callers may catch its type.
        errors[0].add_note(f"{count}, leaving no candidate with a score.")
        raise errors[0]
    if unscored:
        raise ValueError(
            "No candidate has a finite score. Check that `scoring` is defined on every test fold; "
            "R², for one, needs two rows."
        )
    if errors:
        causes = Counter(f"{type(error).__name__}: {error}" for error in errors)
        details = "".join(f"\n{n} with {cause}" for cause, n in causes.most_common(5))
        warnings.warn(
            f"{count} and were given error_score; error_score='raise' shows where.{details}",
            FitFailedWarning,
            stacklevel=4,
        )
