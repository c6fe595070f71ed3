"""Kernel multivariate analysis in JAX."""

import importlib
from types import ModuleType

from jkm import datasets
from jkm.base.resources import budget
from jkm.base.status import JKMError, Status, check
from jkm.grids import sweep
from jkm.kernels.base import Kernel
from jkm.kernels.custom import Custom
from jkm.kernels.discrete import Delta, Hamming, Precomputed
from jkm.kernels.dot import Linear, Polynomial
from jkm.kernels.fourier import Fourier
from jkm.kernels.gram import gram
from jkm.kernels.histograms import ChiSquared, Intersection, Tanimoto
from jkm.kernels.radial import Gaussian, Laplacian, Matern
from jkm.kernels.structured import Spectrum, Subtree, WeisfeilerLehman, encode
from jkm.linalg.stiefel import stiefel
from jkm.methods.dependence import conditional_trace, hsic
from jkm.methods.gkdr import gkdr
from jkm.methods.hsic_test import hsic_test, mmd_test
from jkm.methods.kcca import kcca
from jkm.methods.kcca_path import kcca_path
from jkm.methods.kcca_test import kcca_test
from jkm.methods.kci_test import kci_test
from jkm.methods.kdr import kdr
from jkm.methods.kica import kica
from jkm.methods.kpca import kpca
from jkm.methods.mmd import mmd
from jkm.methods.ridge import ridge
from jkm.methods.ridge_path import ridge_path
from jkm.methods.spline import spline
from jkm.methods.svm import svm
from jkm.methods.tune import tune
from jkm.rkhs.covariance import (
    conditional_covariance,
    cross_covariance,
    normalized_cross_covariance,
)
from jkm.rkhs.embedding import mean_embedding
from jkm.rkhs.function import RKHSFunction

__all__ = [
    "ChiSquared",
    "Custom",
    "Delta",
    "Fourier",
    "Gaussian",
    "Hamming",
    "Intersection",
    "JKMError",
    "Kernel",
    "Laplacian",
    "Linear",
    "Matern",
    "Polynomial",
    "Precomputed",
    "RKHSFunction",
    "Spectrum",
    "Status",
    "Subtree",
    "Tanimoto",
    "WeisfeilerLehman",
    "budget",
    "check",
    "conditional_covariance",
    "conditional_trace",
    "cross_covariance",
    "datasets",
    "encode",
    "gkdr",
    "gram",
    "hsic",
    "hsic_test",
    "kcca",
    "kcca_path",
    "kcca_test",
    "kci_test",
    "kdr",
    "kica",
    "kpca",
    "mean_embedding",
    "mmd",
    "mmd_test",
    "normalized_cross_covariance",
    "ridge",
    "ridge_path",
    "spline",
    "stiefel",
    "svm",
    "sweep",
    "tune",
]


def __getattr__(name: str) -> ModuleType:
    """Import a module that needs an extra when it is first used."""
    if name in ("causallearn", "plot", "sklearn"):
        return importlib.import_module(f"jkm.{name}")
    raise AttributeError(f"module 'jkm' has no attribute {name!r}")
