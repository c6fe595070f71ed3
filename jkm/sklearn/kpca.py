"""Kernel principal component analysis as an estimator."""

from typing import Self

from jkm.base.arguments import Numeric
from jkm.base.tables import Data
from jkm.kernels.custom import KernelLike
from jkm.methods.kpca import KPCAResult, kpca
from jkm.sklearn.base import Seed, Transformer
from jkm.sklearn.nested import NestedKernel


class KernelPCA(Transformer, NestedKernel):
    """`jkm.kpca` as a transformer. The parameters are its keywords, with `random_state` for `key`.

    Attributes:
        eigenvalues_: The variances of the scores, descending. scikit-learn's are n times these.
        kernel_: The resolved kernel.
        result_: What `jkm.kpca` returned, with NumPy arrays.
    """

    result_: KPCAResult

    def __init__(
        self,
        n_components: int = 2,
        *,
        kernel: KernelLike | None = None,
        tol: Numeric = None,
        rank: int | None = None,
        landmarks: Data = None,
        max_rank: int | None = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.tol = tol
        self.rank = rank
        self.landmarks = landmarks
        self.max_rank = max_rank
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Data, y: Data = None) -> Self:
        """Fit to rows (n, d). `y` is ignored."""
        fit = self._fit(kpca, self._read_training(X, y))
        self.eigenvalues_, self.kernel_ = fit.eigenvalues, fit.kernel
        self._n_features_out = len(fit.eigenvalues)
        return self
