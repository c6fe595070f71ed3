"""Float64 on a TPU, whose `eigh` stops at 1e-6. The platform is mocked."""

import jax
import numpy as np
import pytest
from causallearn.utils.cit import CIT

import jkm
from jkm import causallearn
from jkm.sklearn import KernelRidge
from tests.support import assert_close, draw

X, Y = draw(40)


@pytest.fixture
def tpu(monkeypatch):
    monkeypatch.setattr(jax, "default_backend", lambda: "tpu")


@pytest.mark.parametrize(
    "call",
    [jkm.ridge, jkm.kcca, jax.jit(jkm.hsic_test), lambda x, y: jkm.ridge_path(x, y, [1e-3])],
)
def test_float64_data_are_refused(call, tpu):
    with pytest.raises(jkm.JKMError, match=r"TPU.*float32"):
        call(X, Y)


def test_float32_and_integers_are_computed_in_float32(tpu):
    value = jkm.hsic(np.float32(X), np.arange(40), kernel=jkm.Linear())
    assert value.dtype == np.float32
    assert_close(value, np.square(np.cov(X.T, np.arange(40), ddof=0)[2, :2]).sum(), 1e-3)


def test_an_estimator_does_not_turn_float64_on(float32, request):
    wide = KernelRidge(reg=1e-2).fit(X, Y)
    expected = wide.predict(X)
    request.getfixturevalue("tpu")
    found = KernelRidge(reg=1e-2).fit(X, Y).predict(X)
    assert found.dtype == np.float32
    assert_close(found, expected, 1e-3)
    with pytest.raises(jkm.JKMError, match="TPU"):
        wide.predict(X)


def test_the_causal_learn_test_does_not_turn_float64_on(tpu, float32):
    found = CIT(np.c_[X[:, 0], Y[:, 1]], causallearn.kci)(0, 1)
    assert found == jkm.hsic_test(X[:, :1], Y[:, 1:], rank=causallearn.RANK).pvalue
