"""Kernel ridge regression as an estimator."""

from typing import Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from jkm.base.arguments import Numeric
from jkm.base.tables import Data
from jkm.kernels.custom import KernelLike
from jkm.methods.ridge import RidgeResult, ridge
from jkm.sklearn.base import Estimator, Seed
from jkm.sklearn.nested import NestedKernel


class KernelRidge(RegressorMixin, NestedKernel, Estimator):
    """`jkm.ridge` as a regressor. The parameters are its keywords, with `random_state` for `key`.

    Attributes:
        intercept_: The unpenalised b, one for each target.
        kernel_: The resolved kernel.
        reg_: The `reg` that was given, or chosen by leave-one-out.
        result_: What `jkm.ridge` returned, with NumPy arrays.
    """

    result_: RidgeResult

    def __init__(
        self,
        *,
        kernel: KernelLike | None = None,
        reg: Numeric = None,
        intercept: bool = True,
        per_target: bool = False,
        tol: Numeric = None,
        rank: int | None = None,
        landmarks: Data = None,
        max_rank: int | None = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.kernel = kernel
        self.reg = reg
        self.intercept = intercept
        self.per_target = per_target
        self.tol = tol
        self.rank = rank
        self.landmarks = landmarks
        self.max_rank = max_rank
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Fit to inputs (n, d) and targets (n,) or (n, t)."""
        fit = self._fit(ridge, self._read_training(X, y), y, weights=sample_weight)
        self.intercept_, self.kernel_, self.reg_ = fit.intercept, fit.kernel, fit.reg
        return self

    def predict(self, X: Data) -> np.ndarray:
        """Return the predictions for the rows of `X`, shaped like the training target."""
        return self._apply("predict", X)

    @property
    def dual_coef_(self) -> np.ndarray:
        """The coefficient of each training row, or of each landmark in a Nyström model."""
        if self.result_.function.points is None:
            raise AttributeError(
                "This fit has no `dual_coef_`, since it works on the kernel's features. Their "
                "weights are `result_.function.coefficients`."
            )
        return self.result_.function.coefficients

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
