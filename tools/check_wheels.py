"""Check that each install resolves to wheels alone on each platform and Python, and print a table.

Nothing is installed. This asks uv, because `pip download --platform` evaluates the environment
markers of dependencies for the machine that it runs on, and not for the target.
"""

import os
import subprocess
import sys
from itertools import product
from pathlib import Path

ROOT = Path(__file__).parents[1]
PYTHONS = ("3.11", "3.12", "3.13")
PLATFORMS = {
    "Linux x86-64": "x86_64-manylinux_2_28",
    "Linux aarch64": "aarch64-manylinux_2_28",
    "macOS arm64": "aarch64-apple-darwin",
    "Windows x86-64": "x86_64-pc-windows-msvc",
}
INSTALLS = {
    "light": ["dependencies/light.txt"],
    "full": ["dependencies/light.txt", "dependencies/training.txt"],
    "make install": ["--no-deps", "requirements.txt"],
}
OLDEST_MACOS = "14.0"  # that of the wheel of the torch in requirements.txt
# pip compiles these from source, as docs/installing.md says.
WITHOUT_WHEEL = {"Linux aarch64": "pycld2"}


def resolve(install: str, platform: str, python: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "uv", "pip", "compile", "--no-header", "--no-annotate"]
    command += ["--python-platform", PLATFORMS[platform], "--python-version", python]
    command += ["--only-binary", ":all:"]
    if platform in WITHOUT_WHEEL:
        command += ["--no-binary", WITHOUT_WHEEL[platform]]
    return subprocess.run(
        command + INSTALLS[install],
        cwd=ROOT,
        env=os.environ | {"MACOSX_DEPLOYMENT_TARGET": OLDEST_MACOS},
        capture_output=True,
        text=True,
    )


def main() -> None:
    failures = 0
    for platform, python, install in product(PLATFORMS, PYTHONS, INSTALLS):
        resolved = resolve(install, platform, python)
        if resolved.returncode:
            failures += 1
            outcome = f"FAILED\n{resolved.stderr}"
        else:
            pins = resolved.stdout.split()
            notable = [pin for pin in pins if pin.startswith(("torch==", "opennmt-py=="))]
            outcome = " ".join([f"{len(pins)} packages", *notable])
        print(f"{platform:15} {python} {install:13} {outcome}", flush=True)
    for platform, package in WITHOUT_WHEEL.items():
        print(f"{package} is built from source on {platform}.")
    if failures:
        sys.exit(f"Installs that lack a wheel: {failures}")


if __name__ == "__main__":
    main()
