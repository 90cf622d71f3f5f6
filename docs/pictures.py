"""Draw the pictures of the README and the quick start, from their own code."""

import doctest
import re
from pathlib import Path

import matplotlib.pyplot as plt

DOCS = Path(__file__).parent


def save(code, name):
    with plt.rc_context({"figure.figsize": (7, 3.2), "figure.constrained_layout.use": True}):
        exec(code, {})
        plt.savefig(DOCS / name)
    plt.close("all")


if __name__ == "__main__":
    readme = (DOCS.parent / "README.md").read_text()
    save("\n".join(re.findall(r"```python\n(.*?)```", readme, re.DOTALL)), "curve.png")
    save(doctest.script_from_examples((DOCS / "quickstart.rst").read_text()), "bands.png")
