"""Every public function lowers for GPUs and TPUs in float32, with true float32 products."""

import re

import jax
import jax.numpy as jnp
import optax
import pytest

import jkm

REG = {"reg": 1e-3}
KERNEL = jkm.Gaussian(1.0)


def applied(operator, x):
    return operator(jkm.mean_embedding(x, kernel=KERNEL)).norm(), operator.hs_inner(operator)


def stiefel_step(x, y):
    optimizer = jkm.stiefel(optax.adam(0.1))
    return optimizer.update(x, optimizer.init(x), x)[0]


CALLS = {
    "conditional_covariance": lambda x, y: applied(
        jkm.conditional_covariance(x, y, kernel=KERNEL), y
    ),
    "conditional_trace": jax.grad(jkm.conditional_trace),
    "cross_covariance": lambda x, y: applied(jkm.cross_covariance(x, y, kernel=KERNEL), x),
    "gkdr": lambda x, y: jkm.gkdr(x, y, 1, iterations=2).transform(x),
    "gram": lambda x, y: [
        jkm.gram(kernel(), x)
        for kernel in (
            *(jkm.Laplacian, jkm.Matern, jkm.Linear, jkm.Polynomial, jkm.Delta, jkm.Hamming),
            *(jkm.Tanimoto, jkm.ChiSquared, jkm.Intersection, lambda: jkm.Fourier(1.0)),
        )
    ],
    "hsic": jax.grad(jkm.hsic),
    "hsic_test": lambda x, y: (jkm.hsic_test(x, y), jkm.hsic_test(x, y, permutations=9)),
    "kcca": lambda x, y: jkm.kcca(x, y, max_rank=(None, 32)).directions,
    "kcca_path": jkm.kcca_path,
    "kcca_test": lambda x, y: jkm.kcca_test(x, y, 2),
    "kci_test": lambda x, y: jkm.kci_test(x[:, 0], y, x[:, 1:]),
    "kdr": lambda x, y: jkm.kdr(x, y, 1),
    "kica": lambda x, y: jkm.kica(x),
    "kpca": jax.grad(lambda x, y: jkm.kpca(x, 2).transform(x).var()),
    "mean_embedding": lambda x, y: jkm.mean_embedding(x)(x),
    "mmd": lambda x, y: jkm.mmd(x, 2 * x),
    "mmd_test": lambda x, y: jkm.mmd_test(x, 2 * x),
    "normalized_cross_covariance": lambda x, y: applied(
        jkm.normalized_cross_covariance(x, y, kernel=KERNEL), x
    ),
    "ridge": lambda x, y: (
        jkm.ridge(x, y).variance(x[:3]),
        jkm.ridge(x, y, rank=600, **REG).predict(x),
        jkm.ridge(x, y, kernel=jkm.Linear(), reg=0).predict(x),
    ),
    "ridge_path": lambda x, y: jkm.ridge_path(x, y, [1e-3, 1e-2, 1e-1]),
    "spline": lambda x, y: jkm.spline(x[:, 0], y).predict(y),
    "stiefel": stiefel_step,
    "svm": lambda x, y: jkm.svm(x, (y > 0).astype(int), n_classes=2).decision(x),
    "sweep": lambda x, y: jkm.sweep(lambda reg: jkm.ridge(x, y, reg=reg), {"reg": y[:2]}),
    "tune": lambda x, y: jkm.tune(lambda k: -jkm.hsic(x, y, kernel=k), KERNEL),
}
HOST_ONLY = {"budget", "check", "encode"}


def test_the_table_has_every_public_function():
    public = {name: getattr(jkm, name) for name in jkm.__all__}
    functions = {name for name, value in public.items() if name.islower() and callable(value)}
    assert functions == CALLS.keys() | HOST_ONLY


def lowered(call, n):
    shapes = (jax.ShapeDtypeStruct(shape, jnp.float32) for shape in ((n, 5), (n,)))
    return jax.export.export(jax.jit(call), platforms=["cuda", "tpu"])(*shapes).mlir_module()


@pytest.mark.parametrize("name", CALLS)
def test_lowers_for_accelerators(name, float32):
    program = lowered(CALLS[name], 5000)
    assert not re.findall(r"lapack_\w+|callback|xf64>", program)
    products = re.findall(r"stablehlo\.dot_general.*xf32>", program)
    assert all("HIGHEST" in product for product in products)


def test_a_streamed_gradient_lowers_for_accelerators(float32):
    program = lowered(jax.grad(lambda x, y: jkm.ridge(x, y, **REG).predict(x).sum()), 100_000)
    assert "100000x100000" not in program
