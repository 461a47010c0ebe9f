"""One model of the recipe: trained, or resumed, or found finished; then scored."""

import hashlib
import json
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from onmt_modular.app.decremental.config import Config, Files
from onmt_modular.app.launching import onmt_train
from onmt_modular.errors import ModularError
from onmt_modular.evaluation.scores import Report, TestSet, evaluate
from onmt_modular.storage import file_sha256, whole_file
from onmt_modular.training.history import History
from onmt_modular.weights.checkpoint import Checkpoint

_BATCH_SENTENCES = 64
_CURVE_POINTS = 5
_FINISHED = "finished.json"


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
    if not (folder / _FINISHED).is_file():
        print(f"Training {direction} on {pairs:,} pairs ({stage}).", file=sys.stderr)
        data = {"train": corpus.model_dump(mode="json"), "valid": valid.model_dump(mode="json")}
        run = {"src_lang": languages[0], "tgt_lang": languages[1], "data": data}
        _train({**options, **run, "save_model": str(folder / "model")}, folder)
    finished = json.loads((folder / _FINISHED).read_bytes())
    checkpoint, scores = (
        folder / finished["checkpoint"],
        folder / f"test-{_digest(config.beam, test)}.json",
    )
    if not scores.is_file():
        test_set = TestSet.read(
            "test", test.path_src, test.path_tgt, test.encoding, (languages[0], languages[1])
        )
        _save(
            scores,
            evaluate([checkpoint], [test_set], beam=config.beam, device=config.device).to_dict(),
        )
    bleu = Report.from_dict(json.loads(scores.read_bytes())).scores[0]
    curve = dict(finished["curve"])
    return Trained(direction, checkpoint, finished["steps"], curve, bleu.score, bleu.signature)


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


def _train(options: dict[str, Any], folder: Path) -> None:
    def saved() -> dict[int, Path]:
        paths = folder.glob("model_step_*.pt")
        return dict(sorted((int(path.stem.rpartition("_")[2]), path) for path in paths))

    last = max(saved(), default=0)
    if last < options["train_steps"]:
        resuming = {"train_from": str(saved()[last]), "reset_optim": "none"} if last else {}
        onmt_train(options | resuming, folder / "train.yaml")
    last = max(saved())
    history = History(**(Checkpoint.load(saved()[last]).state or {})["history"])
    chosen = history.best_step if options.get("early_stopping") and history.best_step else last
    curve = [(step, scores["BLEU"]) for step, scores in history.validations]
    _save(folder / _FINISHED, {"checkpoint": saved()[chosen].name, "steps": last, "curve": curve})


def _digest(options: object, *corpora: Files) -> str:
    files = [(file_sha256(c.path_src), file_sha256(c.path_tgt), c.encoding) for c in corpora]
    text = json.dumps([options, files], sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:8]


def _save(path: Path, content: object) -> None:
    with whole_file(path) as draft:
        draft.write_text(json.dumps(content), encoding="utf-8")
