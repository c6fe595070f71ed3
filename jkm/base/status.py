"""How a failure reaches the user: an exception on concrete inputs, NaN and a status otherwise."""

import enum
import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.tracing import is_traced

ENABLE_FLOAT64 = 'call jax.config.update("jax_enable_x64", True) first and pass float64 data'


class Status(enum.IntEnum):
    """Why a result is NaN. A result's `status` is an integer array of these codes."""

    OK = 0
    NONFINITE_X = enum.auto()
    NONFINITE_Y = enum.auto()
    NONFINITE_Z = enum.auto()
    BAD_LANDMARKS = enum.auto()
    BAD_WEIGHTS = enum.auto()
    BAD_REG = enum.auto()
    BAD_TOL = enum.auto()
    BAD_INIT = enum.auto()
    BAD_KERNEL = enum.auto()
    BAD_INDEX = enum.auto()
    BAD_LOSS = enum.auto()
    DEPENDENT_COLUMNS = enum.auto()
    INDEFINITE = enum.auto()
    DIFFERENT_KERNELS = enum.auto()
    OVERFLOW = enum.auto()
    RANK_EXCEEDED = enum.auto()
    UNRESOLVED = enum.auto()
    NOT_CONVERGED = enum.auto()
    CONSTANT_X = enum.auto()
    BAD_COST = enum.auto()
    BAD_LABELS = enum.auto()
    ONE_CLASS = enum.auto()
    NEGATIVE_HISTOGRAM = enum.auto()
    BAD_ENCODING = enum.auto()
    FAR_ROWS = enum.auto()
    FLAT_KERNEL = enum.auto()
    LOST_MARGINS = enum.auto()
    OUT_OF_STEPS = enum.auto()
    BAD_AMPLITUDE = enum.auto()

    @property
    def message(self) -> str:
        """The cause and the fix."""
        return _MESSAGES[self]


_NONFINITE = "contains NaN or infinite values. Drop or impute those rows."
_MESSAGES = {
    Status.OK: "No failure.",
    Status.BAD_AMPLITUDE: "`amplitude` is negative, NaN or infinite. Pass a variance, or None.",
    Status.NONFINITE_X: f"`x` {_NONFINITE}",
    Status.NONFINITE_Y: f"`y` {_NONFINITE}",
    Status.NONFINITE_Z: f"`z`, or a variable after it, {_NONFINITE}",
    Status.BAD_LANDMARKS: f"`landmarks` {_NONFINITE}",
    Status.BAD_WEIGHTS: "`weights` are negative, NaN, infinite or all zero. Pass finite, "
    "non-negative weights with a positive sum.",
    Status.BAD_REG: "`reg` (or one of `regs`) is negative, NaN or infinite. Pass a finite "
    "value of zero or more.",
    Status.BAD_TOL: "`tol` is out of range. Pass a value from 0 up to, but not including, 1.",
    Status.BAD_INIT: "`init` has NaN or infinite values, or linearly dependent columns. Pass a "
    "finite matrix of full column rank.",
    Status.BAD_KERNEL: "`kernel` has a parameter that is NaN, infinite or out of range. Make each "
    "`bandwidth` and `scale` positive, and each `offset` and weight non-negative. If the bandwidth "
    "is the default, rescale the data.",
    Status.BAD_INDEX: "The data of a `Precomputed` kernel are not row indices of its `matrix`. "
    "Pass integers from 0 to one less than its size.",
    Status.BAD_LOSS: "`loss` is NaN or infinite at the starting `params`, its gradient is so on "
    "the way, or one of `params` is negative. Call `loss(params)` to see why, and start from "
    "positive values where it is finite.",
    Status.DEPENDENT_COLUMNS: "`x` has constant or linearly dependent columns, and so fewer "
    "sources than were asked for. Lower `n_components`.",
    Status.INDEFINITE: "`kernel` is not symmetric and positive semidefinite on these data. Use a "
    "valid kernel, or clip the negative eigenvalues of a precomputed `matrix`.",
    Status.DIFFERENT_KERNELS: "The operands belong to different kernels. Resolve one kernel with "
    "`kernel.resolve(x)`, and pass it to both calls.",
    Status.OVERFLOW: "The result, or the values of its `kernel`, overflow the dtype or are NaN. "
    f"Rescale the data, or {ENABLE_FLOAT64}.",
    Status.RANK_EXCEEDED: "`max_rank` is too small to reach `tol`. Raise `max_rank` (a call "
    "without it reports the `rank` it needs), raise `tol`, or ask for an approximation with "
    "`rank=`.",
    Status.UNRESOLVED: "`reg` is too small for this dtype: the system is singular to rounding. "
    "Raise `reg`, pass a concrete `reg=0` for the pseudo-inverse, or, in float32, "
    f"{ENABLE_FLOAT64}.",
    Status.NOT_CONVERGED: "An iterative solver did not converge. Raise `reg` or `tol`, or ask for "
    "an approximation with `rank=`.",
    Status.CONSTANT_X: "`x` has only one value among the rows of positive weight, which fixes no "
    "curve. Pass at least two distinct values.",
    Status.BAD_COST: "`cost` is zero, negative, NaN or infinite. Pass a finite, positive value.",
    Status.BAD_LABELS: "Traced `labels` are not class numbers. Pass integers from 0 to one less "
    "than `n_classes`.",
    Status.ONE_CLASS: "`labels` has only one class among the rows of positive weight. Pass rows of "
    "at least two classes.",
    Status.NEGATIVE_HISTOGRAM: "`x` or `y` has a negative entry, but its `kernel` is one on "
    "histograms. Pass counts or proportions, without centring them.",
    Status.BAD_ENCODING: "`x` or `y` was not encoded for its `kernel`. Pass a list of strings, "
    "trees or graphs, or the rows that `jkm.encode(kernel, items)` returns.",
    Status.FAR_ROWS: "`x` has rows so many bandwidths apart that the dtype loses the kernel's "
    f"gradients. Transform or drop its outliers, widen the bandwidth, or {ENABLE_FLOAT64}.",
    Status.FLAT_KERNEL: "`kernel` is so nearly constant on these rows that rounding hides how they "
    "differ. Narrow its bandwidth or lower its offset, centre the columns, or, in float32, "
    f"{ENABLE_FLOAT64}.",
    Status.LOST_MARGINS: "`cost` times the values of `kernel` is so large that rounding hides the "
    f"margins. Standardise the columns, lower `cost`, or, in float32, {ENABLE_FLOAT64}.",
    Status.OUT_OF_STEPS: "The search was still far from its optimum when its default steps ran "
    "out. Pass a larger `steps`.",
}


class JKMError(ValueError):
    """Bad input, or a problem that cannot be solved as asked. The message names the fix."""

    status: Status | None = None  # That of the result, if one was computed.


def unless(ok: Array, failure: Status | Array) -> Array:
    """Return `failure` where `ok` is false, and `Status.OK` elsewhere."""
    where: Any = np.where if isinstance(ok, np.bool_) else jnp.where
    return where(ok, 0, failure).astype(np.int32)


def first(*statuses: Array) -> Array:
    """Return the earliest failure, which is the cause of the later ones."""
    # A check that has passed on the host needs no program on the device.
    doubtful = [status for status in statuses if isinstance(status, Array) or status]
    return _earliest(doubtful) if len(doubtful) > 1 else (doubtful or statuses)[0]


@functools.partial(jax.jit, inline=True)
def _earliest(statuses: list[Array]) -> Array:
    return functools.reduce(lambda a, b: jnp.where(a != 0, a, b), statuses)


def _is_float(leaf: Any) -> bool:
    return bool(jnp.issubdtype(jnp.result_type(leaf), jnp.inexact))


def all_finite(tree: object) -> Array:
    """Say whether no leaf holds NaN or infinity."""
    flags = [jnp.isfinite(leaf).all() for leaf in jax.tree.leaves(tree) if _is_float(leaf)]
    return functools.reduce(jnp.logical_and, flags, jnp.asarray(True))


@jax.custom_jvp
def _zero(leaves: list[Array]) -> Array:
    """Return a zero that depends on every entry, at no cost until it is differentiated."""
    # A sum over no entries is batched under `vmap` as its tangent is, which JAX relies on.
    return jnp.asarray(sum(jnp.ravel(leaf)[:0].sum().real for leaf in leaves), jnp.float32)


@_zero.defjvp
def _zero_jvp(primals: Any, tangents: Any) -> tuple[Array, Array]:
    return _zero(*primals), jnp.asarray(sum((0 * t).sum().real for t in tangents[0]), jnp.float32)


def poison[T](values: T, status: Array, inputs: object = ()) -> T:
    """Make `values` NaN on failure, together with their derivatives in every one of `inputs`."""
    # Masks inside a method can hide a NaN from the chain rule. This zero bypasses them.
    zero = _zero([leaf for leaf in jax.tree.leaves(inputs) if _is_float(leaf)])

    def mark(value: Array) -> Array:
        factor = jnp.where(status == 0, 1, jnp.nan).astype(value.dtype)
        return value * factor + (factor - 1) * jnp.asarray(zero, value.dtype)

    return jax.tree.map(lambda leaf: mark(leaf) if _is_float(leaf) else leaf, values)


def seal[T](
    values: T, status: Array, inputs: object, blame: Status | Array = Status.OVERFLOW
) -> tuple[T, Array]:
    """Return `values`, poisoned on failure, and the status, which is `blame` for a stray NaN."""
    status = first(status, unless(all_finite(values), blame))
    return poison(values, status, inputs), status


def check[T](result: T) -> T:
    """Raise the `JKMError` that a transformed call could not, or return `result` unchanged.

    Takes a result, a batch or pytree of results, a status, or the pair that
    `return_status=True` gives.

    >>> fit = jax.jit(lambda reg: jkm.ridge([0.0, 1, 2], [0.0, 1, 0], reg=reg))(-1.0)
    >>> jkm.check(fit)
    Traceback (most recent call last):
    jkm.base.status.JKMError: `reg` (or one of `regs`) is negative, NaN or infinite. ...
    """
    nodes = jax.tree.leaves(result, is_leaf=lambda node: hasattr(node, "status"))
    nodes += [node.best for node in nodes if hasattr(node, "best")]
    if any(hasattr(node, "status") for node in nodes):
        statuses = [node.status for node in nodes if hasattr(node, "status")]
    else:
        statuses = [node for node in nodes if not _is_float(node)]
    if not statuses:
        raise JKMError("`result` has no status. Call a scalar function with `return_status=True`.")
    if is_traced(statuses):
        raise JKMError("`result` is traced. Return it, and check it outside the transformation.")
    for status in map(np.asarray, statuses):
        if status.any():
            cell = tuple(np.argwhere(status)[0].tolist())
            count = f"{np.count_nonzero(status)} of {status.size} cells failed, first {cell}: "
            error = JKMError((count if cell else "") + Status(status[cell]).message)
            error.status = Status(status[cell])
            raise error
    return result


def deliver[T](result: T, status: Array) -> T:
    """Hand `result` to the user, raising its failure unless a transformation is in the way."""
    if not is_traced((result, status)):
        check(status)
    return result


def deliver_scalar(value: Array, status: Array, return_status: bool) -> Any:
    """Hand over a scalar function's value, with its status if asked."""
    return deliver((value, status) if return_status else value, status)
