"""Kernel principal component analysis."""

from jax import Array

from jkm.base.arguments import Key, Numeric, as_count
from jkm.base.precision import compiled
from jkm.base.sharding import on_any_mesh
from jkm.base.status import Status
from jkm.base.tables import Data
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.kernels.base import Kernel
from jkm.kernels.custom import KernelLike
from jkm.kernels.samples import read_variables
from jkm.methods.results import Result, orientation
from jkm.operators.base import Gram
from jkm.operators.costs import Work
from jkm.operators.planner import paced, plan
from jkm.rkhs.function import RKHSFunction

# Late components are small beside Tr G, and need a matrix this much closer than `tol` asks.
TIGHTEN = 0.01
# A residual is relative to its own eigenvalue, so this share of `tol` is enough there.
RESIDUAL = 0.1
LANCZOS_STEPS = 12


class KPCAResult(Result):
    """Principal components in the RKHS.

    Attributes:
        eigenvalues: The variances of the scores, descending. Zero beyond the rank.
        function: The principal axes, of unit RKHS norm, one a column.
        offset: Added to the axes' values, it centres the scores.
        scores: The training rows' scores, (n, n_components).
        rank: The rank of the factor that was needed, or n if the whole matrix was used.
        discarded: The share of the Gram matrix's trace that the factor left out.
    """

    eigenvalues: Array
    function: RKHSFunction
    offset: Array
    scores: Array
    rank: Array
    discarded: Array

    @property
    def kernel(self) -> Kernel:
        """The resolved kernel."""
        return self.function.kernel

    def transform(self, x: Data) -> Array:
        """Return the scores of the rows of `x`, of shape (m, n_components)."""
        return self.function.values("x", x, self.offset)


@on_any_mesh
def kpca(
    x: Data,
    n_components: int,
    *,
    kernel: KernelLike | None = None,
    tol: Numeric = None,
    rank: int | None = None,
    landmarks: Data = None,
    max_rank: int | None = None,
    key: Key = None,
    progress: bool = True,
) -> KPCAResult:
    """Return the top eigenpairs of `G/n`, with G the centred Gram matrix of `x`.

    Each component's most extreme training score is positive. Costs O(n·r²) at numerical rank r,
    and otherwise O(n²) for each Lanczos step. The other arguments are those of `ridge`.

    >>> fit = jkm.kpca([[0.0, 0.0], [1.0, 1.0], [5.0, 5.0]], 2, kernel=jkm.Linear())
    >>> print(fit.eigenvalues.round(3))
    [9.333 0.   ]
    """
    count = as_count("n_components", n_components)
    (variable,) = read_variables({"x": x}, kernel, centered=True)
    options = {"tol": tol, "rank": rank, "landmarks": landmarks, "max_rank": max_rank, "key": key}
    gram = plan(variable, None, Work(products=LANCZOS_STEPS), tighten=TIGHTEN, **options)
    fit = paced(principal_components, gram, progress=progress, count=count)
    return fit.delivered(variable.schema)


@compiled
def principal_components(gram: Gram, *, count: int) -> KPCAResult:
    """Return the kernel PCA of a planned operator."""
    values, vectors = gram.eigenpairs(count, gram.tol * RESIDUAL / TIGHTEN)
    vectors = vectors * orientation(vectors, gram.sample.points)
    axes = gram.expand(safe_divide(vectors, safe_sqrt(values)))
    means = gram.centering.mean(axes.values)
    function = RKHSFunction.of(gram, axes.points, axes.coefficients)
    fit = KPCAResult(
        gram.status,
        values / gram.n,
        function,
        -means,
        axes.values - means,
        gram.rank,
        gram.discarded,
    )
    return fit.sealed(gram.sample, Status.NOT_CONVERGED)
