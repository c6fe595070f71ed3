"""Functions and operators of samples whose labels differ."""

import jax
import numpy as np
import pandas as pd
import pytest

import jkm
from tests import reference as ref
from tests.support import accuracy, assert_close

FIRST = pd.DataFrame({"size": [0.0, 1.0, 2.5, 0.5], "job": list("bcdb")})
SECOND = pd.DataFrame({"size": [0.5, 2.0, 1.0, 3.0], "job": list("daad")})
BOTH = pd.concat([FIRST, SECOND])
KERNEL = jkm.Gaussian(1.0).on("size") * jkm.Delta().on("job")
JOBS = BOTH["job"].to_numpy()
GRAM = ref.gaussian(BOTH["size"], BOTH["size"], 1.0) * (JOBS[:, None] == JOBS)
CONTRAST = np.repeat([0.25, -0.25], 4)


def test_embeddings_combine(dtype):
    f, g = (jkm.mean_embedding(table, kernel=KERNEL) for table in (FIRST, SECOND))
    tol = accuracy(dtype) / 10
    assert_close((f - g)(BOTH), GRAM @ CONTRAST, tol)
    assert_close((g + f)(BOTH), GRAM.mean(axis=1) * 2, tol)
    assert_close(jax.jit(lambda f, g: g.inner(f))(f, g), GRAM[:4, 4:].mean(), tol)
    kernel = jkm.Gaussian().resolve(FIRST)
    gap = jkm.mean_embedding(FIRST, kernel=kernel) - jkm.mean_embedding(SECOND, kernel=kernel)
    assert_close(gap.norm() ** 2, CONTRAST @ jkm.gram(kernel, BOTH) @ CONTRAST, tol)


def test_operators_combine(dtype):
    a, b = (jkm.cross_covariance(table, table, kernel=KERNEL) for table in (FIRST, SECOND))
    center, between, tol = np.eye(4) - 0.25, GRAM[:4, 4:], accuracy(dtype) / 10
    assert_close(a.hs_inner(b), np.square(center @ between @ center).sum() / 16, tol)
    image = a(jkm.mean_embedding(SECOND, kernel=KERNEL))
    assert_close(image(BOTH), GRAM[:, :4] @ center @ between.mean(axis=1) / 4, tol)


def test_integers_combine_with_categories_and_with_larger_integers():
    f = jkm.mean_embedding([5, 7], kernel=jkm.Delta())
    for other in pd.Categorical([7, 2**40]), [7, 2**40]:
        gap = jkm.mean_embedding(other, kernel=jkm.Delta()) - f
        assert_close(gap([5, 7, 2**40, 0]), [-0.5, 0, 0.5, 0])


def test_a_kernel_of_the_users_is_not_given_other_codes():
    kernel = jkm.Custom(lambda x, y: 1.0 + x @ y)
    f, g = (jkm.mean_embedding(table, kernel=kernel) for table in (FIRST, SECOND))
    with pytest.raises(jkm.JKMError, match="different labels in column 'job'"):
        f - g
