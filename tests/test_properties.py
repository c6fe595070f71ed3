"""Properties that hold for any data. Shapes are fixed, so the examples share their compilations."""

import jax
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import jkm
from tests.catalog import CASES, METHODS, ROWS
from tests.checks import (
    assert_formula,
    assert_same,
    cases,
    in_other_units,
    shuffled,
    spoiled,
)
from tests.strategies import SEEDS, examples, pairs, powers_of_ten, tables
from tests.support import N, accuracy, assert_close

DTYPES = np.float64, np.float32


def assert_semidefinite(matrix, dtype):
    matrix = np.asarray(matrix).astype(complex)
    slack = 16 * np.finfo(dtype).eps * np.trace(matrix).real
    assert np.abs(matrix - matrix.conj().T).max() <= slack / len(matrix)
    assert np.linalg.eigvalsh(matrix).min() >= -slack


ON_TABLES = {
    "Gaussian": lambda s: jkm.Gaussian(scale=s),
    "Laplacian": lambda s: jkm.Laplacian(scale=s),
    "Matern": lambda s: jkm.Matern(scale=s),
    "Linear": lambda s: s * jkm.Linear(),
    "Polynomial": lambda s: jkm.Polynomial(3, s),
    "Delta": lambda s: jkm.Delta(),
    "Hamming": jkm.Hamming,
    "Tanimoto": lambda s: jkm.Tanimoto(),
    "Intersection": lambda s: jkm.Intersection(),
    "ChiSquared": lambda s: jkm.ChiSquared(scale=s),
    "Fourier": lambda s: jkm.Fourier(min(s, 0.1)),
    "Custom": lambda s: jkm.Custom(_cauchy, (s,)),
    "Kernel": lambda s: s * jkm.Gaussian().on(0) * jkm.Delta().on(1) + jkm.Linear(),
}
LETTERS = st.sampled_from("abc")
NODES = st.integers(0, 4)
ON_ITEMS = {
    "Spectrum": (jkm.Spectrum(2, normalize=True), st.text("abc", max_size=12)),
    "Subtree": (
        jkm.Subtree(),
        st.recursive(st.tuples(LETTERS), lambda tree: st.tuples(LETTERS, tree, tree), max_leaves=6),
    ),
    "WeisfeilerLehman": (
        jkm.WeisfeilerLehman(2),
        st.lists(st.tuples(NODES, NODES), min_size=1, max_size=6),
    ),
}


def _cauchy(x, y, width):
    return 1 / (1 + (((x - y) / width) ** 2).sum())


def test_every_kernel_is_in_a_table():
    classes = {name for name in jkm.__all__ if isinstance(getattr(jkm, name), type)}
    kernels = {name for name in classes if issubclass(getattr(jkm, name), jkm.Kernel)}
    assert kernels == {*ON_TABLES, *ON_ITEMS, "Precomputed"}


@pytest.mark.parametrize("name", ON_TABLES)
@pytest.mark.parametrize(
    "dtype", [pytest.param(np.float64, marks=pytest.mark.thorough), np.float32], indirect=True
)
@examples(20)
@given(table=tables(), size=powers_of_ten(-2, 2), unit=powers_of_ten(-2, 2))
def test_kernels_on_tables_are_symmetric_and_semidefinite(name, dtype, table, size, unit):
    x = table[0] * unit
    x = np.abs(x) if name in ("Intersection", "ChiSquared") else x
    assert_semidefinite(jkm.gram(ON_TABLES[name](size), x), dtype)


@pytest.mark.thorough
@pytest.mark.parametrize("name", ON_ITEMS)
@examples(20)
@given(data=st.data())
def test_kernels_on_items_are_symmetric_and_semidefinite(name, dtype, data):
    kernel, item = ON_ITEMS[name]
    rows = jkm.encode(kernel, data.draw(st.lists(item, min_size=8, max_size=8)), slots=32)
    assert_semidefinite(jkm.gram(kernel, rows), dtype)


@examples(10)
@given(table=tables(), seed=SEEDS)
def test_any_rows_of_a_precomputed_matrix_are_semidefinite(table, seed):
    rows = np.random.default_rng(seed).integers(ROWS, size=ROWS)
    assert_semidefinite(jkm.gram(jkm.Precomputed(table[0] @ table[0].T), rows), np.float64)


@cases(
    among=[CASES[name] for name in ("ridge", "kpca", "kcca", "hsic", "mmd", "conditional_trace")],
    form=("iterative", "streamed", "lowrank"),
    dtype=DTYPES,
)
@examples(5)
@given(table=tables(N))
def test_each_form_agrees_with_the_dense_formula(case, form, dtype, table):
    data = case.arrange(*table)
    assert_formula(case, case(data, **form), data, data, dtype)


@cases(["hsic", "kpca"], among=METHODS)
@examples(8)
@given(
    table=tables(),
    factors=pairs(powers_of_ten(-6, 6)),
    offsets=pairs(st.floats(-1e4, 1e4)),
    seed=SEEDS,
)
def test_defaults_ignore_units_origins_and_row_order(case, table, factors, offsets, seed):
    data = case.arrange(*table)
    moved = in_other_units(case, data, factors, np.multiply(factors, offsets))
    result = case(moved if case.drawn else shuffled(moved, seed))
    assert_same(case.read(result, **moved), case.read(case(data), **data), accuracy(np.float64))


@pytest.fixture
def transformed(case):
    """A case's numbers under `jit`, and under `vmap` over two tables."""

    def numbers(data):
        return case.read(case(data), **data)

    return numbers, jax.jit(numbers), jax.jit(jax.vmap(numbers))


@cases(among=[CASES[name] for name in ("ridge", "kpca", "kcca", "hsic", "mmd_test")])
@examples(8)
@given(both=pairs(tables()))
def test_jit_and_vmap_equal_the_plain_call(case, transformed, both):
    plain, traced, batched = transformed
    cells = [case.arrange(*table) for table in both]
    batch = batched(jax.tree.map(lambda *values: np.stack(values), *cells))
    for i, data in enumerate(cells):
        for found in traced(data), {name: values[i] for name, values in batch.items()}:
            assert_same(found, plain(data), accuracy(np.float64))


@cases(among=[CASES["kdr"], CASES["gkdr"]], dtype=DTYPES)
@examples(10)
@given(table=tables(), factors=pairs(powers_of_ten(-6, 6)), dim=st.integers(1, 2))
def test_the_basis_is_orthonormal_and_spans_the_projection(case, dtype, table, factors, dim):
    fit = case({"x": table[0] * factors, "y": table[1]}, dim=dim)
    basis, projection = np.asarray(fit.basis, float), np.asarray(fit.projection, float)
    assert_close(basis.T @ basis, np.eye(dim), accuracy(dtype) / 1000)
    assert_close(basis @ basis.T @ projection, projection, accuracy(dtype) / 1000)


@cases(["hsic", "kpca"], among=METHODS, dtype=DTYPES)
@examples(15)
@given(
    table=tables(),
    factors=pairs(powers_of_ten(-42, 42)),
    offsets=pairs(st.just(0.0) | powers_of_ten(0, 9)),
    cell=st.sampled_from([None, None, None, 0.0, 1e6, np.nan, np.inf]),
)
def test_a_call_ends_in_the_right_answer_or_an_error(case, dtype, table, factors, offsets, cell):
    data = case.arrange(*table)
    data = data if cell is None else spoiled(data, "x", cell)
    plain, data = data, in_other_units(case, data, factors, np.multiply(factors, offsets))
    try:
        result = case(data)
    except jkm.JKMError:
        # Only bad cells, and numbers that strain float32, are reasons to refuse.
        strained = np.abs(np.log10(factors)).max() > 25 or max(offsets) > 1e3
        strained |= case.name == "gkdr" and cell == 1e6
        assert not np.isfinite(cell or 0) or (dtype == np.float32 and strained)
        return
    if case.name == "spline" and not 0 < result.reg < np.inf:
        # The dtype cannot hold this `reg`, so the formula has to take it from the first units.
        expected = case.formula(case(plain), plain, **plain)
        assert_same(case.read(result, **data), expected, accuracy(dtype))
    else:
        assert_formula(case, result, data, data, dtype)
