"""Covariance operators between reproducing kernel Hilbert spaces.

Each is `Σᵢⱼ Mᵢⱼ k(·, targetᵢ) ⊗ k(·, sourceⱼ)`, and they differ only in the n-by-n matrix M. An
operator keeps its samples and never M, which it applies through freshly planned Gram operators.
"""

import functools
from typing import Any, ClassVar, Self

import jax.numpy as jnp
import numpy as np
from jax import Array

from jkm.base.arguments import Key, Numeric, as_count, as_key, as_regs, as_tol, per_variable
from jkm.base.precision import compiled
from jkm.base.records import Record, static
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, Status, deliver, deliver_scalar, first, seal
from jkm.base.tables import Data, Schema, stack_rows
from jkm.base.tracing import safe_sqrt
from jkm.kernels.base import Kernel
from jkm.kernels.samples import Kernels, Sample, Variable, read_variables, variable_of
from jkm.linalg.tall import held
from jkm.operators.anchoring import anchored, checked
from jkm.operators.base import Centering, Gram
from jkm.operators.costs import Work, solves
from jkm.operators.planner import plan, regression_work
from jkm.operators.requests import is_limit, settings_status
from jkm.operators.roots import inverse_root
from jkm.operators.traces import off_diagonal_product, trace_product
from jkm.rkhs.embedding import combination
from jkm.rkhs.function import RKHSFunction, same_kernel

X, Y = 0, 1
MaxRanks = int | tuple[int | None, ...] | None
Grams = tuple[Gram, ...]


def default_reg(n: int) -> float:
    """Return an ε that shrinks more slowly than `n^(-1/3)`, as consistency requires."""
    return 0.01 * n**-0.25


class CovarianceOperator(Record):
    """A linear map of finite rank from one RKHS into that of y.

    It holds no n-by-n array, so each call prepares the Gram matrices again. To map several
    functions, pass them as the columns of one.

    Attributes:
        status: Zero, or the `jkm.Status` that says why everything computed from it is NaN.
        samples: x and y, with their resolved kernels.
        regs: The ε that goes with each of the two, if any.
    """

    status: Array
    samples: tuple[Sample, ...]
    regs: tuple[Array | None, ...]
    tol: Array
    key: Array | None
    schemas: tuple[Schema, ...] = static()
    max_ranks: tuple[int | None, ...] = static()
    limits: tuple[bool, ...] = static()

    SOURCE: ClassVar[int] = X

    @property
    def kernel(self) -> tuple[Kernel, ...]:
        """The resolved kernels of x and y."""
        return tuple(sample.kernel for sample in self.samples)

    @on_any_mesh
    def __call__(self, f: RKHSFunction) -> RKHSFunction:
        """Return the image of `f`, column by column. `f` must have the source's resolved kernel."""
        member, f, _ = self._member(self.SOURCE)._with(f)
        grams = self._grams(solves(f.coefficients.size // len(f.coefficients)))
        return deliver(*_apply(self._bare(), grams, f, member.points)).replace(
            schema=self.schemas[Y]
        )

    @on_any_mesh
    def hs_norm(self, *, return_status: bool = False) -> Any:
        """Return the Hilbert-Schmidt norm. Costs what `hsic` or `conditional_trace` does."""
        self._member(Y)
        return deliver_scalar(*_norm(self._bare(), self._grams_for_norm()), return_status)

    @on_any_mesh
    def hs_inner(self, other: CovarianceOperator, *, return_status: bool = False) -> Any:
        """Return the Hilbert-Schmidt inner product with an operator between the same spaces.

        The samples may differ. Costs O((n + m)·r²) if together they have numerical rank r.
        Otherwise it is O(nm) time in tiles between cross-covariances, and cubic between others.
        """
        if not isinstance(other, CovarianceOperator):
            raise JKMError(f"`other` is a {type(other).__name__}. Pass a covariance operator.")
        for mine, theirs in ((self.SOURCE, other.SOURCE), (Y, Y)):
            self._member(mine)._with(other._member(theirs))
        whole = Work(inverse=True)
        grams = self._grams(whole), other._grams(whole)
        work = whole if any(grams) else Work(products=1)
        target = self._pooled(Y, other, Y, work)
        square = self.SOURCE == other.SOURCE == Y
        source = target if square else self._pooled(self.SOURCE, other, other.SOURCE, work)
        return deliver_scalar(
            *_inner(self._bare(), other._bare(), *grams, source, target), return_status
        )

    # Each kind of operator defines these four.

    def _grams(self, work: Work) -> Grams:
        """Plan the Gram operators that M is made of, for this much work with M."""
        raise NotImplementedError

    def _middle(self, grams: Grams, b: Array, transpose: bool = False) -> tuple[Array, Array]:
        """Return `Mb` or `Mᵀb`, and the failure to report if it is NaN."""
        raise NotImplementedError

    def _grams_for_norm(self) -> Grams:
        raise NotImplementedError

    def _squared_norm(self, grams: Grams) -> Array:
        raise NotImplementedError

    def _member(self, side: int) -> RKHSFunction:
        """Return a function in one side's space, for checking that an operand shares it."""
        sample = self.samples[side]
        zero = np.zeros(sample.diagonal.shape, sample.dtype)
        return RKHSFunction(sample.kernel, sample.points, zero, self.schemas[side])._checked()

    def _keeps_precision(self) -> bool:
        return True

    def _bare(self) -> Self:
        """Drop what only the planner needs, so that it causes no compilation."""
        return self.replace(schemas=(), max_ranks=(), key=None)

    def _reg(self, side: int) -> Any:
        """Return one side's ε. A concrete zero stays one when the operator crosses `jit`."""
        return np.zeros((), self.tol.dtype) if self.limits[side] else self.regs[side]

    def _plan(self, side: int, work: Work) -> Gram:
        return plan(
            Variable(self.samples[side], self.schemas[side]),
            self._reg(side),
            work,
            status=self.status,
            tol=self.tol,
            max_rank=self.max_ranks[side],
            key=self.key,
        )

    def _pooled(self, side: int, other: CovarianceOperator, its_side: int, work: Work) -> Gram:
        """Plan the uncentred Gram operator of one side's rows followed by another operator's."""
        mine, (f, g, _) = self.samples[side], self._member(side)._with(other._member(its_side))
        # Both operators centre their own rows, so the pool may be anchored.
        pool = variable_of(mine.kernel, stack_rows(f.points, g.points), mine.dtype).sample
        regs = [reg for reg in (self._reg(side), other._reg(its_side)) if reg is not None]
        rooms = self.max_ranks[side], other.max_ranks[its_side]
        return plan(
            Variable(checked(anchored(pool)), self.schemas[side]),
            functools.reduce(jnp.minimum, regs).astype(mine.dtype) if regs else None,
            work,
            centering=Centering(centered=False),
            tol=jnp.minimum(self.tol, other.tol),
            max_rank=None if None in rooms else sum(filter(None, rooms)),
            key=self.key,
        )

    def _failure(self, grams: Grams) -> Array:
        """Return the status of the operator and of the systems that it solves."""
        solved = (gram.smoother(self._reg(side)).status for side, gram in enumerate(grams))
        return first(self.status, *solved)


class CrossCovariance(CovarianceOperator):
    """`Σ_YX`, for which `M = H/n` with H the centring."""

    def _grams(self, work: Work) -> Grams:
        return ()

    def _middle(self, grams: Grams, b: Array, transpose: bool = False) -> tuple[Array, Array]:
        return Centering()(b) / len(b), jnp.asarray(Status.OVERFLOW)

    def _grams_for_norm(self) -> Grams:
        return self._plan(X, Work(products=1)), self._plan(Y, Work(products=1))

    def _squared_norm(self, grams: Grams) -> Array:
        return trace_product(grams[X], grams[Y]) / float(grams[X].n) ** 2

    def _failure(self, grams: Grams) -> Array:
        return first(self.status, *(gram.status for gram in grams))


class NormalizedCrossCovariance(CovarianceOperator):
    """`V_YX`, for which `M = (G_Y + nε)^(-1/2) H (G_X + nε)^(-1/2)`."""

    @property
    def reg(self) -> tuple[Array | None, ...]:
        """The ε of x and of y."""
        return self.regs

    def _grams(self, work: Work) -> Grams:
        return self._grams_for_norm()

    def _middle(self, grams: Grams, b: Array, transpose: bool = False) -> tuple[Array, Array]:
        for side in (Y, X) if transpose else (X, Y):
            b = inverse_root(grams[side], self._reg(side), b)
        return Centering()(b) / len(b), jnp.asarray(Status.OVERFLOW)

    def _grams_for_norm(self) -> Grams:
        return self._plan(X, Work(inverse=True)), self._plan(Y, Work(inverse=True))

    def _squared_norm(self, grams: Grams) -> Array:
        return trace_product(grams[X].smoother(self._reg(X)), grams[Y].smoother(self._reg(Y)))


class ConditionalCovariance(CovarianceOperator):
    """`Σ_YY|X`, for which `M = (H - R_X)/n` with R the ridge smoother."""

    SOURCE: ClassVar[int] = Y

    @property
    def reg(self) -> Array | None:
        """The ε of the regression on x."""
        return self.regs[X]

    def _grams(self, work: Work) -> Grams:
        return (self._plan(X, work),)

    def _middle(self, grams: Grams, b: Array, transpose: bool = False) -> tuple[Array, Array]:
        smoother = grams[X].smoother(self._reg(X))
        return Centering()(smoother.unfitted(Centering()(b))) / len(b), jnp.asarray(smoother.blame)

    def _grams_for_norm(self) -> Grams:
        gy = self._plan(Y, Work(inverse=True))
        return self._plan(X, regression_work(gy)), gy

    def _squared_norm(self, grams: Grams) -> Array:
        if (tall := grams[Y].root) is not None:
            root = held(tall)
            return jnp.square(root.T @ self._middle(grams, root)[0]).sum()
        product, _ = self._middle(grams, grams[Y].dense())
        return (product * product.T).sum()

    def _failure(self, grams: Grams) -> Array:
        return first(super()._failure(grams[:Y]), *(gram.status for gram in grams))


@compiled
def _apply(
    a: CovarianceOperator, grams: Grams, f: RKHSFunction, points: Array
) -> tuple[RKHSFunction, Array]:
    """Return the image of f, which reads the source's rows as `points`."""
    source = a.samples[a.SOURCE]
    values = f.variation(points, source.anchored).astype(source.dtype)
    coefficients, blame = a._middle(grams, values.reshape(source.n, -1))
    image = combination(a.samples[Y], coefficients.reshape(values.shape))
    status = first(a._failure(grams), same_kernel(source.kernel, f.kernel))
    coefficients, status = seal(image.coefficients, status, (a, f), blame)
    return image.replace(coefficients=coefficients, status=status), status


@compiled
def _norm(a: CovarianceOperator, grams: Grams) -> tuple[Array, Array]:
    return seal(safe_sqrt(a._squared_norm(grams)), a._failure(grams), a)


@compiled
def _inner(
    a: CovarianceOperator,
    b: CovarianceOperator,
    of_a: Grams,
    of_b: Grams,
    source: Gram,
    target: Gram,
) -> tuple[Array, Array]:
    """Return `Tr(M_aᵀ K_target M_b K_sourceᵀ)`, where each K has a's rows and b's columns."""
    n, m = a.samples[Y].n, b.samples[Y].n
    if source.root is not None and target.root is not None:
        columns, rows = held(source.root), held(target.root)
        left = Centering()(rows[:n]).T @ a._middle(of_a, columns[:n])[0]
        right = Centering()(rows[n:]).T @ b._middle(of_b, columns[n:])[0]
        value = (left * right).sum()
    elif of_a or of_b:
        left, _ = a._middle(of_a, target.dense()[:n, n:], transpose=True)
        right, _ = b._middle(of_b, source.dense()[n:, :n])
        value = (left * right.T).sum()
    else:
        value = off_diagonal_product(source.sample, target.sample, n) / (float(n) * m)
    status = first(
        a._failure(of_a),
        b._failure(of_b),
        same_kernel(a.kernel[a.SOURCE], b.kernel[b.SOURCE]),
        same_kernel(a.kernel[Y], b.kernel[Y]),
        source.status,
        target.status,
    )
    return seal(value, status, (a, b))


def _build(
    kind: type[CovarianceOperator],
    variables: list[Variable],
    regs: tuple[Array | None, ...],
    tol: Numeric,
    max_rank: MaxRanks,
    key: Key,
) -> Any:
    samples, schemas = zip(*variables, strict=True)
    samples = tuple(checked(anchored(sample)) for sample in samples)
    tol = as_tol(tol, samples[X].dtype)
    rooms = per_variable("max_rank", max_rank, 2)
    rooms = tuple(None if room is None else as_count("max_rank", room) for room in rooms)
    status = first(*(s.status for s in samples), *(settings_status(reg, tol) for reg in regs))
    limits = tuple(map(is_limit, regs))
    return deliver(kind(status, samples, regs, tol, as_key(key), schemas, rooms, limits), status)


@on_any_mesh
def cross_covariance(
    x: Data,
    y: Data,
    *,
    kernel: Kernels = None,
    tol: Numeric = None,
    max_rank: MaxRanks = None,
    key: Key = None,
) -> CrossCovariance:
    """Return `Σ_YX`, the operator with `⟨g, Σ_YX f⟩ = Cov[f(X), g(Y)]`. The divisor is n.

    Applying it costs n values of f. Its squared `hs_norm` is `hsic`, whose arguments it takes.

    >>> operator = jkm.cross_covariance([0.0, 1, 2], [0.0, 3, 6], kernel=jkm.Linear())
    >>> identity = jkm.RKHSFunction(jkm.Linear(), [1.0], [1.0])
    >>> print(operator(identity).inner(identity).round(4))
    2.0
    """
    variables = read_variables({"x": x, "y": y}, kernel)
    return _build(CrossCovariance, variables, (None, None), tol, max_rank, key)


@on_any_mesh
def normalized_cross_covariance(
    x: Data,
    y: Data,
    *,
    kernel: Kernels = None,
    reg: Numeric = None,
    tol: Numeric = None,
    max_rank: MaxRanks = None,
    key: Key = None,
) -> NormalizedCrossCovariance:
    """Return `V_YX = (Σ_YY + ε)^(-1/2) Σ_YX (Σ_XX + ε)^(-1/2)`, whose norm is at most 1.

    Its singular values and functions are the `regularized_correlations` and `directions` of
    `kcca`, whose arguments and default `reg` it takes. Each use costs O(n·r²) at numerical rank r,
    and O(n³) at full rank.

    >>> x, y = [0.0, 1, 2], [0.0, 2, 1]
    >>> operator = jkm.normalized_cross_covariance(x, y, kernel=jkm.Linear(), reg=0)
    >>> print(operator.hs_norm().round(4))
    0.5
    """
    variables = read_variables({"x": x, "y": y}, kernel)
    sample = variables[X].sample
    regs = as_regs(reg, 2, sample.dtype, default_reg(sample.n))
    return _build(NormalizedCrossCovariance, variables, regs, tol, max_rank, key)


@on_any_mesh
def conditional_covariance(
    x: Data,
    y: Data,
    *,
    kernel: Kernels = None,
    reg: Numeric = 1e-3,
    tol: Numeric = None,
    max_rank: MaxRanks = None,
    key: Key = None,
) -> ConditionalCovariance:
    """Return `Σ_YY|X = Σ_YY - Σ_YX (Σ_XX + ε)⁻¹ Σ_XY`, an operator on the RKHS of y.

    `⟨g, Σ_YY|X g⟩` is the least value of `Var[g(Y) - f(X)] + ε‖f‖²` over f. Applying it costs one
    ridge fit. Its trace is `conditional_trace`, whose arguments it takes.

    >>> operator = jkm.conditional_covariance([0.0, 1, 2], [0.0, 2, 1], kernel=jkm.Linear(), reg=0)
    >>> identity = jkm.RKHSFunction(jkm.Linear(), [1.0], [1.0])
    >>> print(operator(identity).inner(identity).round(4))
    0.5
    """
    variables = read_variables({"x": x, "y": y}, kernel)
    regs = as_regs(reg, 1, variables[X].sample.dtype, 1e-3)
    return _build(ConditionalCovariance, variables, regs * 2, tol, max_rank, key)
