"""Train, export and translate on the embedded sample, and compare with the bare backbone."""

import subprocess
import sys
import tempfile
from dataclasses import dataclass, replace
from pathlib import Path

import yaml
from sacrebleu.metrics import BLEU

from onmt_modular.errors import ModularError
from onmt_modular.runtime.models import export_model
from onmt_modular.runtime.translator import Translator
from onmt_modular.text.lines import read_lines
from onmt_modular.weights.checkpoint import Checkpoint

SAMPLE = Path(__file__).parent / "sample"
_SHOWN = 4


@dataclass(frozen=True)
class DemoResult:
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
            f"BLEU on {len(self.sources)} test lines of a model-written beekeeping sample: "
            f"{self.bleu(self.before):.1f} before, {self.bleu(self.after):.1f} after"
        )
        return "\n\n".join(["", *examples, summary])


def run_demo(backbone: str = "google-t5/t5-small", steps: int = 100) -> DemoResult:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        checkpoint = _train(folder, backbone, steps)
        bare = folder / "bare.pt"
        Checkpoint(replace(Checkpoint.load(checkpoint).module, trans={})).save(bare)
        sources = list(read_lines(SAMPLE / "test.en"))
        translations = []
        for model in (bare, checkpoint):
            export_model(model, model.with_suffix(""))
            translations.append(Translator(model.with_suffix("")).translate(sources))
    return DemoResult(sources, list(read_lines(SAMPLE / "test.de")), *translations)


def _train(folder: Path, backbone: str, steps: int) -> Path:
    def corpus(name: str) -> dict[str, str]:
        return {"path_src": str(SAMPLE / f"{name}.en"), "path_tgt": str(SAMPLE / f"{name}.de")}

    config = {
        "backbone": backbone,
        "src_lang": "en",
        "tgt_lang": "de",
        "data": {"beekeeping": corpus("train"), "valid": corpus("valid")},
        "save_model": str(folder / "beekeeping"),
        "train_steps": steps,
        "batch_size": 512,
        "report_every": 20,
    }
    path = folder / "demo.yaml"
    path.write_text(yaml.safe_dump(config), encoding="utf-8")
    if subprocess.run([sys.executable, "-m", "onmt.bin.train", "-config", path]).returncode:
        raise ModularError("Training failed; its message is above.")
    return folder / f"beekeeping_step_{steps}.pt"
