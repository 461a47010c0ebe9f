"""How `make install` picks its Python. Each interpreter here is a script that reports a version."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT

pytestmark = pytest.mark.skipif(
    os.name != "posix" or not shutil.which("make"), reason="needs make and a POSIX shell"
)

FAKE_PYTHON = """#!{executable}
import sys
sys.version_info = {version}
if sys.argv[1] == "-c":
    exec(sys.argv[2])
else:
    print("ran {name}", *sys.argv[1:])
"""


def make_venv(folder, pythons, *arguments):
    """Run the first step of `make install` with only these interpreters on PATH."""
    for name, version in pythons.items():
        script = FAKE_PYTHON.format(executable=sys.executable, version=version, name=name)
        (folder / name).write_text(script)
        (folder / name).chmod(0o755)
    command = [shutil.which("make"), "-f", ROOT / "Makefile", ".venv/pyvenv.cfg", *arguments]
    environment = {"PATH": str(folder)}
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("pythons", "arguments", "picked"),
    [
        ({"python3": (3, 13), "python3.11": (3, 11)}, [], "python3.11"),
        ({"python3": (3, 9), "python3.13": (3, 13)}, [], "python3.13"),
        ({"python3": (3, 14), "python": (3, 12)}, [], "python"),
        ({"python3.11": (3, 11), "mine": (3, 12)}, ["PYTHON=mine"], "mine"),
    ],
)
def test_it_picks_a_python_that_works(tmp_path, pythons, arguments, picked):
    done = make_venv(tmp_path, pythons, *arguments)
    assert done.returncode == 0 and f"ran {picked} -m venv .venv" in done.stdout


@pytest.mark.parametrize("arguments", [[], ["PYTHON=python3"]])
def test_it_says_which_python_it_needs(tmp_path, arguments):
    done = make_venv(tmp_path, {"python3": (3, 10), "python": (3, 14)}, *arguments)
    assert done.returncode and "needs Python 3.11, 3.12 or 3.13" in done.stderr
    assert "ran" not in done.stdout
