"""How an experiment shows its figure and its numbers."""

from pathlib import Path

from matplotlib.figure import Figure

FOLDER = Path("figures")


def panels(count, **options):
    """Return a figure and its row of axes."""
    figure = Figure(figsize=(max(3.9 * count, 5.5), 3.6), layout="constrained")
    axes = figure.subplots(1, count, squeeze=False, **options)[0]
    for each in axes:
        each.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save(figure, name):
    """Write the figure under `figures/`."""
    FOLDER.mkdir(exist_ok=True)
    figure.savefig(FOLDER / f"{name}.png", dpi=100)
    print(f"Saved {FOLDER / name}.png")


def print_table(corner, rows):
    """Print `{row: {column: number}}` as a Markdown table."""
    columns = list(next(iter(rows.values())))
    print("|", " | ".join(map(str, [corner, *columns])), "|\n" + "|---" * (len(columns) + 1) + "|")
    for name, row in rows.items():
        print("|", " | ".join([str(name), *(f"{row[column]:.3g}" for column in columns)]), "|")
    print()
