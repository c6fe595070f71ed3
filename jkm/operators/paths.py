"""Leave-one-out residuals for many values of `reg` at once."""

from typing import Any

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import precise
from jkm.base.tracing import is_varied, only_if
from jkm.operators.base import Gram
from jkm.operators.dense import Dense

# With up to this many values, a factorisation for each beats one reduction for all.
FEW_REGS = 2


def leave_one_out(gram: Gram, b: Array, regs: Array) -> tuple[Array, Array, Array]:
    """Return the residuals, one minus the leverages, and whether the dtype resolves each reg.

    The shapes are (regs, n, columns), (regs, n) and (regs,). The first two share an unknown factor
    for each reg, which their ratio, the leave-one-out residual, does not have.
    """
    return (_one_by_one if len(regs) <= FEW_REGS else _together)(gram, b, regs)


def _one_by_one(gram: Gram, b: Array, regs: Array) -> tuple[Array, Array, Array]:
    def at(reg: Array) -> tuple[Array, Array, Array]:
        smoother = gram.smoother(reg)
        return *smoother.leave_one_out(b), smoother.status == 0

    if len(regs) <= FEW_REGS:  # Outside a loop, a factor's rules can be differentiated twice.
        return jax.tree.map(lambda *parts: jnp.stack(parts), *map(at, regs))
    return lax.map(jax.checkpoint(at, prevent_cse=False), regs)


def _sweep(gram: Gram, b: Array, regs: Array) -> tuple[Array, Array, Array]:
    return gram.sweep_shifts(b, gram.n * regs)


_together = jax.custom_jvp(_sweep)


@_together.defjvp
@precise
def _together_jvp(primals: Any, tangents: Any) -> Any:
    def refactored() -> Any:
        return jax.jvp(_one_by_one, primals, tangents)

    if not isinstance(primals[0], Dense):
        return refactored()
    # The sweep's own rule is far cheaper at full rank, but it cannot be differentiated again.
    fixed = lax.stop_gradient(primals)
    return only_if(is_varied(primals), refactored, lambda: jax.jvp(_sweep, fixed, tangents))
