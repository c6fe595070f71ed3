"""Kernels on strings, trees and graphs against literal counts and GraKeL."""

import collections
import os
import subprocess
import sys

import jax
import networkx as nx
import numpy as np
import pandas as pd
import pytest

import jkm
from jkm.linalg import sparse
from jkm.structures import bags, trees
from tests import reference as ref
from tests.support import assert_close


def counted(x, y, pieces, normalize=False):
    a, b = ([collections.Counter(pieces(item)) for item in items] for items in (x, y))
    if normalize:
        a, b = (
            [collections.Counter({p: c[p] / np.linalg.norm([*c.values()]) for p in c}) for c in s]
            for s in (a, b)
        )
    return np.array([[sum(u[p] * v[p] for p in u) for v in b] for u in a], float)


def spectrum(x, y, length=2, normalize=False):
    def pieces(text):
        return [text[i : i + length] for i in range(len(text) - length + 1)]

    return counted(x, y, pieces, normalize)


def words(n, alphabet="abcd", longest=12, seed=0):
    rng = np.random.default_rng(seed)
    return ["".join(rng.choice(list(alphabet), rng.integers(longest))) for _ in range(n)]


def random_graphs(n=12):
    rng = np.random.default_rng(0)
    graphs = [nx.gnm_random_graph(6 + i % 4, 8, seed=i) for i in range(n)]
    for graph in graphs:
        nx.set_node_attributes(graph, {v: "CN"[rng.integers(2)] for v in graph}, "label")
    return graphs


def test_spectrum_counts_frequent_and_rare_substrings(dtype, monkeypatch):
    # Several rounds of both loops, with common and rare letters.
    monkeypatch.setattr(sparse, "DENSE_KEYS", 4)
    monkeypatch.setattr(sparse, "SCATTERED_PAIRS", 64)
    monkeypatch.setattr(sparse, "SCATTER_COST", 20)
    alphabet = "aaaaaabbbbbbccccccdefghé漢🙂"
    x, y = words(50, alphabet, 30), words(37, alphabet, 20, seed=1)
    matrix = jkm.gram(jkm.Spectrum(2), x, y)
    assert matrix.dtype == dtype
    np.testing.assert_array_equal(matrix, spectrum(x, y))


def test_tokens_and_containers_are_read_alike():
    kernel, x = jkm.Spectrum(2), words(9)
    forms = [list(w) for w in x], tuple(x), np.array(x), pd.Series(x), pd.DataFrame({"text": x})
    for form in forms:
        np.testing.assert_array_equal(jkm.encode(kernel, form), jkm.encode(kernel, x))
    assert kernel([1, 2.0, "x", 1, 2], np.array([1, 2])) == 2


def test_subtree_counts_equal_subtrees():
    rng = np.random.default_rng(0)

    def grow(depth):
        return ("ab"[rng.integers(2)], *(grow(depth - 1) for _ in range(rng.integers(depth + 1))))

    def pieces(tree):
        return [tree, *(piece for child in tree[1:] for piece in pieces(child))]

    def in_order(tree):
        return (tree[0], *sorted(map(in_order, tree[1:])))

    def text(tree):
        return f"({tree[0]} {' '.join(map(text, tree[1:]))})" if tree[1:] else tree[0]

    x = [grow(3) for _ in range(30)]
    np.testing.assert_array_equal(jkm.gram(jkm.Subtree(), x, map(text, x)), counted(x, x, pieces))
    unordered = counted(x, x, lambda tree: pieces(in_order(tree)))
    assert (unordered != counted(x, x, pieces)).any()
    np.testing.assert_array_equal(jkm.gram(jkm.Subtree(ordered=False), x), unordered)


def test_weisfeiler_lehman_counts_unfolded_neighborhoods():
    def pieces(graph):
        rounds = [dict(graph.nodes(data="label"))]
        for _ in range(3):
            old = rounds[-1]
            rounds.append({v: (old[v], *sorted(old[u] for u in graph[v])) for v in graph})
        return [(i, label) for i, labels in enumerate(rounds) for label in labels.values()]

    graphs = random_graphs()
    graphs[0].add_edge(0, 0)
    lists = [(2 * list(g.edges), dict(g.nodes(data="label"))) for g in graphs]
    matrix = jkm.gram(jkm.WeisfeilerLehman(), graphs, lists)
    np.testing.assert_array_equal(matrix, counted(graphs, graphs, pieces))
    bare = jkm.encode(
        jkm.WeisfeilerLehman(), [nx.cycle_graph(3), np.array([[5, 6], [6, 7], [7, 5]])]
    )
    np.testing.assert_array_equal(bare[0], bare[1])


def test_weisfeiler_lehman_matches_grakel_on_new_graphs():
    grakel = pytest.importorskip("grakel")
    graphs = random_graphs()
    graphs[-1].nodes[0]["label"] = "unseen"
    converted = list(grakel.graph_from_networkx(graphs, node_labels_tag="label"))
    peer = grakel.WeisfeilerLehman(n_iter=2, normalize=True).fit(converted[:8])
    ours = jkm.gram(jkm.WeisfeilerLehman(2, normalize=True), graphs[8:], graphs[:8])
    assert_close(ours, peer.transform(converted[8:]))


@pytest.mark.parametrize(("n", "options"), [(30, {}), (80, {"max_rank": 40})])
@pytest.mark.thorough
def test_wider_items_with_unseen_symbols_are_predicted(n, options):
    x, new = words(n), [*words(5, "abcdxyz", 90, seed=1), "zzz", ""]
    y = np.array([word.count("ab") for word in x])
    k, k_new = spectrum(x, x, normalize=True), spectrum(new, x, normalize=True)
    fit = jkm.ridge(x, y, kernel=jkm.Spectrum(2, normalize=True), reg=0.01, **options)
    assert_close(fit.predict(new), ref.predict(k, k_new, y, 0.01), 1e-6)
    if not options:
        own = np.diag(spectrum(new, new, normalize=True))
        assert_close(fit.variance(new, amplitude=1), ref.variance(k, k_new, own, 0.01))


def test_samples_of_different_widths_are_compared():
    kernel, x, other = jkm.Spectrum(2), words(30), words(9, "abcdxyz", 60, seed=1)
    distance = ref.mmd(spectrum(x, x), spectrum(other, other), spectrum(x, other))
    assert_close(jkm.mmd(x, other, kernel=kernel), distance)
    gap = jkm.mean_embedding(x, kernel=kernel) - jkm.mean_embedding(other, kernel=kernel)
    assert_close(gap.norm() ** 2, distance)


def test_weights_of_a_sum_are_differentiated_on_encoded_rows():
    x, y = words(30), np.arange(30.0)

    def mixture(weight):
        return weight * jkm.Spectrum(1) + jkm.Spectrum(2)

    def total(weight, rows):
        return jkm.ridge(rows, y, kernel=mixture(weight), reg=0.1).predict(rows[:3]).sum()

    def formula(weight):
        k = weight * spectrum(x, x, 1) + spectrum(x, x, 2)
        return ref.predict(k, k[:3], y, 0.1).sum()

    rows = jkm.encode(mixture(1.0), x, slots=20)
    assert rows.shape == (30, 80)
    value, slope = jax.jit(jax.value_and_grad(total))(0.5, rows)
    assert_close(value, formula(0.5))
    assert_close(slope, (formula(0.50001) - formula(0.49999)) / 2e-5, 1e-6)


def test_deep_trees_and_long_strings_need_no_recursion():
    depth, tree = 20_000, ["a"]
    for _ in range(depth - 1):
        tree = ["a", tree]
    assert jkm.Subtree()(tree, "(a " * depth + ")" * depth) == depth
    text = "ab" * 500_000
    assert jkm.encode(jkm.Spectrum(2), [text]).size <= 64
    assert jkm.Spectrum(2)(text, "ab") == 500_000


def test_another_process_encodes_alike_without_networkx():
    code = (
        "import sys, jkm; rows = jkm.encode(jkm.WeisfeilerLehman(), [([(0, 1)], {0: 'C', 1: 'N'})])"
        "; print(rows.tolist(), 'networkx' in sys.modules)"
    )
    environment = os.environ | {"PYTHONHASHSEED": "1", "JAX_PLATFORMS": "cpu"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    rows = jkm.encode(jkm.WeisfeilerLehman(), [([(0, 1)], {0: "C", 1: "N"})])
    assert output.strip() == f"{rows.tolist()} False"


def test_rows_of_another_kernel_fail():
    x = words(30)
    wrong, kernel = jkm.encode(jkm.Spectrum(1), x), jkm.Spectrum(2, normalize=True)
    fit = jkm.ridge(x, np.arange(30), kernel=kernel, reg=0.01)
    for call in (lambda: jkm.kpca(wrong, 1, kernel=kernel), lambda: fit.predict(wrong)):
        with pytest.raises(jkm.JKMError, match="not encoded for its `kernel`"):
            call()


def test_limits_are_stated(monkeypatch):
    monkeypatch.setattr(trees, "MAX_NODES", 1000)
    monkeypatch.setattr(bags, "MAX_BYTES", 2**12)
    loop = ["a"]
    loop.append(loop)
    with pytest.raises(jkm.JKMError, match="more than 1,000 nodes, or contains itself"):
        jkm.encode(jkm.Subtree(), [loop])
    with pytest.raises(jkm.JKMError, match=r"`x\[1\]` has 501 distinct pieces"):
        jkm.encode(jkm.Spectrum(1), ["a", list(range(500))])


@pytest.mark.parametrize(
    ("kernel", "x", "message"),
    [
        (jkm.Spectrum(), "abc", "single str"),
        (jkm.Spectrum(), [], "empty"),
        (jkm.Spectrum(), ["abc", np.nan], r"`x\[1\]` is a float"),
        (jkm.Spectrum(), [["a", None]], "missing label"),
        (jkm.Spectrum(), [[["a"]]], "bad label"),
        (jkm.Spectrum(0), ["abc"], "`length`"),
        (jkm.Spectrum() + jkm.Gaussian(), ["abc"], "combines"),
        (jkm.Spectrum().on(0), ["abc"], "whole items"),
        (jkm.Subtree(), ["(a (b)"], "balanced"),
        (jkm.Subtree(), ["a) (b"], "balanced"),
        (jkm.Subtree(), [("a", ())], "start with a label"),
        (jkm.Subtree(), [None], "not a tree"),
        (jkm.WeisfeilerLehman(), nx.path_graph(3), "single Graph"),
        (jkm.WeisfeilerLehman(), [np.ones((4, 3))], "not a graph"),
        (jkm.WeisfeilerLehman(), [([(0, 1)], {0: "C"})], "without a label"),
        (jkm.WeisfeilerLehman(label="atom"), [nx.path_graph(3)], "'atom'"),
    ],
)
def test_bad_items_are_named(kernel, x, message):
    with pytest.raises(jkm.JKMError, match=message):
        jkm.gram(kernel, x)
