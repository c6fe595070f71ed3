"""The choice of kernel CCA's penalty by cross-validation."""

import jax
import jax.numpy as jnp
from jax import Array, lax

from jkm.base.arguments import Key, Numeric, as_count, as_numbers, exponential_draws, random_rows
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import Status, deliver, first, poison, unless
from jkm.base.tables import Data
from jkm.kernels.base import Kernel
from jkm.kernels.samples import Kernels, name_views, read_variables
from jkm.methods.copies import originals
from jkm.methods.kcca import TIGHTEN, WORK, KCCAResult, canonical_functions, solve_kcca
from jkm.methods.results import Result, mean_correlation
from jkm.operators.base import Gram
from jkm.operators.canonical import canonical_solver
from jkm.operators.planner import plan_each

# By the size of the dtype. In float32 the scores at 1e-5 can be off by several percent.
DEFAULT_REGS = {8: (1e-5, 1e-4, 1e-3, 1e-2, 1e-1), 4: (1e-4, 3e-4, 1e-3, 1e-2, 1e-1)}


class KCCAPath(Result):
    """Cross-validated correlations along a path. `status` has one entry for each reg.

    Attributes:
        regs: The values that were tried.
        scores: For each reg, the held-out correlation averaged over folds and components.
        correlations: The same for each component, (regs, n_components).
        best: The fit to all rows with the best score.
    """

    regs: Array
    scores: Array
    correlations: Array
    best: KCCAResult

    @property
    def kernel(self) -> tuple[Kernel, ...]:
        """The resolved kernels."""
        return self.best.kernel


@on_any_mesh
def kcca_path(
    x: Data,
    y: Data,
    *views: Data,
    regs: Numeric = None,
    n_components: int = 1,
    folds: int = 5,
    kernel: Kernels = None,
    tol: Numeric = None,
    rank: int | tuple[int | None, ...] | None = None,
    landmarks: Data = None,
    max_rank: int | tuple[int | None, ...] | None = None,
    key: Key = None,
) -> KCCAPath:
    """Return the held-out correlations of `kcca` for each of `regs`, and the best fit.

    `regs` defaults to five values from 1e-5 to 0.1, or in float32 from 1e-4.
    Each reg is used for all views. The folds are drawn at random, keep a row with its copies, and
    share the kernels that are resolved on all rows. At low rank one factor serves every fold and
    reg; at full rank each takes a fit. The other arguments are those of `kcca`.

    >>> t = np.random.default_rng(0).uniform(-1, 1, 100)
    >>> path = jkm.kcca_path(t, t**2, regs=[1e-4, 1e-2])
    >>> bool(path.scores.max() > 0.99)
    True
    """
    count, folds = as_count("n_components", n_components), as_count("folds", folds, least=2)
    # A held-out correlation needs three rows to be anything but ±1.
    variables = read_variables(
        name_views((x, y, *views)), kernel, least_rows=3 * folds, centered=True
    )
    sample = variables[0].sample
    regs = DEFAULT_REGS[sample.dtype.itemsize] if regs is None else regs
    regs = as_numbers("regs", regs, sample.dtype, (1,))
    options = {"tol": tol, "rank": rank, "landmarks": landmarks, "max_rank": max_rank, "key": key}
    grams = plan_each(variables, [regs] * len(variables), WORK, tighten=TIGHTEN, **options)
    path = _path(grams, regs, exponential_draws(key, sample.n), count=count, folds=folds)
    deliver(path, path.status)
    best = path.best.replace(max_rank=max_rank)
    return path.replace(best=best.delivered(*(variable.schema for variable in variables)))


@compiled
def _path(grams: list[Gram], regs: Array, draws: Array, *, count: int, folds: int) -> KCCAPath:
    # The originals are dealt out in random order, and their copies follow them.
    first_view, *others = (gram.sample.points for gram in grams)
    places, source = random_rows(draws), originals(first_view, jnp.hstack(others))
    is_original = jnp.zeros_like(places).at[places].set(source == jnp.arange(len(places)))
    assignment = (jnp.cumsum(is_original) - 1)[places[source]] % folds

    def validate(fold: Array) -> tuple[Array, Array]:
        held = (assignment == fold).astype(regs.dtype)
        solve = canonical_solver(
            [g.reweighted((1 - held) / (1 - held).mean()) for g in grams], count
        )

        def at(reg: Array) -> tuple[Array, Array]:
            canonical = solve([reg] * len(grams))
            scores = [function.values for function in canonical_functions(canonical)]
            return mean_correlation(scores, held), first(*(s.status for s in canonical.smoothers))

        return lax.map(jax.checkpoint(at, prevent_cse=False), regs)

    correlations, statuses = lax.map(validate, jnp.arange(folds))
    correlations = correlations.mean(axis=0)
    converged = unless(jnp.isfinite(correlations).all(axis=1), Status.NOT_CONVERGED)
    status = first(statuses.max(axis=0), converged)
    correlations = poison(correlations.T, status, ([gram.sample for gram in grams], regs)).T
    scores = correlations.mean(axis=1)
    chosen = jnp.where(status == 0, scores, -jnp.inf).argmax()
    best = solve_kcca(grams, (regs[chosen],) * len(grams), count=count)
    return KCCAPath(first(status, best.status), regs, scores, correlations, best)
