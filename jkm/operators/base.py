"""What a method may ask of a Gram matrix, however it is stored.

With weights w of mean 1, let `S = diag(√w)`, let P project out `√w`, and let `T = PS`. The operator
is `G = T K Tᵀ`, so a weighted, centred problem reads exactly like the plain one.
"""

from typing import NamedTuple, Self

import jax.numpy as jnp
from jax import Array, lax
from jax.tree_util import Partial

from jkm.base.precision import RESOLUTION, epsilon
from jkm.base.records import Record, static
from jkm.base.status import Status
from jkm.base.tracing import is_traced, safe_divide
from jkm.kernels.samples import Sample
from jkm.linalg.eigen import Guide, Pencil, top_eigenpairs
from jkm.linalg.tall import Tall
from jkm.operators.shortcut import Shortcut


class Centering(Record):
    """The map T. `scale` is the column `√w`, or None for equal weights."""

    scale: Array | None = None
    centered: bool = static(default=True)

    def weigh(self, b: Array) -> Array:
        """Return `Sb`."""
        return b if self.scale is None else self.scale * b

    def mean(self, b: Array) -> Array:
        """Return the weighted mean of each column, or zeros if there is no centring."""
        return self.weigh(self.weigh(b)).mean(axis=0) * self.centered

    def project(self, b: Array) -> Array:
        """Return `Pb`."""
        return b - self.weigh(self.weigh(b).mean(axis=0)) if self.centered else b

    def __call__(self, b: Array) -> Array:
        """Return `Tb`."""
        return self.weigh(b - self.mean(b) if self.centered else b)

    def transpose(self, b: Array) -> Array:
        """Return `Tᵀb`."""
        return self.weigh(self.project(b))

    def null_vector(self, like: Array) -> Array:
        """Return the unit column that P removes, or zeros if there is no centring."""
        return self.weigh(jnp.full((len(like), 1), self.centered / len(like) ** 0.5, like.dtype))


class Expansion(NamedTuple):
    """Functions `k(·, points) @ coefficients`, and their `values` on the sample's rows.

    Without `points` they are `kernel.features(·) @ coefficients`.
    """

    points: Array | None
    coefficients: Array
    values: Array


class Gram(Record):
    """The symmetric semidefinite operator G of a sample.

    `limit` marks a concrete `reg=0`, for which inverses are pseudo-inverses. `nystrom` marks an
    approximation that the user asked for.
    """

    sample: Sample
    centering: Centering
    tol: Array
    status: Array
    limit: bool = static()
    nystrom: bool = static(default=False, kw_only=True)

    @property
    def n(self) -> int:
        """The number of rows."""
        return self.sample.n

    @property
    def root(self) -> Tall | None:
        """A tall matrix Ψ with `G = ΨΨᵀ`, if the form has one."""
        return None

    @property
    def rank(self) -> Array:
        """The rank of the factor in use, or n for the whole matrix."""
        return jnp.asarray(self.n, jnp.int32)

    @property
    def discarded(self) -> Array:
        """The share of `Tr K` that the form leaves out."""
        return jnp.zeros((), self.sample.dtype)

    def uncentered(self, b: Array) -> Array:
        """Return `Kb`."""
        raise NotImplementedError

    def smoother(self, reg: Array) -> Smoother:
        """Factor `G + n·reg·I`."""
        raise NotImplementedError

    def spectral(self, function: Partial, b: Array) -> Expansion:
        """Return `expand(function(G) @ b)`, for a function that acts on each eigenvalue."""
        raise NotImplementedError

    def sweep_shifts(self, b: Array, shifts: Array) -> tuple[Array, Array, Array]:
        """Return `leave_one_out` for every shift, from one reduction.

        Only the dense form's has a derivative, and only a first one.
        """
        raise NotImplementedError

    def __matmul__(self, b: Array) -> Array:
        return self.centering(self.uncentered(self.centering.transpose(b)))

    def dense(self) -> Array:
        """Return G as an n-by-n array."""
        return self @ jnp.eye(self.n, dtype=self.sample.dtype)

    def row_means(self) -> Array:
        """Return the weighted means of K's rows, as a column. Dividing last keeps ones exact."""
        ones = jnp.ones_like(self.sample.diagonal[:, None])
        return self.uncentered(self.centering.weigh(self.centering.weigh(ones))) / self.n

    def diagonal(self) -> Array:
        """Return the diagonal of G."""
        weigh, own = self.centering.weigh, self.sample.diagonal[:, None]
        if self.centering.centered:
            means = self.row_means()
            own = own - 2 * means + self.centering.mean(means)
        return weigh(weigh(own))[:, 0]

    def trace(self) -> Array:
        """Return `Tr G`."""
        return self.diagonal().sum()

    def norm(self) -> Array:
        """Return an upper bound on the norm of the weighted, uncentred matrix."""
        return self.centering.weigh(self.centering.weigh(self.sample.diagonal[:, None])).sum()

    def rounding(self) -> Array:
        """Return the size of the error that the dtype leaves in G's eigenvalues."""
        return lax.stop_gradient(epsilon(self.sample.dtype) * self.norm())

    def least_shift(self) -> Array:
        """Return the smallest `n·reg` that is sure to be resolved."""
        return RESOLUTION * self.rounding()

    def lift(self) -> Array:
        """Return a positive constant on the scale of G's eigenvalues."""
        return lax.stop_gradient(self.sample.diagonal.mean()) + jnp.finfo(self.sample.dtype).tiny

    def expand(self, b: Array) -> Expansion:
        """Return the functions `Σᵢ (Tᵀb)ᵢ k(·, xᵢ)`, whose centred values are `Gb`."""
        coefficients = self.centering.transpose(b)
        sample, values = self.sample, self.uncentered(coefficients)
        if sample.anchored is not None:
            values += sample.anchored.at_anchor(sample.points, coefficients)
        return Expansion(sample.points, coefficients, values)

    def mean(self, expansion: Expansion) -> Array:
        """Return the weighted mean of each function's values, or zeros if there is no centring."""
        return self.centering.mean(expansion.values)

    def shortcut(self, coefficients: Array) -> Shortcut | None:
        """Return a faster way to evaluate an expansion over all rows, if the form has one."""
        return None

    def guide(self) -> Guide | None:
        """Return approximate eigenpairs, if the form has them cheaply."""
        return None

    def eigenpairs(self, count: int, tol: Array) -> tuple[Array, Array]:
        """Return the largest eigenvalues and their unit vectors. Both are zero beyond the rank.

        An iteration stops at residuals of `tol` times their eigenvalues.
        """
        pencil = Pencil(Partial(apply, self), tol, 2 * self.rounding(), guide=self.guide())
        return top_eigenpairs(pencil, self.n, count)

    def reweighted(self, weights: Array) -> Self:
        """Return the operator of the same matrix under other weights, of mean 1."""
        return self.replace(centering=self.centering.replace(scale=jnp.sqrt(weights)[:, None]))


class Smoother(Record):
    """The operator `R = G(G + n·reg·I)⁻¹`, which maps a target to its fitted values."""

    gram: Gram
    reg: Array
    status: Array

    @property
    def shift(self) -> Array:
        """`n·reg`."""
        return self.gram.n * self.reg

    @property
    def root(self) -> Tall | None:
        """A tall matrix W with `R = WWᵀ`, if the form has one."""
        return None

    @property
    def noise(self) -> Array:
        """The error that rounding leaves in R."""
        return safe_divide(self.gram.rounding(), self.shift)

    @property
    def blame(self) -> Status | Array:
        """The failure to report if a solve comes out NaN."""
        return Status.OVERFLOW

    def solve(self, b: Array) -> Array:
        """Return `(G + n·reg·I)⁻¹ Pb`. Its derivative is implicit: one more solve."""
        project = self.gram.centering.project
        if not is_traced((self, b)):
            return project(self._solve(project(b)))
        gram, shift = self.gram, self.shift
        # Weights turn the null vector, so the solution's derivative has a part along it. There the
        # system gets an eigenvalue that can be inverted without any shift.
        turns = gram.centering.centered and gram.centering.scale is not None
        null, lift = gram.centering.null_vector(b), gram.lift() + lax.stop_gradient(shift)

        def along(v: Array) -> Array:
            return null * (null * v).sum(axis=0)

        def multiply(v: Array) -> Array:
            return gram @ v + (shift * project(v) + lift * along(v) if turns else shift * v)

        def invert(_: object, b: Array) -> Array:
            return project(self._solve(project(b))) + along(b) / lift if turns else self._solve(b)

        return project(lax.custom_linear_solve(multiply, project(b), invert, symmetric=True))

    def inverse(self) -> Array:
        """Return `(G + n·reg·I)⁻¹ P` as an n-by-n array."""
        return self.solve(jnp.eye(self.gram.n, dtype=self.reg.dtype))

    def _solve(self, b: Array) -> Array:
        raise NotImplementedError

    def __matmul__(self, b: Array) -> Array:
        # Under a heavy penalty R is tiny, and `P - n·reg·(G + n·reg·I)⁻¹` would cancel.
        return self.gram @ self.solve(b)

    def dense(self) -> Array:
        """Return R as an n-by-n array."""
        return self.solve(self.gram.dense())

    def unfitted(self, b: Array) -> Array:
        """Return the residuals `(P - R)b`."""
        if self.root is None and not self.gram.limit:
            return self.shift * self.solve(b)
        return self.gram.centering.project(b) - self @ b

    def fit(self, b: Array) -> Expansion:
        """Return the ridge regressions of b's columns, whose centred values are `Rb`."""
        return self.gram.expand(self.solve(b))

    def explained(self, x: Array) -> Array:
        """Return `kₓᵀ(K + n·reg·I)⁻¹kₓ` for each new row. The operator must be uncentred."""
        b = self.gram.centering(self.gram.sample.block(self.gram.sample.points, x))
        return (b * self.solve(b)).sum(axis=0)

    def leave_one_out(self, b: Array) -> tuple[Array, Array]:
        """Return the residuals and one minus the leverages, both up to one common factor."""
        return self.solve(b), jnp.diag(self.inverse())


def apply(operator: Gram | Smoother, b: Array) -> Array:
    """Return `operator @ b`. Bound with `Partial`, this makes the operator a pytree callable."""
    return operator @ b
