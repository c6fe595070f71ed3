"""jkm's independence tests for causal-learn's PC and FCI. Needs `pip install "jkm[causallearn]"`.

Importing this module registers the test under the name that `kci` holds:

    from causallearn.search.ConstraintBased.PC import pc
    from jkm.causallearn import kci

    graph = pc(data, indep_test=kci, discrete=[3])
"""

import hashlib
from collections.abc import Iterable, Sequence

import jax
import numpy as np

from jkm.base.arguments import exponential_draws
from jkm.base.extras import extra
from jkm.base.precision import has_float64
from jkm.base.status import JKMError
from jkm.base.tables import read_table
from jkm.kernels.custom import KernelLike, as_kernel
from jkm.kernels.samples import Variable, read_variables
from jkm.methods.hsic_test import hsic_test
from jkm.methods.kci_test import compare
from jkm.methods.residuals import Residualized, label_counts, residualize
from jkm.methods.testing import TestResult, read_resampling

with extra("causallearn"):
    from causallearn.utils.cit import CIT_Base, register_ci_test

__all__ = ["KCI", "kci"]

kci = "jkm_kci"

# One column needs less than this, any rank gives a valid test, and a fixed one compiles once.
RANK = 64
# Beyond this size the regressions that were used longest ago are dropped.
KEPT_BYTES = 2**28
# Raise this whenever a correction changes the p-values, so that cached ones are computed again.
REVISION = 1


class KCI(CIT_Base):
    """`kci_test` between two columns given others, or `hsic_test` given none.

    It computes in float64, except on a TPU. `pc` and `fci` build it from their data and from
    the keywords that they do not know.

    Args:
        data: An (n, d) NumPy array. A column of strings, in an array of objects, holds labels.
        discrete: The positions of other columns whose values are labels and have no order.
        kernel: The kernel of every variable. Leave its bandwidth to the default, and set `scale`.
        permutations: Asks for resampled nulls of this size.
        cache_path: A JSON file in which causal-learn keeps the p-values between runs.
    """

    def __init__(
        self,
        data: np.ndarray,
        *,
        discrete: Iterable[int] = (),
        kernel: KernelLike | None = None,
        permutations: int | None = None,
        cache_path: str | None = None,
    ) -> None:
        if not isinstance(data, np.ndarray) or data.ndim != 2:
            raise JKMError(
                "`data` is not an (n, d) NumPy array. For a DataFrame, pass `to_numpy()`."
            )
        super().__init__(data, cache_path=cache_path)
        table = read_table("data", data)
        self.numbers = table.numbers.astype(np.float64)
        if bad := np.flatnonzero(~np.isfinite(self.numbers).all(axis=0)).tolist():
            raise JKMError(
                f"Columns {bad} of `data` hold NaN or infinity. Drop or impute those rows."
            )
        self.level_counts = np.zeros(data.shape[1], int)
        for position in {*table.labels, *map(table.schema.position, discrete)}:
            levels, codes = np.unique(data[:, position].astype(str), return_inverse=True)
            self.numbers[:, position], self.level_counts[position] = codes, len(levels)
        self.kernel = None if kernel is None else as_kernel(kernel)
        self.permutations, _ = read_resampling(permutations, None, len(data))
        self.draws = exponential_draws(None, len(data))
        self.kept: dict[tuple[int, tuple[int, ...]], Residualized] = {}

        # causal-learn hashes only the corners of the data, and accepts the file of any test.
        digest = self._digest()
        if self.pvalue_cache.get("parameters_hash", digest) != digest:
            raise JKMError(
                "`cache_path` holds the p-values of other data or settings. Pass a new path."
            )
        self.check_cache_method_consistent(kci, digest)
        if self.pvalue_cache.get("revision") != REVISION:
            self._supersede()

    def __call__(self, X: int, Y: int, condition_set: Iterable[int] | None = None) -> float:
        """Return the p-value of the null that columns X and Y are independent given the set."""
        (x,), (y,), given, key = self.get_formatted_XYZ_and_cachekey(X, Y, condition_set)
        if key not in self.pvalue_cache:
            with jax.enable_x64(has_float64()):
                self.pvalue_cache[key] = float(self._test([x, y], given).pvalue)
        return self.pvalue_cache[key]

    def _supersede(self) -> None:
        """Set aside the p-values that an earlier form of the tests left in the cache."""
        earlier = {key: self.pvalue_cache.pop(key) for key in list(self.pvalue_cache) if ";" in key}
        self.pvalue_cache.setdefault("superseded", {}).update(earlier)
        self.pvalue_cache["revision"] = REVISION

    def _test(self, pair: list[int], given: list[int]) -> TestResult:
        # Each arrangement of numbers and labels compiles, so they come in one order.
        pair, given = (sorted(each, key=self.level_counts.__getitem__) for each in (pair, given))
        z = tuple(position for position in given if np.ptp(self.numbers[:, position]))
        if not z:
            x, y = (self._columns([position]) for position in pair)
            return hsic_test(x, y, kernel=self.kernel, permutations=self.permutations, rank=RANK)
        on_x, on_y = (self._side(position, z) for position in pair)
        sample = self._variable(z).sample
        return compare(on_x, on_y, sample, self.draws, None, count=self.permutations).delivered()

    def _variable(self, positions: tuple[int, ...]) -> Variable:
        (variable,) = read_variables({"data": self._columns(positions)}, self.kernel, least_rows=8)
        return variable

    def _side(self, position: int, z: tuple[int, ...]) -> Residualized:
        """Regress a column on z once, for all the columns that it is tested against."""
        side = self.kept.pop((position, z), None)
        if side is None:
            variables = self._variable((position,)), self._variable(z)
            levels = tuple(label_counts(variable.schema) for variable in variables)
            samples = [variable.sample for variable in variables]
            (side,) = residualize(samples, self.draws, levels=levels)
        self.kept[position, z] = side
        if len(self.kept) * side.features.nbytes > KEPT_BYTES:
            del self.kept[next(iter(self.kept))]
        return side

    def _columns(self, positions: Sequence[int]) -> np.ndarray:
        numbers, is_label = self.numbers[:, positions], self.level_counts.take(positions) > 0
        if not is_label.any():
            return numbers
        mixed = numbers.astype(object)
        mixed[:, is_label] = np.char.add("level ", numbers[:, is_label].astype(str))
        return mixed

    def _digest(self) -> str:
        leaves, structure = jax.tree.flatten(self.kernel)
        digest = hashlib.sha256(f"{structure} {self.permutations}".encode())
        for array in (self.numbers, self.level_counts, *leaves):
            digest.update(np.asarray(array).tobytes())
        return digest.hexdigest()


register_ci_test(kci, KCI)
