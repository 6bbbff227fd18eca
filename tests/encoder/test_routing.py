"""`groups` reaches the encoder's splitter under metadata routing."""

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, KFold, cross_validate
from sklearn.pipeline import make_pipeline

from sklearn_bayesreg import ConjugateEncoder

GROUPS = np.arange(60) // 20
X, Y = (np.arange(60) % 5)[:, None], np.random.default_rng(0).integers(2, size=60)
OTHERS = (X == X.T) & (GROUPS[:, None] != GROUPS)
RIGHT = (1 + OTHERS @ Y) / (2 + OTHERS.sum(1))


@pytest.fixture(autouse=True)
def routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


def encoder(cv):
    return ConjugateEncoder(n0=2, prior_mean=0.5, cv=cv)


def test_a_group_splitter_gets_groups_unasked():
    step = encoder(GroupKFold(3))
    for outer in make_pipeline(step, "passthrough"), make_column_transformer((step, [0])):
        assert_allclose(outer.fit_transform(X, Y, groups=GROUPS)[:, 0], RIGHT)
    make_pipeline(step).fit(X, Y, groups=GROUPS)


def test_an_alias_is_followed():
    for step in (
        encoder(GroupKFold(3).set_split_request(groups="site")),
        encoder(GroupKFold(3)).set_fit_request(groups="site"),
    ):
        assert_allclose(make_pipeline(step).fit_transform(X, Y, site=GROUPS)[:, 0], RIGHT)


@pytest.mark.filterwarnings("error")
def test_other_splitters_leave_groups_to_an_outer_search():
    pipeline = make_pipeline(encoder(KFold(2)), LogisticRegression())
    cross_validate(pipeline, X, Y, cv=GroupKFold(3), params={"groups": GROUPS}, error_score="raise")


def test_a_number_of_folds_needs_a_request():
    step = encoder(GroupKFold(3))
    step.get_metadata_routing()
    with pytest.raises(UnsetMetadataPassedError):
        make_pipeline(step.set_params(cv=3)).fit_transform(X, Y, groups=GROUPS)
    routed = make_pipeline(step.set_fit_request(groups=True)).fit_transform(X, Y, groups=GROUPS)
    assert_allclose(routed[:, 0], RIGHT)
