"""One model of the recipe: trained, or resumed, or found finished; then scored."""

import hashlib
import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.evaluation.scores import Report, TestSet, evaluate
from onmt_modular.formats.memories import members_sha256
from onmt_modular.recipes.decremental.config import Config, Files
from onmt_modular.recipes.launching import onmt_train
from onmt_modular.storage import atomic_write, read_json
from onmt_modular.training.history import History
from onmt_modular.training.saved_files import checkpoint_path, saved_files
from onmt_modular.weights.pickles import check_checksums

_BATCH_SENTENCES = 64
_CURVE_POINTS = 5


@dataclass(frozen=True)
class Trained:
    direction: str
    checkpoint: Path
    steps: int
    curve: dict[int, float]  # greedy BLEU on valid, by step
    bleu: float  # on test
    signature: str


def trained(config: Config, stage: str, corpus: Files, pairs: int, backward: bool) -> Trained:
    languages = [config.src_lang, config.tgt_lang][:: -1 if backward else 1]
    corpus, valid, test = (
        files.reversed() if backward else files
        for files in (corpus, config.valid, config.test or config.valid)
    )
    options = _options(
        config.train | (config.backward if backward else config.forward), config.epochs * pairs
    )
    direction = "-".join(languages)
    # Other data or options get another folder, so nothing stale is resumed and nothing is lost.
    folder = config.output / stage / f"{direction}-{_digest(options, corpus, valid)}"
    save_model, scores = str(folder / "model"), folder / f"test-{_digest(config.beam, test)}.json"
    if not (finished := _finished(save_model)):
        print(f"Training {direction} on {pairs:,} pairs ({stage}).", file=sys.stderr)
        data = {"train": corpus.model_dump(mode="json"), "valid": valid.model_dump(mode="json")}
        run = {"src_lang": languages[0], "tgt_lang": languages[1], "data": data}
        # Whatever the folder holds had this text and these options, if under other paths.
        place = {"save_model": save_model, "overwrite": True}
        onmt_train({**options, **run, **place}, folder / "train.yaml")
        finished = _finished(save_model)
    assert finished is not None
    steps = finished.saved_steps[-1]
    best = finished.best_step if options.get("early_stopping") else None
    checkpoint = checkpoint_path(save_model, best or steps)
    try:
        report = Report.from_dict(read_json(scores))
    except (ModularError, LookupError, TypeError):  # not scored yet, or damaged since
        files = (test.path_src, test.path_tgt, test.encoding)
        test_set = TestSet.read("test", *files, (languages[0], languages[1]))
        report = evaluate([checkpoint], [test_set], beam=config.beam, device=config.device)
        with atomic_write(scores) as draft:
            draft.write_text(json.dumps(report.to_dict()), encoding="utf-8")
    bleu = report.scores[0]
    curve = {step: found["BLEU"] for step, found in finished.validations}
    return Trained(direction, checkpoint, steps, curve, bleu.score, bleu.signature)


def _finished(save_model: str) -> History | None:
    """Return the history of the run, unless it has not ended or its last checkpoint is damaged."""
    last = next((file for file in saved_files(save_model) if file.is_last), None)
    if last is None:
        return None
    try:
        check_checksums(last.path)
    except ModularError:
        return None
    return History(**last.state["history"])


def _options(chosen: dict[str, Any], sentences: float) -> dict[str, Any]:
    """Batches count sentences, as in the paper, so that equal epochs give steps."""
    options = {"batch_type": "sents", **chosen}
    if options["batch_type"] == "sents":
        options.setdefault("batch_size", _BATCH_SENTENCES)
    elif "train_steps" not in options:
        raise ModularError("`epochs` needs `batch_type: sents`. Or set `train_steps`.")
    try:
        if "train_steps" not in options:
            accumulated = options.get("accum_count", 1)
            per_step = options["batch_size"] * (
                accumulated[0] if isinstance(accumulated, list) else accumulated
            )
            options["train_steps"] = math.ceil(sentences / per_step)
        options.setdefault("valid_steps", math.ceil(options["train_steps"] / _CURVE_POINTS))
    except (TypeError, ZeroDivisionError):
        raise ModularError("`batch_size`, `accum_count` and `train_steps` are counts.") from None
    options.setdefault("save_checkpoint_steps", options["valid_steps"])
    metrics = options.get("valid_metrics", [])
    options["valid_metrics"] = sorted(
        {"BLEU", *([metrics] if isinstance(metrics, str) else metrics)}
    )
    return options


def _digest(options: object, *corpora: Files) -> str:
    files = [(*map(members_sha256, (c.path_src, c.path_tgt)), c.encoding) for c in corpora]
    text = json.dumps([options, files], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:8]
