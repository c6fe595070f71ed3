"""The support vector machine as an estimator."""

from collections.abc import Hashable
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils import check_consistent_length, column_or_1d, compute_sample_weight
from sklearn.utils.multiclass import check_classification_targets

from jkm.base.arguments import Numeric, as_numbers
from jkm.base.tables import Data
from jkm.kernels.custom import KernelLike
from jkm.methods.svm import SVMResult, svm
from jkm.sklearn.base import Estimator
from jkm.sklearn.nested import NestedKernel


class KernelSVC(ClassifierMixin, NestedKernel, Estimator):
    """`jkm.svm` as a classifier. The parameters are its keywords, and `SVC`'s `class_weight`.

    Attributes:
        classes_: The sorted classes.
        support_: The positions of the support vectors among the training rows, ascending.
        n_support_: The number of support vectors in each class.
        intercept_: The unpenalised b, one for each pair of classes.
        n_iter_: The most working sets that a pair took.
        kernel_: The resolved kernel.
        result_: What `jkm.svm` returned, with NumPy arrays.
    """

    result_: SVMResult

    def __init__(
        self,
        *,
        kernel: KernelLike | None = None,
        cost: Numeric = 1.0,
        class_weight: dict[Hashable, float] | str | None = None,
        tol: Numeric = None,
        steps: int | None = None,
    ) -> None:
        self.kernel = kernel
        self.cost = cost
        self.class_weight = class_weight
        self.tol = tol
        self.steps = steps

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to inputs (n, d) and labels (n,). Both kinds of weight multiply `cost`."""
        rows, labels = self._read_training(X, y), column_or_1d(y, warn=True)
        check_classification_targets(labels)
        weights = compute_sample_weight(self.class_weight, labels)
        if sample_weight is not None:
            check_consistent_length(labels, sample_weight)
            weights *= as_numbers("sample_weight", sample_weight, weights.dtype, (1,))
        fit = self._fit(svm, rows, labels, weights=weights)
        self.classes_, codes = np.unique(labels, return_inverse=True)
        self.support_ = np.flatnonzero(fit.support)
        self.n_support_ = np.bincount(codes[self.support_], minlength=len(self.classes_))
        self.intercept_, self.n_iter_ = np.atleast_1d(fit.intercept), int(fit.steps)
        self.kernel_ = fit.kernel
        return self

    def decision_function(self, X: Data) -> np.ndarray:
        """Return `f(x) + b` for two classes, (m,), and otherwise a score for each class, (m, k)."""
        return self._apply("decision", X)

    def predict(self, X: Data) -> np.ndarray:
        """Return the class with the most votes for each row, the first if several tie."""
        numbers = self._apply("class_numbers", X)
        return self.classes_[numbers]

    def _keywords(self) -> dict[str, Any]:
        keywords = super()._keywords()
        del keywords["class_weight"]
        return keywords
