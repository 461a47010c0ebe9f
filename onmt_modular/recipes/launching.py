"""`onmt_train`, in a process of its own."""

import os
import runpy
import subprocess
import sys
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from onmt_modular.errors import ModularError
from onmt_modular.storage import atomic_write


def onmt_train(config: Mapping[str, Any], config_path: Path) -> None:
    with atomic_write(config_path) as draft:
        draft.write_text(yaml.safe_dump(dict(config), sort_keys=False), encoding="utf-8")
    command = [sys.executable, "-m", __name__, "-config", str(config_path)]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        if process.wait():
            raise ModularError("Training failed; its message is above.")


def _end_with_parent() -> None:
    """Or a second run could meet the trainer of a killed one. The pipe closes when it dies."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    threading.Thread(target=_end_with_parent, daemon=True).start()
    runpy.run_module("onmt.bin.train", run_name="__main__")
