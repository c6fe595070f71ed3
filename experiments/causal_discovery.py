"""The PC algorithm finds a nonlinear graph with jkm's tests, and with causal-learn's own KCI."""

import time

import numpy as np

from experiments.report import panels, print_table, save


# These two are off centre. After an even function, distant variables are all but independent, and
# PC misdirects edges because its assumption of faithfulness fails.
def bowl(u):
    return np.square(u + 1)


def kink(u):
    return np.abs(u + 1)


# Each variable's parents, with the function through which each acts. Parents come first.
MECHANISMS = [
    {},
    {},
    {0: bowl, 1: np.tanh},
    {2: np.tanh},
    {1: kink},
    {3: np.sin, 4: np.tanh},
    {0: np.sin},
    {5: kink, 6: np.tanh},
]
NOISE = 0.6
ALPHA = 0.05


def simulate(mechanisms, n, seed=0):
    """Each variable is the standardised sum of its parents' effects, plus noise."""
    data = np.random.default_rng(seed).normal(size=(n, len(mechanisms)))
    for child, parents in enumerate(mechanisms):
        if parents:
            effects = [effect(1.5 * data[:, parent]) for parent, effect in parents.items()]
            total = sum((effect - effect.mean()) / effect.std() for effect in effects)
            column = total / total.std() + NOISE * data[:, child]
            data[:, child] = column / column.std()
    return data


def true_marks(mechanisms):
    """Return the edge marks of the equivalence class, which is all that PC can find."""
    from causallearn.graph.Dag import Dag
    from causallearn.graph.GraphNode import GraphNode
    from causallearn.utils.DAG2CPDAG import dag2cpdag

    nodes = [GraphNode(f"X{i + 1}") for i in range(len(mechanisms))]
    dag = Dag(nodes)
    for child, parents in enumerate(mechanisms):
        for parent in parents:
            dag.add_directed_edge(nodes[parent], nodes[child])
    return dag2cpdag(dag).graph


def discover(data, test, truth):
    """Run PC, and return its edge marks and its numbers."""
    from causallearn.search.ConstraintBased.PC import pc

    start = time.perf_counter()
    found = pc(data, ALPHA, test, show_progress=False)
    seconds, marks = time.perf_counter() - start, found.G.graph
    pairs = np.triu_indices(len(marks), 1)
    ours, true = marks[pairs] != 0, truth[pairs] != 0
    differs = ((marks != truth) | (marks != truth).T)[pairs]
    return marks, {
        "seconds": seconds,
        "tests": sum(";" in key for key in found.test.pvalue_cache),
        "missing": (true & ~ours).sum(),
        "extra": (ours & ~true).sum(),
        "misdirected": (ours & true & differs).sum(),
        "edges wrong": differs.sum(),
    }


def draw(ax, marks, truth, title):
    """Draw the variables on a circle, with wrong edges in red and missing ones dotted."""
    angles = 2 * np.pi * np.arange(len(marks)) / len(marks)
    places = np.stack([np.sin(angles), np.cos(angles)], axis=1)
    for i, j in np.argwhere(np.triu((marks != 0) | (truth != 0))):
        right = marks[i, j] == truth[i, j] and marks[j, i] == truth[j, i]
        arrow = {
            "arrowstyle": "<|" * int(marks[i, j] == 1) + "-" + "|>" * int(marks[j, i] == 1),
            "color": "black" if right else "C3",
            "linestyle": "-" if marks[i, j] else ":",
        }
        ax.annotate("", places[j], places[i], arrowprops=arrow | {"shrinkA": 12, "shrinkB": 12})
    for i, place in enumerate(places):
        ax.text(*place, i + 1, ha="center", va="center", bbox={"boxstyle": "circle", "fc": "white"})
    ax.set(title=title, xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect="equal")
    ax.set_axis_off()


def main(small=False):
    from jkm.causallearn import kci

    mechanisms, n = (MECHANISMS[:4], 200) if small else (MECHANISMS, 1000)
    data, truth = simulate(mechanisms, n), true_marks(mechanisms)
    tests = {"jkm, with compilation": kci, "jkm": kci, "causal-learn KCI": "kci"}
    runs = {name: discover(data, test, truth) for name, test in tests.items()}

    figure, axes = panels(3)
    draw(axes[0], truth, truth, "Truth")
    for ax, name in zip(axes[1:], list(runs)[1:], strict=True):
        draw(ax, runs[name][0], truth, f"{name}, {runs[name][1]['seconds']:.3g} s")
    numbers = {name: row for name, (_, row) in runs.items()}
    print_table("Test", numbers)
    save(figure, "causal_discovery")
    return numbers
