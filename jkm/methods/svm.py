"""The support vector machine."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array, lax
from jax.typing import DTypeLike

from jkm.base.arguments import Numeric, as_count, as_numbers, as_tol
from jkm.base.precision import compiled, default_tol, has_float64
from jkm.base.records import static
from jkm.base.sharding import on_any_mesh
from jkm.base.status import JKMError, Status, all_finite, deliver, first, unless
from jkm.base.tables import Data, read_table
from jkm.base.tracing import is_traced, undifferentiable
from jkm.kernels.base import Kernel
from jkm.kernels.custom import KernelLike
from jkm.kernels.samples import Sample, read_variables, variable_of
from jkm.linalg.boxed import Point
from jkm.linalg.working_sets import LOST, Matrix, minimize
from jkm.methods.labels import Classes, as_array, name_classes, read_labels
from jkm.methods.results import Result
from jkm.methods.weights import read_weights, weights_status
from jkm.operators.anchoring import anchored
from jkm.operators.costs import stored_bytes
from jkm.operators.requests import settings_status
from jkm.rkhs.function import RKHSFunction

# Working sets that a pair of classes may take by default: this many, and one more for each row.
BASE_STEPS = 1000
# Up to this many features, their products are about as cheap as the kernel's own formula.
FEW_FEATURES = 256


class SVMResult(Result):
    """A fitted classifier, with one function `f + b` for each pair of classes.

    Attributes:
        function: The `RKHSFunction` f. Of two classes, it is positive for the second. Of more, it
            has a column for each pair (0, 1), (0, 2), ..., which is positive for the first.
        intercept: The unpenalised b, one for each pair.
        support: Which of the training rows are support vectors, (n,).
        cost: The `cost` that was given.
        converged: Whether every pair met `tol`, or the dtype's rounding if that is not far above.
        steps: The most working sets that a pair took.
    """

    function: RKHSFunction
    intercept: Array
    support: Array
    cost: Array
    converged: Array
    steps: Array
    labels: Classes = static(default=())

    @property
    def kernel(self) -> Kernel:
        """The resolved kernel."""
        return self.function.kernel

    @property
    def classes(self) -> np.ndarray:
        """The sorted classes, in the order of `decision`'s columns."""
        return as_array(self.labels)

    def margins(self, x: Data) -> Array:
        """Return `f(x) + b`: (m,) for two classes, and a column for each pair otherwise."""
        return deliver(self.function.values("x", x, self.intercept), self.status)

    @on_any_mesh
    def decision(self, x: Data) -> Array:
        """Return `f(x) + b` for two classes, (m,), and otherwise a score for each class, (m, k).

        A score is the class's votes, plus less than a third of a vote for its summed margins.
        """
        margins, count = self.margins(x), len(self.labels)
        return margins if count == 2 else _scores(margins, count=count)

    @on_any_mesh
    def class_numbers(self, x: Data) -> Array:
        """Return each row's position in `classes`, or their count where the margins are NaN."""
        return _winners(self.margins(x), count=len(self.labels))

    def predict(self, x: Data) -> Any:
        """Return the class with the most votes for each row, the first if several tie."""
        return name_classes(self.labels, self.class_numbers(x))


@on_any_mesh
def svm(
    x: Data,
    labels: Data,
    *,
    kernel: KernelLike | None = None,
    cost: Numeric = 1.0,
    weights: Data = None,
    n_classes: int | None = None,
    tol: Numeric = None,
    steps: int | None = None,
) -> SVMResult:
    """Fit f and b to minimise `‖f‖²/2 + cost·Σ wᵢ max(0, 1 - yᵢ(f(xᵢ) + b))`, with y = ±1.

    Several classes are fitted in pairs, which vote. Costs O(n·s) kernel values for s support
    vectors, a few times over, and O(n) memory for each pair.

    Args:
        x: Inputs, (n, d) or (n,).
        labels: Integers, booleans, strings or categories, (n,).
        kernel: Defaults to `Gaussian()`.
        cost: The positive price of a margin error, LIBSVM's C.
        weights: Non-negative factors of `cost`, (n,). Zero deletes a row.
        n_classes: Needed for traced labels, which must then run from 0 to `n_classes - 1`.
        tol: How far the margins may violate the optimality conditions. Defaults to 1e-6 in float64
            and 1e-3 in float32.
        steps: The most working sets for each pair of classes. If they run out, the result is the
            last iterate, with `converged=False`. The default is `1000 + n`, and fails instead if
            that iterate is far from the optimum.

    >>> fit = jkm.svm([0.0, 1.0, 3.0, 4.0], ["low", "low", "high", "high"])
    >>> print(fit.predict([0.5, 3.5]))
    ['low' 'high']
    """
    table, classes = read_labels(labels, n_classes)
    ((sample, schema),) = read_variables({"x": x}, kernel, centered=True)
    n, dtype, count = sample.n, sample.dtype, len(classes)
    weights = read_weights(weights, [read_table("x", sample.points), table], dtype)
    cost = as_numbers("cost", cost, dtype)
    tol = as_tol(tol, dtype)
    steps = None if steps is None else as_count("steps", steps)
    if (size := n * math.comb(count, 2) * dtype.itemsize) > stored_bytes():
        raise JKMError(
            f"`labels` has {count} classes, whose pairs need {size / 2**30:.1f} GiB of "
            "coefficients. Merge rare classes, or use `ridge` on one-hot or continuous targets."
        )
    if sample.features is None or sample.features.shape[1] > FEW_FEATURES:
        sample = anchored(sample.without_features())
    fit = _fit(sample, table.numbers, weights, cost, tol, count=count, steps=steps)
    # Weights on features are accurate in float32 even where the dual that leads to them is not.
    can_widen = dtype == np.float32 and fit.function.points is None and has_float64()
    if can_widen and _is_lost_in_rounding(fit, steps):
        with jax.enable_x64(True):
            kernel, points, *numbers = _cast(
                (sample.kernel, sample.points, weights, cost, tol), np.float64
            )
            wide = variable_of(kernel, points, np.float64).sample
            fit = _cast(_fit(wide, table.numbers, *numbers, count=count, steps=steps), dtype)
    return fit.replace(labels=classes).delivered(schema)


def _is_lost_in_rounding(fit: SVMResult, steps: int | None) -> bool:
    """Say whether a concrete search ended early only for want of digits."""
    if is_traced(fit) or fit.converged:
        return False
    return int(fit.steps) != steps and int(fit.status) in (Status.OK, Status.LOST_MARGINS)


def _cast(tree: Any, dtype: DTypeLike) -> Any:
    """Convert the floats of a pytree."""
    return jax.tree.map(lambda a: a.astype(dtype) if a.dtype.kind == "f" else a, tree)


def _pairs(count: int) -> tuple[np.ndarray, ...]:
    """Return the positive and the negative class of each pair, with scikit-learn's signs."""
    pairs = np.triu_indices(count, 1)
    return pairs[::-1] if count == 2 else pairs


@compiled
def _fit(
    sample: Sample,
    codes: Array,
    weights: Array,
    cost: Array,
    tol: Array,
    *,
    count: int,
    steps: int | None,
) -> SVMResult:
    sample, weights, cost, tol = undifferentiable((sample, weights, cost, tol), "`svm`")
    codes, counted = codes[:, 0], weights > 0
    numbers = codes.astype(jnp.int32)
    status = first(
        sample.status,
        unless(((numbers == codes) & (numbers >= 0) & (numbers < count)).all(), Status.BAD_LABELS),
        weights_status(weights),
        unless((counted & (numbers != numbers[counted.argmax()])).any(), Status.ONE_CLASS),
        unless((cost > 0) & all_finite(cost * weights), Status.BAD_COST),
        settings_status(None, tol),
    )
    # After a failure no variable can move, so the search ends at once.
    bounds = jnp.where(status == 0, cost * weights, 0)
    matrix = Matrix(sample.block, sample.points, sample.diagonal)
    features = sample.features
    if features is not None:
        # The bias absorbs the features' mean, which would otherwise swamp them in rounding.
        centre = features.mean(axis=0, where=counted[:, None])
        matrix = Matrix(None, features - centre, jnp.square(features - centre).sum(axis=1))

    def separate(pair: tuple[Array, Array]) -> tuple[Array, ...]:
        y = (numbers == pair[0]).astype(sample.dtype) - (numbers == pair[1])
        start = Point(0 * y, y, jnp.minimum(y * bounds, 0), jnp.maximum(y * bounds, 0))
        point, taken, rounding = minimize(matrix, start, tol, steps or BASE_STEPS + sample.n)
        resolved = rounding <= jnp.maximum(tol, default_tol(sample.dtype) ** 0.5)
        converged = resolved & (point.gap <= jnp.maximum(tol, rounding))
        # Against a class without rows the bias has the other's sign, which so wins the vote.
        bias = jnp.where(all_finite(point.residual), point.level, jnp.nan)
        return point.values, bias, converged, taken, rounding, point.gap

    duals, intercept, converged, taken, rounding, gap = lax.map(separate, _pairs(count))
    far = jnp.maximum(tol, LOST)
    status = first(
        status,
        unless(~(rounding >= far).any(), Status.LOST_MARGINS),
        unless(~(gap > far).any() | (steps is not None), Status.OUT_OF_STEPS),
    )
    points, coefficients = matrix.points, duals.T
    if features is not None:
        coefficients = points.T @ coefficients
        intercept -= centre @ coefficients
    elif sample.anchored is not None:
        intercept -= sample.anchored.at_anchor(points, coefficients)
    if count == 2:
        coefficients, intercept = coefficients[:, 0], intercept[0]
    expansion = points if features is None else None, coefficients
    function = RKHSFunction(sample.kernel, *expansion, anchored=sample.anchored)
    support = (duals != 0).any(axis=0)
    fit = SVMResult(status, function, intercept, support, cost, converged.all(), taken.max())
    fit = fit.sealed(())
    return fit.replace(converged=fit.converged & (fit.status == 0))


def _tally(for_positive: Array, for_negative: Array, count: int) -> Array:
    """Sum, for each class, what its pairs give it."""
    positive, negative = _pairs(count)
    zeros = jnp.zeros((len(for_positive), count), for_positive.dtype)
    return zeros.at[:, positive].add(for_positive).at[:, negative].add(for_negative)


def _votes(margins: Array, count: int) -> Array:
    wins = (margins >= 0).astype(margins.dtype)
    return _tally(wins, 1 - wins, count)


@compiled
def _scores(margins: Array, *, count: int) -> Array:
    total = _tally(margins, -margins, count)
    return _votes(margins, count) + total / (3 * (jnp.abs(total) + 1))


@compiled
def _winners(margins: Array, *, count: int) -> Array:
    margins = margins.reshape(len(margins), -1)
    return jnp.where(jnp.isnan(margins).any(axis=1), count, _votes(margins, count).argmax(axis=1))
