"""Rows that are copies of others, as in a bootstrap sample or after a join.

A copy predicts its original perfectly, so cross-validation has to leave them out together. Rows can
also be equal by chance, where x and y take few values. Those have noise of their own, and count.
"""

import jax.numpy as jnp
import numpy as np
from jax import Array, lax

from jkm.base.precision import compiled
from jkm.base.sharding import shard_count
from jkm.base.tracing import is_traced, safe_divide, safe_sqrt
from jkm.kernels.discrete import Delta
from jkm.kernels.samples import Sample
from jkm.linalg.ties import run_starts, table_keys
from jkm.operators.base import Centering, Gram

# Equal rows are copies if rows of equal x share their y this many times as often as any two rows
# do, or nearly always.
ABOVE_CHANCE, NEARLY_ALWAYS = 5, 0.9


def may_have_copies(x: Array, y: Array) -> bool:
    """Say whether rows could repeat. Where the host sees that none do, nothing need compile."""
    if is_traced((x, y)) or shard_count((x, y)) > 1:
        return True
    rows = np.hstack([x, y])
    direction = np.random.default_rng(0).random(size=len(rows.T))
    return len(np.unique(rows @ direction)) < len(rows)


@compiled
def originals(x: Array, y: Array) -> Array:
    """Return for each row the one that stands for it and its copies."""
    x, y = lax.stop_gradient((x, y))
    keys, rows = table_keys(x, y), jnp.arange(len(x))
    ordered, order = lax.sort((keys, jnp.stack([rows] * 3)), num_keys=1)
    starts = run_starts(ordered)
    of_x, of_y, of_both = (rows - starts).sum(axis=1, dtype=jnp.float32)
    chance = of_y / (len(x) * (len(x) - 1.0) / 2)
    are_copies = of_both >= of_x * jnp.minimum(ABOVE_CHANCE * chance, NEARLY_ALWAYS)

    first = jnp.zeros_like(rows).at[order[2]].set(order[2, starts[2]])
    counts = jnp.zeros_like(rows).at[first].add(1)
    # A row that is common beside the number of distinct rows will recur in new data too.
    is_rare = counts[first] <= jnp.sqrt(2.0 * (counts > 0).sum())
    is_equal = (x == x[first]).all(axis=1) & (y == y[first]).all(axis=1)
    return jnp.where(are_copies & is_rare & is_equal, first, rows)


def without_copies(x: Array, y: Array, weights: Array) -> Array:
    """Return weights of the same sum, under which each row counts once, however many copies."""
    source, zeros = originals(x, y), jnp.zeros_like(weights)
    once = safe_divide(zeros.at[source].add(weights), zeros.at[source].add(jnp.sign(weights)))
    return once * (weights.sum() / once.sum())


def merged(sample: Sample, y: Array, centering: Centering) -> Centering:
    """Return the centring under which a row that is left out takes its copies along."""
    # Labels repeat by nature, and the other rows say nothing about one that is left out.
    if isinstance(sample.kernel, Delta) or not may_have_copies(sample.points, y):
        return centering
    return _merged(sample.points, y, centering)


@compiled
def _merged(x: Array, y: Array, centering: Centering) -> Centering:
    weights = jnp.square(centering.weigh(jnp.ones_like(y[:, :1])))
    together = jnp.zeros_like(weights).at[originals(x, y)].add(weights)
    return centering.replace(scale=safe_sqrt(together))


def count_distinct(gram: Gram, y: Array) -> Array:
    """Return the number of rows that have weight and are no copies."""
    scale = merged(gram.sample, y, gram.centering).scale
    return jnp.asarray(gram.n if scale is None else jnp.count_nonzero(scale), y.dtype)
