"""The share of protected spans that a model puts in place itself, with no rescue by us."""

from pathlib import Path

import click

from onmt_modular.engines.ct2 import CTranslate2Engine
from onmt_modular.export.composing import composed_folder
from onmt_modular.formats.lines import read_lines
from onmt_modular.zoo.catalog import ZooCatalog


@click.command(help=__doc__)
@click.argument("model")
@click.argument("source", type=Path)
def main(model: str, source: Path) -> None:
    loaded = CTranslate2Engine(composed_folder(model, ZooCatalog()), "cpu", threads=2, fast=False)
    segments = [each for line in read_lines(source) for each in loaded.pipeline.segments(line)]
    spans = in_place = intact = 0
    for segment in segments:
        if segment.pieces and segment.protected.spans:
            ((best,),) = loaded.search([segment.pieces], beam=4)
            written, protected = loaded.pipeline.tokenizer.text(best.pieces), segment.protected
            spans += len(protected.spans)
            in_place += len(protected.spans) - len(protected.dropped(written))
            intact += sum(span.text in protected.restore(written) for span in protected.spans)
    print(f"{spans} spans: {in_place} in place ({in_place / spans:.1%}), {intact} in the output")


if __name__ == "__main__":
    main()
