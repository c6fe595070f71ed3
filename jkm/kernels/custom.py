"""A plain function of two points, used as a kernel."""

from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jkm.base.records import static
from jkm.base.status import JKMError
from jkm.base.tables import Schema
from jkm.kernels.base import Kernel

KernelLike: TypeAlias = Kernel | Callable[[Array, Array], Array]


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
        # Values that the function closes over must be leaves for derivative rules to see them.
        point = jnp.zeros(schema.width, dtype)
        function, closed = jax.closure_convert(lambda x, y: self(x, y), point, point)
        return Kernel._bind(Custom(function, tuple(closed)) if closed else self, schema, dtype)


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
