"""The quadratic kernel's three features separate concentric classes, as no line can."""

import numpy as np

import jkm
from experiments.report import panels, print_table, save

QUADRATIC = jkm.Polynomial(degree=2, offset=0.0)
COLORS = np.array(["C0", "C1"])


def rings(n, seed):
    rng = np.random.default_rng(seed)
    labels, angle = np.arange(n) % 2, rng.uniform(0, 2 * np.pi, n)
    radius = 1 + labels + 0.12 * rng.normal(size=n)
    return radius[:, None] * np.stack([np.cos(angle), np.sin(angle)], axis=1), labels


def features(x):
    return np.stack([x[:, 0] ** 2, x[:, 1] ** 2, np.sqrt(2) * x[:, 0] * x[:, 1]], axis=1)


def main(small=False):
    n = 100 if small else 400
    (x, labels), (x_new, labels_new) = rings(n, seed=0), rings(n, seed=1)
    line, quadratic = (jkm.svm(x, labels, kernel=k, cost=1.0) for k in (jkm.Linear(), QUADRATIC))
    scores = np.asarray(jkm.kpca(x, 3, kernel=QUADRATIC).transform(x_new))
    radial = np.abs(np.corrcoef(labels_new, scores.T)[0, 1:]).argmax()
    inner, outer = (scores[labels_new == label, radial] for label in (0, 1))
    numbers = {
        "Gram matrix less the features' products": np.abs(
            jkm.gram(QUADRATIC, x) - features(x) @ features(x).T
        ).max(),
        "accuracy of the linear SVM": np.mean(line.predict(x_new) == labels_new),
        "accuracy of the quadratic SVM": np.mean(quadratic.predict(x_new) == labels_new),
        "separating component": radial + 1,
        "gap along it": max(outer.min() - inner.max(), inner.min() - outer.max()),
    }

    figure, (plane, lifted, components) = panels(3)
    u, v = np.meshgrid(*2 * [np.linspace(-2.5, 2.5, 60)])
    decision = quadratic.decision(np.stack([u.ravel(), v.ravel()], axis=1)).reshape(u.shape)
    plane.contour(u, v, decision, [-1, 0, 1], colors="k", linestyles=[":", "-", ":"])
    plane.scatter(*x_new.T, s=8, c=COLORS[labels_new])
    plane.set(title="The quadratic SVM and its margins", xlabel="$x_1$", ylabel="$x_2$", aspect=1)
    lifted.scatter(*features(x_new).T[:2], s=8, c=COLORS[labels_new])
    lifted.set(title="Two of the three features", xlabel="$x_1^2$", ylabel="$x_2^2$")
    other = int(radial == 0)
    components.scatter(scores[:, other], scores[:, radial], s=8, c=COLORS[labels_new])
    components.set(
        title="Kernel PCA", xlabel=f"component {other + 1}", ylabel=f"component {radial + 1}"
    )
    print_table("Quantity", {name: {"value": value} for name, value in numbers.items()})
    save(figure, "feature_map")
    return numbers
