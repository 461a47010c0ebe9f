"""Measure what splitting lines into sentences gains, and how well the rules find sentence ends.

FOLDER holds valid files in English and German. If `sentencex` is installed, it is measured too.
"""

import re
from collections.abc import Callable
from importlib.util import find_spec
from itertools import accumulate
from pathlib import Path

import click
from sacrebleu import corpus_bleu
from tabulate import tabulate

from onmt_modular import Translator
from onmt_modular.text.sentences import split_sentences
from tools.scoring import read_test_set

LINES = 50
SHORT_CHARACTERS = 100
JOINED_PAIRS = 450

Splitter = Callable[[str, str], list[str]]


def bleu_whole_and_split(model: str, pairs: list[tuple[str, str]]) -> list[float]:
    """Score lines of three short sentences, without retries."""
    short = [pair for pair in pairs if len(pair[0]) < SHORT_CHARACTERS and pair[0][-1] in ".?!"]
    triples = [short[start : start + 3] for start in range(0, min(len(short), 3 * LINES), 3)]
    sources = [" ".join(source for source, _ in triple) for triple in triples]
    references = [" ".join(reference for _, reference in triple) for triple in triples]
    translators = [Translator(model, split=split, checks=False) for split in (False, True)]
    return [corpus_bleu(each.translate(sources), [references]).score for each in translators]


def sentence_ends(split: Splitter, lines: list[str], language: str) -> list[int]:
    """Join lines in twos. Return the joins, those that are found, and the cuts made elsewhere."""
    whole = [line for line in lines if re.search(r'[.!?]["”“]?$', line) and not line[0].islower()]
    joined = list(zip(whole[::2], whole[1::2], strict=False))[:JOINED_PAIRS]
    found = others = 0
    for first, second in joined:
        sentences = split(f"{first} {second}", language)[:-1]
        ends = set(accumulate(len("".join(sentence.split())) for sentence in sentences))
        is_found = len("".join(first.split())) in ends
        found += is_found
        others += len(ends) - is_found
    return [len(joined), found, others]


@click.command(help=__doc__)
@click.argument("model")
@click.argument("folder", type=Path)
def main(model: str, folder: Path) -> None:
    valid = read_test_set(folder, "en", "de", "valid")
    whole, split = bleu_whole_and_split(
        model, list(zip(valid.sources, valid.references, strict=True))
    )
    print(f"BLEU of three joined sentences: {whole:.1f} whole, {split:.1f} split")
    splitters: dict[str, Splitter] = {"ours": split_sentences}
    if find_spec("sentencex"):
        from sentencex import segment

        splitters["sentencex"] = lambda text, language: list(segment(language, text))
    rows = [
        [name, language, *sentence_ends(splitter, list(lines), language)]
        for name, splitter in splitters.items()
        for language, lines in (("en", valid.sources), ("de", valid.references))
    ]
    print(tabulate(rows, ["splitter", "language", "joins", "found", "other cuts"], "github"))


if __name__ == "__main__":
    main()
