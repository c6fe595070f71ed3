"""The forms in which people hold graphs."""

import jax.numpy as jnp
import networkx as nx
import numpy as np
import pytest
import scipy.sparse

import jkm

KERNEL = jkm.WeisfeilerLehman(2)
GRAPHS = [nx.path_graph(4), nx.star_graph(3), nx.empty_graph(2), nx.path_graph(2)]


def assert_same_graphs(items, graphs, kernel=KERNEL):
    np.testing.assert_array_equal(jkm.encode(kernel, items), jkm.encode(kernel, graphs))


def molecule(elements):
    graph = nx.path_graph(len(elements))
    nx.set_node_attributes(graph, dict(enumerate(elements)), "element")
    return graph


def test_node_attributes_are_not_passed_over():
    molecules = [molecule("CCO"), molecule("NNN")]
    with pytest.raises(jkm.JKMError, match=r"\['element'\] with `label=`.*`label=None`"):
        jkm.gram(KERNEL, molecules)
    assert_same_graphs(molecules, [nx.path_graph(3)] * 2, KERNEL.replace(label=None))
    matrix = nx.to_numpy_array(molecules[0])
    labelled = [(matrix, dict(enumerate(elements))) for elements in ("CCO", "NNN")]
    assert_same_graphs(labelled, molecules, KERNEL.replace(label="element"))


@pytest.mark.parametrize(
    "convert", [np.asarray, np.bool_, np.int32, np.ndarray.tolist, scipy.sparse.coo_array]
)
def test_adjacency_matrices_are_graphs(convert):
    assert_same_graphs([convert(3 * nx.to_numpy_array(graph)) for graph in GRAPHS], GRAPHS)


def test_matrices_may_be_stacked_or_directed():
    stacked = np.stack([nx.to_numpy_array(graph) for graph in GRAPHS[:2]])
    for items in stacked, jnp.asarray(stacked):
        assert_same_graphs(items, GRAPHS[:2])
    assert_same_graphs([np.eye(3, k=1)], [nx.path_graph(3, nx.DiGraph)])


def test_two_edges_are_not_taken_for_a_matrix():
    assert_same_graphs([np.array([[0, 1], [1, 2]])], [nx.path_graph(3)])
    loop = [(0, 1), (1, 1)]
    assert_same_graphs([np.array(loop), np.array(GRAPHS[0].edges)], [nx.Graph(loop), GRAPHS[0]])
    assert_same_graphs([[[(0, 0), (0, 1)], [(0, 1), (1, 1)]]], [nx.path_graph(3)])
    with pytest.raises(jkm.JKMError, match="adjacency matrix or two edges"):
        jkm.gram(KERNEL, [np.zeros((2, 2))])
