"""What the hypothesis tests share."""

from collections.abc import Callable, Hashable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.arguments import as_count
from jkm.base.precision import compiled, precise
from jkm.base.resources import memory_budget, operation_budget
from jkm.base.status import JKMError
from jkm.base.tables import Data, read_table
from jkm.base.tracing import is_traced, undifferentiable
from jkm.kernels.base import Kernel, bind, inspect_table
from jkm.kernels.discrete import Delta
from jkm.methods.results import Result
from jkm.nulls.distributions import NullDistribution

# Within groups there is no formula for the null, so this many permutations are the default.
GROUP_PERMUTATIONS = 999


class TestResult(Result):
    """The outcome of a test.

    Attributes:
        statistic: The measure that is large under the alternative.
        pvalue: The probability under the null of a statistic at least as large.
        log_pvalue: Its natural logarithm, which stays finite where `pvalue` underflows.
        kernel: The resolved kernel, or a tuple with one for each variable.
        null: The distribution that gave the p-value. `null.log_tail(statistic)` is `log_pvalue`,
            before `kcca_test` raises each pair's to the largest so far.
    """

    __test__ = False  # Tells pytest that this is no test class.

    statistic: Array
    pvalue: Array
    log_pvalue: Array
    kernel: Kernel | tuple[Kernel, ...]
    null: NullDistribution

    @classmethod
    def of(
        cls, status: Array, statistic: Array, log_pvalue: Array, kernel: Any, null: NullDistribution
    ) -> TestResult:
        """Return the sealed result."""
        return cls(status, statistic, jnp.exp(log_pvalue), log_pvalue, kernel, null).sealed(())


def read_resampling(
    permutations: int | None, groups: Data, n: int
) -> tuple[int | None, Array | None]:
    """Return the number of permutations, if any, and a code for each row's group."""
    count = None if permutations is None else as_count("permutations", permutations)
    if groups is None:
        return count, None
    table = read_table("groups", groups)
    if table.numbers.shape != (n, 1):
        raise JKMError(f"`groups` has shape {table.numbers.shape}. Pass {n} labels, one a row.")
    codes = bind(Delta(), *inspect_table(Delta(), table), jnp.result_type(float))[1][:, 0]
    if not is_traced(codes) and not np.isfinite(np.asarray(codes)).all():
        raise JKMError("`groups` has missing values. Give every row a group.")
    return count or GROUP_PERMUTATIONS, codes


def cell_by_cell[T](test: Callable[..., T], *inputs: Any, **settings: Hashable) -> T:
    """Run a test. Under `vmap` it takes the memory of one cell, and it has no derivative.

    Its program is kept for the next call with the same `settings` and shapes.
    """
    if not is_traced(inputs):
        return test(*inputs, **settings)
    budget = memory_budget(), operation_budget()  # The plan depends on it.
    inputs = undifferentiable(inputs, "a test")
    return _in_turn(inputs, test=test, settings=tuple(settings.items()), budget=budget)


@compiled
def _in_turn[T](inputs: Any, *, test: Callable[..., T], settings: Any, budget: Hashable) -> T:
    leaves, structure = jax.tree.flatten(inputs)
    run = precise(lambda *leaves: test(*jax.tree.unflatten(structure, leaves), **dict(settings)))
    return jax.custom_batching.sequential_vmap(run)(*leaves)
