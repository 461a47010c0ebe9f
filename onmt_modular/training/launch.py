"""Take a run from the user's options to its result: check, read, start or resume, and train."""

import logging
import os
import secrets
from collections.abc import Callable, Mapping
from dataclasses import asdict, replace
from functools import cache
from pathlib import Path
from typing import Any

import torch

from onmt_modular.engines.torch_search import Scheduler, TorchEngine
from onmt_modular.nn.modular import ModularModel
from onmt_modular.training.amount import Amount
from onmt_modular.training.applicable import applicable_options
from onmt_modular.training.corpus import VALID, Corpus, for_training, report_pairs
from onmt_modular.training.data_section import DataSection, is_same_data
from onmt_modular.training.defaults import with_chosen
from onmt_modular.training.destination import Destination, sole_run
from onmt_modular.training.history import History, Scores
from onmt_modular.training.hold_out import with_held_out
from onmt_modular.training.identity import NOT_IN_IDENTITY, RunIdentity
from onmt_modular.training.language_check import check_languages
from onmt_modular.training.named_files import named_files
from onmt_modular.training.option_table import RunOptions
from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.preparation import Preparation
from onmt_modular.training.process_state import training_state
from onmt_modular.training.processes import (
    is_first_process,
    on_first_process,
    process_group,
    refuse_differences,
    training_device,
)
from onmt_modular.training.result import TrainingResult
from onmt_modular.training.run import Data, Run, build_shared_model
from onmt_modular.training.safe_defaults import fitted_to_data, sets_rate, with_safeguards
from onmt_modular.training.saved_files import checkpoint_path
from onmt_modular.training.start import Start, first_step, start_fresh, start_from
from onmt_modular.training.stock import LoadStock, Stock
from onmt_modular.training.validation import Validation
from onmt_modular.weights.new_model import RANDOM
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo.models import load_checkpoint

logger = logging.getLogger("onmt")

_SEED_BITS = 31


def launch(given: Mapping[str, Any], load_stock: LoadStock) -> TrainingResult:
    """Train in this process. `given` holds the options that the user set, already typed."""
    device = training_device(on_gpu=bool(given.get("gpu_ranks")))
    with training_state(device), process_group(device):
        if not is_first_process():
            logger.setLevel(logging.WARNING)
        return _Launcher(given, load_stock).train(device)


class _Launcher:
    """The steps before the first update, ordered so that each refusal comes as early as it can."""

    def __init__(self, given: Mapping[str, Any], load_stock: LoadStock) -> None:
        self._load_stock = load_stock
        self._run = RunOptions.of(given)
        self._earlier: Checkpoint | None = None
        if self._run.train_from:
            self._earlier = on_first_process(load_checkpoint, self._run.train_from)
        if self._earlier and not self._earlier.only_denoises:
            # A translation memory must be told which of its languages to read.
            direction = self._earlier.module.direction
            self._run = replace(
                self._run,
                src_lang=self._run.src_lang or direction.source,
                tgt_lang=self._run.tgt_lang or direction.target,
            )
        self._section = DataSection(self._run, load_stock)
        self._chosen = applicable_options(given, self._section, self._earlier)
        self._stock_for_schedule(with_chosen(TrainingOptions(), self._chosen))

    def train(self, device: torch.device) -> TrainingResult:
        with sole_run(self._run.save_model):
            destination = self._destination()
            self._match_saved_run(destination)
            hashes = on_first_process(self._section.filter_input_hashes)
            identity = RunIdentity.of(self._chosen, hashes)
            on_first_process(destination.refuse_other_run, identity)

            corpora = self._read_corpora()
            identity = identity.with_text(corpora)
            on_first_process(destination.refuse_other_run, identity)

            start = self._start(corpora)
            refuse_differences(_shared_facts(start, corpora))
            identity = identity.with_start(start, corpora)
            vocabulary = self._learnt_vocabulary(start)
            saved = on_first_process(destination.claim, identity, start, corpora, vocabulary)
            if saved and not (saved.state or {}).get("unfinished"):
                return self._finished(saved)
            if saved:
                start = self._resumed(saved, corpora)
                destination.has_history = True
            del saved  # a whole model's checkpoint is large

            if not (start.whole or start.step):
                pairs = sum(map(len, corpora))
                start = replace(start, options=with_safeguards(start.options, self._chosen, pairs))
            if start.options.hold_out and VALID not in self._section.files:
                corpora = with_held_out(corpora, start.options.hold_out)
                self._section.add_held_out()
            start = start.with_spelling(
                corpora, is_trained=bool(start.step or self._run.train_from)
            )
            model = build_shared_model(start, device)
            run = Run(start, model, self._data(start, model, corpora), destination)
            options = self._fitted_options(start, for_training(corpora), run.start_scores)
            history = run.train(options, self._schedule(options, model), self._tensorboard_writer())
            return on_first_process(TrainingResult.of, self._run.save_model, history)

    def _destination(self) -> Destination:
        save_model, earlier = self._run.save_model, self._earlier
        inputs, continued_step = named_files(self._chosen), 0
        if earlier:
            inputs.append(earlier.module.backbone.name)
            step = first_step(earlier, self._chosen)
            path_here = checkpoint_path(save_model, step).resolve()
            is_here = path_here == Path(self._run.train_from).resolve()
            was_here = (earlier.state or {}).get("save_model") == os.path.abspath(save_model)
            continued_step = step if is_here or was_here else 0
        return Destination(save_model, self._run.overwrite, inputs, continued_step)

    def _match_saved_run(self, destination: Destination) -> None:
        """Settle what a config leaves open as the run in `save_model` did, so that it is found."""
        if self._chosen.get("seed", 0) < 0:  # OpenNMT-py's way to ask for any seed
            self._chosen["seed"] = on_first_process(_any_seed, destination)
        # The identity holds the text of `data`, whose keys a YAML writer may have sorted.
        stored = on_first_process(destination.earlier_data)
        if stored and stored != self._run.data and is_same_data(stored, self._run.data):
            self._chosen["data"] = stored
            self._run = replace(self._run, data=stored)
            self._section = DataSection(self._run, self._load_stock)

    def _read_corpora(self) -> list[Corpus]:
        self._section.run_filters(self._chosen)
        corpora = [Corpus(files) for files in self._section.files.values()]
        for corpus in corpora:
            name, level = corpus.files.name, self._run.skip_empty_level
            report_pairs(name, len(corpus), corpus.empty_pairs, level)
        return corpora

    def _start(self, corpora: list[Corpus]) -> Start:
        if not self._run.skip_language_check:
            for corpus in corpora:
                check_languages(corpus, self._run.src_lang, self._run.tgt_lang)
        earlier, self._earlier = self._earlier, None  # a whole model's checkpoint is large
        if earlier:
            return start_from(earlier, self._chosen, corpora)
        return start_fresh(self._chosen, corpora)

    def _learnt_vocabulary(self, start: Start) -> bytes:
        """Return the SentencePiece model that a new model has learnt, or no bytes."""
        is_new = start.module.backbone.name == RANDOM
        if not (start.whole and is_new) or self._chosen.get("src_subword_model"):
            return b""
        (model,) = start.whole.files.values()
        return model

    def _finished(self, last: Checkpoint) -> TrainingResult:
        assert last.state is not None
        path = checkpoint_path(self._run.save_model, last.record["step"])
        logger.info(
            f"This run is done: {path} is its last checkpoint. "
            "To train it again, set `overwrite: true`."
        )
        history = History(**last.state["history"])
        result = on_first_process(TrainingResult.of, self._run.save_model, history)
        return replace(result, was_done=True)

    def _resumed(self, saved: Checkpoint, corpora: list[Corpus]) -> Start:
        changeable = {name: self._chosen[name] for name in self._chosen.keys() & NOT_IN_IDENTITY}
        start = start_from(saved, changeable, corpora)
        logger.info(
            f"This run was stopped before. Going on from its checkpoint of step {start.step}."
        )
        return start

    def _data(self, start: Start, model: ModularModel, corpora: list[Corpus]) -> Data:
        directions = {corpus.files.name: start.direction_of(corpus) for corpus in corpora}
        pipeline_for = cache(start.pipeline)
        prepare = Preparation(self._section, self._chosen, directions, pipeline_for)
        valid = next((corpus for corpus in corpora if corpus.files.name == VALID), None)
        validation = None
        if valid is not None:
            engine = TorchEngine(Scheduler(model, width=1), model, pipeline_for(directions[VALID]))
            validation = Validation(valid, prepare, directions[VALID].target, start.options, engine)
        tokenizer = pipeline_for(start.module.direction).tokenizer
        return Data(for_training(corpora), tokenizer, prepare, validation)

    def _fitted_options(
        self, start: Start, corpora: list[Corpus], start_scores: Scores
    ) -> TrainingOptions:
        """Return the options, fitted to the data if a new run adapts a model that translates."""
        if start.whole or start.step or not start.translates:
            return start.options
        if sets_rate(start.options, self._chosen):
            return start.options
        amount = Amount.of(corpora, start.pipeline(start.module.direction))
        options = fitted_to_data(start.options, self._chosen, amount, start_scores.get("ppl", 0))
        logger.info(
            f"For about {amount.tokens:,} tokens in {amount.pairs:,} distinct pairs: "
            f"train_steps {options.train_steps}, learning_rate {options.learning_rate:.2g}, "
            f"anchor_weight {options.anchor_weight:.2g}."
        )
        if not start_scores and "hold_out" not in self._chosen:
            logger.warning(
                "The pairs are too few or too alike to hold any out, so the result is not checked. "
                "Add a corpus 'valid' to have it compared with the start."
            )
        return options

    def _stock_for_schedule(self, options: TrainingOptions) -> Stock | None:
        if options.decay_method == "linear":
            return None
        name = "Stepwise decay" if options.decay_method == "none" else options.decay_method
        return self._load_stock(f"The learning rate schedule '{name.lower()}'")

    def _schedule(self, options: TrainingOptions, model: ModularModel) -> Callable[[int], float]:
        if stock := self._stock_for_schedule(options):
            return stock.schedule(options, model.architecture.width)
        return options.linear_schedule

    def _tensorboard_writer(self) -> Any:
        if not (self._run.tensorboard and is_first_process()):
            return None
        from torch.utils.tensorboard import SummaryWriter

        return SummaryWriter(self._run.tensorboard_log_dir)


def _shared_facts(start: Start, corpora: list[Corpus]) -> dict[str, object]:
    """Return what every process reads for itself, and must find the same."""
    facts: dict[str, object] = {f"the text of '{c.files.name}'": c.sha256 for c in corpora}
    if start.whole:
        facts["the vocabulary"] = start.whole.vocabulary
    else:
        facts["the backbone"] = start.module.backbone.sha256
    options = asdict(start.options)
    return facts | {f"`{name}`": options[name] for name in options if name not in NOT_IN_IDENTITY}


def _any_seed(destination: Destination) -> int:
    seed = destination.earlier_seed()
    return secrets.randbits(_SEED_BITS) if seed is None else seed
