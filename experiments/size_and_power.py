"""Rejections of true and false nulls, beside hyppo and causal-learn on the same draws."""

import numpy as np

import jkm
from experiments.report import panels, print_table, save

FIRST_SEED = 10_000
# The peers take far longer, so they see only the first of the draws.
DRAWS, PEER_DRAWS = 400, 100
CONDITIONAL_CASES = [
    *[("null", columns) for columns in (1, 3, 5)],
    *[(name, 3) for name in jkm.datasets.CONDITIONALS[1:10]],
    *[("common_cause", 1), ("common_cause", 5), ("switching", 3), ("common_scale", 3)],
    ("fast_link", 1),
]
PAIRS = {
    "null, Gaussian": lambda r, n: r.normal(size=(2, n)),
    "null, Student 1.5": lambda r, n: r.standard_t(1.5, (2, n)),
    "null, counts": lambda r, n: 1.0 * r.binomial(3, 0.3, (2, n)),
    "linear": lambda r, n: np.array([[1, 0], [0.4, 1]]) @ r.normal(size=(2, n)),
    "quadratic": lambda r, n: (x := r.normal(size=n), 0.4 * x**2 + r.normal(size=n)),
    "scale": lambda r, n: (x := r.normal(size=n), np.exp(0.6 * x) * r.normal(size=n)),
}


def rejections(test, draws):
    return np.mean([test(*draw) <= 0.05 for draw in draws])


def unconditional(count, peers, n=50):
    from causallearn.utils.KCI.KCI import KCI_UInd
    from hyppo.independence import Hsic

    rows = {}
    for name, model in PAIRS.items():
        rng = np.random.default_rng(FIRST_SEED)
        draws = [[v[:, None] for v in model(rng, n)] for _ in range(count)]
        rows[name] = {
            "jkm": rejections(lambda x, y: jkm.hsic_test(x, y).pvalue, draws),
            "causal-learn": rejections(
                lambda x, y: KCI_UInd().compute_pvalue(x, y)[0], draws[:peers]
            ),
            "hyppo": rejections(lambda x, y: Hsic().test(x, y).pvalue, draws[:peers]),
        }
    return rows


def conditional(count, peers):
    from causallearn.utils.KCI.KCI import KCI_CInd

    def peer(x, y, z):
        return KCI_CInd().compute_pvalue(x[:, None], y[:, None], z)[0]

    rows = {}
    for name, columns in CONDITIONAL_CASES:
        seeds = range(FIRST_SEED, FIRST_SEED + count)
        draws = [jkm.datasets.conditional(name, 400, columns, seed=seed)[:3] for seed in seeds]
        rows[f"{name}, {columns}"] = {
            "jkm": rejections(lambda *data: jkm.kci_test(*data).pvalue, draws),
            "causal-learn": rejections(peer, draws[:peers]),
        }
    return rows


def main(small=False):
    count, peers = (10, 5) if small else (DRAWS, PEER_DRAWS)
    tables = {
        "Independence, n = 50": unconditional(5 * count, 4 * peers),
        "Conditional independence, n = 400": conditional(count, peers),
    }
    figure, axes = panels(2)
    figure.set_size_inches(10, 4.8)
    for axis, (title, rows) in zip(axes, tables.items(), strict=True):
        print_table(title, rows)
        for test, marker in zip(next(iter(rows.values())), "ox+", strict=False):
            axis.plot([row[test] for row in rows.values()], list(rows), marker, label=test)
        axis.axvline(0.05, color="gray", linewidth=0.8)
        axis.set(title=title, xlabel="share rejected at 5%", xlim=(-0.02, 1.02))
        axis.invert_yaxis()
        axis.legend(loc="upper right")
    save(figure, "size_and_power")
    return tables
