"""Pictures of results. Needs `pip install "jkm[plot]"`.

Each function draws on `ax`, or on the axes of a new figure, and returns the axes.
"""

import itertools
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, Literal

import numpy as np

from jkm.base.arguments import Numeric, as_count
from jkm.base.encoding import read_like
from jkm.base.extras import extra
from jkm.base.status import JKMError, check
from jkm.base.tables import Data, Schema, read_table
from jkm.methods.gkdr import GKDRResult
from jkm.methods.kcca import KCCAResult
from jkm.methods.kcca_path import KCCAPath
from jkm.methods.kpca import KPCAResult
from jkm.methods.results import Result
from jkm.methods.ridge_path import RidgePath
from jkm.methods.subspace import Subspace
from jkm.methods.testing import TestResult
from jkm.nulls.distributions import ResampledNull

with extra("plot"):
    from matplotlib import patheffects, pyplot, ticker
    from matplotlib.axes import Axes

__all__ = ["null", "path", "projection", "scores", "spectrum", "sweep"]

# More ticks, column names in a label, or arrows than these would overlap.
MOST_TICKS = 5
MOST_NAMES = 3
MOST_ARROWS = 6
# A loading below this, of a unit vector, is neither named nor drawn.
LEAST_LOADING = 0.1
# A null is drawn from this many deviations below its mean to at least this many above.
NULL_REACH = 3, 6
CURVE_POINTS = 128
# The ratio of its ends below which a logarithmic axis has too few powers of ten to label.
SHORT_RANGE = 100
MARK = "C3"


def sweep(
    values: Numeric,
    grids: Mapping[str, Any],
    *,
    label: str | None = None,
    best: Literal["min", "max"] | None = None,
    log: bool = False,
    ax: Axes | None = None,
) -> Axes:
    """Draw one number for each cell of two grids as a heat map. Failed cells are grey.

    Args:
        values: A matrix with a row for each value of the first grid, as `jkm.sweep` returns.
        grids: The two grids, by name. The second may be the `regs` of a path inside the sweep.
        label: What the values are, for the colour bar.
        best: Marks the least or the greatest cell.
        log: Colours by the logarithm of the values.
        ax: The axes to draw on.
    """
    cells, steps = np.asarray(values, float), [np.asarray(grid) for grid in grids.values()]
    if len(steps) != 2 or [grid.shape for grid in steps] != [(size,) for size in cells.shape]:
        raise JKMError(
            f"`values` has shape {cells.shape} and `grids` have {[grid.shape for grid in steps]}. "
            "Pass two grids of numbers, and a matrix with one axis for each."
        )
    if best not in (None, "min", "max"):
        raise JKMError(f'`best` is {best!r}. Pass "min", "max" or None.')
    if not (np.isfinite(cells) & ((cells > 0) | (not log))).any():
        raise JKMError("`values` has no cell that is finite, and positive for `log`. See `status`.")
    ax = _axes(ax)
    colors = pyplot.get_cmap("viridis").with_extremes(bad="0.8")
    image = ax.imshow(cells, colors, "log" if log else "linear", aspect="auto", origin="lower")
    bar = ax.figure.colorbar(image, ax=ax, label=label)
    if log:
        _label_plainly(bar.ax)
    for axis, name, grid in zip((ax.yaxis, ax.xaxis), grids, steps, strict=True):
        ticks = range(0, len(grid), -(-len(grid) // MOST_TICKS))
        axis.set_ticks(ticks, [f"{grid[i]:.3g}" for i in ticks])
        axis.set_label_text(name)
    if best is not None:
        row, column = divmod(np.nanargmin(cells if best == "min" else -cells), cells.shape[1])
        ax.plot(column, row, "*", markersize=14, color="white", markeredgecolor="black")
    return ax


def path(result: RidgePath | KCCAPath, *, ax: Axes | None = None) -> Axes:
    """Draw the errors of `ridge_path` or the correlations of `kcca_path`, and mark the best reg."""
    _require(result, (RidgePath, KCCAPath), "ridge_path` or `kcca_path", status_axes=1)
    check(result.best)
    order = np.argsort(np.asarray(result.regs))
    regs, ax = np.asarray(result.regs)[order], _axes(ax)

    def draw(values: Numeric, name: str, part: str, style: str) -> None:
        columns = np.asarray(values)[order].reshape(len(regs), -1).T
        for j, column in enumerate(columns):
            label = name if len(columns) == 1 else f"{name}, {part} {j + 1}"
            ax.plot(regs, column, style, color=f"C{j}", markersize=4, label=label)

    if isinstance(result, RidgePath):
        draw(result.loo_mse, "leave-one-out", "target", "o-")
        draw(result.gcv, "GCV", "target", "--")
        ax.set(ylabel="mean squared error", yscale="log")
        _label_plainly(ax)
    else:
        draw(result.correlations, "held out", "pair", "o-")
        ax.set(ylabel="correlation")
    for reg in np.unique(np.asarray(result.best.reg)):
        ax.axvline(reg, color=MARK, linestyle=":", label=f"best reg = {reg:.2g}")
    if regs[0] <= 0 < regs[-1]:  # A logarithmic axis has no place for the limit at zero.
        ax.set_xscale("symlog", linthresh=regs[regs > 0][0])
    elif regs[0] > 0:
        ax.set_xscale("log")
    ax.set_xlabel("reg")
    ax.legend(edgecolor="none", framealpha=0.9)
    return ax


def scores(
    fit: KCCAResult,
    *views: Data,
    component: int = 0,
    color: Data = None,
    ax: Axes | None = None,
) -> Axes:
    """Draw the first two views' scores on one canonical pair against each other.

    Args:
        fit: A result of `kcca`.
        views: Rows of each view. The default is the training rows, which are optimistic.
        component: The pair, counted from zero.
        color: A number or a label for each row.
        ax: The axes to draw on.
    """
    _require(fit, (KCCAResult,), "kcca")
    check(fit)
    pair = as_count("component", component, len(fit.correlations) - 1, least=0)
    if views and len(views) != len(fit.functions):
        raise JKMError(f"The fit has {len(fit.functions)} views, not {len(views)}. Pass all.")
    u, v = (np.asarray(s)[:, pair] for s in (fit.transform(*views) if views else fit.scores)[:2])
    ax = _scatter(ax, u, v, color, "color")
    # A pair beyond the rank has constant scores, and no correlation.
    correlation = np.corrcoef(u, v)[0, 1] if np.ptp(u) and np.ptp(v) else 0.0
    x, y = (_view_name(f.schema, name) for f, name in zip(fit.functions, "xy", strict=False))
    title = f"Pair {pair + 1}: correlation {correlation:.3f} on {_which_rows(fit, views)}"
    ax.set(xlabel=f"f({x})", ylabel=f"g({y})", title=title)
    return ax


def projection(fit: Subspace, x: Data, y: Data, *, ax: Axes | None = None) -> Axes:
    """Draw the rows of x on the directions of `kdr` or `gkdr`, with the columns' loadings.

    With one direction, y is the vertical axis. With more, the first two are the axes, y is the
    colour, and the columns that weigh most are arrows. The loadings are those of the standardised
    columns, scaled to unit length, and each axis is labelled with its largest ones.

    Args:
        fit: A result of `kdr` or `gkdr`.
        x: Rows to project.
        y: One column of numbers or labels.
        ax: The axes to draw on.
    """
    _require(fit, (Subspace,), "kdr` or `gkdr")
    check(fit)
    assert fit.schema is not None
    reduced = np.asarray(fit.transform(x))[:, :2]
    deviations = np.asarray(read_like("x", x, fit.schema, fit.mean.dtype), float).std(axis=0)
    loadings = deviations[:, None] * np.asarray(fit.projection)[:, :2]
    loadings /= np.maximum(np.linalg.norm(loadings, axis=0), np.finfo(float).tiny)
    names = fit.schema.names or [f"x[{i}]" for i in range(fit.schema.width)]
    if reduced.shape[1] == 1:
        response, name, has_labels = _column(y, "y", len(reduced))
        ax = _scatter(ax, reduced[:, 0], response)
        ax.margins(y=0.2 if has_labels else None)
        ax.set(xlabel=_combination(loadings[:, 0], names), ylabel=name)
        return ax
    ax = _scatter(ax, reduced[:, 0], reduced[:, 1], y, "y")
    ax.set(xlabel=_combination(loadings[:, 0], names), ylabel=_combination(loadings[:, 1], names))
    _arrows(ax, loadings, names, reach=0.7 * np.abs(reduced).max(axis=0))
    return ax


def spectrum(
    result: KPCAResult | GKDRResult | KCCAResult, *, log: bool = False, ax: Axes | None = None
) -> Axes:
    """Draw the eigenvalues of `kpca` or `gkdr`, or the regularised correlations of `kcca`.

    `log` asks for a logarithmic axis, which leaves out the zeros beyond the rank.
    """
    _require(result, (KPCAResult, GKDRResult, KCCAResult), "kpca`, `gkdr` or `kcca")
    check(result)
    if isinstance(result, KCCAResult):
        values, name = np.asarray(result.regularized_correlations), "regularised correlation"
    else:
        values, name = np.asarray(result.eigenvalues), "eigenvalue"
    ax = _axes(ax)
    ax.plot(np.arange(len(values)) + 1, values, "o-", markersize=4, clip_on=False)
    if log:
        ax.set_yscale("log", nonpositive="mask")
    else:
        ax.set_ylim(bottom=0)
    ax.xaxis.set_major_locator(ticker.MaxNLocator(integer=True, min_n_ticks=1))
    ax.set(xlabel="component", ylabel=name)
    return ax


def null(result: TestResult, *, component: int = 0, ax: Axes | None = None) -> Axes:
    """Draw the tail probability of a test's null. It meets the observed statistic at the p-value.

    `component` picks a pair of `kcca_test`, counted from zero. Its curve gives the pair's own
    p-value, which the result raises to that of an earlier pair if that is larger.
    """
    _require(result, (TestResult,), "hsic_test` or another test")
    check(result)
    statistics = np.atleast_1d(np.asarray(result.statistic))
    pair = as_count("component", component, len(statistics) - 1, least=0)
    observed, distribution = statistics[pair], result.null
    if result.statistic.ndim:
        distribution = distribution.replace(
            **{name: np.asarray(leaf)[pair] for name, leaf in vars(distribution).items()}
        )
    if isinstance(distribution, ResampledNull):
        draws = np.asarray(distribution.statistics)
        grid = np.quantile(draws, np.linspace(0, 1, CURVE_POINTS), method="lower")
        grid = np.concatenate([grid, np.sort(draws)[-CURVE_POINTS:], [observed]])
        label, style = f"{len(draws):,} resamples", "steps-pre"
    else:
        mean, deviation = float(distribution.mean), float(distribution.deviation)
        low, high = mean - NULL_REACH[0] * deviation, mean + NULL_REACH[1] * deviation
        spans = (low, high), (min(low, observed), max(high, observed))
        grid = np.concatenate([*(np.linspace(*span, CURVE_POINTS) for span in spans), [observed]])
        label, style = "null", "default"
    logs = np.asarray(distribution.log_tail(grid), float)
    # Powers of ten stay in range where the probabilities themselves underflow.
    heights, order, ax = logs / np.log(10), np.argsort(grid), _axes(ax)
    ax.plot(grid[order], heights[order], drawstyle=style, label=label)
    ax.plot(observed, heights[-1], "o", color=MARK, label="observed")
    ax.set_ylim(bottom=min(ax.get_ylim()[0], -1.05))
    ax.yaxis.set_major_locator(ticker.MaxNLocator("auto", integer=True, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_formatter(lambda power, _: f"$10^{{{power:.0f}}}$" if power else "1")
    ax.ticklabel_format(axis="x", scilimits=(-2, 4), useMathText=True)
    ax.set(xlabel="statistic", ylabel="probability of one at least as large")
    ax.set_title(f"p = {_power(heights[-1])}")
    ax.legend(frameon=False)
    return ax


def _require(result: Result, kinds: tuple[type, ...], makers: str, status_axes: int = 0) -> None:
    if not isinstance(result, kinds):
        raise JKMError(f"This is a {type(result).__name__}. Pass a result of `{makers}`.")
    if np.ndim(result.status) != status_axes:
        raise JKMError("This is a batch of results. Pick one with `jax.tree.map`.")


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        _, ax = pyplot.subplots(figsize=(5.5, 4), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def _label_plainly(ax: Axes) -> None:
    """Label a short logarithmic y axis 0.2, 0.5, 1, and not with products of powers."""
    low, high = ax.get_ylim()
    if high < SHORT_RANGE * low:
        ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter(ticker.NullFormatter())


def _column(data: Data, name: str, n: int) -> tuple[np.ndarray, str, bool]:
    """Return one column, its own name or else `name`, and if it holds labels."""
    table = read_table(name, data)
    if table.numbers.shape != (n, 1):
        raise JKMError(f"`{name}` has shape {table.numbers.shape}. Pass one column of {n} rows.")
    own = table.names[0] if table.names else table.title
    values = table.labels[0].astype(str) if table.labels else np.asarray(table.numbers)[:, 0]
    return values, name if own is None else str(own), bool(table.labels)


def _scatter(ax: Axes | None, u: Any, v: Any, color: Data = None, name: str = "") -> Axes:
    style: dict[str, Any] = {"s": np.clip(4000 / len(u), 2, 20), "linewidths": 0, "alpha": 0.8}
    if color is None:
        ax = _axes(ax)
        ax.scatter(u, v, **style)
        return ax
    values, name, has_labels = _column(color, name, len(u))
    ax = _axes(ax)
    if not has_labels:
        ax.figure.colorbar(ax.scatter(u, v, c=values, **style), ax=ax, label=name)
        return ax
    for level in np.unique(values):
        ax.scatter(u[values == level], v[values == level], label=level, **style)
    ax.legend(title=name, frameon=False, loc="upper left", bbox_to_anchor=(1, 1), markerscale=1.5)
    return ax


def _which_rows(fit: KCCAResult, views: Sequence[Data]) -> str:
    """Say whether the rows are those of the fit, by their values in the given views."""
    given = [i for i, view in enumerate(views) if view is not None]

    def rows(points: Sequence[Any]) -> list[tuple[bytes, ...]]:
        # Encoded items are padded with zeros, to a width that depends on their batch.
        each = ([row.tobytes().rstrip(b"\0") for row in np.asarray(view)] for view in points)
        return list(zip(*each, strict=True))

    training = set(rows([fit.points[i] for i in given]))
    seen = [row in training for row in rows([_as_fitted(fit, i, views[i]) for i in given])]
    if all(seen):
        return "training rows"
    return f"{len(seen):,} rows, {sum(seen):,} seen in training" if any(seen) else "new rows"


def _as_fitted(fit: KCCAResult, view: int, data: Data) -> np.ndarray:
    return np.asarray(fit.functions[view].read("x", data), fit.points[view].dtype)


def _view_name(schema: Schema | None, default: str) -> str:
    if schema is None or schema.names is None:
        return default
    more = ["…"] * (len(schema.names) > MOST_NAMES)
    return ", ".join([*map(str, schema.names[:MOST_NAMES]), *more])


def _combination(loadings: np.ndarray, names: Sequence[Hashable]) -> str:
    """Write a direction as the sum of its largest terms."""
    large = [i for i in np.argsort(-np.abs(loadings)) if abs(loadings[i]) >= LEAST_LOADING]
    terms = [f"{'−+'[bool(loadings[i] > 0)]} {abs(loadings[i]):.2f} {names[i]}" for i in large]
    more = ["+ …"] * (len(terms) > MOST_NAMES or not terms)
    text = " ".join([*terms[:MOST_NAMES], *more])
    return text[0].strip("+") + text[2:]


def _arrows(ax: Axes, loadings: np.ndarray, names: Sequence[Hashable], reach: np.ndarray) -> None:
    lengths = np.linalg.norm(loadings, axis=1)
    large = (i for i in np.argsort(-lengths) if lengths[i] >= LEAST_LOADING)
    halo = [patheffects.withStroke(linewidth=3, foreground="white")]
    for i in itertools.islice(large, MOST_ARROWS):
        tip = tuple(reach * loadings[i])
        arrow = {"arrowstyle": "-|>", "color": "black", "shrinkA": 0, "path_effects": halo}
        ax.annotate("", tip, (0, 0), arrowprops=arrow, annotation_clip=False)
        ax.update_datalim([tip])
        ax.annotate(
            str(names[i]),
            tip,
            tuple(3 * np.sign(loadings[i])),
            textcoords="offset points",
            ha="left" if tip[0] > 0 else "right",
            va="bottom" if tip[1] > 0 else "top",
            path_effects=halo,
        )
    ax.autoscale_view()


def _power(exponent: float) -> str:
    """Write `10**exponent` to two digits."""
    if exponent > -3:
        return f"{10**exponent:.2g}"
    whole = int(np.floor(exponent))
    return rf"${10 ** (exponent - whole):.1f} \times 10^{{{whole}}}$"
