"""A refusal shows the value at fault, and its row."""

import re

import numpy as np
import pytest
from containers import COLUMNS, REGRESSORS, beside

import sklearn_bayesreg as sb

KEYS = [["a"], ["a"], ["b"], ["b"], ["b"]]
each_column = pytest.mark.parametrize("make", COLUMNS.values(), ids=COLUMNS)


def refused(text):
    return pytest.raises(ValueError, match=re.escape(text))


@each_column
def test_the_cell_that_made_a_column_text(make):
    column = make(["1.5", "2", "1e3", "?", "4"])
    for estimator in REGRESSORS:
        with refused("y must be numeric but holds text: '?', at row 3"):
            estimator().fit(KEYS, column)
    with refused("sample_weight must be numeric but holds text: '?', at row 3"):
        sb.ConjugateNB().fit(KEYS, [0, 1, 0, 1, 1], column)
    with refused("of X must be numeric but holds text: '?', at row 3"):
        sb.ConjugateGaussian(categorical_features=[]).fit(beside(column), np.arange(5))
    with refused("4 distinct numbers as text, beside '?' (first at row 3)"):
        sb.ConjugateEncoder().fit(KEYS, column)


@each_column
def test_stray_labels(make):
    column = make(["yes", "no", "Yes ", "no", "yes"])
    for model in sb.ConjugateBernoulli(), sb.ConjugateEncoder("bernoulli"):
        with refused("3 classes: 'Yes ' (first at row 2), 'no' (first at row 1), 'yes' (first"):
            model.fit(KEYS, column)
    for model in sb.ConjugateMultinomial(categorical_features="all"), sb.ConjugateNB():
        with refused("y has ['Yes '] (first at row 2), which the classes ['no', 'yes']"):
            model.partial_fit(KEYS, column, classes=["no", "yes"])


@pytest.mark.parametrize("estimator", [sb.ConjugateMultinomial, sb.ConjugateNB])
@pytest.mark.parametrize(
    ("y", "text"),
    [
        (["a", "b", "a", None, "b"], "missing label: None (first at row 3)"),
        ([0, 1, "?", 0, 1], "other labels: '?' (first at row 2)"),
        (["a", "b", "a", "b", 7], "other labels: 7 (first at row 4)"),
        ([0, 1, 0.5, 0, 1], "continuous: 0.5 (first at row 2)"),
    ],
)
def test_labels_that_cannot_be_classes(estimator, y, text):
    with refused(text):
        estimator().fit(KEYS, y)


def test_numbers_out_of_range():
    with refused("negative value, first at row 1: -2."):
        sb.ConjugatePoisson().fit(KEYS, [1, -2, 0, 0, 0])
    with refused("too large for a float, at row 2"):
        sb.ConjugateGaussian().fit(KEYS, [1, None, 10**400, 0, 0])


def test_a_message_stays_short():
    with pytest.raises(ValueError, match="and 994 more") as refusal:
        sb.ConjugateBernoulli().fit([["a"]] * 1000, [f"{at}{'x' * 999}" for at in range(1000)])
    assert len(str(refusal.value)) < 700


@pytest.mark.parametrize("form", ["{:.2f}", "{:.0f}", "${:,.2f}", "{:.1f}%", "{:e}"])
def test_the_encoder_does_not_make_classes_of_written_numbers(form):
    y = [form.format(value) for value in np.random.default_rng(0).normal(2000, 99, 50)]
    with refused(f"distinct numbers as text, such as {y[0]!r}"):
        sb.ConjugateEncoder().fit(KEYS * 10, y)
    assert len(sb.ConjugateEncoder("multinomial").fit(KEYS * 10, y).classes_) == len(set(y))


@pytest.mark.parametrize("labels", [["1", "2", "3"], ["1.0", "2.0", "?"], ["low", "high", "2.5"]])
def test_the_encoder_takes_a_few_whole_numbers_in_text_as_classes(labels):
    encoder = sb.ConjugateEncoder().fit(KEYS * 3, labels * 5)
    assert encoder.classes_.tolist() == sorted(labels)
