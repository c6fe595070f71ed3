"""Kernel independent component analysis as an estimator."""

from typing import Self

import numpy as np
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted

from jkm.base.arguments import Numeric
from jkm.base.tables import Data
from jkm.linalg.descent import Optimizer
from jkm.methods.kica import KICAResult, kica
from jkm.sklearn.base import Seed, Transformer


class KernelICA(Transformer):
    """`jkm.kica` as a transformer. The parameters are its keywords, with `random_state` for `key`.

    Attributes:
        components_: The (k, d) matrix with `transform(X) = (X - mean_) @ components_.T`.
        mixing_: The (d, k) matrix that maps sources back.
        mean_: The training mean of `X`.
        objective_: The contrast at the result.
        result_: What `jkm.kica` returned, with NumPy arrays.
    """

    result_: KICAResult

    def __init__(
        self,
        n_components: int | None = None,
        *,
        contrast: str = "kgv",
        bandwidth: Numeric = 0.5,
        reg: Numeric = 1e-2,
        optimizer: Optimizer | None = None,
        steps: int | None = None,
        restarts: int = 0,
        random_state: Seed = None,
    ) -> None:
        self.n_components = n_components
        self.contrast = contrast
        self.bandwidth = bandwidth
        self.reg = reg
        self.optimizer = optimizer
        self.steps = steps
        self.restarts = restarts
        self.random_state = random_state

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit to mixtures (n, d). `y` is ignored."""
        fit = self._fit(kica, self._read_training(X, y))
        self.components_, self.mixing_, self.mean_ = fit.unmixing, fit.mixing, fit.mean
        self.objective_ = fit.objective
        self._n_features_out = len(self.components_)
        return self

    def inverse_transform(self, X: Data) -> np.ndarray:
        """Return the mixtures `mean_ + X @ mixing_.T` of sources (m, k)."""
        check_is_fitted(self)
        return check_array(X, dtype=self.mean_.dtype) @ self.mixing_.T + self.mean_
