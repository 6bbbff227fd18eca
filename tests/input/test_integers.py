"""Integer grouping and look-up against `np.unique` and dictionaries."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from sklearn_bayesreg._input.columns import distinct_values
from sklearn_bayesreg._input.integers import (
    IntegerIndex,
    distinct_rows,
    equal_rows,
    factorize,
    representatives,
)
from sklearn_bayesreg._input.levels import Levels

quick = settings(max_examples=60, derandomize=True, deadline=None)
LOW, HIGH = -(2**63), 2**63 - 1
RANGES = [(-9, 9), (LOW, LOW + 9), (HIGH - 9, HIGH), (LOW, HIGH)]
ranges = [st.integers(*ends) for ends in RANGES]
integer_lists = st.one_of(*(st.lists(one) for one in ranges), st.lists(st.one_of(ranges)))


def int64(values):
    array = np.array(values, dtype=np.int64)
    array.flags.writeable = False
    return array


@quick
@given(integer_lists)
def test_factorize_equals_unique(values):
    distinct, codes = factorize(int64(values))
    assert distinct.tolist() == sorted(set(values))
    assert distinct[codes].tolist() == values
    assert_array_equal(codes[representatives(codes, len(distinct))], np.arange(len(distinct)))


@pytest.mark.parametrize("dtype", ["i1", "u1", "i2", ">i4", "u4", "?"])
def test_narrow_types_do_not_overflow(dtype):
    values = np.arange(-70_000, 70_000, 127).astype(dtype)[::-2]
    for own, expected in zip(
        factorize(values), np.unique(values, return_inverse=True), strict=True
    ):
        assert_array_equal(own, expected)


@quick
@given(integer_lists, integer_lists)
def test_index_equals_a_dictionary(known, asked):
    positions = {value: at for at, value in enumerate(dict.fromkeys(known))}
    found = IntegerIndex(int64(list(positions))).find(int64(known + asked))
    assert found.tolist() == [positions.get(value, -1) for value in known + asked]


@pytest.mark.parametrize("step", [17, 1000, 2**16, 2**32, 2**32 + 1, 2**47, 86_400 * 10**9])
def test_regular_ids_do_not_crowd_the_hash_table(step):
    ids = np.arange(50_000) * step
    index = IntegerIndex(ids)
    assert_array_equal(index.find(ids), np.arange(len(ids)))
    assert (index.find(ids + 1) == -1).all()
    assert len(index.rest) < len(ids) / 100


def test_distinct_rows_tells_apart_a_whole_grid():
    grid = np.indices((60, 60, 60)).reshape(3, -1) - 30
    columns = np.tile(grid * np.array([[1], [0.5], [1e-3]]), 2)
    rows, codes = distinct_rows(*columns)
    assert len(rows) == 60**3
    assert_array_equal(columns[:, rows[codes]], columns)


@quick
@given(
    st.lists(st.tuples(*[st.integers(0, 2)] * 3), min_size=1),
    st.lists(st.tuples(*[st.integers(-2, 2)] * 3), min_size=1),
)
def test_joint_levels_equal_tuples(known, asked):
    levels, codes = Levels.learn(list(int64(known).T), [3, 3, 3])
    tuples = list(zip(*levels.components(), strict=True))
    assert tuples == sorted(set(known))
    assert [tuples[code] for code in codes] == known
    expected = [tuples.index(row) if row in tuples else -1 for row in asked]
    assert levels.find(list(int64(asked).T)).tolist() == expected
    numbered = levels.find(list(int64(asked).T), number_unseen=True)
    assert np.maximum(numbered, -1).tolist() == expected
    assert len(set(numbered)) == len(set(asked)) == len(set(zip(numbered, asked, strict=True)))


def test_wide_joint_keys_do_not_overflow():
    codes = np.random.default_rng(0).integers(10**9, size=(6, 1000))
    levels, level = Levels.learn(list(codes), [10**9] * 6)
    assert_array_equal(np.array(levels.components())[:, level], codes)
    assert_array_equal(levels.find(list(codes)), level)


def test_ids_that_share_every_slot_are_still_found():
    ids = np.random.default_rng(0).integers(LOW, HIGH, 500_000)
    index = IntegerIndex(ids)
    assert len(index.rest)
    assert_array_equal(index.find(ids), np.arange(len(ids)))
    assert (index.find(ids ^ 1) == -1).all()


@pytest.mark.parametrize("dtype", ["U", ">U12", object])
def test_long_text_is_numbered_in_order_of_appearance(dtype):
    # Equal words that are separate objects, and one that is shared.
    words = np.array([f"é{at % 300}" for at in range(900)], dtype=dtype)
    column = words[np.random.default_rng(0).integers(900, size=(6000, 2))][:, 0]
    values, codes = distinct_values(column)
    assert values.tolist() == list(dict.fromkeys(column.tolist()))
    assert values[codes].tolist() == column.tolist()


def test_text_that_shares_a_hash_stays_apart():
    """Thue and Morse's word and its complement agree under every polynomial hash of 64 bits."""
    words = ["".join(pair[at.bit_count() % 2] for at in range(1024)) for pair in ("ab", "ba")]
    column = np.array(words * 1000)
    assert equal_rows(column.view(np.uint32).reshape(2000, -1)) is None
    assert distinct_values(column)[1].tolist() == [0, 1] * 1000
