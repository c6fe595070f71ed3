"""Ridge regression along a path of penalties, from one factorisation."""

import jax.numpy as jnp
from jax import Array

from jkm.base.arguments import Key, Numeric, as_numbers
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import Status, deliver, first, poison, unless
from jkm.base.tables import Data
from jkm.kernels.base import Kernel
from jkm.kernels.custom import KernelLike
from jkm.methods.copies import merged
from jkm.methods.results import Result
from jkm.methods.ridge import RidgeResult, read_problem, solve_ridge
from jkm.methods.selection import loo_errors
from jkm.methods.targets import from_zero
from jkm.operators.base import Centering, Gram
from jkm.operators.costs import Work
from jkm.operators.planner import plan


class RidgePath(Result):
    """The errors along a path. `status` has one entry for each reg, and `best` has its own.

    Attributes:
        regs: The values that were tried.
        loo_mse: The leave-one-out mean squared error for each reg, averaged over the targets, or
            of shape (regs, targets) with `per_target`.
        gcv: The generalised cross-validation error, shaped likewise.
        best: The fit with the least leave-one-out error.
    """

    regs: Array
    loo_mse: Array
    gcv: Array
    best: RidgeResult

    @property
    def kernel(self) -> Kernel:
        """The resolved kernel."""
        return self.best.kernel


@on_any_mesh
def ridge_path(
    x: Data,
    y: Data,
    regs: Numeric,
    *,
    kernel: KernelLike | None = None,
    intercept: bool = True,
    weights: Data = None,
    per_target: bool = False,
    tol: Numeric = None,
    rank: int | None = None,
    landmarks: Data = None,
    max_rank: int | None = None,
    key: Key = None,
) -> RidgePath:
    """Return the exact leave-one-out error of `ridge` for each of `regs`, and the best fit.

    Each left-out fit keeps the penalty `n·reg` of the full one, and leaves out the row's copies
    too. Costs O(n·r²) at numerical rank r. At full rank it costs one O(n³) reduction and O(n²) for
    each reg. The other arguments are those of `ridge`.

    >>> x = np.linspace(0, 3, 50)
    >>> path = jkm.ridge_path(x, np.sin(x), [1e-4, 1e-2, 1.0])
    >>> print(path.loo_mse.argmin(), path.best.predict([np.pi / 2]).round(1))
    0 [1.]
    """
    problem = read_problem(x, y, kernel, weights, intercept)
    variable, targets, is_vector, centering, status, target_schema = problem
    regs = as_numbers("regs", regs, variable.sample.dtype, (1,))
    options = {"tol": tol, "rank": rank, "landmarks": landmarks, "max_rank": max_rank, "key": key}
    gram = plan(variable, regs, Work(inverse=True), centering=centering, status=status, **options)
    per_target = per_target and not is_vector
    gram = gram.replace(limit=False)
    together = merged(variable.sample, targets, centering)
    path = _path(gram, together, targets, regs, per_target=per_target, vector=is_vector)
    function = path.best.function.replace(schema=variable.schema)
    level = from_zero(path.best.intercept, target_schema)
    path = path.replace(
        best=path.best.replace(function=function, intercept=level, max_rank=max_rank)
    )
    return deliver(deliver(path, path.status), path.best.status)


@compiled
def _path(
    gram: Gram, together: Centering, y: Array, regs: Array, *, per_target: bool, vector: bool
) -> RidgePath:
    loo, gcv, resolved = loo_errors(gram, together, y, regs)
    if not per_target:
        loo, gcv = loo.mean(axis=1), gcv.mean(axis=1)
    finite = jnp.isfinite(loo).reshape(len(regs), -1).all(axis=1)
    status = first(
        gram.status, unless(resolved, Status.UNRESOLVED), unless(finite, Status.OVERFLOW)
    )
    loo, gcv = (poison(e.T, status, (gram.sample, gram.centering, y, regs)).T for e in (loo, gcv))
    chosen = jnp.where(jnp.isnan(loo), jnp.inf, loo).argmin(axis=0)
    gram = gram.replace(status=status[chosen].max())
    best = solve_ridge(gram, y, regs[chosen], is_vector=vector)
    # The status leaves out that of `best`, so that `jit` drops the fit if only errors are used.
    return RidgePath(status, regs, loo, gcv, best)
