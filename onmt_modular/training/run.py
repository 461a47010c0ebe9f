"""A whole run: steps, validation, early stopping, and checkpoints that it can resume from."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch

from onmt_modular.errors import ModularError
from onmt_modular.nn.batch import Ids
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.precision import best_precision, has_onednn
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.training.batches import BatchSize, BatchStream, Position, Prepare
from onmt_modular.training.corpus import Corpus
from onmt_modular.training.destination import Destination
from onmt_modular.training.history import History
from onmt_modular.training.processes import from_first_process, rank_and_world_size
from onmt_modular.training.progress import Progress
from onmt_modular.training.saved_files import checkpoint_path
from onmt_modular.training.start import Start
from onmt_modular.training.trainer import Trainer, target_shortlist
from onmt_modular.training.validation import Validation
from onmt_modular.weights.alignment_model import PARTS, is_alignment_model
from onmt_modular.weights.checkpoint import Checkpoint

logger = logging.getLogger("onmt")

_SHORTLIST_SAMPLE = 8192
_SPARSITY_CHECK_EVERY = 128  # steps; units fall silent as a new model trains


@dataclass(frozen=True)
class Data:
    corpora: Sequence[Corpus]
    tokenizer: Tokenizer
    prepare: Prepare
    validation: Validation | None


def build_model(start: Start, device: torch.device) -> ModularModel:
    recipe = start.recipe
    precision = best_precision(device) if recipe.model_dtype == "auto" else recipe.model_dtype
    if precision == "int8" and (recipe.train_backbone or not has_onednn(device)):
        if recipe.model_dtype == "int8":
            raise ModularError(
                "`model_dtype: int8` needs a frozen backbone and an x86 CPU with AVX2. "
                "Use fp32 or bf16."
            )
        precision = "fp32"
    return ModularModel(
        start.backbone.weights,
        start.module.trans,
        precision,
        device,
        recipe.dropout,
        recipe.attention_dropout,
        train_backbone=recipe.train_backbone,
        backbone_dropout=recipe.backbone_dropout,
        frozen=recipe.frozen,
    )


class Run:
    def __init__(
        self, start: Start, model: ModularModel, data: Data, destination: Destination
    ) -> None:
        self._start, self._data, self._destination = start, data, destination
        self._recipe = recipe = start.recipe
        if recipe.early_stopping and data.validation is None:
            raise ModularError("`early_stopping` needs a corpus named valid in `data`.")
        self._rank, self._world_size = rank_and_world_size()
        self._corpora = [
            {"name": c.files.name, "pairs": len(c), "weight": c.files.weight, "sha256": c.sha256}
            for c in data.corpora
        ]
        state = start.state or {}
        self._seconds = start.seconds
        size = BatchSize(recipe.batch_size, recipe.batch_type)
        # A position means something only in the stream that it was taken from.
        self._stream_key = repr((self._corpora, size, recipe.bucket_size, recipe.seed))
        position = state["position"] if state.get("stream") == self._stream_key else {}
        self._stream = BatchStream(
            data.corpora, data.prepare, size, recipe.bucket_size, recipe.seed, Position(**position)
        )
        shortlist = None
        if not (recipe.full_softmax or recipe.train_backbone):
            sample = BatchStream(data.corpora, data.prepare, size, _SHORTLIST_SAMPLE, recipe.seed)
            sample = self._stream if recipe.bucket_size == _SHORTLIST_SAMPLE else sample
            shortlist = target_shortlist(sample.bucket(0), model.device)
        forced = len(data.tokenizer.settings.target_prefix)
        as_source = _target_as_source(start, data.tokenizer) if recipe.gram_weight else None
        self._trainer = Trainer(model, recipe, shortlist, forced, as_source)
        if "optimizer" in state:
            self._trainer.optimizer.load_state(state["optimizer"])
        self._choose_sparse(state.get("sparse", []))
        self._history = History(**state["history"]) if destination.has_history else History()
        self._history.saved_steps = list(destination.own_steps)
        directions = dict.fromkeys(str(start.direction_of(corpus)) for corpus in data.corpora)
        trained = "Enc and Dec" if start.whole else f"{recipe.trans_layers} Trans layer(s)"
        if is_alignment_model(start.backbone.weights.arrays):
            trained = " and ".join(part for part in PARTS if part not in recipe.frozen)
        logger.info(
            f"Training {trained}, "
            f"{sum(p.numel() for p in model.parameters()):,} parameters, on "
            f"{start.module.backbone}, {', '.join(directions)}; {model.precision} on "
            f"{model.device}; batches of {size.size} {size.unit}."
        )

    def train(self, rate_factor: Callable[[int], float], curves: Any = None) -> None:
        recipe = self._recipe
        progress = Progress(self._start.step, recipe.train_steps, recipe.report_every, curves)
        try:
            for step in range(self._start.step + 1, recipe.train_steps + 1):
                self._step(step, recipe.learning_rate * rate_factor(step), progress)
                if self._validate_and_save(step, progress):
                    break
        finally:
            progress.close()
        if self._history.best_step is not None:
            best = checkpoint_path(self._destination.save_model, self._history.best_step)
            logger.info(f"Best on valid by {recipe.early_stopping_criteria[0]}: {best}")

    def _step(self, step: int, rate: float, progress: Progress) -> None:
        started = time.perf_counter()
        batches = self._stream.take(self._recipe.accum_count, self._rank, self._world_size)
        # Seeded by step, so that dropout is the same in a resumed run.
        torch.manual_seed(hash((self._recipe.seed, step, self._rank)))
        blocks, checks = self._trainer.model.feed_forwards(), step % _SPARSITY_CHECK_EVERY == 0
        for block in blocks:
            block.is_sparse = None if checks and block.trained else block.is_sparse
        totals = self._trainer.step(batches, rate)
        if checks or step == self._start.step + 1:
            self._choose_sparse(from_first_process([block.is_sparse for block in blocks]))
        seconds = time.perf_counter() - started
        self._seconds += seconds
        progress.stepped(step, self._stream.epoch, rate, totals, seconds)

    def _choose_sparse(self, choices: list[bool | None]) -> None:
        """The two ways round differently, so all processes and a resumed run take the same."""
        for block, is_sparse in zip(self._trainer.model.feed_forwards(), choices, strict=False):
            block.is_sparse = is_sparse

    def _validate_and_save(self, step: int, progress: Progress) -> bool:
        """Whether to stop."""
        recipe, history = self._recipe, self._history
        stop, is_best, scores = step == recipe.train_steps, False, {}
        if self._data.validation is not None and (stop or step % recipe.valid_steps == 0):
            scores = self._data.validation.scores(self._trainer)
            progress.validated(step, scores)
            history.validations.append((step, scores))
            is_best = history.record(step, {n: scores[n] for n in recipe.early_stopping_criteria})
            if recipe.early_stopping and history.stalls >= recipe.early_stopping and not stop:
                progress.say(f"Stopping early: no gain in {history.stalls} validation(s).")
                stop = True
        is_due = recipe.save_checkpoint_steps and step % recipe.save_checkpoint_steps == 0
        if (stop or is_best or is_due) and self._rank == 0:
            history.saved_steps.append(step)
            path = self._destination.save(self._checkpoint(step, scores), is_last=stop)
            history.prune(self._destination.save_model, recipe.keep_checkpoint)
            progress.say(f"Saved {path}")
        return stop

    def _checkpoint(self, step: int, scores: dict[str, float]) -> Checkpoint:
        model = self._trainer.model
        record = {
            "step": step,
            "options": asdict(self._recipe),
            "precision": model.precision,
            "seconds": self._seconds,
            "data": [
                {**summary, **asdict(corpus.files.absolute())}
                for summary, corpus in zip(self._corpora, self._data.corpora, strict=True)
            ],
            "valid": scores,
            "origin": self._start.origin,
        }
        state = {
            "optimizer": self._trainer.optimizer.state(),
            "sparse": [block.is_sparse for block in model.feed_forwards()],
            "stream": self._stream_key,
            "position": asdict(self._stream.position),
            "history": asdict(self._history),
        }
        checkpoint = Checkpoint(self._start.module, record, state, self._start.whole)
        return checkpoint.with_weights(model.trained_arrays())


def _target_as_source(start: Start, tokenizer: Tokenizer) -> Callable[[Ids], Ids]:
    reader = start.backbone.target_reader(start.module.direction)
    longest = start.backbone.weights.architecture.max_positions

    def as_source(target: Ids) -> Ids:
        text = tokenizer.text([tokenizer.vocabulary[index] for index in target])
        return reader.source.ids(reader.source_pieces(text))[:longest]

    return as_source
