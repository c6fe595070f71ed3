"""Kernel ridge regression."""

from typing import Any, NamedTuple

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import Key, Numeric, as_key, as_numbers
from jkm.base.precision import compiled
from jkm.base.records import static
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, Status, all_finite, deliver, first, seal, unless
from jkm.base.tables import Data, Schema, read_table, require_rows
from jkm.base.tracing import safe_sqrt
from jkm.kernels.base import Kernel, require_true_origin
from jkm.kernels.custom import KernelLike
from jkm.kernels.samples import Variable, read_variables, variable_of
from jkm.linalg.tiles import map_rows, rows_per_tile
from jkm.methods.copies import count_distinct, merged
from jkm.methods.results import Result
from jkm.methods.selection import best_reg, estimate_reg, loo_is_affordable
from jkm.methods.targets import from_zero, read_targets
from jkm.methods.weights import read_weights, weights_status
from jkm.operators.base import Centering, Expansion, Gram
from jkm.operators.costs import Work, solves
from jkm.operators.planner import paced, plan, require_feasible
from jkm.rkhs.function import RKHSFunction

# The variances that are solved for together have right-hand sides of this many tiles.
SOLVED_TILES = 8


class Training(NamedTuple):
    """What `variance` needs to build the Gram operator again."""

    points: Array
    scale: Array | None
    tol: Array
    landmarks: Array | None
    targets: Array | None = None  # Less the intercept. A fit pickled by version 0.2.1 has none.


class RidgeResult(Result):
    """A fitted regression `function(x) + intercept`.

    Attributes:
        function: The `RKHSFunction` f.
        intercept: The unpenalised b, one for each target.
        reg: The `reg` that was given or chosen.
        rank: The rank of the factor that was needed, or n if the whole matrix was used.
        discarded: The share of the Gram matrix's trace that the factor left out.
    """

    function: RKHSFunction
    intercept: Array
    reg: Array
    rank: Array
    discarded: Array
    training: Training
    max_rank: int | None = static(default=None)
    limit: bool = static(default=False)

    @property
    def kernel(self) -> Kernel:
        """The resolved kernel."""
        return self.function.kernel

    def predict(self, x: Data) -> Array:
        """Return the predictions for the rows of `x`, shaped like the training target."""
        return self.function.values("x", x, self.intercept)

    @on_any_mesh
    def variance(self, x: Data, amplitude: Numeric = None, *, noise: bool = False) -> Array:
        """Return the Gaussian process's variance `a·(k(x, x) - kₓᵀ(K + n·reg·I)⁻¹kₓ)` for each row.

        It is that of f alone, in the units of y². The result holds no n-by-n array, so each call
        factors the Gram matrix again: pass all rows at once.

        Args:
            x: The rows.
            amplitude: The a of the prior's covariance `a·k`, or one for each target. The default is
                the most likely one, `yᵀ(K + n·reg·I)⁻¹y / n` for each target less its intercept.
            noise: Whether to add `a·n·reg`, which gives the variance of a new observation.
        """
        points, scale, tol, landmarks, targets = self.training
        assert self.function.schema is not None
        require_true_origin(self.kernel, self.function.schema)
        new, dtype = self.function.read("x", x), self.reg.dtype
        gram = plan(
            variable_of(self.kernel, points, dtype),
            np.zeros((), dtype) if self.limit else self.reg,  # type: ignore[arg-type]
            solves(self.reg.size * len(new)),
            centering=Centering(scale, centered=False),
            status=self.status,
            tol=tol,
            landmarks=landmarks,
            max_rank=self.max_rank,
        )
        if amplitude is None and targets is not None:
            count = count_distinct(gram, targets.reshape(len(points), -1))
            return deliver(*_variance(gram, self.reg, new, 1 / count, targets, noise=bool(noise)))
        given = 1 if amplitude is None else amplitude
        given = as_numbers("amplitude", given, dtype, (0, self.intercept.ndim))
        if given.shape not in ((), self.intercept.shape):
            raise JKMError(
                f"`amplitude` has {len(given)} values. Pass one, or one for each target."
            )
        return deliver(*_variance(gram, self.reg, new, given, None, noise=bool(noise)))


class Problem(NamedTuple):
    """The checked arguments of a regression. `y` has one column for each target."""

    x: Variable
    y: Array
    is_vector: bool
    centering: Centering
    status: Array
    target_schema: Schema


def read_problem(x: Data, y: Data, kernel: Any, weights: Data, intercept: bool) -> Problem:
    """Convert and check the arguments that `ridge` and `ridge_path` share."""
    targets, table = read_targets(y, bool(intercept))
    (variable,) = read_variables({"x": x}, kernel, dtypes=[targets.dtype], centered=bool(intercept))
    tables = [read_table("x", variable.sample.points), table]
    if weights is not None:
        weights = read_weights(weights, tables, variable.sample.dtype)
    require_rows(tables, 2)
    targets, scale, status = _check_targets(targets.astype(variable.sample.dtype), weights)
    centering = Centering(scale, bool(intercept))
    return Problem(variable, targets, table.is_vector, centering, status, table.schema)


@compiled
def _check_targets(y: Array, weights: Array | None) -> tuple[Array, Array | None, Array]:
    status = unless(all_finite(y), Status.NONFINITE_Y)
    if weights is None:
        return y, None, status
    status = first(status, weights_status(weights))
    weights = weights / weights.max()
    scale = safe_sqrt(weights / weights.mean())[:, None]
    return y, scale, status


@on_any_mesh
def ridge(
    x: Data,
    y: Data,
    *,
    kernel: KernelLike | None = None,
    reg: Numeric = None,
    intercept: bool = True,
    weights: Data = None,
    per_target: bool = False,
    tol: Numeric = None,
    rank: int | None = None,
    landmarks: Data = None,
    max_rank: int | None = None,
    key: Key = None,
    progress: bool = True,
) -> RidgeResult:
    """Fit f and b to minimise `Σ wᵢ(yᵢ - f(xᵢ) - b)² / Σ wᵢ + reg·‖f‖²`.

    Costs O(n·r²) at numerical rank r, and otherwise O(n²) for each conjugate-gradient step.

    Args:
        x: Inputs, (n, d) or (n,).
        y: Targets, (n,) or (n, t).
        kernel: Defaults to `Gaussian()`.
        reg: A scalar, or one value for each target. scikit-learn's `alpha` is `n·reg`. Zero
            interpolates. `None` chooses by leave-one-out, or by a held-out estimate where that
            is too dear, and is a constant under `grad`. Copies of a row are left out with it.
        intercept: Whether to fit b.
        weights: Non-negative sample weights, (n,).
        per_target: Whether `reg=None` chooses one value for each target.
        tol: The result is exact for a Gram matrix within `tol·n·reg` of the true one. Defaults to
            1e-6 in float64 and 1e-3 in float32.
        rank: Asks for the Nyström approximation on this many landmarks instead.
        landmarks: Asks for the Nyström approximation on these points instead.
        max_rank: Keeps the result exact, in a factor of at most this rank. This makes a traced
            call linear in n, and fails if the rank is too small.
        key: An integer or a JAX random key, which varies what is drawn at random.
        progress: Whether a streamed solve that takes more than a few seconds shows a bar, on a
            terminal or in a notebook.

    >>> x = np.linspace(0, 3, 50)
    >>> print(jkm.ridge(x, np.sin(x)).predict([np.pi / 2]).round(2))
    [1.]
    """
    problem = read_problem(x, y, kernel, weights, intercept)
    variable, targets, _, centering, status, _ = problem
    dtype = variable.sample.dtype
    options = {"tol": tol, "rank": rank, "landmarks": landmarks, "max_rank": max_rank, "key": key}
    options |= {"centering": centering, "status": status}
    per_target = per_target and not problem.is_vector

    together = merged(variable.sample, targets, centering) if reg is None else centering
    if reg is None and loo_is_affordable(variable.sample, rank, landmarks, max_rank):
        gram = plan(variable, None, Work(inverse=True), tighten=0.0, **options)
        reg = best_reg(gram, together, targets, per_target=per_target)
        return fit_ridge(problem, gram, reg, max_rank, progress)
    if reg is None:
        if max_rank is None:
            require_feasible(variable, solves(targets.shape[1]))
        reg = estimate_reg(variable, targets, together, status, per_target, max_rank, as_key(key))
    reg = as_numbers("reg", reg, dtype, (0, 1))
    if reg.shape not in ((), targets.shape[1:]):
        raise JKMError(
            f"`reg` has {len(reg)} values for {targets.shape[1]} targets. Pass a scalar or one for "
            "each target, or use `ridge_path` to compare several."
        )
    work = Work(solves=reg.size) if reg.ndim else solves(targets.shape[1])
    return fit_ridge(problem, plan(variable, reg, work, **options), reg, max_rank, progress)


def fit_ridge(
    problem: Problem, gram: Gram, reg: Array, max_rank: int | None, progress: bool
) -> RidgeResult:
    """Fit a checked problem on its operator, and hand over the result."""
    fit = paced(solve_ridge, gram, problem.y, reg, progress=progress, is_vector=problem.is_vector)
    intercept = from_zero(fit.intercept, problem.target_schema)
    return fit.replace(intercept=intercept, max_rank=max_rank).delivered(problem.x.schema)


@compiled
def solve_ridge(gram: Gram, y: Array, reg: Array, *, is_vector: bool) -> RidgeResult:
    """Return the fit for one `reg`, or for one a target."""

    def solve(y: Array, reg: Array) -> tuple[Expansion, Array, Array]:
        smoother = gram.smoother(reg)
        return smoother.fit(gram.centering(y)), smoother.status, jnp.asarray(smoother.blame)

    if reg.ndim:
        each, statuses, blames = lax.map(lambda pair: solve(*pair), (y.T[:, :, None], reg))
        points = None if each.points is None else each.points[0]
        expansion = Expansion(points, each.coefficients[..., 0].T, each.values[..., 0].T)
        status, blame = statuses.max(), blames.min()
    else:
        expansion, status, blame = solve(y, reg)

    intercept = gram.centering.mean(y) - gram.mean(expansion)
    coefficients = expansion.coefficients
    targets = y - intercept
    if is_vector:
        coefficients, intercept, targets = coefficients[:, 0], intercept[0], targets[:, 0]
    function = RKHSFunction.of(gram, expansion.points, coefficients)
    landmarks = expansion.points if gram.nystrom else None
    training = Training(gram.sample.points, gram.centering.scale, gram.tol, landmarks, targets)
    fit = RidgeResult(
        status, function, intercept, reg, gram.rank, gram.discarded, training, limit=gram.limit
    )
    return fit.sealed((gram.sample, gram.centering, y, reg), blame)


@compiled
def _variance(
    gram: Gram, reg: Array, x: Array, factor: Array, targets: Array | None, *, noise: bool
) -> tuple[Array, Array]:
    """Return the variances at the amplitude `factor`, times `yᵀ(K + n·reg·I)⁻¹y` if y is given."""
    sample = gram.sample

    def at(reg: Array, factor: Array, targets: Array | None) -> tuple[Array, Array]:
        smoother = gram.smoother(reg)
        explained = map_rows(smoother.explained, x, rows_per_tile(gram.n // SOLVED_TILES + 1))
        bare = jnp.maximum(sample.kernel.diagonal(x).astype(sample.dtype) - explained, 0)
        status = first(
            unless(all_finite(x), Status.NONFINITE_X),
            unless(((factor >= 0) & jnp.isfinite(factor)).all(), Status.BAD_AMPLITUDE),
            smoother.status,
        )
        if targets is not None:
            b = gram.centering(targets.reshape(gram.n, -1))
            factor *= (b * smoother.solve(b)).sum(axis=0).reshape(targets.shape[1:])
        variance = jnp.tensordot(bare + noise * smoother.shift, factor, 0)
        return seal(variance, status, (sample, reg, x, factor), smoother.blame)

    if reg.ndim == 0:
        return at(reg, factor, targets)
    columns = None if targets is None else targets.reshape(gram.n, -1).T
    each = reg, jnp.broadcast_to(factor, reg.shape), columns
    variances, statuses = lax.map(lambda own: at(*own), each)
    return variances.T, statuses.max()
