"""Regularized training loss against expected and real test loss."""

from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._typing import Array, TermName
from ..regularizer import shrinkage
from ._canvas import as_text, get_axes, set_labels
from ._docs import with_shared_entries
from ._level_losses import Sample, find_level, level_key
from ._subject import Subject


@with_shared_entries
class TheoremDisplay:
    """The picture of the theorem: four losses, as one level's value ``θ`` moves.

    Training loss is lowest at the raw value. Regularized and scaled by ``n / (n + n0)``, it lies
    on the expected test loss for every ``θ``, so both are lowest at the estimate. Real test loss
    is one noisy draw of the expected one. Each curve is drawn less its own minimum.

    With one key this is exact. With several terms the others stay at their fitted values, and the
    expectation takes the fit's predictions as the posterior means, on the level's training rows
    and its n0 pseudo-observations.

    Parameters
    ----------
    theta : array-like of shape (n_points,)
        Values of the level.
    training_loss, regularized_loss, expected_loss : array-like of shape (n_points,)
        Losses for each observation, up to a constant, over the dispersion.
    test_loss : array-like of shape (n_points,), default=None
        The same on held-out rows.
    value_name : str
        The label of the horizontal axis.

    Attributes
    ----------
    lines_ : dict of matplotlib Line2D
        Under ``"training"``, ``"expected"``, ``"regularized"`` and, if it is drawn, ``"test"``.
    {canvas}

    Examples
    --------
    >>> from sklearn_bayesreg import ConjugateBernoulli, TheoremDisplay
    >>> X, y = [["coin"]] * 3, [1, 1, 0]
    >>> model = ConjugateBernoulli(n0=2, prior_mean=0.5).fit(X, y)
    >>> display = TheoremDisplay.from_estimator(model, X, y)
    >>> print(display.theta[display.regularized_loss.argmin()].round(3))
    0.6
    """

    def __init__(
        self,
        *,
        theta: ArrayLike,
        training_loss: ArrayLike,
        regularized_loss: ArrayLike,
        expected_loss: ArrayLike,
        test_loss: ArrayLike | None = None,
        value_name: str = "θ",
    ) -> None:
        self.theta, self.value_name = np.asarray(theta), value_name
        self.training_loss = np.asarray(training_loss)
        self.regularized_loss = np.asarray(regularized_loss)
        self.expected_loss = np.asarray(expected_loss)
        self.test_loss = None if test_loss is None else np.asarray(test_loss)

    @classmethod
    @with_shared_entries
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: Any,
        X_test: Any = None,
        y_test: Any = None,
        *,
        term: TermName | None = None,
        class_of_interest: Any = None,
        key: Any = "auto",
        sample_weight: ArrayLike | None = None,
        sample_weight_test: ArrayLike | None = None,
        ax: Any = None,
    ) -> Self:
        """Draw the losses of one level of a fitted estimator.

        Parameters
        ----------
        {estimator}
        X, y : array-like
            The training data, as given to ``fit``.
        X_test, y_test : array-like, default=None
            Held-out data for the real test loss. Only the level's own rows are used.
        {term}
        {class_of_interest}
        key : value, tuple of values or "auto", default="auto"
            The level; a tuple for a joint key, and ``("auto",)`` for a key spelled that way.
            ``"auto"`` takes the one with closest to n0 observations, of those with test rows.
        sample_weight, sample_weight_test : array-like, default=None
            Weights of the training and the held-out rows.
        {ax}

        {returns}
        """
        subject = Subject.choose(estimator, term, class_of_interest).require_key()
        if subject.n0 == 0:
            raise ValueError("At n0 = 0 there is no regularizer to draw.")
        if any(given is not None for given in (X_test, y_test, sample_weight_test)) and (
            X_test is None or y_test is None
        ):
            raise ValueError("The real test loss needs both X_test and y_test.")
        train = Sample.read(subject, X, y, sample_weight)
        test = None if X_test is None else Sample.read(subject, X_test, y_test, sample_weight_test)
        level = _choose_level(subject, key, test)
        losses = _losses(subject, level, train.of(level), test and test.of(level))
        name = f"{subject.value_name} where {subject.term_name} is "
        return cls(**losses, value_name=name + as_text(level_key(subject, level))).plot(ax)

    @with_shared_entries
    def plot(self, ax: Any = None) -> Self:
        """Draw the curves, with a dot at the minimum of each.

        Parameters
        ----------
        {ax}

        {returns}
        """
        ax = get_axes(ax)
        curves: dict[str, tuple[Array | None, str, dict[str, Any]]] = {
            "training": (self.training_loss, "training", {"color": "C1"}),
            "expected": (self.expected_loss, "expected test", {"color": "lightblue", "lw": 6}),
            "regularized": (
                self.regularized_loss,
                "regularized training × n / (n + n0)",
                {"color": "C0", "linestyle": "--"},
            ),
            "test": (self.test_loss, "real test", {"color": "C2"}),
        }
        self.lines_ = {}
        for name, (loss, label, style) in curves.items():
            if loss is not None:
                (self.lines_[name],) = ax.plot(
                    self.theta,
                    loss - loss.min(),
                    marker="o",
                    markevery=[loss.argmin()],
                    label=label,
                    **style,
                )
        # Losses soar toward the edge of the domain, so the middle of the range sets the scale.
        middle = self.expected_loss[len(self.theta) // 10 : len(self.theta) - len(self.theta) // 10]
        top = 1.5 * (middle.max() - self.expected_loss.min())
        ax.set_ylim(-top / 25, top)
        set_labels(ax, self.value_name, "loss above its minimum")
        ax.legend(loc="upper center")
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _choose_level(subject: Subject, key: Any, test: Sample | None) -> int:
    sizes = subject.key.totals.size * subject.model.solution.units.size
    candidates = np.arange(len(sizes))
    if not (isinstance(key, str) and key == "auto"):
        candidates = np.array([find_level(subject, key)])
    if test is not None:
        candidates = candidates[test.sizes(len(sizes))[candidates] > 0]
        if not len(candidates):
            raise ValueError(f"X_test has no data on a training level that fits key={key!r}.")
    return int(candidates[np.abs(shrinkage(sizes[candidates], subject.n0) - 0.5).argmin()])


def _losses(subject: Subject, level: int, train: Sample, test: Sample | None) -> dict[str, Any]:
    solution, family, channel = subject.model.solution, subject.family, subject.channel
    posterior, totals = solution.posterior, subject.key.totals
    block, n = solution.block(subject.key), totals.size[level] * solution.units.size
    effect = 0.0 if block is None else posterior.effects(block)[level]
    estimate = family.interior(family.inverse_link(family.link(posterior.prior_mean) + effect))
    noise = np.sqrt(posterior.dispersion * solution.units.size * family.variance(estimate)[channel])
    raw = totals.means()[level, channel] + totals.origin
    given_raw = (train.size @ train.fitted[:, channel] + train.residual[:, channel].sum()) / n
    if not np.allclose([train.size.sum() / n, given_raw], [1, raw], rtol=1e-9, atol=1e-6 * noise):
        raise ValueError(
            "X, y and sample_weight must be the training data, and this level's totals in them "
            "differ from the model's. Pass held-out rows as X_test and y_test."
        )

    samples = [train] if test is None else [train, test]
    # To first order, these are where each sample's loss is lowest.
    marks = [estimate[channel] + s.residual[:, channel].sum() / s.size.sum() for s in samples]
    theta = _grid([estimate[channel], *marks], 2 * noise / np.sqrt(n + min(subject.n0, n)), subject)
    shifts = np.zeros((len(theta), len(estimate)))
    shifts[:, channel] = family.channel_link(theta) - family.channel_link(estimate)[channel]

    # The regularizer is the loss of n0 pseudo-observations of the prior mean.
    prior = Sample(np.zeros(1), estimate[None], np.ones(1), (posterior.prior_mean - estimate)[None])
    weight = shrinkage(n, subject.n0)
    expected, training = train.losses(family, shifts)
    prior_expected, penalty = prior.losses(family, shifts)
    losses = {
        "training_loss": training,
        "regularized_loss": (1 - weight) * training + weight * penalty,
        "expected_loss": (1 - weight) * expected + weight * prior_expected,
    }
    if test is not None:
        losses["test_loss"] = test.losses(family, shifts)[1]
    return {"theta": theta} | {name: loss / posterior.dispersion for name, loss in losses.items()}


def _grid(marks: list[float], margin: float, subject: Subject) -> Array:
    """Return points around and at the marks, strictly inside the family's domain."""
    low, high = subject.model.family.bounds
    start, stop = max(min(marks) - margin, low), min(max(marks) + margin, high)
    theta = np.union1d(np.linspace(start, stop, 201), marks)
    slack = 1e-9 * (stop - start)
    return theta[(theta > low + slack) & (theta < high - slack)]
