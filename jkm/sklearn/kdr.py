"""Kernel dimension reduction as an estimator."""

from typing import Self

from jkm.base.arguments import Numeric
from jkm.base.tables import Data
from jkm.kernels.radial import Gaussian
from jkm.kernels.samples import Kernels
from jkm.linalg.descent import Optimizer
from jkm.methods.kdr import KDRResult, kdr
from jkm.sklearn.base import Seed, SubspaceTransformer
from jkm.sklearn.nested import NestedKernel


class KDR(SubspaceTransformer, NestedKernel):
    """`jkm.kdr` as a transformer. The parameters are its keywords, with `random_state` for `key`.

    Attributes:
        components_: The (dim, d) matrix with `transform(X) = (X - mean_) @ components_.T`.
        mean_: The training mean of `X`.
        basis_: An orthonormal basis of the subspace, (d, dim).
        objective_: What the projected `X` leaves unexplained of `y`.
        kernel_: The resolved kernels of the projected `X` and of `y`.
        reg_: The ε that was given or defaulted.
        result_: What `jkm.kdr` returned, with NumPy arrays.
    """

    result_: KDRResult
    _default_kernels = Gaussian(), Gaussian()

    def __init__(
        self,
        dim: int = 1,
        *,
        kernel: Kernels = None,
        reg: Numeric = None,
        optimizer: Optimizer | None = None,
        steps: int | None = None,
        restarts: int = 0,
        init: Numeric = None,
        standardize: bool = True,
        tol: Numeric = None,
        rank: int | tuple[int | None, ...] | None = None,
        max_rank: int | tuple[int | None, ...] | None = None,
        random_state: Seed = None,
    ) -> None:
        self.dim = dim
        self.kernel = kernel
        self.reg = reg
        self.optimizer = optimizer
        self.steps = steps
        self.restarts = restarts
        self.init = init
        self.standardize = standardize
        self.tol = tol
        self.rank = rank
        self.max_rank = max_rank
        self.random_state = random_state

    def fit(self, X: Data, y: Data) -> Self:
        """Fit to numeric inputs (n, d), and responses or labels (n,) or (n, t)."""
        self.objective_ = self._fit_subspace(kdr, X, y).objective
        return self
