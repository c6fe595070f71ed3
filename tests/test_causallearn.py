"""The plug-in for causal-learn."""

from pathlib import Path

import jax
import numpy as np
import pytest
from causallearn.search.ConstraintBased.FCI import fci
from causallearn.search.ConstraintBased.PC import pc
from causallearn.utils.cit import CIT

import jkm
from jkm import causallearn
from jkm.causallearn import kci
from tests.support import assert_close

N = 150
A, B, U, V = np.random.default_rng(0).normal(size=(4, N))
MIDDLE = np.abs(A + 0.5) + np.tanh(2 * B) + 0.3 * U
# A and B collide in the middle, which alone causes the last column.
DATA = np.c_[A, B, MIDDLE, np.tanh(MIDDLE - 1) + 0.3 * V]


def arrows(graph):
    return np.argwhere((graph.graph == -1) & (graph.graph.T == 1)).tolist()


def test_pc_finds_a_collider_and_regresses_each_column_once(float32, monkeypatch):
    calls, fit = [], causallearn.residualize
    monkeypatch.setattr(causallearn, "residualize", lambda *a, **k: calls.append(a) or fit(*a, **k))
    found = pc(DATA, 0.01, kci, max_k=1, show_progress=False)
    assert arrows(found.G) == [[0, 2], [1, 2], [2, 3]]
    assert not jax.config.jax_enable_x64
    assert {side.features.dtype for side in found.test.kept.values()} == {np.dtype(np.float64)}
    conditional = sum("|" in key for key in found.test.pvalue_cache)
    assert len(calls) == len(found.test.kept) < 2 * conditional

    monkeypatch.setattr(causallearn, "KEPT_BYTES", 1)
    forgetful = CIT(DATA, kci)
    assert forgetful(3, 0, [2]) == found.test(0, 3, [2])
    assert not forgetful.kept


def test_a_cache_file_serves_only_its_own_data_and_settings(tmp_path):
    path, data = str(tmp_path / "cache.json"), np.tile(DATA, (2, 1))
    test = CIT(data, kci, cache_path=path)
    test.pvalue_cache["0;1|2"], test.SAVE_CACHE_CYCLE_SECONDS = 0.125, -1
    test.save_to_local_cache()
    assert CIT(data, kci, cache_path=path)(1, 0, (2,)) == 0.125
    edited = data.copy()
    edited[N, 0] += 1
    for other, options in [
        (edited, {}),
        (data, {"discrete": [1]}),
        (data, {"permutations": 99}),
        (data, {"kernel": jkm.Gaussian(scale=2.0)}),
    ]:
        with pytest.raises(jkm.JKMError, match="other data or settings"):
            CIT(other, kci, cache_path=path, **options)


def test_a_cache_file_of_an_earlier_test_opens_and_is_computed_again(tmp_path):
    path = tmp_path / "cache.json"
    path.write_bytes((Path(__file__).parent / "stored" / "cache-0.2.1.json").read_bytes())
    data = np.random.default_rng(0).normal(size=(150, 3))
    with np.printoptions(precision=8, suppress=False):  # causal-learn hashes the printed data.
        test = CIT(data, kci, cache_path=str(path))
    assert test.pvalue_cache["superseded"].keys() == {"0;1", "0;1|2"}
    assert_close(test(0, 1, [2]), jkm.kci_test(*data.T).pvalue, 1e-6)


def test_bad_input_is_refused_before_the_search():
    with pytest.raises(jkm.JKMError, match=r"Columns \[1\]"):
        CIT(DATA * [1, np.nan, 1, 1], kci)
    with pytest.raises(jkm.JKMError, match="no column 4"):
        CIT(DATA, kci, discrete=[4])
    with pytest.raises(jkm.JKMError, match="NumPy array"):
        CIT(DATA.tolist(), kci)


@pytest.mark.thorough
def test_the_p_values_are_those_of_jkm():
    test = CIT(np.c_[DATA, np.ones(N)], kci)
    assert_close(test(0, 1), jkm.hsic_test(A, B).pvalue, 1e-5)
    assert test(0, 1, [4]) == test(0, 1, [])
    assert_close(test(3, 0, [2, 1]), jkm.kci_test(A, DATA[:, 3], DATA[:, 1:3]).pvalue, 1e-6)


@pytest.mark.thorough
def test_discrete_columns_are_labels():
    site = np.random.default_rng(1).integers(3, size=N)
    names, shift = np.array(list("abc"))[site], np.array([0.0, 3.0, 1.0])[site]
    x, y = shift + U, shift + V
    coded = CIT(np.c_[x, y, 10.0**site], kci, discrete=[2], permutations=199)
    named = CIT(np.array([x, y, names], object).T, kci, permutations=199)
    assert coded(0, 1) == coded(0, 2) == pytest.approx(1 / 200)
    assert coded(0, 1, [2]) == named(0, 1, [2]) > 0.05
    assert_close(coded(0, 1, [2]), jkm.kci_test(x, y, names, permutations=199).pvalue)
    assert coded(2, 0, [1]) < 0.05


@pytest.mark.thorough
def test_fci_finds_the_edge_that_no_hidden_cause_explains():
    graph, _ = fci(DATA, kci, 0.01, show_progress=False)
    assert arrows(graph) == [[2, 3]]
    assert graph.get_num_edges() == 3
