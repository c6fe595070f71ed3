"""A plain function of two points, used as a kernel."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jkm.base.records import static
from jkm.base.status import JKMError
from jkm.base.tables import Schema
from jkm.base.tracing import is_traced
from jkm.kernels.base import Kernel

type KernelLike = Kernel | Callable[[Array, Array], Array]


class Custom(Kernel):
    """`function(x, y, *params)` of two points of shape (d,), written with `jax.numpy`.

    The methods wrap a bare function in this. Wrap it yourself to combine it with other kernels,
    or to vary `params` without compiling again.

    >>> kernel = jkm.Custom(lambda x, y: jnp.minimum(x, y).sum())
    >>> print(jkm.gram(kernel + 1.0, [1.0, 2.0]))
    [[2. 2.]
     [2. 3.]]
    """

    function: Callable[..., Array] = static()
    params: tuple[Any, ...] = ()

    def __call__(self, x: Array, y: Array) -> Array:
        return self.function(x, y, *self.params)

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        # Traced values that the function closes over must be leaves, for rules to see them.
        bound: Any = Kernel._bind(self, schema, dtype)
        point, (params, structure) = jnp.zeros(schema.width, dtype), jax.tree.flatten(bound.params)
        traced = jax.make_jaxpr(
            lambda x, y, params: self.function(x, y, *jax.tree.unflatten(structure, params))
        )(point, point, params)
        if not is_traced(traced.consts):
            return bound

        def opened(x: Array, y: Array, closed: list[Array], params: list[Array]) -> Array:
            return jax.core.eval_jaxpr(traced.jaxpr, closed, x, y, *params)[0]

        return Custom(opened, (list(traced.consts), params))


def as_kernel(kernel: object) -> Kernel:
    """Accept a kernel, or a function of two points."""
    if isinstance(kernel, Kernel):
        return kernel
    if callable(kernel) and not isinstance(kernel, type):
        return Custom(kernel)
    raise JKMError(
        f"`kernel` is {kernel!r}. Pass a kernel such as `jkm.Gaussian()`, a function of two "
        "points, or a tuple with one for each variable."
    )
