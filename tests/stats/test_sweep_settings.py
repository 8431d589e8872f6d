import numpy as np
import pytest

import evalkit as ek


def sweep(**settings):
    return ek.stats.sweep({1: "a b c d"}, {"q": "a", "r": "b"}, {"q": {1: 1}, "r": {1: 1}}, first_chunk, **settings)


def first_chunk(chunks, queries, k):
    return [[0]] * len(queries)


@pytest.mark.parametrize("form", [int, np.int64, lambda number: np.array([number]), lambda number: iter([number])])
def test_a_setting_may_be_one_number(form):
    (row,) = sweep(chunk_sizes=form(2), overlaps=form(1), ks=form(3)).rows
    assert (row["chunk_size"], row["overlap"], row["k"], row["recall"].value) == (2, 1, 3, 1)


@pytest.mark.parametrize(
    ("name", "value"),
    [("chunk_sizes", "64"), ("overlaps", [0.1]), ("ks", None), ("ks", [0]), ("candidates", "30"), ("rerankers", len)],
)
def test_a_setting_that_cannot_be_used_is_named(name, value):
    with pytest.raises(ek.InputError, match=f"{name} must be"):
        sweep(**{name: value})
