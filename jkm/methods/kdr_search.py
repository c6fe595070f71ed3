"""KDR's search: its starts, and its descent on a smooth low-rank model of the objective."""

from typing import TYPE_CHECKING, Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.precision import compiled, epsilon
from jkm.base.status import Status, first, unless
from jkm.base.tracing import safe_divide
from jkm.kernels.base import Kernel
from jkm.kernels.dot import Linear
from jkm.kernels.radial import Radial
from jkm.kernels.samples import Sample
from jkm.linalg.cholesky import shifted_cholesky, solve_cholesky
from jkm.linalg.descent import Descent, descend
from jkm.linalg.stiefel import orthonormalize
from jkm.methods.gkdr import DEFAULT_KERNELS, DEFAULT_REG, gradient_outer_product, stretched
from jkm.methods.subspace import Columns, variable_of
from jkm.operators.base import Centering
from jkm.operators.factors import leading_features, pivot_rows, smooth_nystrom
from jkm.operators.planner import Work, plan

if TYPE_CHECKING:
    import optax

# Landmarks that hold the objective to about 0.1% at the default bandwidth, by dimension.
LANDMARKS = {1: 32, 2: 128, 3: 352}
MOST_LANDMARKS = 2048
# gKDR is cubic, so the starts see few rows. They are then compared on a larger subset.
START_ROWS = 1000
COMPARED_ROWS = 4000
GKDR_ITERATIONS = 5
# Each stage's multiple of the bandwidth, and the gradient of the log objective at which it ends.
WIDE_STAGE = 2.0, 2e-2
FINAL_STAGE = 1.0, 1e-3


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
    def of(cls, y: Sample, dim: int) -> "Budget":
        """Return the size that suits the default kernels."""
        features = 12 if y.points.shape[1] == 1 else 48
        return cls(min(LANDMARKS.get(dim, 736), y.n), min(features, y.n))

    def enlarged(self, n: int) -> "Budget":
        """Return the next size to try."""
        return Budget(*(min(4 * size, n, MOST_LANDMARKS) for size in self))


@compiled
def find_axes(
    search: Search,
    *,
    dim: int,
    budget: Budget,
    optimizer: "optax.GradientTransformation | None",
    steps: int,
    restarts: int,
) -> tuple[Descent, Array]:
    """Return the best descent, in the coordinates of the standardised columns, and a status."""
    z, n = search.columns.z, search.y.n
    features, total = leading_features(search.y, budget.features, search.draws)
    shuffled = jnp.argsort(search.draws)

    def descents(starts: Array, rows: int, stages: list[tuple[float, float]]) -> Descent:
        part = shuffled[:rows] if rows < n else slice(None)
        model = _Model(z[part], features[part], total - jnp.square(features).sum() / n, search.reg)

        def stage(axes: Array, setting: Array) -> tuple[Array, Descent]:
            kernel = _widened(search.kernel, setting[0])
            sample = variable_of(kernel, model.z @ axes).sample
            landmarks = pivot_rows(sample, budget.landmarks, search.draws[part])

            def objective(axes: Array) -> Array:
                return jnp.log(model.unexplained(kernel, axes, landmarks))

            descent = descend(objective, axes, optimizer, steps, setting[1], on_stiefel=True)
            return descent.params, descent

        runs = lax.map(lambda axes: lax.scan(stage, axes, jnp.array(stages, z.dtype))[1], starts)
        best = jnp.nan_to_num(runs.value[:, -1], nan=jnp.inf).argmin()
        return jax.tree.map(lambda leaf: leaf[best, -1], runs)

    status = search.columns.status
    if search.init is None:
        starts, stages = _default_starts(search, features, shuffled, dim), [WIDE_STAGE, FINAL_STAGE]
    else:
        start = safe_divide(search.init, search.columns.inverse[:, None])
        lengths = jnp.abs(jnp.diag(jnp.linalg.qr(start / jnp.linalg.norm(start, axis=0), mode="r")))
        status = first(status, unless(lengths.min() > 8 * epsilon(z.dtype), Status.BAD_INIT))
        starts, stages = start[None], [FINAL_STAGE]
    if restarts:
        shape = restarts, z.shape[1], dim
        key = jax.random.key(0) if search.key is None else jax.random.fold_in(search.key, 1)
        starts = jnp.concatenate([starts, jax.random.normal(key, shape, z.dtype)])

    best = descents(jax.vmap(orthonormalize)(starts), COMPARED_ROWS, stages)
    if n > COMPARED_ROWS:
        best = descents(best.params[None], n, [FINAL_STAGE])
    return best._replace(value=jnp.exp(best.value), history=jnp.exp(best.history)), status


class _Model(NamedTuple):
    """The regression of y's leading `features` on a projection. `rest` is y's other variance."""

    z: Array
    features: Array
    rest: Array
    reg: Array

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


def _widened(kernel: Kernel, factor: Array) -> Kernel:
    def widen(part: Any) -> Any:
        return part.replace(scale=part.scale * factor) if isinstance(part, Radial) else part

    return jax.tree.map(widen, kernel, is_leaf=lambda part: isinstance(part, Radial))


def _default_starts(search: Search, features: Array, shuffled: Array, dim: int) -> Array:
    """Return the axes of gKDR, of iterated gKDR, and of the linear regression of y's features."""
    z, dtype = search.columns.z, features.dtype
    rows = shuffled[:START_ROWS] if len(z) > START_ROWS else slice(None)
    y = search.y.replace(points=search.y.points[rows], diagonal=search.y.diagonal[rows])
    y = y.replace(kernel=_widened(y.kernel, jnp.asarray(2, dtype)), features=None)
    smooth, _ = leading_features(y, min(features.shape[1] // 2, y.n), search.draws[rows])
    gy = plan(variable_of(Linear(), smooth), None, Work())
    kernel = DEFAULT_KERNELS[0].replace(scale=jnp.asarray(0.75, dtype))
    reg = jnp.asarray(DEFAULT_REG, dtype)

    def iterate(metric: Array, _: None) -> tuple[Array, Array]:
        points, stretch = stretched(z[rows], metric)
        variable = variable_of(kernel, points)
        gx = plan(variable, reg, Work(inverse=True), centering=Centering(centered=False))
        outer, _ = gradient_outer_product(gx, gy, reg, stretch)
        return outer, outer

    _, outers = lax.scan(iterate, jnp.eye(z.shape[1], dtype=dtype), length=GKDR_ITERATIONS)
    covariance = z.T @ z
    lower = shifted_cholesky(covariance, 1e-3 * jnp.diag(covariance).mean() + epsilon(dtype))
    slopes = solve_cholesky(lower, z.T @ features)
    matrices = jnp.stack([outers[0], outers[-1], slopes @ slopes.T])
    return jnp.linalg.eigh(matrices)[1][:, :, : -dim - 1 : -1]
