"""BLEU of long lines when the model gets them whole, and when they are split as by default.

FOLDER holds valid files in English and German.
"""

from pathlib import Path
from unittest import mock

import click
from sacrebleu import corpus_bleu
from tabulate import tabulate

from onmt_modular import Translator
from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.export.composing import composed_folder
from onmt_modular.text.normalizing import clean
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.zoo.catalog import ZooCatalog
from tools.scoring import read_test_set

LINES, SHORT_CHARACTERS = 50, 100


@click.command(help=__doc__)
@click.argument("model")
@click.argument("folder", type=Path)
def main(model: str, folder: Path) -> None:
    valid, translator = read_test_set(folder, "en", "de", "valid"), Translator(model)
    pipeline = CTranslate2Engine(composed_folder(model, ZooCatalog()), "cpu", 1).pipeline
    pairs = list(zip(valid.sources, valid.references, strict=True))
    short = [p for p in pairs if len(p[0]) < SHORT_CHARACTERS and p[0].endswith(tuple(".?!"))]
    triples = zip(*[iter(short)] * 3, strict=False)
    kinds = {
        "three short sentences joined": [
            tuple(map(" ".join, zip(*t, strict=True))) for t in triples
        ],
        "the file's lines that are split": [p for p in pairs if len(pipeline.segments(p[0])) > 1],
    }
    rows = []
    for kind, chosen in kinds.items():
        sources, references = zip(*chosen[:LINES], strict=True)
        with mock.patch.object(
            TextPipeline, "segments", lambda self, line: [self._segment(clean(line))]
        ):
            whole = translator.translate(sources)
        scores = [
            corpus_bleu(o, [references]).score for o in (whole, translator.translate(sources))
        ]
        rows.append([kind, len(sources), *scores])
    print(tabulate(rows, [model, "lines", "whole", "split"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
