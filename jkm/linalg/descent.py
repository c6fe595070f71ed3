"""The one loop that drives every optax optimiser."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import Array, lax
lazy import optax

from jkm.base.precision import epsilon
from jkm.base.status import Status, unless
from jkm.base.tracing import only_if
from jkm.linalg.stiefel import stiefel, tangent

type Optimizer = optax.GradientTransformation

# Evaluations that a line search may spend before the step counts as stalled.
LINE_SEARCH_STEPS = 12
DEFAULT_STEPS = 100
# A value that changes by this share in a step, or in so many last steps, is far from settled.
PLUNGE = 0.1
LATE_STEPS = 10


class Descent(NamedTuple):
    """The best iterate, its value, and the value at the start and after each step.

    `slope` is the gradient's norm at the last iterate. `setting` is free for the caller to note
    what the descent was run with.
    """

    params: Any
    value: Array
    history: Array
    converged: Array
    slope: Array
    setting: Array

    @property
    def late_gain(self) -> Array:
        """How far the value fell in the last `LATE_STEPS`, which is zero if it ended sooner."""
        return self.history[:-LATE_STEPS].min(initial=jnp.inf) - self.value

    def status(self, by_default: bool) -> Array:
        """Report a failure if default steps ran out while the value was still plunging."""
        far = ~self.converged & (self.late_gain > PLUNGE)
        return unless(~(far & by_default), Status.OUT_OF_STEPS)


class _State(NamedTuple):
    params: Any
    memory: Any
    previous: Array
    step: Array
    best: Descent
    running: Array


@functools.cache
def default_optimizer() -> Optimizer:
    """Return L-BFGS. It is built once, since each new optimiser would be compiled again."""
    search = optax.scale_by_zoom_linesearch(LINE_SEARCH_STEPS, initial_guess_strategy="one")
    return optax.lbfgs(linesearch=search)


def best_of(run: Callable[[Array, Array], Descent], starts: Array, steps: int) -> Descent:
    """Call `run(start, final)` from each start, and then with `final` set from the best end.

    All are steps of one loop, so that the descent compiles once.
    """

    def stage(i: Array, best: Descent) -> Descent:
        final = i == len(starts)
        descent = run(jnp.where(final, best.params, starts[i]), final)
        keep = ~final & (i > 0) & ~(descent.value < best.value) & ~jnp.isnan(best.value)
        return jax.tree.map(lambda old, new: jnp.where(keep, old, new), best, descent)

    history = jnp.zeros(steps + 1, starts.dtype)
    return lax.fori_loop(
        0,
        len(starts) + 1,
        stage,
        Descent(starts[0], history[0], history, jnp.asarray(False), history[0], history[0]),
    )


def descend(
    objective: Callable[[Any], Array],
    start: Any,
    optimizer: Optimizer | None,
    steps: int,
    tolerance: Array | float,
    on_stiefel: bool = False,
    follow_plunge: bool = False,
) -> Descent:
    """Minimise `objective` until the norm of its gradient is at most `tolerance`.

    A step that leaves the value unchanged to rounding ends the search too, and so does a NaN.
    After the last step the history repeats the best value. With `follow_plunge` the search goes on
    while the value shrinks fast, since beside a very poor start any slope is slight.
    """
    optimizer = default_optimizer() if optimizer is None else optimizer
    optimizer = stiefel(optimizer) if on_stiefel else optax.with_extra_args_support(optimizer)

    def evaluate(state: _State) -> _State:
        if optax.tree.get(state.memory, "grad") is None:
            value, gradient = jax.value_and_grad(objective)(state.params)
        else:  # A line search has been at this point already.
            reuse = optax.value_and_grad_from_state(objective)
            value, gradient = reuse(state.params, state=state.memory)
        value = jnp.asarray(value, state.previous.dtype)
        slope = optax.tree.norm(tangent(state.params, gradient) if on_stiefel else gradient)
        noise = 4 * epsilon(value.dtype) * (1 + jnp.abs(value))
        # A stall counts as convergence only near a point where rounding can explain it.
        stalled = jnp.abs(state.previous - value) <= noise
        converged = (slope <= tolerance) | (stalled & (slope <= noise ** (1 / 3)))
        plunging = (state.step > 0) & (state.previous - value > PLUNGE * jnp.abs(value))
        running = (~converged & ~stalled) | (plunging & follow_plunge)
        running &= jnp.isfinite(value + slope) & (state.step < steps)
        running &= state.running

        # Under `vmap` a stopped cell sees a flat objective, so its line search ends at once.
        def gated(params: Any) -> Array:
            params = optax.tree.cast_like(params, state.params)  # A line search widens them.
            params = optax.tree.where(running, params, lax.stop_gradient(params))
            return jnp.where(running, objective(params), 0)

        def advance() -> tuple[Any, Any]:
            level, grad = jax.tree.map(lambda a: jnp.where(running, a, 0), (value, gradient))
            updates, memory = optimizer.update(
                grad, state.memory, state.params, value=level, grad=grad, value_fn=gated
            )
            return optax.apply_updates(state.params, updates), optax.tree.cast_like(
                memory, state.memory
            )

        params, memory = only_if(running, advance, lambda: (state.params, state.memory))
        better = (value < state.best.value) | (state.step == 0)
        best = Descent(
            optax.tree.where(better, state.params, state.best.params),
            jnp.where(better, value, state.best.value),
            state.best.history.at[state.step].set(value),
            converged,
            slope.astype(value.dtype),
            state.best.setting,
        )
        return _State(params, memory, value, state.step + 1, best, running)

    unknown = jnp.full((), jnp.inf, jax.eval_shape(objective, start).dtype)
    best = Descent(
        start, unknown, jnp.full(steps + 1, unknown), jnp.asarray(False), unknown, unknown
    )
    state = _State(start, optimizer.init(start), unknown, jnp.asarray(0), best, jnp.asarray(True))
    end = lax.while_loop(lambda state: state.running, evaluate, state)
    taken = jnp.arange(steps + 1) < end.step
    return end.best._replace(history=jnp.where(taken, end.best.history, end.best.value))
