"""The training loop: steps, validation, early stopping, and checkpoints to resume from."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from onmt_modular.errors import ModularError
from onmt_modular.nn.batch import Ids
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.precision import Precision, best_precision, float_precision, has_onednn
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.training.anchor import Anchor
from onmt_modular.training.batches import BatchSize, BatchStream, Position, Prepare
from onmt_modular.training.corpus import Corpus
from onmt_modular.training.destination import Destination
from onmt_modular.training.history import History, Scores
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.processes import (
    copy_from_first_process,
    from_all_processes,
    from_first_process,
    rank_and_world_size,
)
from onmt_modular.training.progress import Progress
from onmt_modular.training.saved_files import checkpoint_path
from onmt_modular.training.scaling_back import scale_back, swapped_trans
from onmt_modular.training.start import Start
from onmt_modular.training.trainer import Trainer, target_shortlist
from onmt_modular.training.validation import Validation
from onmt_modular.weights.alignment.model import PARTS
from onmt_modular.weights.stored.checkpoint import Checkpoint

logger = logging.getLogger("onmt")

_SHORTLIST_SAMPLE = 8192  # pairs; the default bucket, so that its tokenising is done only once
_SPARSITY_CHECK_EVERY = 128  # steps; feed-forward units stop firing as a new model trains
_WEIGHT_COPY_EVERY = 128  # steps; unlike machines round an update differently, and so drift apart
# Hardware that is fast in one of these also runs those before it.
_PRECISIONS: tuple[Precision, ...] = ("fp32", "int8", "bf16")


@dataclass(frozen=True)
class Data:
    """The text of a run, and how it becomes examples."""

    corpora: Sequence[Corpus]  # to train on
    tokenizer: Tokenizer
    prepare: Prepare
    validation: Validation | None


def own_precision(options: TrainingOptions, device: torch.device) -> Precision:
    """Return the precision that the options and this process's device allow."""
    precision = best_precision(device) if options.model_dtype == "auto" else options.model_dtype
    if precision == "int8" and (options.train_backbone or not has_onednn(device)):
        if options.model_dtype == "int8":
            raise ModularError(
                "`model_dtype: int8` needs a frozen backbone and an x86 CPU with AVX2. "
                "Use fp32 or bf16."
            )
        return float_precision(precision)
    return precision


def build_shared_model(start: Start, device: torch.device) -> ModularModel:
    """Return the model to train, with the same precision and weights in every process."""
    precisions = from_all_processes(own_precision(start.options, device))
    model = build_model(start, device, min(precisions, key=_PRECISIONS.index))
    copy_from_first_process(list(model.parameters()))
    return model


def build_model(start: Start, device: torch.device, precision: Precision) -> ModularModel:
    options = start.options
    return ModularModel(
        start.backbone.weights,
        start.module.trans,
        precision,
        device,
        options.dropout,
        options.attention_dropout,
        train_backbone=options.train_backbone,
        backbone_dropout=options.backbone_dropout,
        frozen=options.frozen,
    )


class Run:
    """Trains a model from its `Start` to the last step, and saves it to its `Destination`."""

    def __init__(
        self, start: Start, model: ModularModel, data: Data, destination: Destination
    ) -> None:
        self._start, self._data, self._destination = start, data, destination
        self._options = options = start.options
        if options.early_stopping and data.validation is None:
            raise ModularError("`early_stopping` needs a corpus named valid in `data`.")
        self._rank, self._world_size = rank_and_world_size()
        self._seconds = start.seconds
        state = start.state or {}

        self._summaries = [_summary(corpus) for corpus in data.corpora]
        self._batch_size = BatchSize(options.batch_size, options.batch_type)
        # A position means something only in the stream that it was taken from.
        self._stream_key = repr(
            (self._summaries, self._batch_size, options.bucket_size, options.seed)
        )
        position = state["position"] if state.get("stream") == self._stream_key else {}
        self._stream = self._new_stream(options.bucket_size, Position(**position))

        forced_labels = len(data.tokenizer.settings.target_prefix)
        as_source = _target_as_source(start, data.tokenizer) if options.gram_weight else None
        shortlist = self._shortlist(model.device)
        self._trainer = Trainer(model, options, shortlist, forced_labels, as_source)
        if "optimizer" in state:
            self._trainer.optimizer.load_state(state["optimizer"])

        self._history = History(**state["history"]) if destination.has_history else History()
        self._history.saved_steps = list(destination.own_steps)
        logger.info(self._description())
        self.start_scores: Scores = {}  # on valid, at step 0 of a Trans run
        if data.validation and not (start.whole or start.step):
            self.start_scores = data.validation.scores(self._trainer)
            self._history.validations.append((0, self.start_scores))
        self._anchor: Anchor | None = None

    def train(
        self, options: TrainingOptions, schedule: Callable[[int], float], tensorboard: Any = None
    ) -> History:
        """Train to the end. `schedule` gives each step's factor on the learning rate.

        `options` are the start's, with the steps, the rate and the safeguards fitted to the data.
        """
        self._options = options
        if options.anchor_weight:
            with swapped_trans(self._trainer.model, self._start.first_trans()):
                self._anchor = Anchor(self._trainer.model, self._data.tokenizer)
        unmeasured = [None] * len(self._trainer.model.feed_forwards())
        self._set_sparsity((self._start.state or {}).get("sparse", unmeasured))
        progress = Progress(
            self._start.step, options.train_steps, options.report_every, tensorboard
        )
        try:
            if self.start_scores:
                progress.report_validation(0, self.start_scores)
            for step in range(self._start.step + 1, options.train_steps + 1):
                self._step(step, options.learning_rate * schedule(step), progress)
                if self._validate_and_save(step, progress):
                    break
        finally:
            progress.close()
        if self._history.best_step is not None:
            best = checkpoint_path(self._destination.save_model, self._history.best_step)
            logger.info(f"Best on valid by {options.early_stopping_criteria[0]}: {best}")
        if self.start_scores:
            progress.report_outcome(self.start_scores, self._history.validations[-1][1])
        return self._history

    def _new_stream(self, bucket_size: int, position: Position) -> BatchStream:
        data, seed = self._data, self._options.seed
        return BatchStream(
            data.corpora, data.prepare, self._batch_size, bucket_size, seed, position
        )

    def _shortlist(self, device: torch.device) -> Tensor | None:
        """Return the output ids that the loss covers, or None for the whole vocabulary."""
        if self._options.full_softmax or self._options.train_backbone:
            return None
        if device.type != "cpu":  # a GPU would gain little, and wait while the labels are sorted
            return None
        stream = self._stream
        if self._options.bucket_size != _SHORTLIST_SAMPLE:
            stream = self._new_stream(_SHORTLIST_SAMPLE, Position())
        return target_shortlist(stream.bucket(0), device)

    def _description(self) -> str:
        start, model, size = self._start, self._trainer.model, self._batch_size
        if model.architecture.kind == "alignment":
            trained = " and ".join(part for part in PARTS if part not in self._options.frozen)
        elif start.whole:
            trained = "Enc and Dec"
        else:
            trained = f"{self._options.trans_layers} Trans layer(s)"
        parameters = sum(parameter.numel() for parameter in model.parameters())
        directions = dict.fromkeys(str(start.direction_of(each)) for each in self._data.corpora)
        return (
            f"Training {trained}, {parameters:,} parameters, on {start.module.backbone}, "
            f"{', '.join(directions)}; {model.precision} on {model.device}; "
            f"batches of {size.size} {size.unit}."
        )

    def _step(self, step: int, rate: float, progress: Progress) -> None:
        started = time.perf_counter()
        batches = self._stream.take(self._options.accum_count, self._rank, self._world_size)
        # Seeded by step, so that dropout is the same in a resumed run.
        torch.manual_seed(hash((self._options.seed, step, self._rank)))
        blocks = self._trainer.model.feed_forwards()
        checks_sparsity = step % _SPARSITY_CHECK_EVERY == 0
        for block in blocks:
            if checks_sparsity and block.trained:
                block.is_sparse = None  # the block measures it anew
        if self._anchor:
            # The loss is a sum over target tokens.
            tokens = sum(len(target) - 1 for batch in batches for _, target in batch)
            number = step * self._world_size + self._rank
            self._anchor.add_gradients(number, self._options.anchor_weight * tokens)
        self._trainer.step(batches, rate)
        if checks_sparsity or step == self._start.step + 1:
            self._set_sparsity(from_first_process([block.is_sparse for block in blocks]))
        if step % _WEIGHT_COPY_EVERY == 0:
            copy_from_first_process(list(self._trainer.model.parameters()))
        totals = self._trainer.take_totals() if self._reads_totals(step, progress) else None
        seconds = time.perf_counter() - started
        self._seconds += seconds
        progress.count_step(seconds)
        if totals:
            progress.report_totals(step, self._stream.epoch, rate, totals)

    def _reads_totals(self, step: int, progress: Progress) -> bool:
        """Return whether to read the loss. That makes a GPU wait, so it is done only for a reason.

        It shows divergence, so it comes before every checkpoint.
        """
        is_free = self._trainer.model.device.type == "cpu"
        return is_free or progress.is_line_due(step) or self._validates(step) or self._saves(step)

    def _validates(self, step: int) -> bool:
        is_due = step == self._options.train_steps or step % self._options.valid_steps == 0
        return is_due and self._data.validation is not None

    def _saves(self, step: int) -> bool:
        interval = self._options.save_checkpoint_steps
        return interval > 0 and step % interval == 0

    def _set_sparsity(self, choices: list[bool | None]) -> None:
        """Tell each feed-forward block whether to use sparse products.

        Sparse and dense products round differently, so all processes and a resumed run must agree.
        """
        for block, is_sparse in zip(self._trainer.model.feed_forwards(), choices, strict=False):
            block.is_sparse = is_sparse

    def _validate_and_save(self, step: int, progress: Progress) -> bool:
        """Validate and save where that is due, and return whether this was the last step."""
        options, history = self._options, self._history
        is_last = step == options.train_steps
        is_best = False
        scores: Scores = {}
        if self._data.validation and self._validates(step):
            scores = self._data.validation.scores(self._trainer)
            progress.report_validation(step, scores)
            is_best = history.record(step, self._criteria(scores))
            if options.early_stopping and history.stalls >= options.early_stopping and not is_last:
                progress.log(f"Stopping early: no gain in {history.stalls} validation(s).")
                is_last = True
            if is_last and not self._start.whole:
                trained, scores = scores, self._scale_back(self._data.validation, scores, progress)
                if scores != trained:
                    history.record(step, self._criteria(scores))
            history.validations.append((step, scores))
        if (is_last or is_best or self._saves(step)) and self._rank == 0:
            history.saved_steps.append(step)
            path = self._destination.save(self._checkpoint(step, scores), is_last)
            history.prune(self._destination.save_model, options.keep_checkpoint)
            progress.log(f"Saved {path}")
        return is_last

    def _criteria(self, scores: Scores) -> Scores:
        return {name: scores[name] for name in self._options.early_stopping_criteria}

    def _scale_back(self, validation: Validation, scores: Scores, progress: Progress) -> Scores:
        """Move Trans back towards its start where that is due, and return its scores then."""
        if self._options.scale_back == "never":
            return scores
        trainer, first = self._trainer, self._start.first_trans()
        if not self.start_scores:  # the run was resumed
            with swapped_trans(trainer.model, first):
                self.start_scores = validation.scores(trainer)
        factor = scale_back(trainer, validation, self._options, first, (self.start_scores, scores))
        if factor == 1:
            return scores
        if factor == 0:
            progress.log("Training gained nothing on valid, so Trans is put back to its start.")
            return self.start_scores
        progress.log(f"Trans keeps {factor:.0%} of its change, which scores best on valid.")
        return validation.scores(trainer)

    def _checkpoint(self, step: int, scores: Scores) -> Checkpoint:
        model = self._trainer.model
        record = {
            "step": step,
            "options": asdict(self._options),
            "precision": model.precision,
            "seconds": self._seconds,
            "data": [
                {**summary, **asdict(corpus.files.absolute())}
                for summary, corpus in zip(self._summaries, self._data.corpora, strict=True)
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
        if first := self._start.from_module:
            state["from_module"] = {name: torch.from_numpy(array) for name, array in first.items()}
        checkpoint = Checkpoint(self._start.module, record, state, self._start.whole)
        return checkpoint.with_weights(model.trained_arrays())


def _summary(corpus: Corpus) -> dict[str, Any]:
    return {
        "name": corpus.files.name,
        "pairs": len(corpus),
        "weight": corpus.files.weight,
        "sha256": corpus.sha256,
    }


def _target_as_source(start: Start, tokenizer: Tokenizer) -> Callable[[Ids], Ids]:
    """Return a function that tokenises a target as Enc's input, for the Gram loss."""
    reader = start.backbone.target_language_tokenizer(start.module.direction)
    longest = start.backbone.weights.architecture.max_positions

    def as_source(target: Ids) -> Ids:
        text = tokenizer.text([tokenizer.vocabulary[index] for index in target])
        return reader.source.ids(reader.source_pieces(text))[:longest]

    return as_source
