"""The streamed form, which computes tiles of K as it goes, and its iterative solver."""

import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jkm.base.precision import compiled, epsilon
from jkm.base.records import static
from jkm.base.status import Status
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.kernels.samples import Sample
from jkm.linalg.cg import conjugate_gradients
from jkm.linalg.direct import eigh, invert_lower, shifted_cholesky
from jkm.linalg.eigen import Guide
from jkm.linalg.tall import Tiled, inner_products
from jkm.linalg.tiles import matmul, symmetric_product
from jkm.operators.base import Gram, Smoother

MAX_ITERATIONS = 1000


@compiled
def streamed_product(sample: Sample, b: Array) -> Array:
    """Return `Kb`, from tiles of K."""
    return symmetric_product(sample.block, sample.points, b)


class Streamed(Gram):
    """K is never held. `sketch` is a partial Cholesky factor of it, the preconditioner."""

    sketch: Array | None

    def uncentered(self, b: Array) -> Array:
        return streamed_product(self.sample, b)

    def missed(self) -> Array:
        """Return the weighted diagonal that the sketch leaves out, as a column."""
        assert self.sketch is not None, "the planner adds a sketch to every form that solves"
        own, centering = lax.stop_gradient((self.sample.diagonal, self.centering))
        left = jnp.maximum(own - (self.sketch**2).sum(axis=1), 0)[:, None]
        return centering.weigh(centering.weigh(left))

    def guide(self) -> Guide | None:
        if self.sketch is None:
            return None
        root = lax.stop_gradient(self.centering(self.sketch))
        values, axes = eigh(inner_products(root))
        values = jnp.where(values > self.rounding(), values, 0)
        vectors = root @ safe_divide(axes, safe_sqrt(values))
        return Guide(values[::-1], vectors[:, ::-1], self.missed().sum())

    def smoother(self, reg: Array) -> Smoother:
        return IterativeSmoother.of(self, reg, MAX_ITERATIONS)

    def rescue(self, solution: Array, b: Array, reg: Array) -> Array:
        """Replace an iterative solution that did not converge, if the form has another way."""
        return solution


class IterativeSmoother(Smoother):
    """Conjugate gradients, preconditioned by the inverse of `ΨΨᵀ + D`.

    D is the shift plus the diagonal that the sketch leaves out, which takes care of outlying rows.
    The inverse is `D⁻¹ - (D⁻¹Ψ W)(D⁻¹Ψ W)ᵀ`, with D the `spread` and W the `whitener`.
    """

    gram: Streamed
    spread: Array
    whitener: Array
    steps: int = static()
    rescued: bool = static()

    @classmethod
    def of(cls, gram: Streamed, reg: Array, steps: int, rescued: bool = True) -> IterativeSmoother:
        """Build the preconditioner for one `reg`."""
        return cls(gram, reg, gram.status, *_preconditioner(gram, reg), steps, rescued)

    @property
    def blame(self) -> Array:
        resolved = self.shift > self.gram.least_shift()
        return jnp.where(resolved, Status.NOT_CONVERGED, Status.UNRESOLVED)

    def _solve(self, b: Array) -> Array:
        gram = self.gram
        # A residual within this slack is the exact solution for a matrix that close to G.
        slack = gram.tol * self.shift / 2 + epsilon(b.dtype) * gram.sample.diagonal.mean()
        inside = gram.centering.project(b)
        solution = conjugate_gradients(
            lambda v: gram @ v + self.shift * v,
            inside,
            slack=slack,
            steps=self.steps,
            precondition=Partial(_precondition, self),
        )
        # The recurrence can converge where rounding in G has swamped the solution.
        size = jnp.abs(b).max(axis=0) + jnp.finfo(b.dtype).tiny
        noise = gram.least_shift() * jnp.linalg.norm(solution / size, axis=0)
        solution = jnp.where(noise <= jnp.linalg.norm(b / size, axis=0), solution, jnp.nan)
        return gram.rescue(solution, inside, self.reg) if self.rescued else solution


@compiled
def _preconditioner(gram: Streamed, reg: Array) -> tuple[Array, Array]:
    """Return the spread and the whitener. Ψ is formed in tiles, to keep one copy of the sketch."""
    assert gram.sketch is not None
    centering, shift = lax.stop_gradient((gram.centering, gram.n * reg))
    spread = jnp.maximum(gram.missed() + shift, gram.least_shift())
    rows = gram.sketch, centering.weigh(lax.rsqrt(spread))
    scaled = Tiled(rows, Partial(_scaled_rows, centering.mean(gram.sketch)))
    return spread, invert_lower(shifted_cholesky(inner_products(scaled), 1.0)).T


def _scaled_rows(mean: Array, rows: tuple[Array, Array]) -> Array:
    return ((rows[0] - mean) * rows[1]).T


def _precondition(smoother: IterativeSmoother, v: Array) -> Array:
    centering, sketch, whitener = smoother.gram.centering, smoother.gram.sketch, smoother.whitener
    assert sketch is not None
    weights = whitener @ (whitener.T @ (centering.transpose(v / smoother.spread).T @ sketch).T)
    return centering.project((v - centering(matmul(sketch, weights))) / smoother.spread)
