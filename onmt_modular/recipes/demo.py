"""Filter the embedded sample, adapt to it, and translate beside the bare backbone."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

from sacrebleu.metrics import BLEU

from onmt_modular.errors import ModularError
from onmt_modular.export.composing import export_model
from onmt_modular.filtering.domain import filter_domain
from onmt_modular.filtering.report import FilterResult
from onmt_modular.formats.lines import line_writer, read_lines, read_pairs
from onmt_modular.recipes.adapt import adapt
from onmt_modular.translation.translator import Translator
from onmt_modular.weights.stored.checkpoint import Checkpoint

SAMPLE = Path(__file__).parent / "sample"
_EXAMPLES_SHOWN = 4


@dataclass(frozen=True)
class DemoResult:
    """What the filter kept, and the test lines as translated before and after training."""

    pool: int
    kept: int
    on_topic: int  # of the kept pairs
    verdict: str  # of `adapt`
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
            for row in list(rows)[:_EXAMPLES_SHOWN]
        ]
        summary = (
            f"The domain filter kept {self.kept} of {self.pool} mixed pairs, "
            f"{self.on_topic} of them on beekeeping.\n"
            f"adapt: {self.verdict}\n"
            f"BLEU on {len(self.sources)} test lines of a model-written beekeeping sample: "
            f"{self.bleu(self.before):.1f} before, {self.bleu(self.after):.1f} after"
        )
        return "\n\n".join(["", *examples, summary])


def run_demo(backbone: str = "google-t5/t5-small", steps: int | None = None) -> DemoResult:
    """Run the demo in a temporary folder."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        filtered = _filter(folder)
        kept = list(read_lines(filtered.source))
        checkpoint, verdict = _adapt(folder, filtered, backbone, steps)
        bare = folder / "bare.pt"
        Checkpoint(Checkpoint.load(checkpoint).module.bare()).save(bare)
        sources = list(read_lines(SAMPLE / "test.en"))
        before = _export_and_translate(bare, sources)
        after = _export_and_translate(checkpoint, sources)
    beekeeping = set(read_lines(SAMPLE / "train.en"))
    on_topic = sum(line in beekeeping for line in kept)
    references = list(read_lines(SAMPLE / "test.de"))
    return DemoResult(
        filtered.pairs, len(kept), on_topic, verdict, sources, references, before, after
    )


def _export_and_translate(checkpoint: Path, sources: list[str]) -> list[str]:
    exported = checkpoint.with_suffix("")
    export_model(checkpoint, exported)
    return Translator(exported).translate(sources)


def _filter(folder: Path) -> FilterResult:
    """Mix the sample with other text, and find it again from the 30 valid sentences."""
    for side in ("en", "de"):
        with line_writer(folder / f"pool.{side}") as pool:
            for part in ("other", "train"):
                pool.write(read_lines(SAMPLE / f"{part}.{side}"))
    return filter_domain(
        folder / "pool.en",
        folder / "pool.de",
        folder / "filtered",
        like_src=SAMPLE / "valid.en",
        like_tgt=SAMPLE / "valid.de",
    )


def _adapt(folder: Path, kept: FilterResult, backbone: str, steps: int | None) -> tuple[Path, str]:
    """Adapt to the kept pairs, in a zoo of the demo's own. Return the checkpoint and verdict."""
    memory = folder / "beekeeping.tsv"
    with line_writer(memory) as writer:
        writer.write(map("\t".join, read_pairs(kept.source, kept.target)))
    result = adapt(
        memory,
        src_lang="en",
        tgt_lang="de",
        name="en-de/beekeeping",
        backbone=backbone,
        steps=steps,
        zoo=folder / "zoo",
        work=folder / "run",
    )
    if result.checkpoint is None:
        raise ModularError(result.verdict)
    return result.checkpoint, result.verdict
