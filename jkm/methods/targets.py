"""The targets of a regression, whose intercept can take up an origin."""

from jax import Array

from jkm.base.encoding import loss_error, read_numbers
from jkm.base.origins import rounding, shifted
from jkm.base.tables import Data, Schema, Table

# Predictions get the origin back, and may then be rounded by this share of the target's spread.
COARSEST = 0.1


def read_targets(y: Data, intercept: bool) -> tuple[Array, Table]:
    """Read `y`. With an intercept, a column that lies far from zero is measured from an origin."""
    targets, table = read_numbers("y", y, any_origin=intercept)
    for position, value, scale in table.origins:
        if position in table.fine and rounding(value, targets.dtype) > COARSEST * scale:
            raise loss_error(table.place(position), targets.dtype)
    return targets, table


def from_zero(values: Array, schema: Schema) -> Array:
    """Add its origin back to a value for each column, or to a scalar for the only one."""
    if not schema.origins:
        return values
    return shifted(values, schema.offsets, values.dtype).reshape(values.shape)
