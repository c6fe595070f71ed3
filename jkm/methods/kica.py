"""Kernel independent component analysis."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import Key, Numeric, as_count, as_key, as_numbers
from jkm.base.encoding import read_numbers
from jkm.base.precision import compiled, epsilon
from jkm.base.resolution import rounding_errors
from jkm.base.sharding import on_any_mesh, replicated
from jkm.base.status import JKMError, Status, first, unless
from jkm.base.tables import Data, require_rows
from jkm.base.tracing import is_traced, safe_divide, undifferentiable
from jkm.kernels.bandwidth import ordering, spread_rows
from jkm.kernels.radial import Gaussian
from jkm.linalg.descent import DEFAULT_STEPS, Descent, Optimizer, best_of, descend
from jkm.linalg.direct import (
    cholesky,
    eigh,
    invert_lower,
    orthonormalize,
    right_singular,
    shifted_cholesky,
)
from jkm.linalg.eigen import top_of_matrix
from jkm.linalg.stiefel import random_axes
from jkm.methods.results import orientation
from jkm.methods.subspace import Columns, LinearMap, columns_of

# Each source's features sit on a grid of landmarks, spaced in units of the bandwidth.
LANDMARKS = 20
SPACING = 0.9
# The first stage multiplies the bandwidth by this, and has fewer local minima.
WIDE = 2.0
# The starts are compared on this many rows.
COMPARED_ROWS = 4000
FIXED_POINT_STEPS = 60
# Before the last stage, every pair of sources tries this many angles, this many times over.
ANGLES = 6
SWEEPS = 3
# Each stage ends at this gradient of the contrast's logarithm.
TOLERANCES = 1e-1, 1e-2
# A search whose last steps lower the contrast by less than this share has ended.
SETTLED = 1e-3
# A grid with errors above this share of a column's deviation is that of discrete sources.
COARSEST = 0.02


def _generalized_variance(cross: Array) -> Array:
    return -jnp.log(jnp.diag(cholesky(cross + jnp.eye(len(cross), dtype=cross.dtype)))).sum()


def _first_correlation(cross: Array) -> Array:
    return -jnp.log1p(-top_of_matrix(-cross, 1)[0][0]) / 2


def _hilbert_schmidt(cross: Array) -> Array:
    return jnp.square(cross).sum() / 2


CONTRASTS: dict[str, Callable[[Array], Array]] = {
    "kgv": _generalized_variance,
    "kcca": _first_correlation,
    "hsic": _hilbert_schmidt,
}


class KICAResult(LinearMap):
    """Independent sources of unit variance, ordered by the share of the columns that they explain.

    Attributes:
        mean: The training mean of x.
        unmixing: The (k, d) matrix with `sources = (x - mean) @ unmixing.T`.
        mixing: The (d, k) matrix with `x ≈ mean + sources @ mixing.T`.
        objective: The contrast at the result.
        history: The contrast at the start of the last stage and after each step.
        converged: Whether the search ended at a stationary point.
        kernel: The kernel of each source in the last stage.
        reg: The ε of the last stage.
    """

    unmixing: Array
    mixing: Array
    objective: Array
    history: Array
    converged: Array
    kernel: Gaussian
    reg: Array

    @on_any_mesh
    def transform(self, x: Data) -> Array:
        """Return the sources for the rows of `x`."""
        return self._times(x, self.unmixing.T)


@on_any_mesh
def kica(
    x: Data,
    n_components: int | None = None,
    *,
    contrast: str = "kgv",
    bandwidth: Numeric = 0.5,
    reg: Numeric = 1e-2,
    optimizer: Optimizer | None = None,
    steps: int | None = None,
    restarts: int = 0,
    key: Key = None,
) -> KICAResult:
    """Whiten x, and find the rotation under which its columns are least dependent.

    The search starts from three fixed-point estimates, descends from each at twice the bandwidth,
    turns each pair of the best one's sources to its best angle, and refines that. A step costs
    O(n·k²). At most one source may be Gaussian. The search cannot be differentiated.

    Args:
        x: The mixtures, (n, d).
        n_components: The number k of sources. The default is the number of columns that are
            linearly independent beyond their rounding, or d under a transformation. With fewer,
            the leading principal components of the standardised columns are unmixed.
        contrast: `"kgv"`, the kernel generalised variance; `"kcca"`, the first kernel canonical
            correlation; or `"hsic"`, summed over pairs.
        bandwidth: That of the Gaussian kernel on each source of unit variance.
        reg: The ε of the first two contrasts.
        optimizer: As in `kdr`, like `steps`, `restarts` and `key`.

    >>> sources = np.random.default_rng(0).uniform(size=(500, 2))
    >>> found = jkm.kica(sources @ [[1, 2], [1, -1]]).transform(sources @ [[1, 2], [1, -1]])
    >>> print(abs(np.corrcoef(sources.T, found.T)[:2, 2:]).max(axis=1).round(2))
    [1. 1.]
    """
    if contrast not in CONTRASTS:
        raise JKMError(f"`contrast` is {contrast!r}. Pass one of {list(CONTRASTS)}.")
    points, table = read_numbers("x", x, any_origin=True)
    d = points.shape[1]
    count = d if n_components is None else as_count("n_components", n_components, d)
    require_rows([table], count + 1)
    inputs = (
        points,
        as_numbers("bandwidth", bandwidth, points.dtype),
        as_numbers("reg", reg, points.dtype),
    )
    if is_traced(inputs):
        inputs = undifferentiable(inputs, "the search of `kica`")
    columns, whitener, rank = _whiten(inputs[0])
    if n_components is None and not is_traced(rank):
        count = min(int(rank), _count_above_rounding(inputs[0], columns, whitener)) or d
    fit = _kica(
        columns,
        whitener,
        rank,
        *inputs[1:],
        as_key(key),
        count=count,
        contrast=contrast,
        optimizer=optimizer,
        steps=None if steps is None else as_count("steps", steps),
        restarts=as_count("restarts", restarts, least=0),
    )
    return fit.with_schema(table.schema).delivered()


def _dependence(sources: Array, bandwidth: Array, reg: Array, contrast: str) -> Array:
    """Return the contrast, from the covariances between the sources' features."""
    (n, k), dtype = sources.shape, sources.dtype
    grid = SPACING * (np.arange(LANDMARKS)[:, None] - (LANDMARKS - 1) / 2).astype(dtype)
    kernel = Gaussian(jnp.ones((), dtype), 1.0)
    values = kernel.block(sources.reshape(-1, 1) / bandwidth, jnp.asarray(grid)).reshape(n, -1)
    values = values - values.mean(axis=0)
    blocks = (values.T @ values / n).reshape(k, LANDMARKS, k, LANDMARKS)
    # A function's squared RKHS norm is the landmarks' Gram form, and its variance the own block.
    norms, own = kernel.block(jnp.asarray(grid), jnp.asarray(grid)), jnp.einsum("iaib->iab", blocks)
    metrics = norms + 0 * own if contrast == "hsic" else own + reg * norms
    whiteners = jax.vmap(lambda m: invert_lower(shifted_cholesky(m, 4 * epsilon(dtype))))(metrics)
    cross = jnp.einsum("ica,iajb,jdb->icjd", whiteners, blocks, whiteners)
    cross = cross * (1 - jnp.eye(k, dtype=dtype))[:, None, :, None]
    return CONTRASTS[contrast](cross.reshape(k * LANDMARKS, -1))


def _fixed_points(white: Array) -> Array:
    """Return FastICA's rotations for three scores, which see tails, skewness and modes."""
    k = white.shape[1]

    def solve(mix: Array) -> Array:
        def step(_: int, axes: Array) -> Array:
            def score(s: Array) -> Array:
                return mix[0] * jnp.tanh(s) + mix[1] * jnp.log1p(s**2) + mix[2] * jnp.sin(2 * s)

            sources = white @ axes
            values, slopes = jax.jvp(score, (sources,), (jnp.ones_like(sources),))
            moved = white.T @ values / len(white) - axes * slopes.mean(axis=0)
            squares, basis = eigh(moved.T @ moved)
            return orthonormalize(moved @ (basis * lax.rsqrt(jnp.abs(squares) + 1e-20)) @ basis.T)

        return lax.fori_loop(0, FIXED_POINT_STEPS, step, jnp.eye(k, dtype=white.dtype))

    return lax.map(solve, jnp.eye(3, dtype=white.dtype))


def _turn_pairs(white: Array, rotation: Array, dependence: Callable[[Array], Array]) -> Array:
    """Give each pair of sources in turn the best angle on a grid, which leaves local minima."""
    pairs = np.tile(np.transpose(np.triu_indices(len(rotation), 1)), (SWEEPS, 1))
    angles = np.arange(ANGLES) * np.pi / 2 / ANGLES
    cos, sin = np.cos(angles), np.sin(angles)
    turns = jnp.asarray(np.stack([cos, -sin, sin, cos], axis=1).reshape(-1, 2, 2), white.dtype)

    def turn(rotation: Array, pair: Array) -> tuple[Array, None]:
        sources = white @ rotation[:, pair]
        best = lax.map(lambda t: dependence(sources @ t), turns).argmin()
        return rotation.at[:, pair].set(rotation[:, pair] @ turns[best]), None

    return lax.scan(turn, rotation, jnp.asarray(pairs))[0] if len(pairs) else rotation


@compiled
def _whiten(x: Array) -> tuple[Columns, Array, Array]:
    """Return the standardised columns, their whitener, and how many of its columns are signal."""
    columns = columns_of(x, standardized=True)
    singular, axes = right_singular(columns.z)
    eps, root = epsilon(x.dtype), len(x) ** 0.5
    # A column far from its origin has rounding errors that are large beside its spread.
    offsets = jnp.abs(axes) @ jnp.abs(columns.mean * columns.inverse)
    signal = singular > eps**0.75 * singular[0] + 2 * eps * root * offsets
    return columns, axes.T * (root / singular), jnp.cumprod(signal).sum()


def _count_above_rounding(x: Array, columns: Columns, whitener: Array) -> int:
    """Count the leading components that stand above the rounding with which x was recorded."""
    errors = np.minimum(
        rounding_errors(np.asarray(replicated(x))) * np.asarray(columns.inverse), COARSEST
    )
    # Arithmetic after a cast to float32 hides its grid, but not its error.
    errors = np.maximum(errors, 2 * epsilon(np.float32))
    with np.errstate(invalid="ignore"):
        noise = np.linalg.norm(errors[:, None] * np.asarray(whitener), axis=0)
    return int(np.cumprod(noise < 1 / 2).sum())


@compiled
def _kica(
    columns: Columns,
    whitener: Array,
    rank: Array,
    bandwidth: Array,
    reg: Array,
    key: Array | None,
    *,
    count: int,
    contrast: str,
    optimizer: Optimizer | None,
    steps: int | None,
    restarts: int,
) -> KICAResult:
    z, mean, inverse, status = columns
    n, whitener, limit = len(z), whitener[:, :count], steps or DEFAULT_STEPS
    whitener *= orientation(z @ whitener, z)
    white = z @ whitener
    status = first(
        status,
        unless((bandwidth > 0) & jnp.isfinite(bandwidth), Status.BAD_KERNEL),
        unless((reg >= 0) & jnp.isfinite(reg), Status.BAD_REG),
        unless(count <= rank, Status.DEPENDENT_COLUMNS),
    )

    def run(rows: Array, start: Array, final: Array) -> Descent:
        width = bandwidth * jnp.where(final, 1, WIDE)

        def objective(rotation: Array) -> Array:
            return jnp.log(
                _dependence(rows @ rotation, width, reg, contrast) + epsilon(z.dtype) ** 2
            )

        tolerance = jnp.where(final, TOLERANCES[1], TOLERANCES[0])
        return descend(objective, start, optimizer, limit, tolerance, on_stiefel=True)

    some = spread_rows(white, ordering(z), COMPARED_ROWS)
    starts = _fixed_points(some)
    if restarts:
        starts = jnp.concatenate([starts, random_axes(key, restarts, count, count, z.dtype)])

    def stage(start: Array, final: Array) -> Descent:
        def turned() -> Array:
            return _turn_pairs(
                some, start, lambda pair: _dependence(pair, bandwidth, reg, contrast)
            )

        return run(some, lax.cond(final, turned, lambda: start), final)

    best = best_of(stage, starts, limit)
    if n > COMPARED_ROWS:
        best = run(white, best.params, jnp.asarray(True))
    status = first(status, best.status(steps is None and not optimizer))

    sources = white @ best.params
    loadings = z.T @ sources / n
    # Sources of uncorrelated columns have equal shares, and the earlier column's then comes first.
    favour = 1 - epsilon(z.dtype) ** 0.5 * jnp.arange(len(loadings), dtype=z.dtype) / len(loadings)
    order = jnp.argsort(-favour @ jnp.square(loadings))
    signs = orientation(sources, z)[order]
    unmixing = (inverse[:, None] * (whitener @ best.params)[:, order] * signs).T
    mixing = safe_divide(loadings[:, order] * signs, inverse[:, None])
    # Rounding in a small contrast, or a kink between tied correlations, keeps the slope from
    # vanishing. Where the line search can gain nothing, it is at the minimum all the same.
    settled = (best.late_gain < SETTLED) & jnp.isfinite(best.slope) & (optimizer is None)
    outcome = jnp.exp(best.value), jnp.exp(best.history), best.converged | settled
    kernel = Gaussian(bandwidth, jnp.ones_like(bandwidth))
    return KICAResult(status, mean, unmixing, mixing, *outcome, kernel, reg).sealed(())
