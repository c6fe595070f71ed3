"""The neighbourhoods in graphs, by Weisfeiler-Lehman relabelling."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from jkm.base.status import JKMError
from jkm.structures.keys import Pieces, label_keys, mix, owners

DEFAULT_ATTRIBUTE = "label"
UNLABELLED = ()

# Each node's neighbours, and the nodes' labels in the same order.
Graph = tuple[Mapping[Hashable, Any], list[Any]]


def neighborhoods(name: str, items: list[Any], iterations: int, label: Hashable) -> Pieces:
    """Return each node's label at the start and after each round. All graphs go at once."""
    labels: list[Any] = []
    sizes, degrees, neighbors = [], [], []
    for position, item in enumerate(items):
        read = _from_networkx if hasattr(item, "adjacency") else _from_edges
        adjacency, own = read(f"{name}[{position}]", item, label)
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


def _from_networkx(name: str, graph: Any, label: Hashable) -> Graph:
    adjacency = dict(graph.adjacency())
    found = {node: data[label] for node, data in graph.nodes(data=True) if label in data}
    if not found and label in (None, DEFAULT_ATTRIBUTE):
        return adjacency, [UNLABELLED] * len(adjacency)
    if len(found) < len(adjacency):
        raise JKMError(
            f"`{name}` has nodes without the attribute {label!r}. Give it to every node, name "
            "another with `label=`, or pass `label=None` to ignore labels."
        )
    return adjacency, [found[node] for node in adjacency]


def _from_edges(name: str, item: Any, label: Hashable) -> Graph:
    labelled = isinstance(item, tuple | list) and len(item) == 2 and isinstance(item[1], Mapping)
    edges, labels = item if labelled else (item, {})
    adjacency: dict[Hashable, set[Hashable]] = {node: set() for node in labels}
    try:
        if isinstance(edges, str | bytes):
            raise TypeError("it is a string")
        for u, v in edges.tolist() if hasattr(edges, "tolist") else edges:
            adjacency.setdefault(u, set()).add(v)
            adjacency.setdefault(v, set()).add(u)
    except (TypeError, ValueError) as error:
        raise JKMError(
            f"`{name}` is not a graph ({error}). Pass a networkx graph, a list of pairs of nodes, "
            "or `(pairs, {node: label})`."
        ) from None
    if not labelled or label is None:
        return adjacency, [UNLABELLED] * len(adjacency)
    if len(labels) < len(adjacency):
        raise JKMError(f"`{name}` has an edge at a node without a label. Give every node one.")
    return adjacency, list(labels.values())
