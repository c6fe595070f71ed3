"""Float32 jobs for a GPU or TPU, beside GPyTorch and the dense formulas in plain JAX.

Usage: python -m experiments.benchmarks.accelerator [JOB ...]. It needs the `accelerator` extra.
The environment variable ROWS multiplies every size, so that a CPU can try the jobs out.
"""

import math
import os

import jax
import jax.numpy as jnp
import numpy as np

import jkm
from experiments.benchmarks import formulas as dense
from experiments.benchmarks.job import relative_difference
from experiments.benchmarks.matrix import draw
from experiments.benchmarks.timing import print_rows, timed

REG, SECONDS = 1e-4, 1
SCALES, REGS = np.geomspace(0.25, 4, 8), np.geomspace(1e-5, 1e-1, 20)
# Both rivals hold the matrix, which beyond this size fits on no device.
DENSE_ROWS = 50_000
# The steps of a dense descent all take equally long, so a few are timed for all.
STEPS, TIMED_STEPS = 100, 2


def gpytorch_ridge(x, y, sigma):
    import gpytorch
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    x, y = (torch.tensor(np.asarray(a), device=device) for a in (x, y))
    kernel = gpytorch.kernels.RBFKernel().to(device)
    kernel.lengthscale = sigma
    with torch.no_grad(), gpytorch.settings.cg_tolerance(1e-3):
        system = kernel(x).add_diagonal(torch.tensor(len(x) * REG, device=device))
        return (kernel(x[:100], x) @ system.solve(y)).cpu().numpy()


def ridge(x, y, sigma):
    def ours():
        fit = jkm.ridge(x, y[:, 0], kernel=jkm.Gaussian(sigma), reg=REG, intercept=False)
        return fit.predict(x[:100])

    formula = jax.jit(dense.ridge)
    rivals = {"GPyTorch": lambda: gpytorch_ridge(x, y[:, 0], sigma)}
    return ours, rivals | {"dense JAX": lambda: formula(x, y[:, 0], sigma, REG)}


def kcca(x, y, sigma):
    formula = jax.jit(dense.kcca)
    return (
        lambda: jkm.kcca(x, y, kernel=jkm.Gaussian(sigma), reg=1e-3).regularized_correlations,
        {"dense JAX": lambda: formula(x, y, sigma, 1e-3)},
    )


def kdr(x, y, sigma):
    @jax.jit
    def descent(x, y):
        def loss(b):
            system = dense.centered(x @ b, 0.83) + len(x) * REG * jnp.eye(len(x))
            solved = jax.scipy.linalg.solve(system, dense.centered(y, 0.83), assume_a="pos")
            return jnp.log(jnp.trace(solved))

        def step(_, b):
            return jnp.linalg.qr(b - 0.03 * jax.grad(loss)(b))[0]

        return jax.lax.fori_loop(0, TIMED_STEPS, step, jnp.eye(x.shape[1], 2))

    return lambda: jkm.kdr(x, y[:, 0], 2).basis, {"dense JAX": lambda: descent(x, y[:, :1])}


def sweep(x, y, sigma):
    def errors(scale):
        kernel = jkm.Gaussian(sigma, scale)
        return jkm.ridge_path(x, y[:, 0], REGS, kernel=kernel, intercept=False).loo_mse

    formula = jax.jit(dense.leave_one_out)
    return (
        lambda: jkm.sweep(errors, {"scale": SCALES}),
        {"dense JAX": lambda: [formula(x, y[:, 0], sigma * scale, REGS) for scale in SCALES]},
    )


CASES = {
    "ridge": (ridge, 20_000),
    "ridge-large": (ridge, 200_000),
    "ridge-million": (ridge, 1_000_000),
    "kcca": (kcca, 20_000),
    "kdr": (kdr, 20_000),
    "sweep": (sweep, 20_000),
}


def measure(name):
    # JAX would otherwise take most of the device's memory, and leave GPyTorch none.
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    build, n = CASES[name]
    n = int(n * float(os.environ.get("ROWS", "1")))
    x, y, sigma = draw(n, dtype=np.float32)
    ours, rivals = build(jnp.asarray(x), jnp.asarray(y), sigma)
    with jkm.budget(operations=math.inf), jax.default_matmul_precision("highest"):
        times, answer = timed(ours, 2, SECONDS)
        runs = {k: timed(f, 2, SECONDS) for k, f in rivals.items() if n <= DENSE_ROWS}
    theirs = {
        k: min(run[0]) * (STEPS / TIMED_STEPS if build is kdr else 1) for k, run in runs.items()
    }
    answers = ", ".join(
        relative_difference(answer, np.array(run[1])) for run in runs.values() if build is not kdr
    )
    ratio = f"{min(theirs.values()) / min(times[1:]):.3g}×" if theirs else ""
    rivals = ", ".join(f"{rival} {seconds:.3g}" for rival, seconds in theirs.items())
    device = jax.devices()[0].device_kind
    ours = f"{min(times[1:]):.3g}", f"{times[0]:.3g}"
    return [name, f"{n:,}", device, *ours, rivals, ratio, answers]


if __name__ == "__main__":
    header = "Job", "Rows", "Device", "jkm (s)", "First call (s)", "Rivals (s)", "Ratio", "Answers"
    print_rows(__doc__, header, measure, CASES)
