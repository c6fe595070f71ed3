"""The Weisfeiler-Lehman kernel. The job appears once `grakel` and `networkx` are installed."""

from importlib.util import find_spec

import numpy as np

import jkm
from experiments.benchmarks.job import Job


def weisfeiler_lehman(n=2000, nodes=30, iterations=3):
    import grakel
    import networkx as nx

    rng = np.random.default_rng(7)
    graphs = [nx.gnm_random_graph(nodes, 3 * nodes // 2, seed=seed) for seed in range(n)]
    for graph in graphs:
        labels = rng.integers(4, size=nodes).tolist()
        nx.set_node_attributes(graph, dict(enumerate(labels)), "label")
    # The peer's conversion from networkx is left out of its time, while jkm's is counted.
    converted = list(grakel.graph_from_networkx(graphs, node_labels_tag="label"))
    return Job(
        f"{n:,} graphs of {nodes} nodes, {iterations} rounds",
        "GraKeL `WeisfeilerLehman`",
        2,
        lambda: jkm.gram(jkm.WeisfeilerLehman(iterations), graphs),
        lambda: grakel.WeisfeilerLehman(n_iter=iterations).fit_transform(converted),
    )


JOBS = {"graphs": weisfeiler_lehman} if find_spec("grakel") and find_spec("networkx") else {}
