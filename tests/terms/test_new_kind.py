"""A kind of term defined here, which no file of the package knows, fits, predicts and reports."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn.base import clone

import sklearn_bayesreg as br
from sklearn_bayesreg._solver.blocks import Columns
from sklearn_bayesreg._solver.effects import Batch, Effects
from sklearn_bayesreg._solver.penalties import Normal
from sklearn_bayesreg.terms import Slopes, Term
from sklearn_bayesreg.terms.base import Basis
from sklearn_bayesreg.terms.smooth import link_report


class Wave(Term):
    def bind(self, training):
        return WaveBasis(self, training.positions(self.columns))


@dataclass(frozen=True, eq=False)
class WaveBasis(Basis):
    width = 2

    @property
    def numbers_read(self):
        return self.columns

    def block(self, features):
        return waves(features.number(self.columns[0]))

    def effects(self, training, n0, others):
        batch = Batch(np.arange(2), training.dataset.totals.size.sum(), 0.5)
        return Effects(self.block(training.features), Normal, n0, [batch])

    def report(self, fitted, labels):
        grid = np.linspace(0, 6, 7)
        return link_report(fitted, {"key": grid}, {self: waves(grid)})


def waves(x):
    return Columns(np.column_stack([np.sin(x), np.cos(x)]), np.zeros(2), np.ones(2))


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    site, x = rng.integers(20, size=2000), rng.uniform(0, 8 * np.pi, 2000)
    X = pd.DataFrame({"site": site.astype(str), "x": x})
    return X, rng.normal(0, 0.3, 20)[site] + np.sin(x)


def test_unshrunk_it_is_least_squares(table):
    X, y = table[0][["x"]], np.random.default_rng(1).normal(table[1])
    model = br.ConjugateGaussian(n0=0, terms=[Wave("x")]).fit(X, y)
    design = np.column_stack([np.ones(len(X)), X.x, np.sin(X.x), np.cos(X.x)])
    beta = np.linalg.lstsq(design, y, rcond=None)[0]
    effect, summary = design[:, 2:] @ beta[2:], model.term_summary()
    assert_allclose(model.predict(X), design @ beta, atol=1e-8)
    assert_allclose(model.explain(X)[Wave("x")], effect, atol=1e-8)
    assert_allclose([summary["sd"][-1], summary["df"][-1]], [effect.std(), 2])
    assert model.aic_ / 2 + model.log_likelihood_ == pytest.approx(5)
    gap = np.array([0, 1, np.sin(1), np.cos(1) - 1]) @ beta
    assert model.contrast("x", 1, 0)["estimate"] == pytest.approx(gap)


@pytest.mark.parametrize("search", [False, True])
@pytest.mark.parametrize("family", ["Gaussian", "Bernoulli", "Poisson", "Gamma"])
def test_its_prior_is_learned_beside_other_terms(table, family, search):
    (X, eta), rng = table, np.random.default_rng(1)
    y = {
        "Gaussian": rng.normal(eta),
        "Bernoulli": rng.logistic(eta) > 0,
        "Poisson": rng.poisson(np.exp(eta)),
        "Gamma": rng.gamma(2, np.exp(eta)),
    }[family]
    model = getattr(br, f"Conjugate{family}")(terms=[Wave("x")], search=search).fit(X, y)
    wave, summary = model.summary(Wave("x"), coverage=0.999), model.term_summary(coverage=0.999)
    truth, row = np.sin(wave["key"]), list(summary["term"]).index("Wave('x')")
    assert np.all((wave["lower"] < truth) & (truth < wave["upper"]) & (wave["std"] < 0.1))
    assert summary["lower"][row] < 0.5**0.5 < summary["upper"][row] < 1
    assert model.feature_importances_[1] == pytest.approx(0.5 / eta.var(), abs=0.1)
    link = model.contrast("x", np.pi / 2, 0, scale="link", coverage=0.999)
    assert link["lower"] < 1 < link["upper"] < 1.5
    assert len(model.summary("site")["estimate"]) == 20
    again = clone(model).fit(X, y, regularizer=model.regularizer_)
    assert_allclose(again.explain(X)[Wave("x")], model.explain(X)[Wave("x")], atol=1e-3)


def test_it_is_drawn(table):
    pytest.importorskip("matplotlib").use("Agg")
    from sklearn_bayesreg.plotting import EffectDisplay

    X, y = table
    model = br.ConjugateGaussian(n0={Slopes(): 1e9}, terms=[Wave("x")]).fit(X, y)
    line = max(EffectDisplay.from_estimator(model, "x").ax_.lines, key=lambda a: len(a.get_xdata()))
    assert_allclose(line.get_ydata(), np.sin(line.get_xdata()), atol=0.02)


def test_saving_names_it(table, tmp_path):
    model = br.ConjugateGaussian(terms=[Wave("x")], search=False).fit(*table)
    with pytest.raises((TypeError, ValueError), match="Wave"):
        br.save(model, tmp_path / "model")
