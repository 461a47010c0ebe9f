"""Run `align` on files: write the links, draw one pair, and measure the error rate."""

from collections import defaultdict
from itertools import chain, zip_longest
from typing import Any

from onmt_modular.errors import ModularError, require
from onmt_modular.evaluation.alignment import (
    ErrorRate,
    GoldLinks,
    align,
    best_links,
    format_pharaoh,
)
from onmt_modular.export.composing import model_files
from onmt_modular.formats.lines import line_writer, read_lines, read_pairs
from onmt_modular.formats.memories import UNKNOWN, Paths, is_memory, member_files, pair_files
from onmt_modular.storage import StrPath, refuse_clashes
from onmt_modular.zoo.catalog import ZooCatalog
from onmt_modular.zoo.models import model_languages


def align_files(
    model: StrPath,
    source: Paths,
    target: Paths | None,
    output: StrPath,
    *,
    setting: str = "enc2trans",
    mutual: bool = False,
    gold: StrPath | None = None,
    gold_reversed: bool = False,
    heat_map: StrPath | None = None,
    line: int = 1,
    encoding: str = "utf-8",
    **model_options: Any,
) -> dict[str, ErrorRate]:
    """Write the links of one setting. With `gold`, return the error rate of each setting."""
    require("torch", "Word alignment")
    if heat_map:
        require("matplotlib", "A heat map")
    catalog = ZooCatalog(model_options.get("zoos", ()))
    needed = model_files(model, catalog, model_options.get("backbone"))
    refuse_clashes([output, heat_map], chain(member_files(source, target, gold), needed))
    rates: dict[str, ErrorRate] = defaultdict(ErrorRate)
    files = pair_files(source, target, model_languages(model) if is_memory(source) else UNKNOWN)
    pairs = align(model, read_pairs(*files, encoding), **model_options)
    rows = zip_longest(pairs, read_lines(gold, encoding) if gold else ())
    shown = None
    with line_writer(output) as writer:
        for number, (pair, gold_line) in enumerate(rows, 1):
            if gold and (pair is None or gold_line is None):
                raise ModularError(f"{gold} and {source} differ in length, from line {number} on.")
            assert pair is not None
            links = {name: best_links(matrix, mutual) for name, matrix in pair.matrices.items()}
            writer.write([format_pharaoh(links[setting])])
            if number == line:
                shown = pair
            if gold_line is not None:
                wanted = GoldLinks.parse(gold_line, pair, f"{gold}, line {number}", gold_reversed)
                for name, found in links.items():
                    rates[name].add(found, wanted)
    if heat_map:
        from onmt_modular.evaluation.heat_map import draw_correlations

        if shown is None or not (shown.source and shown.target):
            raise ModularError(f"There is no pair with words on line {line} to draw.")
        draw_correlations(shown.source, shown.target, shown.matrices, heat_map)
    return dict(rates)
