"""Adjacency matrices, and how they are told from lists of edges."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from jkm.base.sparse import is_sparse
from jkm.base.status import JKMError

# Each node's neighbours.
type Adjacency = Mapping[Hashable, Any]


def as_matrices(name: str, graphs: Sequence[Any]) -> list[Adjacency | None]:
    """Return the neighbours in each graph that is an adjacency matrix, and None for the others."""
    verdicts = list(map(_is_matrix, graphs))
    # Two rows of two numbers are read like the other graphs, if those are all of one kind.
    others = {v for v, g in zip(verdicts, graphs, strict=True) if _shape(g) not in ((2, 2), (0,))}
    found: list[Adjacency | None] = []
    for position, (graph, is_matrix) in enumerate(zip(graphs, verdicts, strict=True)):
        item = f"{name}[{position}]"
        if is_matrix is None:
            is_matrix = True in others if len(others) == 1 else _guess(item, np.asarray(graph))
        found.append(_neighbors(item, graph) if is_matrix else None)
    return found


def _shape(graph: Any) -> tuple[int, ...]:
    """Return the shape of an array or of a list of lists, and nothing for pairs in tuples."""
    if isinstance(graph, list) and all(isinstance(row, list | np.ndarray) for row in graph):
        return len(graph), *set(map(len, graph))
    return getattr(graph, "shape", ())


def _is_matrix(graph: Any) -> bool | None:
    """Say whether a graph is given as a matrix. None says that it could be two edges as well."""
    if is_sparse(graph):
        return True
    shape = _shape(graph)
    if len(shape) != 2 or shape[0] != shape[1]:
        return False
    if isinstance(graph, list) and not all(np.isscalar(cell) for row in graph for cell in row):
        return False
    kind = np.asarray(graph).dtype.kind
    return None if shape == (2, 2) and kind in "iuf" else kind in "biuf"


def _guess(name: str, square: np.ndarray) -> bool:
    """Say whether a lone 2-by-2 array is a matrix, if its entries show it or it does not matter."""
    if (square % 1).any():
        return True
    is_one_edge = not square.diagonal().any() and square[0, 1] == square[1, 0] != 0
    if is_one_edge or not np.isin(square, (0, 1)).all():
        return False
    raise JKMError(
        f"`{name}` is {square.tolist()}, which could be an adjacency matrix or two edges. Pass "
        "the matrix as booleans, or the edges as a list of tuples."
    )


def _neighbors(name: str, matrix: Any) -> Adjacency:
    """Return the columns of each row's non-zero entries."""
    matrix = matrix.tocsr() if is_sparse(matrix) else np.asarray(matrix)
    values = matrix.data if is_sparse(matrix) else matrix
    if matrix.shape != matrix.shape[:1] * 2 or np.isnan(values).any():
        raise JKMError(
            f"`{name}` has shape {matrix.shape}, or holds NaN. Pass a square adjacency matrix, "
            "with 0 where there is no edge."
        )
    adjacency: dict[Hashable, set[int]] = {node: set() for node in range(matrix.shape[0])}
    for row, column in np.transpose(matrix.nonzero()).tolist():
        adjacency[row].add(column)
    return adjacency
