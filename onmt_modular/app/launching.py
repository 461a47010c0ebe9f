"""`onmt_train`, in a process of its own."""

import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from onmt_modular.errors import ModularError
from onmt_modular.storage import whole_file


def onmt_train(config: Mapping[str, Any], config_path: Path) -> None:
    with whole_file(config_path) as draft:
        draft.write_text(yaml.safe_dump(dict(config), sort_keys=False), encoding="utf-8")
    if subprocess.run([sys.executable, "-m", "onmt.bin.train", "-config", config_path]).returncode:
        raise ModularError("Training failed; its message is above.")
