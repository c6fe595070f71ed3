"""What the estimators share: scikit-learn's input checks, the precision, and NumPy results."""

import functools
import numbers
import warnings
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags, check_array, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from jkm.base.frames import as_frame
from jkm.base.precision import has_float64, require_float64
from jkm.base.tables import Data, read_table
from jkm.methods.subspace import Subspace

type Seed = int | np.random.RandomState | None


def as_key(random_state: Seed) -> Array | None:
    """Return the key of a seed, or one drawn from a generator. None keeps the fixed default."""
    if random_state is None:
        return None
    if isinstance(random_state, numbers.Integral):
        return jax.random.key(int(random_state))
    return jax.random.key(check_random_state(random_state).randint(2**31 - 1))


class Estimator(BaseEstimator):
    """An estimator whose parameters are a function's keywords, and `result_` what it returned."""

    result_: Any

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def _read_training(self, X: Data, y: Data) -> Data:
        """Check the training rows, and record their columns."""
        rows = self._as_rows(X, least=2)
        validate_data(self, X, y, skip_check_array=True)
        # If this fit fails, the last one's result must not be left to answer for the new columns.
        self.__dict__.pop("result_", None)
        return rows

    def _read_new(self, X: Data) -> Data:
        """Check new rows against the fitted columns."""
        check_is_fitted(self)
        rows = self._as_rows(X, least=1)
        validate_data(self, X, reset=False, skip_check_array=True)
        return rows

    def _as_rows(self, X: Data, least: int) -> Data:
        # A table goes on as it is, since kernels read its names and its labels.
        if (frame := as_frame("X", X)) is not None and frame.names is not None:
            return X
        # The function refuses NaN, stray labels and images itself, with a better message.
        check = functools.partial(
            check_array,
            accept_sparse="csr",
            ensure_all_finite=False,
            allow_nd=True,
            ensure_min_samples=least,
            estimator=self,
            input_name="X",
        )
        try:
            return check(X)
        except ValueError:
            check(X, dtype=None)
            return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _keywords(self) -> dict[str, Any]:
        """Return the parameters as the function names them."""
        keywords = self.get_params(deep=False)
        if "random_state" in keywords:
            keywords["key"] = as_key(keywords.pop("random_state"))
        return keywords

    def _fit[R](self, function: Callable[..., R], rows: Data, *targets: Data, **data: Data) -> R:
        """Call the function in the precision of the rows, and keep its result."""
        is_narrow = read_table("x", rows).numbers.dtype in (np.float16, np.float32)
        self._x64 = has_float64() and not is_narrow
        with jax.enable_x64(self._x64):
            # JAX arrays would be unpickled as float32 wherever float64 is off.
            self.result_ = jax.device_get(function(rows, *targets, **data, **self._keywords()))
        if not getattr(self.result_, "converged", True):
            warnings.warn(
                f"{type(self).__name__} did not converge, and keeps its best iterate. "
                "Raise `steps`, or pass float64 data.",
                ConvergenceWarning,
                stacklevel=3,
            )
        return self.result_

    def _apply(self, method: str, X: Data, *others: Data) -> Any:
        """Call a method of the result on new rows, in the precision of the fit."""
        rows = self._read_new(X)
        if self._x64:
            require_float64()
        with jax.enable_x64(self._x64):
            return jax.tree.map(np.array, getattr(self.result_, method)(rows, *others))


class Transformer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Estimator):
    """An estimator that maps rows to scores, in columns named after its class."""

    def transform(self, X: Data) -> np.ndarray:
        """Return the scores of the rows of `X`, with one column for each component."""
        return self._apply("transform", X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SupervisedTransformer(Transformer):
    """A transformer that is fitted to a `y` of one or more columns."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = tags.target_tags.multi_output = True
        return tags


class SubspaceTransformer(SupervisedTransformer):
    """A transformer that projects on the subspace that its function finds."""

    def _fit_subspace[S: Subspace](self, function: Callable[..., S], X: Data, y: Data) -> S:
        fit = self._fit(function, self._read_training(X, y), y)
        self.components_, self.mean_, self.basis_ = fit.projection.T, fit.mean, fit.basis
        self.kernel_, self.reg_, self._n_features_out = fit.kernel, fit.reg, len(self.components_)
        return fit
