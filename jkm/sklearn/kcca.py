"""Kernel canonical correlation analysis as an estimator."""

from typing import Any, Self

from jkm.base.arguments import Numeric
from jkm.base.status import JKMError
from jkm.base.tables import Data
from jkm.kernels.radial import Gaussian
from jkm.kernels.samples import Kernels
from jkm.methods.kcca import KCCAResult, kcca
from jkm.sklearn.base import Seed, SupervisedTransformer
from jkm.sklearn.nested import NestedKernel


class KernelCCA(SupervisedTransformer, NestedKernel):
    """`jkm.kcca` of the two views `X` and `y`, with `random_state` for `key`.

    `fit_transform` returns the scores of `X` alone, so that a `Pipeline` can go on from them.

    Attributes:
        correlations_: The Pearson correlations of the training scores. `score` on new rows is the
            fair measure.
        regularized_correlations_: The objective's values, descending.
        kernel_: The resolved kernels of the two views.
        reg_: Their ε.
        result_: What `jkm.kcca` returned, with NumPy arrays.
    """

    result_: KCCAResult
    _default_kernels = Gaussian(), Gaussian()

    def __init__(
        self,
        n_components: int = 1,
        *,
        kernel: Kernels = None,
        reg: Numeric = None,
        tol: Numeric = None,
        rank: int | tuple[int | None, ...] | None = None,
        landmarks: Data = None,
        max_rank: int | tuple[int | None, ...] | None = None,
        random_state: Seed = None,
        progress: bool = True,
    ) -> None:
        self.n_components = n_components
        self.kernel = kernel
        self.reg = reg
        self.tol = tol
        self.rank = rank
        self.landmarks = landmarks
        self.max_rank = max_rank
        self.random_state = random_state
        self.progress = progress

    def fit(self, X: Data, y: Data) -> Self:
        """Fit to the views (n, d) and (n,) or (n, t)."""
        fit = self._fit(kcca, self._read_training(X, y), y)
        self.correlations_ = fit.correlations
        self.regularized_correlations_ = fit.regularized_correlations
        self.kernel_, self.reg_ = fit.kernel, fit.reg
        self._n_features_out = len(fit.correlations)
        return self

    def transform(self, X: Data, y: Data = None) -> Any:
        """Return the centred scores of `X`, or the pair of both views' scores if `y` is given."""
        scores = self._apply("transform", X, y)
        return scores[0] if y is None else scores

    def score(self, X: Data, y: Data) -> float:
        """Return the Pearson correlation on these rows, averaged over the canonical pairs."""
        if y is None:
            raise JKMError("`y` is None. Pass both views to `score`.")
        return float(self._apply("correlate", X, y).mean())
