"""KDR's search: its starts, and its descent on a smooth low-rank model of the objective."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.arguments import random_rows
from jkm.base.precision import compiled, epsilon
from jkm.base.sharding import replicated
from jkm.base.status import Status, first, unless
from jkm.base.tracing import safe_divide
from jkm.kernels.base import Kernel
from jkm.kernels.dot import Linear
from jkm.kernels.radial import Radial
from jkm.kernels.samples import Sample, variable_of
from jkm.linalg.descent import DEFAULT_STEPS, Descent, Optimizer, best_of, descend
from jkm.linalg.direct import eigh, orthonormalize, qr, shifted_cholesky, solve_cholesky
from jkm.linalg.stiefel import random_axes
from jkm.methods.gkdr import DEFAULT_KERNELS, DEFAULT_REG, gradient_outer_product, stretched
from jkm.methods.subspace import Columns
from jkm.operators.base import Centering
from jkm.operators.costs import Work
from jkm.operators.factors import leading_features, pivot_rows, smooth_nystrom
from jkm.operators.planner import plan

# Landmarks that hold the objective to about 0.1% at the default bandwidth, by dimension.
LANDMARKS = {1: 32, 2: 128, 3: 352}
MOST_LANDMARKS = 2048
# gKDR is cubic, so the starts see few rows. They are then compared on a larger subset.
START_ROWS = 1000
COMPARED_ROWS = 4000
GKDR_ITERATIONS = 5
# The starts descend loosely at a multiple of the bandwidth. Tolerances bound the gradient of the
# objective's logarithm.
WIDE = 2.0
START_TOLERANCE = 3e-2
FINAL_TOLERANCE = 1e-3
# The multiples that leave-one-out chooses from for the last stage.
WIDTHS = 1.0, 2.0, 4.0, 8.0
# The axes were fitted at the narrower widths, which flatters those by about this much for each
# free parameter and row.
OPTIMISM = 1.0


class Search(NamedTuple):
    """The arrays of a search. `kernel` is that of the projected x."""

    columns: Columns
    y: Sample
    kernel: Kernel
    reg: Array
    init: Array | None
    draws: Array
    key: Array | None


class Budget(NamedTuple):
    """The size of the model: landmarks for the projected x, and principal components of y."""

    landmarks: int
    features: int

    @classmethod
    def of(cls, y: Sample, dim: int) -> Budget:
        """Return the size that suits the default kernels."""
        features = 12 if y.points.shape[1] == 1 else 48
        return cls(min(LANDMARKS.get(dim, 736), y.n), min(features, y.n))

    def enlarged(self, n: int) -> Budget:
        """Return the next size to try."""
        return Budget(*(min(4 * size, n, MOST_LANDMARKS) for size in self))


@compiled
def find_axes(
    search: Search,
    *,
    dim: int,
    budget: Budget,
    optimizer: Optimizer | None,
    steps: int | None,
    restarts: int,
    adaptive: bool,
) -> tuple[Descent, Kernel, Array]:
    """Return the best descent on the standardised columns, its kernel and a status.

    If `adaptive`, the last stage widens the kernel where leave-one-out prefers that.
    """
    z, n, limit = search.columns.z, search.y.n, steps or DEFAULT_STEPS
    features, total = leading_features(search.y, budget.features, search.draws)
    shuffled = random_rows(search.draws)

    rest = total - jnp.square(features).sum() / n

    def model_of(rows: int) -> _Model:
        part = shuffled[:rows] if rows < n else slice(None)
        arrays = z[part], features[part]
        arrays = replicated(arrays) if rows < n else arrays
        return _Model(*arrays, rest, search.reg, search.draws[part], budget.landmarks)

    def run(model: _Model, axes: Array, width: Array, tolerance: Array | float) -> Descent:
        kernel = widened(search.kernel, width)
        landmarks = model.landmarks(kernel, axes)

        def objective(axes: Array) -> Array:
            return jnp.log(model.unexplained(kernel, axes, landmarks))

        descent = descend(objective, axes, optimizer, limit, tolerance, on_stiefel=True)
        return descent._replace(setting=width)

    status = search.columns.status
    if search.init is None:
        starts = _default_starts(search, features, shuffled, dim)
    else:
        start = safe_divide(search.init, search.columns.inverse[:, None])
        lengths = jnp.abs(jnp.diag(qr(start / jnp.linalg.norm(start, axis=0))[1]))
        status = first(status, unless(lengths.min() > 8 * epsilon(z.dtype), Status.BAD_INIT))
        starts = start[None]
    starts = jax.vmap(orthonormalize)(starts)
    if restarts:
        starts = jnp.concatenate(
            [starts, random_axes(search.key, restarts, z.shape[1], dim, z.dtype)]
        )
    model = model_of(COMPARED_ROWS)

    def stage(axes: Array, final: Array) -> Descent:
        width = jnp.where(final | (search.init is not None), 1, WIDE).astype(z.dtype)
        if adaptive:
            width = lax.cond(final, lambda: model.best_width(search.kernel, axes), lambda: width)
        return run(model, axes, width, jnp.where(final, FINAL_TOLERANCE, START_TOLERANCE))

    best = best_of(stage, starts, limit)
    if n > COMPARED_ROWS:
        best = run(model_of(n), best.params, best.setting, FINAL_TOLERANCE)
    status = first(status, best.status(steps is None and not optimizer))
    best = best._replace(value=jnp.exp(best.value), history=jnp.exp(best.history))
    return best, widened(search.kernel, best.setting), status


class _Model(NamedTuple):
    """The regression of y's leading `features` on a projection. `rest` is y's other variance."""

    z: Array
    features: Array
    rest: Array
    reg: Array
    draws: Array
    size: int

    def landmarks(self, kernel: Kernel, axes: Array) -> Array:
        """Choose the rows that stay the landmarks during one descent."""
        return pivot_rows(variable_of(kernel, self.z @ axes).sample, self.size, self.draws)

    def best_width(self, kernel: Kernel, axes: Array) -> Array:
        """Return the multiple of the bandwidth with the least leave-one-out error."""
        rows, widths = random_rows(self.draws, self.size), jnp.array(WIDTHS, self.reg.dtype)

        optimism = OPTIMISM * (axes.size - axes.shape[1] ** 2) / len(self.z)

        def error(width: Array) -> Array:
            gram = smooth_nystrom(variable_of(widened(kernel, width), self.z @ axes).sample, rows)
            residuals, free = gram.smoother(self.reg).leave_one_out(gram.centering(self.features))
            return jnp.square(residuals / free[:, None]).sum() * width**-optimism

        return widths[jnp.nan_to_num(lax.map(error, widths), nan=jnp.inf).argmin()]

    def unexplained(self, kernel: Kernel, axes: Array, landmarks: Array) -> Array:
        """Return the least ridge loss. Its gradient is the loss's with the fit held fixed."""
        sample = variable_of(kernel, self.z @ axes).sample
        gram = smooth_nystrom(lax.stop_gradient(sample), landmarks)
        targets = gram.centering(self.features)
        weights = gram.smoother(self.reg).weights(targets)
        coefficients = gram.combine(weights).coefficients

        points = sample.points[landmarks]
        residuals = targets - gram.centering(sample.block(sample.points, points) @ coefficients)
        # The norm's value comes from the weights, where it does not cancel.
        moving = (coefficients * (sample.block(points, points) @ coefficients)).sum()
        norm = jnp.square(weights).sum() + (moving - lax.stop_gradient(moving))
        loss = jnp.square(residuals).sum() / len(self.z) + self.reg * norm
        return loss + jnp.maximum(self.rest, 0) + jnp.finfo(loss.dtype).tiny


def widened(kernel: Kernel, factor: Array) -> Kernel:
    def widen(part: Any) -> Any:
        return part.replace(scale=part.scale * factor) if isinstance(part, Radial) else part

    return jax.tree.map(widen, kernel, is_leaf=lambda part: isinstance(part, Radial))


def _default_starts(search: Search, features: Array, shuffled: Array, dim: int) -> Array:
    """Return the axes of gKDR, of iterated gKDR, and of the linear regression of y's features."""
    z, dtype = search.columns.z, features.dtype
    rows = shuffled[:START_ROWS] if len(z) > START_ROWS else slice(None)
    y = search.y.take(rows).replace(kernel=widened(search.y.kernel, jnp.asarray(2, dtype)))
    some = replicated(z[rows])
    smooth, _ = leading_features(y, min(features.shape[1] // 2, y.n), search.draws[rows])
    gy = plan(variable_of(Linear(), smooth), None, Work())
    kernel = DEFAULT_KERNELS[0].replace(scale=jnp.asarray(0.75, dtype))
    reg = jnp.asarray(DEFAULT_REG, dtype)

    def iterate(metric: Array, step: None) -> tuple[Array, Array]:
        points, stretch = stretched(some, metric)
        variable = variable_of(kernel, points)
        gx = plan(variable, reg, Work(inverse=True), centering=Centering(centered=False))
        outer, _ = gradient_outer_product(gx, gy, reg, stretch)
        return outer, outer

    _, outers = lax.scan(iterate, jnp.eye(z.shape[1], dtype=dtype), length=GKDR_ITERATIONS)
    covariance = z.T @ z
    lower = shifted_cholesky(covariance, 1e-3 * jnp.diag(covariance).mean() + epsilon(dtype))
    slopes = solve_cholesky(lower, z.T @ features)
    matrices = jnp.stack([outers[0], outers[-1], slopes @ slopes.T])
    return jax.vmap(eigh)(matrices)[1][:, :, : -dim - 1 : -1]
