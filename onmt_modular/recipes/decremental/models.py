"""Train one model of the decremental recipe, unless that is done, and score it on the test set."""

import hashlib
import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from onmt_modular.errors import ModularError
from onmt_modular.evaluation.scores import EvaluationReport, TestSet, evaluate
from onmt_modular.recipes.decremental.config import Config, Files
from onmt_modular.recipes.train import train
from onmt_modular.storage import atomic_write, read_json
from onmt_modular.training.result import TrainingResult

_SENTENCES_PER_BATCH = 64
_CURVE_POINTS = 5
_DIGEST_CHARACTERS = 8


@dataclass(frozen=True)
class TrainedModel:
    direction: str
    checkpoint: Path
    steps: int
    curve: dict[int, float]  # greedy BLEU on valid, by step
    bleu: float  # on test
    signature: str  # sacreBLEU's


def train_and_score(
    config: Config, stage: str, corpus: Files, pairs: int, backward: bool
) -> TrainedModel:
    """Return the model of one stage and direction, trained for `config.epochs` epochs."""
    source_language, target_language = config.languages(backward)
    direction = f"{source_language}-{target_language}"
    options = _with_schedule(config.training_options(backward), config.epochs * pairs)
    # Other data or options get another folder, so nothing stale is resumed and nothing is lost.
    digest = _digest(options, [corpus, config.valid], backward)
    folder = config.output / stage / f"{direction}-{digest}"
    save_model = str(folder / "model")
    result = TrainingResult.of_finished_run(save_model)
    if result is None:
        print(f"Training {direction} on {pairs:,} pairs ({stage}).", file=sys.stderr)
        run = {
            **options,
            "src_lang": source_language,
            "tgt_lang": target_language,
            "data": {"train": corpus.entry(backward), "valid": config.valid.entry(backward)},
            "save_model": save_model,
            # Whatever the folder holds had this text and these options, if under other paths.
            "overwrite": True,
        }
        with atomic_write(folder / "train.yaml") as draft:  # so that the user can repeat the run
            draft.write_text(yaml.safe_dump(run, sort_keys=False), encoding="utf-8")
        result = train(run)
    checkpoint = result.best if options.get("early_stopping") else result.last
    bleu = _test_report(config, checkpoint, backward).scores[0]
    curve = {step: scores["BLEU"] for step, scores in result.validations.items()}
    steps = result.checkpoints[-1].step
    return TrainedModel(direction, checkpoint, steps, curve, bleu.score, bleu.signature)


def _test_report(config: Config, checkpoint: Path, backward: bool) -> EvaluationReport:
    """Return the checkpoint's scores on the test set, which are kept in a file beside it."""
    path = checkpoint.with_name(f"test-{_digest(config.beam, [config.test_files], backward)}.json")
    try:
        return EvaluationReport.from_dict(read_json(path))
    except (ModularError, LookupError, TypeError):  # not scored yet, or damaged since
        pass
    test, languages = config.test_files.entry(backward), config.languages(backward)
    test_set = TestSet.read("test", test["path_src"], test["path_tgt"], test["encoding"], languages)
    report = evaluate([checkpoint], [test_set], beam=config.beam, device=config.device)
    with atomic_write(path) as draft:
        draft.write_text(json.dumps(report.to_dict()), encoding="utf-8")
    return report


def _with_schedule(chosen: dict[str, Any], sentences: float) -> dict[str, Any]:
    """Add the steps that train on so many sentences, and the validations of a BLEU curve.

    Batches count sentences, as in the paper, so that a number of epochs gives a number of steps.
    """
    options = {"batch_type": "sents", **chosen}
    if options["batch_type"] == "sents":
        options.setdefault("batch_size", _SENTENCES_PER_BATCH)
    elif "train_steps" not in options:
        raise ModularError("`epochs` needs `batch_type: sents`. Or set `train_steps`.")
    try:
        if "train_steps" not in options:
            per_step = options["batch_size"] * _as_list(options.get("accum_count", 1))[0]
            options["train_steps"] = math.ceil(sentences / per_step)
        options.setdefault("valid_steps", math.ceil(options["train_steps"] / _CURVE_POINTS))
    except (TypeError, ZeroDivisionError, IndexError):
        raise ModularError("`batch_size`, `accum_count` and `train_steps` are counts.") from None
    options.setdefault("save_checkpoint_steps", options["valid_steps"])
    options["valid_metrics"] = sorted({"BLEU", *_as_list(options.get("valid_metrics", []))})
    return options


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _digest(options: object, corpora: Sequence[Files], backward: bool) -> str:
    """Return a short hash of options and text. It names stored folders, so it must not change."""
    files = []
    for corpus in corpora:
        hashes = reversed(corpus.hashes) if backward else corpus.hashes
        files.append([*hashes, corpus.encoding])
    text = json.dumps([options, files], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:_DIGEST_CHARACTERS]
