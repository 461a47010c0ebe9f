"""The scripts in tools/ import, and answer --help."""

import subprocess
import sys

from helpers import ROOT

# One process runs them all, so that torch is imported once.
RUN_ALL = """
import importlib, runpy, sys
from pathlib import Path

for path in sorted(Path("tools").rglob("*.py")):
    name = ".".join(path.with_suffix("").parts).removesuffix(".__init__")
    if 'if __name__ == "__main__":' not in path.read_text("utf-8") or path.stem == "check_wheels":
        importlib.import_module(name)
        continue
    sys.argv = [name, "--help"]
    sys.modules.pop(name, None)
    try:
        runpy.run_module(name, run_name="__main__")
    except SystemExit as stop:
        assert not stop.code, name
    print("answered", name)
"""


def test_every_script_starts_and_the_readme_names_it():
    done = subprocess.run([sys.executable, "-c", RUN_ALL], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    scripts = [line.split()[1] for line in done.stdout.splitlines() if line.startswith("answered ")]
    assert "tools.benchmarks.__main__" in scripts
    assert done.stdout.lower().count("usage: ") == len(scripts)
    readme = (ROOT / "tools/README.md").read_text("utf-8")
    own = [name.split(".")[-1] for name in scripts if ".peers." not in name]
    assert [name for name in own if f"`{name}`" not in readme] == ["__main__"]
