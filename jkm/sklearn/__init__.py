"""The methods as scikit-learn estimators."""

from jkm.base.extras import extra

with extra("sklearn"):
    from jkm.sklearn.gkdr import GKDR
    from jkm.sklearn.kcca import KernelCCA
    from jkm.sklearn.kdr import KDR
    from jkm.sklearn.kica import KernelICA
    from jkm.sklearn.kpca import KernelPCA
    from jkm.sklearn.ridge import KernelRidge
    from jkm.sklearn.svm import KernelSVC

__all__ = ["GKDR", "KDR", "KernelCCA", "KernelICA", "KernelPCA", "KernelRidge", "KernelSVC"]
