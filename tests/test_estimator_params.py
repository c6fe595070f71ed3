"""The estimators' parameters, which need no fit."""

import inspect
import pickle

import jax
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.utils.estimator_checks import (
    check_do_not_raise_errors_in_init_or_set_params,
    check_parameters_default_constructible,
    check_set_params,
)

import jkm
from jkm import Delta, Gaussian, Matern
from jkm.sklearn import GKDR, KDR, KernelCCA, KernelICA, KernelPCA, KernelRidge, KernelSVC
from jkm.sklearn.base import as_key

FUNCTIONS = {
    KernelRidge: jkm.ridge,
    KernelSVC: jkm.svm,
    KernelPCA: jkm.kpca,
    KernelCCA: jkm.kcca,
    KDR: jkm.kdr,
    GKDR: jkm.gkdr,
    KernelICA: jkm.kica,
}
# What `fit` takes, or finds in its data.
DATA = {"x", "y", "labels", "views", "weights", "n_classes"}


@pytest.mark.parametrize("estimator", FUNCTIONS)
def test_parameters_and_defaults_are_the_functions(estimator):
    keywords = estimator()._keywords()
    parameters = inspect.signature(FUNCTIONS[estimator]).parameters
    assert keywords.keys() == parameters.keys() - DATA
    for name, value in keywords.items():
        assert parameters[name].default in (value, inspect.Parameter.empty)


@pytest.mark.parametrize("estimator", FUNCTIONS)
def test_parameters_follow_scikit_learns_rules(estimator):
    check_parameters_default_constructible(estimator.__name__, estimator())
    check_do_not_raise_errors_in_init_or_set_params(estimator.__name__, estimator())
    check_set_params(estimator.__name__, estimator())


@pytest.mark.parametrize(
    ("estimator", "params", "kernel"),
    [
        (KernelRidge(), {"kernel__bandwidth": 2.0, "kernel__scale": 3.0}, Gaussian(2.0, 3.0)),
        (KernelSVC(), {"kernel__nu": 1.5, "kernel": Matern(2.0)}, Matern(2.0, nu=1.5)),
        (
            KernelPCA(kernel=Gaussian().on("a") + 0.5 * Delta()),
            {"kernel__left__kernel__scale": 2.0, "kernel__right__right__value": 3.0},
            Gaussian(scale=2.0).on("a") + 3.0 * Delta(),
        ),
        (
            KernelPCA(kernel=Gaussian() + Delta()),
            {"kernel__left__nu": 0.5, "kernel__left": Matern()},
            Matern(nu=0.5) + Delta(),
        ),
        (KernelCCA(), {"kernel__scale": 2.0}, Gaussian(scale=2.0)),
        (KernelCCA(), {"kernel__1__scale": 2.0}, (Gaussian(), Gaussian(scale=2.0))),
        (
            KernelCCA(kernel=(Matern(), None)),
            {"kernel__0__scale": 3.0, "kernel__scale": 2.0},
            (Matern(scale=3.0), Gaussian(scale=2.0)),
        ),
        (KDR(), {"kernel__scale": 2.0, "kernel__1": Delta()}, (Gaussian(scale=2.0), Delta())),
        (
            GKDR(),
            {"kernel__0__scale": 1.0},
            (Gaussian(per_column=False), Gaussian(scale=2.0)),
        ),
    ],
)
def test_nested_names_replace_the_kernel(estimator, params, kernel):
    before = pickle.dumps(original := estimator.kernel)
    assert estimator.set_params(**params).kernel == kernel
    assert pickle.dumps(original) == before
    assert clone(estimator).kernel == pickle.loads(pickle.dumps(estimator)).kernel == kernel
    assert type(estimator)().set_params(**estimator.get_params()).kernel == kernel


def test_nested_names_can_be_read():
    assert KernelRidge().get_params()["kernel__scale"] == 1.0
    assert GKDR().get_params()["kernel__1__scale"] == 2.0
    assert KernelRidge().get_params(deep=False)["kernel"] is None


@pytest.mark.parametrize(
    "name", ["kernel__", "kernel__gamma", "kernel__2__scale", "kernel__scale__size"]
)
def test_an_unknown_nested_name_is_refused(name):
    estimator = KernelCCA()
    with pytest.raises(ValueError, match=rf"Invalid parameter '{name}'.*bandwidth"):
        estimator.set_params(**{name: 1.0})
    assert estimator.kernel is None


def test_random_state_becomes_a_key():
    assert as_key(None) is None
    assert as_key(np.int64(3)) == jax.random.key(3)
    generator = np.random.RandomState(0)
    assert as_key(np.random.RandomState(0)) == as_key(generator) != as_key(generator)
