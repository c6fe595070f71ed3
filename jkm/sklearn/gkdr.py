"""Gradient-based kernel dimension reduction as an estimator."""

from typing import Self

from jkm.base.arguments import Numeric
from jkm.base.tables import Data
from jkm.kernels.samples import Kernels
from jkm.methods.gkdr import DEFAULT_KERNELS, DEFAULT_REG, GKDRResult, gkdr
from jkm.sklearn.base import Seed, SubspaceTransformer
from jkm.sklearn.nested import NestedKernel


class GKDR(SubspaceTransformer, NestedKernel):
    """`jkm.gkdr` as a transformer. The parameters are its keywords, with `random_state` for `key`.

    Attributes:
        components_: The (dim, d) matrix with `transform(X) = (X - mean_) @ components_.T`.
        mean_: The training mean of `X`.
        basis_: An orthonormal basis of the subspace, (d, dim).
        eigenvalues_: The largest `dim` of the gradients' outer product, descending.
        kernel_: The resolved kernels of `X` and `y`.
        reg_: The ε.
        result_: What `jkm.gkdr` returned, with NumPy arrays.
    """

    result_: GKDRResult
    _default_kernels = DEFAULT_KERNELS

    def __init__(
        self,
        dim: int = 1,
        *,
        iterations: int = 1,
        kernel: Kernels = None,
        reg: Numeric = DEFAULT_REG,
        standardize: bool = True,
        tol: Numeric = None,
        rank: int | tuple[int | None, ...] | None = None,
        max_rank: int | tuple[int | None, ...] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.dim = dim
        self.iterations = iterations
        self.kernel = kernel
        self.reg = reg
        self.standardize = standardize
        self.tol = tol
        self.rank = rank
        self.max_rank = max_rank
        self.random_state = random_state

    def fit(self, X: Data, y: Data) -> Self:
        """Fit to numeric inputs (n, d), and responses or labels (n,) or (n, t)."""
        self.eigenvalues_ = self._fit_subspace(gkdr, X, y).eigenvalues
        return self
