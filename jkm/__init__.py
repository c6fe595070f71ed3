"""Kernel multivariate analysis in JAX."""

from jkm.base.status import JKMError, Status, check
from jkm.kernels.base import Kernel
from jkm.kernels.custom import Custom
from jkm.kernels.discrete import Delta, Hamming, Precomputed
from jkm.kernels.dot import Linear, Polynomial
from jkm.kernels.gram import gram
from jkm.kernels.radial import Gaussian, Laplacian, Matern
from jkm.methods.dependence import conditional_trace, hsic
from jkm.methods.kcca import kcca
from jkm.methods.kcca_path import kcca_path
from jkm.methods.kpca import kpca
from jkm.methods.mmd import mmd
from jkm.methods.ridge import ridge
from jkm.methods.ridge_path import ridge_path
from jkm.rkhs.function import RKHSFunction
from jkm.grids import sweep
from jkm.linalg.stiefel import stiefel
from jkm.methods.gkdr import gkdr
from jkm.methods.kdr import kdr
from jkm.methods.tune import tune
