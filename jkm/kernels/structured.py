"""Kernels on strings, trees and graphs: inner products of the counts of their pieces."""

from collections.abc import Hashable
from typing import Any

import jax.numpy as jnp
from jax import Array
from jax.typing import DTypeLike

from jkm.base.arguments import as_count
from jkm.base.precision import default_float
from jkm.base.records import static
from jkm.base.status import JKMError, Status, unless
from jkm.base.tables import Data, Schema
from jkm.base.tracing import safe_divide
from jkm.kernels.base import BlockKernel, Kernel
from jkm.kernels.custom import as_kernel
from jkm.kernels.gram import gram
from jkm.linalg.sparse import SparseRows, sparse_products
from jkm.structures.bags import Counter, read_bags, unpack
from jkm.structures.graphs import DEFAULT_ATTRIBUTE, neighborhoods
from jkm.structures.strings import substrings
from jkm.structures.trees import subtrees


class Counting(BlockKernel):
    """`Σ count(piece, x) · count(piece, y)` over all pieces of some kind.

    `normalize=True` divides by `√(k(x, x)·k(y, y))`. An item without pieces gives 0 with every
    item, itself included, either way.
    """

    normalize: bool = static(default=False, kw_only=True)

    def __call__(self, x: Any, y: Any) -> Array:
        """Return k(x, y) for two items."""
        return gram(self, [x], [y])[0, 0]

    def block(self, x: Array, y: Array) -> Array:
        (left, left_scale), (right, right_scale) = self._rows(x), self._rows(y)
        return sparse_products(left, right) * (left_scale[:, None] * right_scale)

    def diagonal(self, x: Array) -> Array:
        rows, scale = self._rows(x)
        return jnp.square(rows.values).sum(axis=1) * scale**2

    def _rows(self, x: Array) -> tuple[SparseRows, Array]:
        """Return the counts, and each row's factor, which is NaN if it is for another kernel."""
        high, low, counts, valid = unpack(x, *self._counters())
        counts = counts.astype(default_float())
        lengths = jnp.sqrt(jnp.square(counts).sum(axis=1))
        scale = safe_divide(1.0, lengths) if self.normalize else jnp.ones_like(lengths)
        return SparseRows(high, low, counts), jnp.where(valid, scale, jnp.nan)

    def _exact_columns(self, schema: Schema) -> set[int]:
        return set(range(schema.width))

    def _bind(self, schema: Schema, dtype: DTypeLike) -> Kernel:
        if not schema.ragged:
            raise JKMError(
                f"`kernel` {type(self).__name__} takes whole items, not columns of a table. Drop "
                "`.on`, or combine `jkm.gram` matrices with `Precomputed`."
            )
        return self

    def _status(self, x: Array) -> Array:
        return unless(unpack(x, *self._counters())[3].all(), Status.BAD_ENCODING)

    def _stray_nan(self) -> Status:
        return Status.BAD_ENCODING


class Spectrum(Counting):
    """The number of pairs of equal substrings of one `length`, one from each string.

    An item is a string, bytes, or a list of tokens such as words. `normalize=True` gives the
    cosine, which is 0 for an item shorter than `length`.

    >>> print(jkm.gram(jkm.Spectrum(2), ["banana", "nab"]))
    [[9. 2.]
     [2. 2.]]
    """

    length: int = static(default=3)

    def _counters(self) -> tuple[Counter, ...]:
        return (Counter(substrings, (as_count("length", self.length),)),)


class Subtree(Counting):
    """The number of pairs of nodes, one from each tree, under which the whole subtrees are equal.

    A tree is `(label, child, ...)` in tuples or lists, where a leaf may be a bare label, or the
    same in a string of brackets. `ordered=False` ignores the order of children, and
    `normalize=True` gives the cosine.

    >>> print(jkm.gram(jkm.Subtree(), [("+", "a", ("*", "a", "b")), "(* a b)"]))
    [[7. 4.]
     [4. 3.]]
    """

    ordered: bool = static(default=True)

    def _counters(self) -> tuple[Counter, ...]:
        return (Counter(subtrees, (bool(self.ordered),)),)


class WeisfeilerLehman(Counting):
    """The number of pairs of nodes with equal labels, summed over rounds 0 to `iterations`.

    Each round replaces a node's label by that label together with the multiset of its neighbours'.
    A graph is a networkx graph, a list of undirected edges, or `(edges, {node: label})`. Repeated
    edges count once, edge data are ignored, and in a directed graph successors are the neighbours.

    Args:
        iterations: The number of rounds, GraKeL's `n_iter`.
        label: The node attribute of a networkx graph to start from. With `None`, or in a graph
            without labels, all nodes start alike.
        normalize: Whether to return the cosine, which is 0 for a graph without nodes.

    >>> path, triangle = [(0, 1), (1, 2)], [(0, 1), (1, 2), (2, 0)]
    >>> print(jkm.gram(jkm.WeisfeilerLehman(1), [path, triangle]))
    [[14. 12.]
     [12. 18.]]
    """

    iterations: int = static(default=3)
    label: Hashable = static(default=DEFAULT_ATTRIBUTE, kw_only=True)

    def _counters(self) -> tuple[Counter, ...]:
        iterations = as_count("iterations", self.iterations, least=0)
        return (Counter(neighborhoods, (iterations, self.label)),)


def encode(kernel: Kernel, x: Data, *, slots: int | None = None) -> Array:
    """Return strings, trees or graphs as rows of integers, which can be traced, sliced and saved.

    The rows stand for the items wherever `kernel` is used, whatever its weights and `normalize`.
    Each depends on its own item alone. Methods encode a list themselves, so this is needed only
    to pass items through `jit` or `vmap`, or to encode them once for many calls.

    Args:
        kernel: A `Spectrum`, `Subtree` or `WeisfeilerLehman`, or a sum or product of them.
        x: A list of n items.
        slots: The room in each row, of 16 bytes for each distinct piece. By default it is a little
            more than the richest item needs. Fix it to give several batches one shape.

    >>> kernel = jkm.Spectrum(2)
    >>> print(jax.jit(jkm.gram)(kernel, jkm.encode(kernel, ["banana", "nab"])))
    [[9. 2.]
     [2. 2.]]
    """
    counters = as_kernel(kernel)._counters()
    if not counters:
        raise JKMError(
            f"`kernel` is a {type(kernel).__name__}, whose data need no encoding. Pass a kernel "
            "on strings, trees or graphs."
        )
    return read_bags("x", x, counters, slots).numbers
