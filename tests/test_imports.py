"""Importing jkm loads no extra, and a missing extra is named."""

import subprocess
import sys

PROGRAM = """
import sys
import jkm

loaded = {"causallearn", "matplotlib", "networkx", "optax", "pandas", "sklearn", "tqdm"}
print(sorted(loaded & sys.modules.keys()), hasattr(jkm, "nothing"))
sys.modules.update(dict.fromkeys(loaded))
for name in "causallearn", "plot", "sklearn":
    try:
        getattr(jkm, name)
    except ImportError as error:
        print(f'"jkm[{name}]"' in str(error))
"""


def test_extras_load_on_first_use_and_name_themselves():
    output = subprocess.check_output([sys.executable, "-c", PROGRAM], text=True)
    assert output.split() == ["[]", "False", "True", "True", "True"]
