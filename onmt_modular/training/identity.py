"""Decide whether two training runs are the same, and name what differs."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from onmt_modular.training.corpus import Corpus, for_training
from onmt_modular.training.option_table import ALL_OPTIONS
from onmt_modular.training.processes import rank_and_world_size
from onmt_modular.training.start import Start
from onmt_modular.weights.reference import content_hash
from onmt_modular.weights.stored.checkpoint import Checkpoint

NOT_IN_IDENTITY = {name for name, option in ALL_OPTIONS.items() if not option.in_identity}
NOT_IN_IDENTITY |= {"domain_workers", "quality_workers"}  # a filter keeps the same pairs with any
_SAFEGUARDS = ("anchor_weight", "hold_out", "scale_back")  # the first release had none of these


@dataclass(frozen=True)
class RunIdentity:
    """A run's options, text, first weights and number of processes.

    It is filled in as the run starts, so that a difference shows before the slow steps.
    """

    options: dict[str, Any]
    texts: dict[str, str]  # the hash of each corpus that has been read, by its name
    processes: int
    digest: str = ""  # of all these and the first weights

    @classmethod
    def of(cls, options: Mapping[str, Any], texts: Mapping[str, str]) -> "RunIdentity":
        return cls(_identifying(options), dict(texts), rank_and_world_size()[1])

    def with_text(self, corpora: Sequence[Corpus]) -> "RunIdentity":
        hashes = {corpus.files.name: corpus.sha256 for corpus in corpora}
        return replace(self, texts=self.texts | hashes)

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
        else:  # the first release recorded the training options and the training text only
            texts = {corpus["name"]: corpus["sha256"] for corpus in saved.record.get("data", [])}
            other = RunIdentity(saved.record.get("options", {}), texts, self.processes)
            names = self.options.keys() & other.options.keys()
        found = [
            f"`{name}`"
            for name in sorted(names)
            if self.options.get(name) != other.options.get(name)
        ]
        for name, sha256 in self.texts.items():
            if other.texts.get(name, sha256) != sha256:
                found.append(f"the text of '{name}'")
        if self.processes != other.processes:
            found.append("the number of processes")
        return found

    def fits_record(self, saved: Checkpoint, start: Start, corpora: Sequence[Corpus]) -> bool:
        """Return whether this is the run of a first-release last checkpoint, which has no digest.

        Its record names neither transforms nor `train_from`, so a run with those never fits.
        """
        if self.options.get("train_from") or "transforms" in repr(self.options):
            return False
        text = [(corpus.sha256, corpus.files.weight) for corpus in for_training(corpora)]
        return (
            _first_release(saved.record["options"]) == _first_release(asdict(start.options))
            and [(corpus["sha256"], corpus["weight"]) for corpus in saved.record["data"]] == text
            and saved.module.direction == start.module.direction
            and saved.record["origin"] == start.origin
            and (bool(start.whole) or saved.module.backbone.sha256 == start.module.backbone.sha256)
        )


def _first_release(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in _identifying(options).items() if name not in _SAFEGUARDS}


def _identifying(options: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in NOT_IN_IDENTITY}
