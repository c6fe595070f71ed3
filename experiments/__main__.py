"""List the experiments, or run some in float64. Each prints its numbers and saves a figure."""

import argparse
import importlib
import pkgutil
from pathlib import Path

import jax


def all_experiments():
    """Return this package's modules that have a `main`, by name."""
    found = pkgutil.iter_modules([str(Path(__file__).parent)])
    names = [module.name for module in found if not module.name.startswith("_")]
    modules = {name: importlib.import_module(f"experiments.{name}") for name in names}
    return {name: module for name, module in modules.items() if hasattr(module, "main")}


def run(arguments=None):
    experiments = all_experiments()
    parser = argparse.ArgumentParser(prog="python -m experiments", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help="experiments to run, or `all`")
    parser.add_argument("--small", action="store_true", help="run at the size that the tests use")
    options = parser.parse_args(arguments)
    if unknown := set(options.names) - {*experiments, "all"}:
        parser.error(f"no experiment {', '.join(unknown)}: choose from {', '.join(experiments)}")
    if not options.names:
        for name, module in experiments.items():
            print(f"{name:26}{module.__doc__.splitlines()[0]}")
    for name in experiments if "all" in options.names else options.names:
        print(f"\n{name}: {experiments[name].__doc__.splitlines()[0]}\n", flush=True)
        with jax.enable_x64(True):
            experiments[name].main(small=options.small)


if __name__ == "__main__":
    run()
