"""Filter, train, export and translate on the embedded sample, beside the bare backbone."""

import tempfile
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from sacrebleu.metrics import BLEU

from onmt_modular.export.composing import export_model
from onmt_modular.filtering.domain import filter_domain
from onmt_modular.filtering.report import FilterResult
from onmt_modular.formats.lines import line_writer, read_lines
from onmt_modular.recipes.launching import onmt_train
from onmt_modular.translation.translator import Translator
from onmt_modular.weights.checkpoint import Checkpoint

SAMPLE = Path(__file__).parent / "sample"
_SHOWN = 4


@dataclass(frozen=True)
class DemoResult:
    pool: int
    kept: int
    on_topic: int
    sources: list[str]
    references: list[str]
    before: list[str]
    after: list[str]

    def bleu(self, translations: list[str]) -> float:
        return float(BLEU().corpus_score(translations, [self.references]).score)

    def __str__(self) -> str:
        rows = zip(self.sources, self.before, self.after, self.references, strict=True)
        labels = ("source", "before", "after", "reference")
        examples = [
            "\n".join(f"{label:>10}  {text}" for label, text in zip(labels, row, strict=True))
            for row in list(rows)[:_SHOWN]
        ]
        summary = (
            f"The domain filter kept {self.kept} of {self.pool} mixed pairs, "
            f"{self.on_topic} of them on beekeeping.\n"
            f"BLEU on {len(self.sources)} test lines of a model-written beekeeping sample: "
            f"{self.bleu(self.before):.1f} before, {self.bleu(self.after):.1f} after"
        )
        return "\n\n".join(["", *examples, summary])


def run_demo(backbone: str = "google-t5/t5-small", steps: int = 100) -> DemoResult:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        filtered = _filter(folder)
        kept = list(read_lines(filtered.source))
        checkpoint = _train(folder, filtered, backbone, steps)
        bare = folder / "bare.pt"
        Checkpoint(replace(Checkpoint.load(checkpoint).module, trans={})).save(bare)
        sources = list(read_lines(SAMPLE / "test.en"))
        translations = []
        for model in (bare, checkpoint):
            export_model(model, model.with_suffix(""))
            translations.append(Translator(model.with_suffix("")).translate(sources))
    on_topic = sum(map(set(read_lines(SAMPLE / "train.en")).__contains__, kept))
    references = list(read_lines(SAMPLE / "test.de"))
    return DemoResult(filtered.pairs, len(kept), on_topic, sources, references, *translations)


def _filter(folder: Path) -> FilterResult:
    """Mix the sample with other text, and find it again from the 30 valid sentences."""
    for side in ("en", "de"):
        with line_writer(folder / f"pool.{side}") as pool:
            for part in ("other", "train"):
                pool.write(read_lines(SAMPLE / f"{part}.{side}"))
    likes: dict[str, Any] = {"like_src": SAMPLE / "valid.en", "like_tgt": SAMPLE / "valid.de"}
    return filter_domain(folder / "pool.en", folder / "pool.de", folder / "filtered", **likes)


def _train(folder: Path, filtered: FilterResult, backbone: str, steps: int) -> Path:
    def corpus(source: Path, target: Path) -> dict[str, str]:
        return {"path_src": str(source), "path_tgt": str(target)}

    config = {
        "backbone": backbone,
        "src_lang": "en",
        "tgt_lang": "de",
        "data": {
            "beekeeping": corpus(filtered.source, filtered.target),
            "valid": corpus(SAMPLE / "valid.en", SAMPLE / "valid.de"),
        },
        "save_model": str(folder / "beekeeping"),
        "train_steps": steps,
        "batch_size": 512,
        "report_every": 20,
    }
    onmt_train(config, folder / "demo.yaml")
    return folder / f"beekeeping_step_{steps}.pt"
