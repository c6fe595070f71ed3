"""scikit-learn's own checks of an estimator. Each new shape compiles, so they take minutes."""

import pytest
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

import jkm
from jkm.sklearn import GKDR, KDR, KernelCCA, KernelICA, KernelPCA, KernelRidge, KernelSVC

pytestmark = [pytest.mark.thorough, pytest.mark.usefixtures("float32")]

TRANSFORMERS = [KernelPCA(), KernelCCA(), KDR(), GKDR(), KernelICA()]
WEIGHTS = [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")]
WAIVED = {
    KernelRidge: dict.fromkeys(
        WEIGHTS, "The default bandwidth ignores weights, and leave-one-out counts rows."
    ),
    KernelSVC: dict.fromkeys(WEIGHTS, "The default bandwidth ignores weights."),
}


@parametrize_with_checks(
    [KernelRidge(), KernelSVC(), *TRANSFORMERS],
    expected_failed_checks=lambda estimator: WAIVED.get(type(estimator), {}),
    xfail_strict=True,
)
def test_check_estimator(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "estimator",
    [
        KernelRidge(kernel=jkm.Gaussian(2.0), reg=0.01),
        KernelSVC(kernel=jkm.Gaussian(2.0), tol=1e-12),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_the_waived_check_passes_once_the_defaults_are_fixed(estimator):
    for check in WEIGHTS:
        getattr(estimator_checks, check)(type(estimator).__name__, estimator)


@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
    ],
)
@pytest.mark.parametrize("estimator", TRANSFORMERS, ids=lambda estimator: type(estimator).__name__)
def test_checks_of_output_names_that_check_estimator_leaves_out(estimator, check):
    check(type(estimator).__name__, estimator)


@pytest.mark.parametrize("estimator", [KernelRidge(), KernelSVC(), KernelCCA()], ids=repr)
def test_column_names_are_checked(estimator):
    estimator_checks.check_dataframe_column_names_consistency(type(estimator).__name__, estimator)
