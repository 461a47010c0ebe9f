"""What makes two training runs the same, and how a message names what differs."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from onmt_modular.training.corpus import Corpus, for_training
from onmt_modular.training.processes import rank_and_world_size
from onmt_modular.training.start import Start
from onmt_modular.weights.checkpoint import Checkpoint
from onmt_modular.weights.reference import content_hash

# These do not change the weights, and some are what a user turns down after a failure.
HARMLESS = {
    *("keep_checkpoint", "save_checkpoint_steps", "encoder_cache_mb", "report_every", "log_file"),
    *("tensorboard", "tensorboard_log_dir", "num_workers", "prefetch_factor", "overwrite"),
    *("save_data", "save_model", "skip_language_check"),
}


@dataclass(frozen=True)
class RunIdentity:
    """It is filled in as a run starts, so that a difference shows before the slow steps."""

    options: dict[str, Any]
    texts: dict[str, str]  # the hash of each corpus that has been read, by its name
    processes: int
    digest: str = ""  # of all these and the first weights

    @classmethod
    def of(cls, options: Mapping[str, Any], texts: Mapping[str, str]) -> "RunIdentity":
        return cls(_decisive(options), dict(texts), rank_and_world_size()[1])

    def with_text(self, corpora: Sequence[Corpus]) -> "RunIdentity":
        return replace(self, texts=self.texts | {c.files.name: c.sha256 for c in corpora})

    def with_start(self, start: Start, corpora: Sequence[Corpus]) -> "RunIdentity":
        """Add the digest. Stored checkpoints hold it, so its formula must not change."""
        trans = replace(start.backbone.weights, arrays=start.module.trans)
        weights = (start.module.backbone.sha256, content_hash(trans), start.step)
        text = [corpus.sha256 for corpus in corpora]
        facts = (weights, sorted(self.options.items()), text, self.processes)
        return replace(self, digest=hashlib.sha256(repr(facts).encode()).hexdigest())

    def differences(self, saved: Checkpoint) -> list[str]:
        """Name what is known to differ from the run that wrote the checkpoint."""
        if stored := (saved.state or {}).get("identity"):
            other = RunIdentity(**stored)
            names = self.options.keys() | other.options.keys()
        else:  # the first release recorded the recipe and the training text only
            texts = {corpus["name"]: corpus["sha256"] for corpus in saved.record.get("data", [])}
            other = RunIdentity(saved.record.get("options", {}), texts, self.processes)
            names = self.options.keys() & other.options.keys()
        found = [f"`{n}`" for n in sorted(names) if self.options.get(n) != other.options.get(n)]
        for name, sha256 in self.texts.items():
            if other.texts.get(name, sha256) != sha256:
                found.append(f"the text of '{name}'")
        if self.processes != other.processes:
            found.append("the number of processes")
        return found

    def fits_record(self, saved: Checkpoint, start: Start, corpora: Sequence[Corpus]) -> bool:
        """Compare with the last checkpoint of a first-release run, which holds no digest.

        Its record names neither transforms nor `train_from`, so a run with those never fits.
        """
        if self.options.get("train_from") or "transforms" in repr(self.options):
            return False
        text = [(corpus.sha256, corpus.files.weight) for corpus in for_training(corpora)]
        return (
            _decisive(saved.record["options"]) == _decisive(asdict(start.recipe))
            and [(corpus["sha256"], corpus["weight"]) for corpus in saved.record["data"]] == text
            and saved.module.direction == start.module.direction
            and saved.record["origin"] == start.origin
            and (bool(start.whole) or saved.module.backbone.sha256 == start.module.backbone.sha256)
        )


def _decisive(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in HARMLESS}
