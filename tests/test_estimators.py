"""The estimators give the functions' values. The fits share one shape, which compiles once."""

import functools
import os
import pickle
import subprocess
import sys

import jax
import numpy as np
import pandas as pd
import pytest
from sklearn import decomposition, kernel_ridge, svm
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import jkm
from jkm.sklearn import GKDR, KDR, KernelCCA, KernelICA, KernelPCA, KernelRidge, KernelSVC
from tests.support import aligned, assert_close, draw

pytestmark = pytest.mark.usefixtures("float32")
thorough = functools.partial(pytest.param, marks=pytest.mark.thorough)

N = 40
ROWS = np.random.default_rng(0).uniform(-2, 2, size=(2 * N, 3))
TARGETS = np.sin(ROWS[:, 0]) + 0.1 * np.random.default_rng(1).normal(size=2 * N)
X, NEW, Y, NEW_Y = ROWS[:N], ROWS[N:], TARGETS[:N], TARGETS[N:]
LABELS = np.array(["low", "middle", "high"])[np.digitize(Y, [-0.5, 0.5])]
# Gaussian bandwidths of 1.5, and scikit-learn's name for them.
KERNEL, GAMMA = jkm.Gaussian(np.full(3, 1.5)), 1 / (2 * 1.5**2)
SPLIT = [(np.arange(N), np.arange(N, 2 * N))]


def frame(x):
    return pd.DataFrame(x, columns=["a", "b", "c"], index=np.arange(len(x)) + 100)


def in_float64(function, *args, **kwargs):
    with jax.enable_x64(True):
        return jax.device_get(function(*args, **kwargs))


def assert_numpy(tree, dtype):
    leaves = jax.tree.leaves(tree)
    assert all(isinstance(leaf, np.ndarray) for leaf in leaves)
    assert {leaf.dtype for leaf in leaves if leaf.dtype.kind == "f"} == {np.dtype(dtype)}


def run_python(code, *args):
    env = os.environ | {"JAX_ENABLE_X64": "0"}
    command = [sys.executable, "-c", code, *args]
    return subprocess.run(command, env=env, capture_output=True, text=True)


def test_ridge_is_scikit_learns():
    ours = KernelRidge(kernel=KERNEL, reg=0.5 / N, intercept=False).fit(X, Y)
    theirs = kernel_ridge.KernelRidge(alpha=0.5, kernel="rbf", gamma=GAMMA).fit(X, Y)
    assert_close(ours.predict(NEW), theirs.predict(NEW))
    assert_close(ours.dual_coef_, theirs.dual_coef_)
    assert (ours.intercept_, ours.reg_, ours.n_features_in_) == (0, 0.5 / N, 3)


@pytest.mark.thorough
def test_weighted_ridge_of_two_targets_is_scikit_learns():
    weights, y = np.arange(N) % 4, np.c_[Y, Y**2]
    ours = KernelRidge(kernel=KERNEL, reg=0.5 / weights.sum(), intercept=False)
    theirs = kernel_ridge.KernelRidge(alpha=0.5, kernel="rbf", gamma=GAMMA)
    assert_close(ours.fit(X, y, weights).predict(NEW), theirs.fit(X, y, weights).predict(NEW))


@pytest.mark.thorough
def test_a_fit_on_features_has_no_dual_coefficients():
    ours = KernelRidge(kernel=jkm.Linear(), reg=0).fit(X, Y)
    assert_close(ours.result_.function.coefficients, LinearRegression().fit(X, Y).coef_)
    assert not hasattr(ours, "dual_coef_")


@pytest.mark.parametrize("class_weight", [None, "balanced", {"low": 3.0}], ids=str)
def test_svc_is_scikit_learns(class_weight):
    weights = 1 + np.arange(N) % 3
    ours = KernelSVC(kernel=KERNEL, cost=2.0, class_weight=class_weight).fit(X, LABELS, weights)
    theirs = svm.SVC(C=2.0, gamma=GAMMA, class_weight=class_weight, tol=1e-9)
    theirs.fit(X, LABELS, weights)
    assert_close(ours.decision_function(NEW), theirs.decision_function(NEW), 1e-5)
    assert_close(ours.intercept_, theirs.intercept_, 1e-4)
    np.testing.assert_array_equal(ours.predict(NEW), theirs.predict(NEW), strict=True)
    np.testing.assert_array_equal(ours.classes_, theirs.classes_, strict=True)
    np.testing.assert_array_equal(ours.support_, np.sort(theirs.support_))
    np.testing.assert_array_equal(ours.n_support_, theirs.n_support_)


def test_pca_is_scikit_learns():
    ours = KernelPCA(2, kernel=KERNEL).fit(X)
    theirs = decomposition.KernelPCA(2, kernel="rbf", gamma=GAMMA).fit(X)
    scores = ours.transform(NEW)
    assert_close(scores, aligned(scores, theirs.transform(NEW)))
    assert_close(N * ours.eigenvalues_, theirs.eigenvalues_)


def test_cca_is_the_functions():
    ours, fit = KernelCCA(2, reg=0.01).fit(X, Y), in_float64(jkm.kcca, X, Y, 2, reg=0.01)
    scores = in_float64(fit.transform, NEW, NEW_Y)
    assert_close(ours.transform(NEW, NEW_Y), scores)
    assert_close(ours.transform(NEW), scores[0])
    assert_close(ours.fit_transform(X, Y), fit.scores[0])
    assert_close(ours.correlations_, fit.correlations)
    assert_close(ours.regularized_correlations_, fit.regularized_correlations)
    pearson = [np.corrcoef(scores[0][:, j], scores[1][:, j])[0, 1] for j in range(2)]
    assert_close(ours.score(NEW, NEW_Y), np.mean(pearson))
    with pytest.raises(jkm.JKMError, match="both views"):
        ours.score(NEW, None)


@pytest.mark.parametrize(("estimator", "function"), [(GKDR, jkm.gkdr), (KDR, jkm.kdr)])
def test_reductions_are_the_functions(estimator, function):
    ours, fit = estimator(2).fit(X, Y), in_float64(function, X, Y, 2)
    assert_close(ours.transform(NEW), in_float64(fit.transform, NEW))
    assert_close(ours.transform(NEW), (NEW - ours.mean_) @ ours.components_.T)
    assert_close(ours.basis_, fit.basis)
    assert list(ours.get_feature_names_out()) == [f"{function.__name__}{j}" for j in range(2)]
    assert_numpy(ours.result_, np.float64)


def test_ica_is_the_functions():
    ours, fit = KernelICA().fit(X), in_float64(jkm.kica, X)
    sources = ours.transform(NEW)
    assert_close(sources, in_float64(fit.transform, NEW))
    assert_close(sources, (NEW - ours.mean_) @ ours.components_.T)
    assert_close(ours.inverse_transform(sources), NEW)


def test_float64_results_leave_the_global_setting_alone():
    ours = KernelPCA(kernel=KERNEL).fit(X)
    scores = ours.transform(NEW)
    assert_numpy((ours.result_, ours.kernel_, scores), np.float64)
    assert scores.flags.writeable
    assert not jax.enable_x64.value
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(ours)).transform(NEW), scores)


@pytest.mark.parametrize("x64", [False, True])
def test_float32_rows_give_float32_whatever_the_target(x64):
    estimator = KernelRidge(kernel=KERNEL, reg=0.5 / N, intercept=False)
    with jax.enable_x64(x64):
        ours = clone(estimator).fit(frame(X.astype(np.float32)), Y)
        predictions = ours.predict(frame(NEW))
        assert jax.enable_x64.value == x64
    assert_numpy((ours.result_, predictions), np.float32)
    assert_close(predictions, estimator.fit(X, Y).predict(NEW), 1e-4)


def test_a_pipeline_keeps_names_and_index():
    steps = make_pipeline(StandardScaler(), KernelPCA(kernel=KERNEL)).set_output(transform="pandas")
    scores = steps.fit(frame(X)).transform(frame(NEW))
    assert list(steps[-1].feature_names_in_) == ["a", "b", "c"]
    assert list(scores.columns) == ["kernelpca0", "kernelpca1"]
    assert scores.index.equals(frame(NEW).index)
    z, new = ((rows - X.mean(axis=0)) / X.std(axis=0) for rows in (X, NEW))
    assert_close(scores, KernelPCA(kernel=KERNEL).fit(z).transform(new))
    with pytest.raises(ValueError, match="same order"):
        steps[-1].transform(frame(NEW)[["c", "b", "a"]])


@pytest.mark.parametrize(
    "kernel",
    [jkm.Gaussian().on("a") * jkm.Delta().on(["b", "c"]), thorough(None)],
    ids=["named", "default"],
)
def test_names_and_labels_reach_the_kernel(kernel):
    table = frame(ROWS)
    table = table.assign(b=np.where(table.b > 0, "up", "down"), c=pd.cut(table.c, 2, labels=[5, 7]))
    ours = KernelRidge(kernel=kernel, reg=0.01).fit(table[:N], Y)
    fit = in_float64(jkm.ridge, table[:N], Y, kernel=kernel, reg=0.01)
    assert_close(ours.predict(table[N:]), in_float64(fit.predict, table[N:]))


@pytest.mark.thorough
def test_a_second_view_may_hold_labels():
    ours = KernelCCA(kernel=(None, jkm.Delta().on("level"))).fit(X, pd.DataFrame({"level": LABELS}))
    assert_close(ours.correlations_, in_float64(jkm.kcca, X, LABELS).correlations)


@pytest.mark.parametrize("n_jobs", [None, thorough(2)])
def test_a_grid_reaches_the_default_kernel(n_jobs):
    widths, scales = [np.full(3, 1.0), np.full(3, 3.0)], [0.5, 1.0]
    grid = {"kernelridge__kernel__bandwidth": widths, "kernelridge__kernel__scale": scales}
    steps = make_pipeline(KernelRidge(reg=0.5 / N, intercept=False))
    search = GridSearchCV(steps, grid, cv=SPLIT, refit=False, n_jobs=n_jobs, error_score="raise")
    peers = [
        kernel_ridge.KernelRidge(alpha=0.5, kernel="rbf", gamma=0.5 / (width[0] * scale) ** 2)
        for width in widths
        for scale in scales
    ]
    scores = search.fit(ROWS, TARGETS).cv_results_["mean_test_score"]
    assert_close(scores, [peer.fit(X, Y).score(NEW, NEW_Y) for peer in peers])


def test_a_grid_reaches_one_kernel_of_two():
    grid = {"kernel__1__scale": [0.5, 2.0]}
    search = GridSearchCV(KernelCCA(2, reg=0.01), grid, cv=SPLIT, refit=False, error_score="raise")
    kernels = [(None, jkm.Gaussian(scale=scale)) for scale in (0.5, 2.0)]
    fits = [in_float64(jkm.kcca, X, Y, 2, reg=0.01, kernel=kernel) for kernel in kernels]
    scores = search.fit(ROWS, TARGETS).cv_results_["mean_test_score"]
    assert_close(scores, [in_float64(fit.correlate, NEW, NEW_Y).mean() for fit in fits])


@pytest.mark.thorough
def test_the_seed_picks_the_landmarks_that_its_key_does():
    # With few rows, or a wide kernel, the same rows are the best landmarks in every draw.
    (x, y), options = draw(), {"kernel": jkm.Gaussian(scale=0.2), "reg": 0.01, "rank": 40}
    ours = [KernelRidge(**options, random_state=seed).fit(x, y) for seed in (3, 4)]
    landmarks, others = (each.result_.function.points for each in ours)
    fit = in_float64(jkm.ridge, x, y, **options, key=jax.random.key(3))
    np.testing.assert_array_equal(landmarks, fit.function.points)
    assert not np.array_equal(landmarks, others)


@pytest.mark.thorough
def test_running_out_of_steps_warns():
    with pytest.warns(ConvergenceWarning, match="KernelICA did not converge"):
        ours = KernelICA(steps=1).fit(X)
    assert not ours.result_.converged


def test_a_failed_fit_leaves_no_model():
    ours = KernelPCA(kernel=KERNEL).fit(X)
    with pytest.raises(jkm.JKMError, match="n_components"):
        ours.set_params(n_components=0).fit(NEW)
    with pytest.raises(NotFittedError):
        ours.transform(NEW)


@pytest.mark.thorough
def test_a_pickle_predicts_in_float64_in_a_new_process(tmp_path):
    ours, path = KernelRidge().fit(frame(X), Y), tmp_path / "model"
    path.write_bytes(pickle.dumps((ours, frame(NEW))))
    code = """
import pickle, sys, jax, numpy
with open(sys.argv[1], "rb") as file:
    model, rows = pickle.load(file)
numpy.save(sys.argv[1], model.predict(rows))
assert not jax.config.jax_enable_x64
"""
    process = run_python(code, path)
    assert process.returncode == 0, process.stderr
    assert_close(np.load(path.with_suffix(".npy")), ours.predict(frame(NEW)), 1e-12)


def test_scikit_learn_is_an_extra():
    code = """
import sys, jkm
assert "sklearn" not in sys.modules
sys.modules["sklearn"] = None
import jkm.sklearn
"""
    error = run_python(code).stderr.splitlines()[-1]
    assert error.startswith("ModuleNotFoundError")
    assert 'pip install "jkm[sklearn]"' in error
