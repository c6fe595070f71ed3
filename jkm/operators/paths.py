"""Leave-one-out residuals for many values of `reg` at once."""

from typing import Any

import jax
from jax import Array, lax

from jkm.base.precision import precise
from jkm.operators.base import Gram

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

    return lax.map(jax.checkpoint(at, prevent_cse=False), regs)


@jax.custom_jvp
def _together(gram: Gram, b: Array, regs: Array) -> tuple[Array, Array, Array]:
    return gram.sweep_shifts(b, gram.n * regs)


@_together.defjvp
@precise
def _together_jvp(primals: Any, tangents: Any) -> Any:
    return jax.jvp(_one_by_one, primals, tangents)
