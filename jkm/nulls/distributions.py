"""The description of its null that a test's result carries, in the units of its statistic."""

import math
from typing import Any, Self

import jax.numpy as jnp
from jax import Array

from jkm.base.arguments import Numeric
from jkm.base.float64 import in_own_precision
from jkm.base.precision import RESOLUTION, compiled, epsilon
from jkm.base.records import Record
from jkm.base.tracing import safe_divide, safe_sqrt
from jkm.nulls.tails import Null, log_tail


class _Null(Record):
    def _keeps_precision(self) -> bool:
        return True


class MatchedNull(_Null):
    """A weighted sum of chi-squares, matched to three moments of a statistic's null.

    Attributes:
        mean: The statistic's mean under the null.
        deviation: Its standard deviation. At zero the statistic cannot vary, and p is 1.
        skewness: Its skewness.
        weights: The relative weights of the chi-squares.
        counts: How often each weight is repeated.
        observed: The statistic of the data.
        log_floor: The log probability that the null equals `observed`, as far as it is known.
        score: How many deviations `observed` lies above the mean. At a narrow bandwidth the two
            can be equal to rounding.
    """

    mean: Array
    deviation: Array
    skewness: Array
    weights: Array
    counts: Array
    observed: Array
    log_floor: Array
    score: Any = None

    @classmethod
    def of(cls, null: Null, log_floor: Array | float = -math.inf) -> Self:
        """Describe a null, with the observed statistic at zero."""
        deviation = safe_sqrt(null.variance)
        skewness = safe_divide(safe_divide(null.third, null.variance), deviation)
        # A result holds only finite numbers.
        zero, least = jnp.zeros_like(deviation), jnp.finfo(deviation.dtype).min
        floor = jnp.maximum(zero + log_floor, least)
        shape, score = (null.weights, null.counts), safe_divide(null.excess, deviation)
        return cls(-null.excess, deviation, skewness, *shape, zero, floor, score)

    def placed(self, observed: Array | float, unit: Array | float) -> Self:
        """Scale a null whose observed statistic is at zero by `unit`, and move that there."""
        mean, own = (observed + unit * value for value in (self.mean, self.observed))
        return self.replace(mean=mean, deviation=unit * self.deviation, observed=own)

    def padded(self, size: int) -> Self:
        """Return the same distribution with this many weights."""
        spare = 0, size - len(self.weights)
        return self.replace(
            weights=jnp.pad(self.weights, spare), counts=jnp.pad(self.counts, spare)
        )

    @in_own_precision
    def log_tail(self, values: Numeric) -> Array:
        """Return `log P(statistic ≥ value)`. The values broadcast against a batch of nulls."""
        return _log_matched(self, jnp.asarray(values, self.mean.dtype))


class ResampledNull(_Null):
    """The null of a test with `permutations=`.

    Attributes:
        statistics: One for each resample. Those that tie with the observed one are equal to it.
    """

    statistics: Array

    def placed(self, observed: Array | float, unit: Array | float) -> Self:
        """Scale a null whose observed statistic is at zero by `unit`, and move that there."""
        return self.replace(statistics=observed + unit * self.statistics)

    def padded(self, size: int) -> Self:
        """Return this null, whose shape the number of resamples has fixed already."""
        return self

    @in_own_precision
    def log_tail(self, values: Numeric) -> Array:
        """Return `log((1 + #{statistics ≥ value}) / (B + 1))`, broadcast against a batch."""
        return _log_resampled(self.statistics, jnp.asarray(values, self.statistics.dtype))


type NullDistribution = MatchedNull | ResampledNull


@compiled
def _log_matched(null: MatchedNull, values: Array) -> Array:
    rounding = RESOLUTION * epsilon(values.dtype) * (jnp.abs(null.mean) + jnp.abs(null.observed))
    values = jnp.where(jnp.abs(values - null.observed) <= rounding, null.observed, values)
    known, score = (null.mean, 0) if null.score is None else (null.observed, null.score)
    z = score + safe_divide(values - known, null.deviation)
    tail = jnp.vectorize(lambda *parts: log_tail(Null(*parts)), signature="(),(),(),(k),(k)->()")
    logs = tail(z, jnp.sign(null.deviation), null.skewness, null.weights, null.counts)
    return jnp.where(values <= null.observed, jnp.maximum(logs, null.log_floor), logs)


@compiled
def _log_resampled(statistics: Array, values: Array) -> Array:
    reached = (statistics >= values[..., None]).sum(axis=-1).astype(statistics.dtype)
    failed = 0 * (statistics[..., 0] + values)  # A comparison would hide a NaN.
    return jnp.log((1 + reached) / (statistics.shape[-1] + 1)) + failed
