"""Remove local paths from a checkpoint that is to be shared."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from onmt_modular.weights.stored.checkpoint import Checkpoint

_CORPUS_FACTS = ("name", "pairs", "weight", "sha256", "language")


def shareable(checkpoint: Checkpoint) -> Checkpoint:
    """Return a copy without the training state, the corpora's paths or any model's folder."""
    record = dict(checkpoint.record)
    if "data" in record:
        record["data"] = [
            {"source": None, "target": None, **{key: corpus.get(key) for key in _CORPUS_FACTS}}
            for corpus in record["data"]
        ]
    if "origin" in record:
        record["origin"] = {name: without_folder(value) for name, value in record["origin"].items()}
    return replace(checkpoint, record=record, state=None)


def without_folder(value: Any) -> Any:
    """Return the last part of an absolute path, and any other value as it is."""
    return Path(value).name if isinstance(value, str) and os.path.isabs(value) else value
