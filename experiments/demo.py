"""The main job on the diamonds table: tuned ridge, kernel CCA and KDR, with no scaling by hand."""

import jax
import numpy as np
from matplotlib.figure import Figure

import jkm
from experiments.report import save
from experiments.tables import diamonds

SIZE = ["carat", "x", "y", "z"]
QUALITY = ["cut", "color", "clarity", "depth", "table"]
SCALES = np.geomspace(0.5, 8, 5)
REGS = np.geomspace(1e-11, 1e-2, 19)


def main(small=False):
    n = 200 if small else 2000
    table = diamonds()
    train, test = table[:n], table[n : 3 * n]
    columns = SIZE + QUALITY
    x, y = train[columns], np.log(train["price"])
    x_test, y_test = test[columns], np.log(test["price"]).to_numpy()

    with jax.enable_x64(True):
        loo = jkm.sweep(
            lambda scale: jkm.ridge_path(x, y, REGS, kernel=jkm.Gaussian(scale=scale)).loo_mse,
            {"scale": SCALES},
        )
        i, j = np.unravel_index(np.nanargmin(loo), loo.shape)
        fit = jkm.ridge(x, y, kernel=jkm.Gaussian(scale=SCALES[i]), reg=REGS[j])
        predicted = np.asarray(fit.predict(x_test))

        cca = jkm.kcca(train[SIZE], train[QUALITY], n_components=3)
        correlations = np.asarray(cca.correlate(test[SIZE], test[QUALITY]))
        scores = np.asarray(cca.transform(test[SIZE], test[QUALITY]))

        subspace = jkm.kdr(x, y, 2)
        projected = np.asarray(subspace.transform(x_test))
        loadings = np.asarray(subspace.projection) * x.std(ddof=0).to_numpy()[:, None]

    rmse = np.sqrt(np.mean((predicted - y_test) ** 2))
    r2 = 1 - rmse**2 / y_test.var()
    print(f"Diamonds: {n:,} rows to fit, {len(test):,} held out.")
    print(f"Sweep       best of {loo.size} cells: scale {SCALES[i]:.2g}, reg {REGS[j]:.1e}")
    print(f"Ridge       held-out RMSE of log price {rmse:.3f} (R² {r2:.3f})")
    print(f"Kernel CCA  size against quality, held-out correlations {correlations.round(2)}")
    for axis, weights in enumerate(loadings.T, 1):
        terms = (f"{weights[k]:+.2f} {columns[k]}" for k in np.argsort(-abs(weights))[:4])
        print(f"KDR axis {axis}  {' '.join(terms)}")
    draw(np.asarray(loo), (i, j), predicted, y_test, scores, projected)
    return {"r2": r2, "correlations": correlations, "converged": bool(subspace.converged)}


def draw(loo, best, predicted, actual, scores, projected):
    figure = Figure(figsize=(10, 8), layout="constrained")
    (sweep, ridge), (cca, kdr) = figure.subplots(2, 2)
    error = np.sqrt(loo)
    cells = sweep.imshow(error, vmax=2 * np.nanmin(error), origin="lower", aspect="auto")
    sweep.plot(best[1], best[0], "w*", markersize=14)
    sweep.set(xlabel="reg", ylabel="bandwidth scale", title="Sweep")
    sweep.set_xticks(range(0, len(REGS), 6), [f"{reg:.0e}" for reg in REGS[::6]])
    sweep.set_yticks(range(len(SCALES)), [f"{scale:g}" for scale in SCALES])
    figure.colorbar(cells, label="leave-one-out RMSE", extend="max")

    ridge.scatter(actual, predicted, s=4, alpha=0.4)
    ridge.axline((8, 8), slope=1, color="black", linewidth=0.8)
    ridge.set(xlabel="log price", ylabel="predicted", title="Ridge, held out")

    cca.scatter(scores[0, :, 0], scores[1, :, 0], s=4, alpha=0.4)
    cca.set(xlabel="size score", ylabel="quality score", title="First canonical pair, held out")

    points = kdr.scatter(*projected.T, c=actual, s=4)
    (left, bottom), (right, top) = 1.15 * np.quantile(projected, [0.002, 0.998], axis=0)
    kdr.set(xlim=(left, right), ylim=(bottom, top), xlabel="axis 1", ylabel="axis 2")
    kdr.set_title("KDR projection, held out")
    figure.colorbar(points, label="log price")

    save(figure, "demo")


if __name__ == "__main__":
    main()
