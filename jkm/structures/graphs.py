"""The neighbourhoods in graphs, by Weisfeiler-Lehman relabelling."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from jkm.base.status import JKMError
from jkm.structures.adjacency import Adjacency, as_matrices
from jkm.structures.keys import Pieces, label_keys, mix, owners

DEFAULT_ATTRIBUTE = "label"
UNLABELLED = ()

# Each node's neighbours, and the nodes' labels in the same order.
Graph = tuple[Adjacency, list[Any]]


def neighborhoods(name: str, items: list[Any], iterations: int, label: Hashable) -> Pieces:
    """Return each node's label at the start and after each round. All graphs go at once."""
    labels: list[Any] = []
    sizes, degrees, neighbors = [], [], []
    edges, given = zip(*map(_edges_and_labels, items), strict=True)
    for position, matrix in enumerate(as_matrices(name, edges)):
        item, graph = f"{name}[{position}]", edges[position]
        if hasattr(graph, "adjacency"):
            adjacency, own = _from_networkx(item, graph, label)
        else:
            adjacency = _from_edges(item, graph) if matrix is None else matrix
            adjacency, own = _labelled(item, adjacency, given[position], label)
        index = {node: i for i, node in enumerate(adjacency, len(labels))}
        neighbors += [index[node] for nodes in adjacency.values() for node in nodes]
        degrees += [len(nodes) for nodes in adjacency.values()]
        labels += own
        sizes.append(len(own))

    nodes, others = owners(degrees), np.array(neighbors, int)
    rounds = [label_keys(name, labels)]
    for _ in range(iterations):
        # A sum of scrambled keys stands for the multiset of the neighbours' labels.
        around = np.zeros(len(labels), np.uint64)
        np.add.at(around, nodes, mix(rounds[-1])[others])
        rounds.append(mix(mix(around) + rounds[-1]))
    return Pieces(np.tile(owners(sizes), len(rounds)), np.concatenate(rounds))


def _edges_and_labels(item: Any) -> tuple[Any, Mapping[Hashable, Any] | None]:
    labelled = isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Mapping)
    return item if labelled else (item, None)


def _from_networkx(name: str, graph: Any, label: Hashable) -> Graph:
    adjacency = dict(graph.adjacency())
    attributes = {attribute for _, data in graph.nodes(data=True) for attribute in data}
    if label is None or (label == DEFAULT_ATTRIBUTE and not attributes):
        return adjacency, [UNLABELLED] * len(adjacency)
    found = {node: data[label] for node, data in graph.nodes(data=True) if label in data}
    if len(found) < len(adjacency):
        raise JKMError(
            f"`{name}` has nodes without the attribute {label!r}. Give it to every node, name "
            f"another of {sorted(attributes, key=repr)} with `label=`, or pass `label=None` to "
            "ignore labels."
        )
    return adjacency, [found[node] for node in adjacency]


def _from_edges(name: str, edges: Any) -> Adjacency:
    adjacency: dict[Hashable, set[Hashable]] = {}
    try:
        if isinstance(edges, str | bytes):
            raise TypeError("it is a string")
        for u, v in np.asarray(edges).tolist() if hasattr(edges, "shape") else edges:
            adjacency.setdefault(u, set()).add(v)
            adjacency.setdefault(v, set()).add(u)
    except (TypeError, ValueError) as error:
        raise JKMError(
            f"`{name}` is not a graph ({error}). Pass a list of graphs, each a networkx graph, a "
            "square adjacency matrix, a list of pairs of nodes, or `(pairs, {node: label})`."
        ) from None
    return adjacency


def _labelled(
    name: str, adjacency: Adjacency, labels: Mapping[Hashable, Any] | None, label: Hashable
) -> Graph:
    """Add the nodes that have a label but no edge, and return the nodes' labels."""
    adjacency = {**dict.fromkeys(labels or (), ()), **adjacency}
    if labels is None or label is None:
        return adjacency, [UNLABELLED] * len(adjacency)
    if len(labels) < len(adjacency):
        raise JKMError(f"`{name}` has a node without a label. Give every node one.")
    return adjacency, list(labels.values())
