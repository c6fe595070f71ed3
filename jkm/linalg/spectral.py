"""Functions of a symmetric matrix, with a derivative that tied eigenvalues do not break."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array
from jax.tree_util import Partial

from jkm.base.precision import epsilon, precise
from jkm.base.tracing import undifferentiable


class Spectrum(NamedTuple):
    """A semidefinite `matrix` and its eigenpairs. Eigenvalues at rounding level are exact zeros.

    Derivatives flow through `matrix` alone.
    """

    matrix: Array
    values: Array
    vectors: Array

    def apply(self, function: Partial, b: Array) -> Array:
        """Return `function(matrix) @ b` for a function that acts on each eigenvalue."""
        return _apply(self, function, b)


def _inverse_power(power: float, values: Array) -> Array:
    return jnp.where(values == 0, 0, jnp.where(values == 0, 1, values) ** -power)


PSEUDO_INVERSE = Partial(functools.partial(_inverse_power, 1.0))
PSEUDO_INVERSE_ROOT = Partial(functools.partial(_inverse_power, 0.5))


@jax.custom_jvp
def _apply(spectrum: Spectrum, function: Partial, b: Array) -> Array:
    return (spectrum.vectors * function(spectrum.values)) @ (spectrum.vectors.T @ b)


@_apply.defjvp
@precise
def _apply_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    spectrum, function, b = undifferentiable(primals, "a function of a matrix twice")
    _, values, vectors = spectrum
    heights, d_heights = jax.jvp(lambda f: f(values), (function,), (tangents[1],))
    _, slopes = jax.jvp(function, (values,), (jnp.ones_like(values),))

    # The Daleckii-Krein formula: divided differences of the function weigh the perturbation.
    gaps = values - values[:, None]
    tied = jnp.abs(gaps) <= epsilon(values.dtype) ** (1 / 3) * (values + values[:, None])
    secants = (heights - heights[:, None]) / jnp.where(tied, 1, gaps)
    weights = jnp.where(tied, (slopes + slopes[:, None]) / 2, secants)
    change = weights * (vectors.T @ tangents[0].matrix @ vectors) + jnp.diag(d_heights)
    rotated = change @ (vectors.T @ b) + heights[:, None] * (vectors.T @ tangents[2])
    return _apply(spectrum, function, b), vectors @ rotated
