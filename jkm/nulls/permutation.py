"""The test of a sum of `Tr(AB)` over pairs of Gram matrices against permutations of their rows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import Array

from jkm.base.precision import epsilon
from jkm.base.tracing import safe_divide
from jkm.nulls.distributions import MatchedNull, NullDistribution
from jkm.nulls.moments import half_jump, invariants, permutation_null
from jkm.nulls.resampling import log_resampled, shuffle
from jkm.nulls.tails import sum_of
from jkm.nulls.ties import log_table_probability
from jkm.nulls.traceless import LEADING, Traceless
from jkm.operators.base import Gram

# The most weights that a null has: one for each pair of leading eigenvalues, and one for the rest.
MOST_WEIGHTS = LEADING**2 + 1
# A table that has this share of the p-value makes up its lump of the null by itself.
LOG_LUMP = math.log(0.25)


class Outcome(NamedTuple):
    """The sum of the traces, its log p-value, and its null less the sum, in multiples of `unit`."""

    total: Array
    log_pvalue: Array
    null: NullDistribution
    unit: Array


def permutation_test(
    grams: Sequence[Gram],
    points: Sequence[Array],
    groups: Array | None,
    key: Array | None,
    count: int | None,
) -> Outcome:
    """Test consecutive pairs of operators, by three moments or by `count` permutations.

    `points` are the data behind each operator, whose ties bound the p-value from below.
    """
    n, parts = grams[0].n, list(map(Traceless.of, grams))
    pairs = list(zip(parts[::2], parts[1::2], strict=True))
    products = jnp.stack([a.product(b) for a, b in pairs])
    # At a narrow bandwidth the products of the units can underflow, where their ratios do not.
    logs = jnp.stack([jnp.log(a.unit) + jnp.log(b.unit) for a, b in pairs])
    shares, unit = jnp.where(logs > -jnp.inf, jnp.exp(logs - logs.max()), 0), jnp.exp(logs.max())
    mean = sum(a.trace / (n - 1) * b.trace for a, b in pairs)
    total = jnp.maximum(mean + unit * (shares @ products), 0)

    if count is None:
        summaries = [(invariants(a), invariants(b)) for a, b in pairs]
        nulls = [permutation_null(p, *s, n) for p, s in zip(products, summaries, strict=True)]
        sizes = shares * jnp.stack([a.norm * b.norm for a, b in summaries])
        size = jnp.where(sizes.max() > 0, sizes.max(), 1)
        summed = sum_of([each.times(u) for each, u in zip(nulls, sizes / size, strict=True)])
        jumps = [half_jump(*s, each.variance, n) for s, each in zip(summaries, nulls, strict=True)]
        tables = zip(points[::2], points[1::2], strict=True)
        null = MatchedNull.of(summed, sum(log_table_probability(*t, size.dtype) for t in tables))
        log_pvalue, null = _for_continuity(null, (jnp.stack(jumps) * sizes / size).max())
        # The forms of a Gram matrix differ in how many eigenvalues they give.
        return Outcome(total, log_pvalue, null.padded(len(pairs) * MOST_WEIGHTS), size * unit)

    def resample(key: Array) -> Array:
        orders = (shuffle(jax.random.fold_in(key, i), n, groups) for i in range(len(pairs)))
        each = zip(pairs, orders, strict=True)
        return shares @ jnp.stack([a.product(b, order) for (a, b), order in each])

    # A constant variable leaves only rounding, which is relative to the uncentred matrices.
    eps = epsilon(unit.dtype)
    noise = [n * jnp.abs(a.level * b.level) + a.rounding * b.rounding / eps for a, b in pairs]
    scale = shares @ (jnp.abs(products) + jnp.stack(noise))
    entries = n * max(n if p.gram.root is None else p.gram.root.shape[1] for p in parts)
    resampled = log_resampled(shares @ products, resample, count, key, scale, entries)
    return Outcome(total, *resampled, unit)


def _for_continuity(null: MatchedNull, correction: Array) -> tuple[Array, MatchedNull]:
    """Return the log p-value and its null, corrected unless the ties have given the lump's size."""
    plain, corrected = null.log_tail(jnp.stack([0 * correction, -correction]))
    is_needed = null.log_floor < corrected + LOG_LUMP
    score = null.score - safe_divide(correction * is_needed, null.deviation)
    return jnp.where(is_needed, corrected, plain), null.replace(score=score)
