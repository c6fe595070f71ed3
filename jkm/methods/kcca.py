"""Kernel canonical correlation analysis."""

from typing import Any

import numpy as np
from jax import Array
from jax.tree_util import Partial

from jkm.base.arguments import Key, Numeric, as_count, as_regs, per_variable
from jkm.base.precision import compiled
from jkm.base.records import static
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, Status, deliver, first, poison
from jkm.base.tables import Data, read_table, require_rows
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.kernels.base import Kernel
from jkm.kernels.samples import Kernels, name_views, read_variables, variable_of
from jkm.methods.results import Result, mean_correlation, orientation
from jkm.operators.base import Expansion, Gram
from jkm.operators.canonical import Canonical, canonical_solver
from jkm.operators.costs import Work
from jkm.operators.planner import paced, plan, plan_each
from jkm.rkhs.covariance import default_reg
from jkm.rkhs.function import RKHSFunction

# Solves for each view in a typical Lanczos run, and how much tighter than `tol` they have to be.
WORK = Work(solves=10)
TIGHTEN = 0.5


class KCCAResult(Result):
    """Canonical functions and their correlations. Tuples have one entry for each view.

    With more than two views, each correlation is the mean over all pairs of views.

    Attributes:
        regularized_correlations: The objective's values, descending. Zero beyond the rank.
        correlations: The Pearson correlations of the training scores. They are optimistic, so
            judge a fit by `correlate` on new rows.
        functions: The canonical functions, one a column, with `⟨f, (Σ + ε)f⟩ = 1`.
        offsets: Added to the functions' values, they centre the scores.
        scores: The training rows' centred scores.
        reg: The ε that were given or defaulted.
        rank: The ranks of the factors that were needed, or n where the whole matrix was used.
        discarded: The shares of the Gram matrices' traces that the factors left out.
    """

    regularized_correlations: Array
    correlations: Array
    functions: tuple[RKHSFunction, ...]
    offsets: tuple[Array, ...]
    scores: tuple[Array, ...]
    reg: tuple[Array, ...]
    rank: tuple[Array, ...]
    discarded: tuple[Array, ...]
    points: tuple[Array, ...]
    tol: Array
    nystrom: tuple[bool, ...] = static()
    max_rank: int | tuple[int | None, ...] | None = static(default=None)

    @property
    def kernel(self) -> tuple[Kernel, ...]:
        """The resolved kernels."""
        return tuple(function.kernel for function in self.functions)

    @property
    @on_any_mesh
    def directions(self) -> tuple[RKHSFunction, ...]:
        """The unit singular functions `(Σ + ε)^(1/2) f` of the normalised cross-covariance.

        They are computed on each access, which takes a full eigendecomposition at full rank.
        """
        rooms = per_variable("max_rank", self.max_rank, len(self.functions))
        return tuple(self._direction(view, room) for view, room in enumerate(rooms))

    def _direction(self, view: int, max_rank: int | None) -> RKHSFunction:
        f, points, reg = self.functions[view], self.points[view], self.reg[view]
        gram = plan(
            variable_of(f.kernel, points, reg.dtype),
            reg,
            Work(inverse=True),
            tol=self.tol,
            landmarks=f.points if self.nystrom[view] else None,
            max_rank=max_rank,
        )
        # (Σ + ε)^(1/2) f = √ε·f + Σ (√(Σ + ε) + √ε)⁻¹ f
        remainder = deliver(_root_remainder(gram, self.scores[view], reg), gram.status)
        return f * safe_sqrt(reg) + remainder.replace(schema=f.schema)

    @on_any_mesh
    def transform(self, x: Data, y: Data, *views: Data) -> tuple[Any, ...]:
        """Return each view's centred scores, (m, n_components). A view may be left None."""
        named = name_views((x, y, *views))
        if len(named) != len(self.functions):
            raise JKMError(f"The fit has {len(self.functions)} views, not {len(named)}. Pass all.")
        return tuple(
            None if data is None else function.values(name, data, offset)
            for (name, data), function, offset in zip(
                named.items(), self.functions, self.offsets, strict=True
            )
        )

    @on_any_mesh
    def correlate(self, x: Data, y: Data, *views: Data) -> Array:
        """Return the Pearson correlation of each canonical pair on new rows."""
        scores = self.transform(x, y, *views)
        require_rows([read_table(*item) for item in name_views(scores).items()], 2)
        return _correlate(scores)


_correlate = compiled(mean_correlation)


@on_any_mesh
def kcca(
    x: Data,
    y: Data,
    *views: Data,
    n_components: int = 1,
    kernel: Kernels = None,
    reg: Numeric = None,
    tol: Numeric = None,
    rank: int | tuple[int | None, ...] | None = None,
    landmarks: Data = None,
    max_rank: int | tuple[int | None, ...] | None = None,
    key: Key = None,
    progress: bool = True,
) -> KCCAResult:
    """Maximise `⟨g, Σ_YX f⟩` subject to `⟨f, (Σ_XX + ε)f⟩ = ⟨g, (Σ_YY + ε)g⟩ = 1`.

    With more views it maximises the sum over pairs, subject to the sum of the constraints, and
    then scales each function to meet its own. Costs O(n·r²) at numerical rank r, and otherwise a
    Lanczos iteration over regularised solves.

    `reg` is ε, and defaults to `0.01·n^(-1/4)`. With `Linear()` and `reg=0` this is classical CCA.
    `kernel`, `reg`, `rank`, `landmarks` and `max_rank` take one value or a tuple with one for each
    view. They and the other arguments are those of `ridge`.

    >>> t = np.random.default_rng(0).uniform(-1, 1, 300)
    >>> fit = jkm.kcca(t[:200], t[:200] ** 2)
    >>> bool(fit.correlate(t[200:], t[200:] ** 2)[0] > 0.99)
    True
    """
    if views and isinstance(views[-1], int | np.integer):
        *rest, n_components = views
        views = tuple(rest)
    count = as_count("n_components", n_components)
    variables = read_variables(name_views((x, y, *views)), kernel, centered=True)
    sample = variables[0].sample
    regs = as_regs(reg, len(variables), sample.dtype, default_reg(sample.n))
    options = {"tol": tol, "rank": rank, "landmarks": landmarks, "max_rank": max_rank, "key": key}
    grams = plan_each(variables, regs, WORK, tighten=TIGHTEN, **options)
    fit = paced(solve_kcca, grams, regs, progress=progress, count=count).replace(max_rank=max_rank)
    return fit.delivered(*(v.schema for v in variables))


def canonical_functions(canonical: Canonical) -> list[Expansion]:
    """Regress each view's targets, and scale the functions to `⟨f, (Σ + ε)f⟩ = 1`."""
    functions = []
    for smoother, targets in zip(canonical.smoothers, canonical.targets, strict=True):
        points, coefficients, values = smoother.fit(targets)
        length = safe_sqrt((targets * smoother.gram.centering(values)).mean(axis=0))
        functions.append(
            Expansion(points, *(safe_divide(a, length) for a in (coefficients, values)))
        )
    return functions


@compiled
def solve_kcca(grams: list[Gram], regs: tuple[Array, ...], *, count: int) -> KCCAResult:
    """Return the kernel CCA of planned operators."""
    canonical = canonical_solver(grams, count)(regs)
    expansions = canonical_functions(canonical)
    sign = orientation(grams[0].centering(expansions[0].values), grams[0].sample.points)
    offsets = tuple(-sign * e.values.mean(axis=0) for e in expansions)
    scores = tuple(sign * e.values + offset for e, offset in zip(expansions, offsets, strict=True))
    fit = KCCAResult(
        status=first(*(g.status for g in grams), *(s.status for s in canonical.smoothers)),
        regularized_correlations=canonical.values,
        correlations=mean_correlation(scores),
        functions=tuple(
            RKHSFunction.of(gram, e.points, sign * e.coefficients)
            for gram, e in zip(grams, expansions, strict=True)
        ),
        offsets=offsets,
        scores=scores,
        reg=regs,
        rank=tuple(gram.rank for gram in grams),
        discarded=tuple(gram.discarded for gram in grams),
        points=tuple(gram.sample.points for gram in grams),
        tol=grams[0].tol,
        nystrom=tuple(gram.nystrom for gram in grams),
    )
    return fit.sealed(([gram.sample for gram in grams], regs), Status.NOT_CONVERGED)


@compiled
def _root_remainder(gram: Gram, scores: Array, reg: Array) -> RKHSFunction:
    expansion = gram.spectral(Partial(_root_secant, gram.n, reg), scores / gram.n)
    return RKHSFunction.of(gram, expansion.points, poison(expansion.coefficients, gram.status))


def _root_secant(n: int, reg: Array, values: Array) -> Array:
    return safe_divide(1.0, safe_sqrt(values / n + reg) + safe_sqrt(reg))
