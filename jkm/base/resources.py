"""What the platform is good at, and how much memory and work a call may take."""

import contextlib
import contextvars
import functools
import math
import numbers
from collections.abc import Iterator
from typing import NamedTuple

import jax
import psutil

from jkm.base.status import JKMError


class Platform(NamedTuple):
    """The sizes that suit one kind of device.

    Attributes:
        tile: The side of a square tile of a Gram matrix.
        direct_rows: Up to this many rows one Cholesky factorisation beats a preconditioner.
        stored_bytes: The largest matrix that is held when it could be streamed.
        batch_bytes: The size that the largest arrays of a batch of fits may reach together.
        least_batch: The fits that run at once whatever their size, if they fit in memory.
    """

    tile: int
    direct_rows: int
    stored_bytes: float
    batch_bytes: int
    least_batch: int = 1


# A CPU wants work that stays in its last-level cache, and an accelerator wants few, large steps.
CPU = Platform(
    tile=1024,
    direct_rows=1500,
    stored_bytes=2**31,
    batch_bytes=2**24,
    least_batch=psutil.cpu_count() or 1,
)
ACCELERATOR = Platform(tile=8192, direct_rows=6000, stored_bytes=math.inf, batch_bytes=2**30)

# About an hour and a half on two cores.
OPERATIONS = 2e14
# The share of a device's memory that is left to the library. The rest is the caller's.
MEMORY_SHARE = 0.75

_LIMITS = contextvars.ContextVar[dict[str, float]]("limits")


def platform() -> Platform:
    """Return the sizes for JAX's default backend."""
    return CPU if jax.default_backend() == "cpu" else ACCELERATOR


@contextlib.contextmanager
def budget(*, memory: float | None = None, operations: float | None = None) -> Iterator[None]:
    """Set what the calls inside the `with` block may take. One that needs more is refused.

    The budget decides how a result is computed, and never what it is. Under `jit` it counts when
    the function is traced.

    Args:
        memory: Bytes on each device. The default is three quarters of the device's memory.
        operations: Floating-point operations on each device, for one Gram matrix. The default is
            2e14, and `math.inf` allows any number.

    >>> x = np.random.default_rng(0).normal(size=(2000, 10))
    >>> with jkm.budget(operations=1e6):
    ...     jkm.hsic(x, x)
    Traceback (most recent call last):
    jkm.base.status.JKMError: This call on 2,000 rows needs about 2.4e+08 operations, ...
    """
    given = {"memory": memory, "operations": operations}
    limits = {name: value for name, value in given.items() if value is not None}
    for name, value in limits.items():
        if not (isinstance(value, numbers.Real) and value > 0):
            raise JKMError(f"`{name}` is {value!r}. Pass a positive number.")
    token = _LIMITS.set(_LIMITS.get({}) | limits)
    try:
        yield
    finally:
        _LIMITS.reset(token)


def memory_budget() -> float:
    """Return the bytes that a call may take on each device."""
    return _LIMITS.get({}).get("memory") or MEMORY_SHARE * _device_memory()


def operation_budget() -> float:
    """Return the operations that one Gram matrix may take on each device."""
    return _LIMITS.get({}).get("operations", OPERATIONS)


@functools.cache
def _device_memory() -> int:
    """Return the limit that the device reports, or the host's memory, as on a CPU."""
    reported = jax.local_devices()[0].memory_stats() or {}
    return reported.get("bytes_limit") or psutil.virtual_memory().total


class Cost(NamedTuple):
    """The estimated bytes and floating-point operations of a way to do a job, on each device."""

    memory: float
    operations: float = 0.0

    @property
    def is_affordable(self) -> bool:
        """Whether it is within the budget."""
        return self.memory <= memory_budget() and self.operations <= operation_budget()

    def require(self, rows: int, advice: str) -> None:
        """Refuse the job unless it is within the budget."""
        if self.is_affordable:
            return
        needs, insist = [], []
        if self.memory > memory_budget():
            sizes = (f"{size / 1e9:,.3g} GB" for size in (self.memory, memory_budget()))
            needs.append("{} of memory, over the budget of {}".format(*sizes))
            insist.append("memory=math.inf")
        if self.operations > operation_budget():
            counts = (f"{count:.2g}" for count in (self.operations, operation_budget()))
            needs.append("{} operations, over the budget of {}".format(*counts))
            insist.append("operations=math.inf")
        raise JKMError(
            f"This call on {rows:,} rows needs about {', and '.join(needs)}. {advice} To insist, "
            f"make the call inside `with jkm.budget({', '.join(insist)}):`."
        )
