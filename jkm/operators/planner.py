"""The one place that decides how a Gram matrix is stored and solved.

Concrete data are probed: a factor grows until it meets the tolerance, or until its decay shows that
the whole matrix is cheaper. Traced data are planned from their shapes and `max_rank` alone.
"""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.arguments import Key, Numeric, as_count, exponential_draws, per_variable
from jkm.base.encoding import read_like
from jkm.base.progress import stepwise
from jkm.base.resources import platform
from jkm.base.sharding import shard_count
from jkm.base.status import JKMError, Status
from jkm.base.tables import Data
from jkm.base.tracing import is_hidden, is_traced, only_if
from jkm.kernels.base import require_true_origin
from jkm.kernels.samples import Sample, Variable
from jkm.linalg.cholesky import BLOCK, PartialCholesky
from jkm.operators import forms
from jkm.operators.anchoring import anchored, anchored_if_flat, checked, lowered
from jkm.operators.base import Centering, Gram, Smoother
from jkm.operators.costs import (
    TYPICAL_ITERATIONS,
    Work,
    affordable_rank,
    factor_cost,
    sketch_columns,
    solves,
    stored_columns,
    whole_cost,
)
from jkm.operators.dense import ROWS_PER_ITERATION
from jkm.operators.factors import Progress, pivoted
from jkm.operators.lowrank import LowRank
from jkm.operators.requests import Request, is_limit, make_request, residual_target
from jkm.operators.streamed import IterativeSmoother, Streamed

# Up to this many rows the whole matrix is faster than any attempt at a factor. With more
# than a few columns the rank is rarely low enough to pay below twice as many.
SMALL_ROWS = 512
FEW_COLUMNS = 4
# A Nyström model of more rows than this, or than twice its rank, holds no factor. It takes its
# landmarks from so many candidates.
CANDIDATE_ROWS = 4096
# From this many rows on, a streamed solve is long enough for the host to drive it.
LONG_ROWS = 10_000
# A search compares fits to two digits, and passes over those that would take longer than this.
ROUGH_TOL = 0.02
ROUGH_ITERATIONS = 40
# Ranks that usually suffice without `reg`, by the number of columns.
TRIED_RANKS = {1: 32, 2: 112}
# A forecast of the rank from a narrow factor can be too high by this much.
DOUBT = 4
# Widths of a factor. Each one that a call meets is a compilation, so they are few.
GROWN_WIDTHS = tuple(2**power for power in range(6, 15))
FINAL_WIDTHS = tuple(sorted({16, 32, *GROWN_WIDTHS, *(3 * w // 2 for w in GROWN_WIDTHS[1:])}))


APPROXIMATE = "Pass `rank=` for an approximation in linear time."
HIDDEN = " Under a transformation, `max_rank=` keeps data of low rank exact."


def plan(
    variable: Variable,
    reg: Array | None,
    work: Work,
    *,
    centering: Centering = Centering(),
    status: Array | None = None,
    tighten: float = 1.0,
    relative: bool = False,
    tol: Numeric = None,
    rank: int | None = None,
    landmarks: Data = None,
    max_rank: int | None = None,
    key: Key = None,
) -> Gram:
    """Return the cheapest Gram operator that is within `tol·n·reg` of the true one.

    Without `reg` the bound is `tol·Tr G`, and for several values the smallest one counts.
    `tighten` multiplies `tol`, and `status` reports on the method's other arguments. Without
    `reg`, or if the result is `relative` to G whatever `reg`, a G that is lost in rounding fails.
    """
    sample = variable.sample
    if sum(choice is not None for choice in (rank, landmarks, max_rank)) > 1:
        raise JKMError("`rank`, `landmarks` and `max_rank` exclude each other. Pass only one.")
    room = None if rank is None else as_count("rank", rank)
    room = room if max_rank is None else as_count("max_rank", max_rank)
    limit, features = is_limit(reg), sample.features if landmarks is None else None
    on_features = features is not None and features.shape[1] <= (room or sample.n)
    if centering.centered and not on_features:
        sample = sample.without_features()
        if landmarks is None:
            on_pivots = rank is not None or (limit and max_rank is not None)
            sample = _for_centering(sample, work, room, on_pivots)
        sample = checked(sample) if relative or reg is None else sample
    request = make_request(sample, centering, reg, tol, status, tighten)

    if landmarks is not None:
        require_true_origin(sample.kernel, variable.schema)
        read = sample.kernel._read
        points = read_like("landmarks", landmarks, variable.schema, sample.points.dtype, read)
        return _with_landmarks(request, points, key, limit)
    if on_features:
        return forms.from_features(request, limit=limit)
    if room is not None and rank is not None and work.blind:
        shuffled, order = forms.in_own_order(request)
        return forms.reordered(_with_rank(shuffled, min(room, sample.n), key, limit), sample, order)
    if room is not None and rank is not None:
        return _with_rank(request, min(room, sample.n), key, limit)
    if room is not None and room < sample.n:
        return _in_room(request, residual_target(request), room, key, False, limit)
    return _exact(request, work._replace(inverse=work.inverse or limit), key, limit)


def require_feasible(variable: Variable, work: Work) -> None:
    """Refuse at once what `plan` would refuse for any `reg`, before time goes into choosing one."""
    sample = variable.sample
    if sample.features is None and not whole_cost(sample, work).is_affordable:
        _refuse_if_hopeless(make_request(sample, Centering(), None, None), work)


def paced[T](function: Callable[..., T], *args: Any, progress: bool, **options: Any) -> T:
    """Call a compiled function of operators. The host drives a long solve, to show its progress."""
    nodes = jax.tree.leaves(args, is_leaf=lambda node: isinstance(node, Gram))
    long = any(type(node) is Streamed and node.n >= LONG_ROWS for node in nodes)
    run = stepwise(function, progress) if long and not is_traced(args) else function
    return run(*args, **options)


def plan_each(
    variables: Sequence[Variable], regs: Sequence[Array | None] | None, work: Work, **options: Any
) -> list[Gram]:
    """Plan several variables. `rank`, `landmarks` and `max_rank` may have one value for each."""
    each = zip(
        variables, regs or [None] * len(variables), _spread(options, len(variables)), strict=True
    )
    return [plan(variable, reg, work, relative=True, **own) for variable, reg, own in each]


def on_cheapest_form[T](
    function: Callable[[list[Gram]], T],
    variables: Sequence[Variable],
    work: Work,
    options: Sequence[dict[str, Any]],
) -> T:
    """Apply `function` to the variables' operators, each planned with its own options.

    Traced variables of few columns try a factor first. The result has no reverse derivative.
    """

    def planned(rooms: Sequence[int | None]) -> list[Gram]:
        extras: list[dict[str, Any]] = [{"max_rank": room} if room else {} for room in rooms]
        each = zip(variables, options, extras, strict=True)
        return [plan(variable, None, work, **own | extra) for variable, own, extra in each]

    samples, given = [variable.sample for variable in variables], [None] * len(variables)
    rooms = [TRIED_RANKS.get(sample.points.shape[1]) for sample in samples]
    free = not any(own.get("rank") or own.get("max_rank") for own in options)
    if not (
        free and is_traced(samples) and all(room and 3 * room < samples[0].n for room in rooms)
    ):
        return function(planned(given))
    thin = planned(rooms)
    exceeded = jnp.array([gram.status == Status.RANK_EXCEEDED for gram in thin]).any()
    return only_if(exceeded, lambda: function(planned(given)), lambda: function(thin))


def plan_regression(variables: Sequence[Variable], reg: Array, **options: Any) -> tuple[Gram, Gram]:
    """Plan x and y for the regression of y's features on x."""
    for_x, for_y = _spread(options, 2)
    gy = plan(variables[1], reg, Work(inverse=True), relative=True, **for_y)
    return plan(variables[0], reg, regression_work(gy), **for_x), gy


def regression_work(gy: Gram) -> Work:
    """Return the work of regressing an operator's features on another variable."""
    return solves(gy.factor.shape[1]) if isinstance(gy, LowRank) else Work(inverse=True)


def _for_centering(sample: Sample, work: Work, room: int | None, on_pivots: bool) -> Sample:
    """Keep the digits of a nearly constant kernel, in the cheapest way that the work allows."""
    if on_pivots:
        # A function's coefficients on pivots need not sum to zero, as an anchor requires. A factor
        # that is only read, or compared with another, makes no function.
        return anchored_if_flat(sample) if work.blind or work == Work() else sample
    one_product = room is None and work._replace(blind=False) == Work(products=1)
    return lowered(sample) if one_product else anchored(sample)


def _spread(options: dict[str, Any], count: int) -> list[dict[str, Any]]:
    names = "rank", "landmarks", "max_rank"
    values = [per_variable(name, options.get(name), count) for name in names]
    return [options | dict(zip(names, own, strict=True)) for own in zip(*values, strict=True)]


def _with_landmarks(request: Request, points: Array, key: Key, limit: bool) -> Gram:
    """Return the Nyström model on given points."""
    sample, count = request.sample, len(points)
    factor_cost(sample, count, 2 * count).require(sample.n, "Pass fewer `landmarks`.")
    draws = exponential_draws(key, count)
    if sample.n <= max(CANDIDATE_ROWS, 2 * count):
        return forms.from_landmarks(request, points, draws, limit=limit)
    small = forms.from_landmarks(forms.part(request, np.arange(2)), points, draws, limit=limit)
    return forms.tiled(request, small.landmarks, small.status, limit=limit)


def _with_rank(request: Request, rank: int, key: Key, limit: bool) -> Gram:
    """Return the Nyström model on pivots."""
    sample, count = request.sample, max(CANDIDATE_ROWS, 2 * rank)
    factor_cost(sample, rank, min(count, sample.n)).require(sample.n, "Lower `rank`.")
    zero = np.zeros((), sample.dtype)
    if sample.n <= count:
        return _in_room(request, zero, rank, key, True, limit)
    part = forms.candidates(request, exponential_draws(key, sample.n), count=count)
    small = _in_room(part, zero, rank, key, True, limit)
    return forms.tiled(request, small.landmarks, small.status, limit=limit)


def _in_room(
    request: Request, target: Any, room: int, key: Key, nystrom: bool, limit: bool
) -> LowRank:
    """Return a factor of at most `room` columns, which is as narrow as concrete data allow."""
    sample, draws = request.sample, exponential_draws(key, request.sample.n)
    # With many rows, a generous `max_rank` would take far more memory than the data need.
    tried = () if nystrom or is_hidden((request, target, key)) else GROWN_WIDTHS[1::2]
    state: Any = None
    for grown in (*(width for width in tried if 2 * width <= room), room + BLOCK - 1):
        factor_cost(sample, min(grown, room)).require(sample.n, APPROXIMATE)
        state, progress = pivoted(sample, state, target, draws, width=grown)
        if is_traced(progress) or jax.device_get(progress).is_done:
            break
    width = room if is_traced(progress) else min(_at_least(int(progress.rank), FINAL_WIDTHS), room)
    return forms.low_rank(request, state, target, width=width, nystrom=nystrom, limit=limit)


def _exact(request: Request, work: Work, key: Key, limit: bool) -> Gram:
    """Return a low-rank form if that is exact and cheaper, and a full-rank form otherwise."""
    sample, n = request.sample, request.sample.n
    # Rows that the caller has sharded stay so, unless the work needs the whole matrix at once.
    sharded = shard_count(sample) > 1 and not work.inverse
    few = sample.points.shape[1] <= FEW_COLUMNS or sharded
    if n <= (SMALL_ROWS if few else 2 * SMALL_ROWS):
        return forms.dense(request, None, limit=limit)

    draws, target = exponential_draws(key, n), residual_target(request)
    hidden, state, iterations = is_hidden((request, target, key)), None, float(TYPICAL_ITERATIONS)
    if not hidden and not (limit and sample.anchored):
        _refuse_if_hopeless(request, work)
        state, progress = _grow(sample, target, draws, work)
        if progress.is_done:
            final = _at_least(int(progress.rank), FINAL_WIDTHS)
            return forms.low_rank(request, state, target, width=final, nystrom=False, limit=limit)
        iterations = _expected_iterations(progress, request)
    whole_cost(sample, work, min(iterations, 10 * TYPICAL_ITERATIONS)).require(
        n, APPROXIMATE + HIDDEN * hidden
    )

    stored, direct = n <= stored_columns(sample), n <= platform().direct_rows
    if not work.solves and not work.inverse:
        guide = None if state is None else state.factor
        if stored and (work.products > 2 or direct):
            return forms.dense(request, guide, limit=limit, by_rows=True)
        return forms.streamed(request, guide)
    slow = work.solves * iterations * ROWS_PER_ITERATION > n
    if work.inverse or (stored and (direct or slow) and not sharded):
        return forms.dense(request, None, limit=limit)
    wanted = _sketch_width(sample)
    if state is None or (len(state.pivots) < wanted and iterations > TYPICAL_ITERATIONS / 2):
        state, _ = pivoted(sample, state, target, draws, width=wanted)
    if stored:
        return forms.dense(request, state.factor, limit=limit, by_rows=True)
    return forms.streamed(request, state.factor)


def _grow(
    sample: Sample, target: Array, draws: Array, work: Work
) -> tuple[PartialCholesky, Progress]:
    """Widen a factor until it meets the target, or until its decay shows that it will not pay."""
    most = min(affordable_rank(sample, work), GROWN_WIDTHS[-1])
    # The forecast errs most at low rank, so where nothing else is affordable it gets some rope.
    doubt = 1 if whole_cost(sample, work).is_affordable else DOUBT
    state, width = None, 128 if 1024 <= sample.n <= 100_000 else 64
    if work.solves and sample.n > CANDIDATE_ROWS and sample.points.shape[1] > 2 * FEW_COLUMNS:
        width = _sketch_width(sample)  # It is likely to be needed, and one width compiles once.
    while True:
        state, progress = pivoted(sample, state, target, draws, width=width)
        progress = jax.device_get(progress)
        needed = progress.rank_needed()
        if progress.is_done or 2 * width > most:
            return state, progress
        if needed > most * (doubt if width < 512 else 1):
            return state, progress
        width = _at_least(min(needed + BLOCK, 4 * width, most / 2), GROWN_WIDTHS, above=width)


def _refuse_if_hopeless(request: Request, work: Work) -> None:
    """Refuse a problem that is too large at full rank, if a few rows show that its rank is high."""
    sample, cost = request.sample, whole_cost(request.sample, work)
    if cost.is_affordable or sample.n <= CANDIDATE_ROWS or is_hidden(request):
        return
    rows = np.random.default_rng(0).choice(sample.n, CANDIDATE_ROWS, replace=False)
    draws = exponential_draws(None, CANDIDATE_ROWS)
    _, progress = pivoted(
        forms.part(request, rows).sample, None, residual_target(request), draws, width=128
    )
    most = affordable_rank(sample, work)
    if most < GROWN_WIDTHS[0] or jax.device_get(progress).rank_needed() > DOUBT * most:
        cost.require(sample.n, APPROXIMATE)


def _at_least(value: float, widths: Sequence[int], above: int = 0) -> int:
    return next((width for width in widths if width >= value and width > above), widths[-1])


def _expected_iterations(progress: Progress, request: Request) -> float:
    """Estimate the steps of one solve from the condition number that the factor leaves."""
    reg = 0.0 if request.reg is None else float(np.asarray(lax.stop_gradient(request.reg)))
    largest_missed = float(progress.halfway - progress.residual) / max(int(progress.rank), 1)
    return 5 * (1 + largest_missed / max(reg, 1e-300)) ** 0.25


def rough_solver(
    sample: Sample, centering: Centering, draws: Array
) -> tuple[Gram, Callable[[Array], Smoother]]:
    """Return an operator and its smoothers for a search: loose, and NaN where they are slow."""
    zero = jnp.zeros((), sample.dtype)
    state, _ = pivoted(sample, None, zero, draws, width=_sketch_width(sample))
    request = Request(sample, centering, None, zero + ROUGH_TOL, sample.status)
    gram = forms.dense(request, state.factor, limit=False)
    return gram, lambda reg: IterativeSmoother.of(gram, reg, ROUGH_ITERATIONS, rescued=False)


def _sketch_width(sample: Sample) -> int:
    return _at_least(sketch_columns(sample), GROWN_WIDTHS)
