import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from jax.tree_util import Partial

import jkm
from jkm.linalg import shifts
from jkm.linalg.cg import conjugate_gradients
from jkm.linalg.cholesky import PartialCholesky, extend
from jkm.linalg.eigen import Pencil, top_eigenpairs, top_of_matrix
from jkm.linalg.median import middle_positions
from jkm.linalg.tiles import tiled_product
from tests import reference as ref
from tests.support import assert_close


def test_pivoted_cholesky_reaches_rounding_with_outliers_and_duplicates(dtype):
    x = np.random.default_rng(0).standard_t(2, size=(1500, 1)).round(2)
    k = jnp.asarray(ref.gaussian(x, x, 1.0), dtype)
    draws = np.random.default_rng(1).standard_exponential(len(x), np.float32)
    start, zero = PartialCholesky.empty(jnp.diag(k)), jnp.zeros((), dtype)
    state = extend(start, lambda i, j: k[i][:, j], jnp.diag(k), draws, zero, 256)
    assert state.rank < 150
    assert_close(state.factor @ state.factor.T, k, 50 * np.finfo(dtype).eps)


def test_conjugate_gradients_solves_each_column_or_gives_nan():
    a = np.diag(np.geomspace(1, 100, 30))
    b = np.column_stack([np.full(30, 1e-200), np.zeros(30), np.full(30, np.nan)])
    solution = conjugate_gradients(lambda v: a @ v, b, slack=1e-10, steps=200)
    assert_close(solution[:, :2], np.linalg.solve(a, b[:, :2]))
    assert np.isnan(solution[:, 2]).all()
    assert np.isnan(conjugate_gradients(lambda v: a @ v, b[:, :1], slack=1e-10, steps=2)).all()


def test_lanczos_does_not_take_a_failed_product_for_a_zero_eigenvalue():
    pencil = Pencil(Partial(lambda v: v * jnp.nan), jnp.asarray(1e-6), jnp.asarray(1e-12))
    assert np.isnan(top_eigenpairs(pencil, 300, 1)[0]).all()


def test_lanczos_resolves_clusters_and_repeated_eigenvalues():
    values = np.concatenate(
        [[2, 2, 2], 1 + 1e-3 * np.arange(30)[::-1], np.geomspace(0.5, 1e-9, 367)]
    )
    axes = np.linalg.qr(np.random.default_rng(0).normal(size=(400, 400)))[0]
    matrix = axes * values @ axes.T
    found, vectors = top_of_matrix(jnp.asarray(matrix), 6)
    assert_close(found, values[:6])
    assert_close(matrix @ vectors, vectors * found)
    assert_close(vectors.T @ vectors, np.eye(6))


@pytest.mark.parametrize("values", [[0, 3, 1, 2], [4, 0, 1, 2, 9], [1, 1, 5, 5], [2, 2, 2, 7]])
def test_the_median_skips_zeros(values):
    values = np.array(values, float)
    assert values[middle_positions(jnp.asarray(values))].mean() == np.median(values[values > 0])


def test_tiles_that_do_not_divide_the_matrix():
    x, y, v = (np.random.default_rng(0).normal(size=(n, 2)) for n in (601, 9001, 9001))
    assert_close(tiled_product(lambda a, b: a @ b.T + 1, x, y, v), (x @ y.T + 1) @ v)


@pytest.mark.parametrize("inner", [optax.adam(0.05), optax.lbfgs()], ids=["adam", "lbfgs"])
def test_stiefel_finds_ordered_eigenvectors(inner):
    a, optimizer = np.diag([1.0, 5, 2, 4, 3]), jkm.stiefel(inner)

    def loss(b):
        return -jnp.trace(b.T @ a @ b * np.array([2, 1]))

    def step(carry, _):
        b, state = carry
        value, grad = jax.value_and_grad(loss)(b)
        updates, state = optimizer.update(grad, state, b, value=value, grad=grad, value_fn=loss)
        return (optax.apply_updates(b, updates), state), value

    start = jnp.linalg.qr(np.random.default_rng(0).normal(size=(5, 2)))[0]
    (b, _), values = jax.lax.scan(step, (start, optimizer.init(start)), length=300)
    assert_close(b.T @ b, np.eye(2), 1e-12)
    assert_close(values.min(), -14.0, 1e-6)


@pytest.mark.parametrize("solve", [shifts._by_elimination, shifts._by_eigenvectors])
def test_the_shifted_inverses_of_a_cpu_and_of_an_accelerator_are_right(solve):
    root, b = np.random.default_rng(0).normal(size=(2, 9, 4))
    matrix, values = root @ root.T, np.array([1e-3, 2.0, -1.0])
    solutions, diagonals = jax.jit(solve)(matrix, b, values)
    inverses = np.linalg.inv(matrix + values[:2, None, None] * np.eye(9))
    assert_close(solutions[:2], inverses @ b)
    assert_close(diagonals[:2], np.diagonal(inverses, axis1=1, axis2=2))
    assert np.isnan(solutions[2]).all()
    assert np.isnan(diagonals[2]).all()
