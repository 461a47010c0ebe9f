"""How often the checks flag human references, and how many planted errors they find.

FOLDER holds line-aligned files such as valid.en.gz and valid.de.gz. Errors are planted in the
references that pass, with patterns that do not use the checks' word lists.
"""

import random
import re
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import click
from tabulate import tabulate

from onmt_modular.formats.lines import read_pairs
from onmt_modular.text.checks import Checker
from onmt_modular.text.languages import Direction

Plant = Callable[[str, str, random.Random], str | None]

MONTHS = {
    "de": "Januar Februar März April Mai Juni Juli August September Oktober November Dezember",
    "fr": "janvier février mars avril mai juin juillet août septembre octobre novembre décembre",
}
UNITS = {
    "de": ["Meter Kilometer Meilen", "Euro Dollar Pfund", "Tagen Wochen Monaten Jahren", "mg g ml"],
    "fr": ["mètres kilomètres", "euros dollars", "jours semaines mois ans", "mg g ml"],
}
NEGATIONS = {"de": r"\bnicht (?!nur)|\bk(?=ein)", "fr": r"\bn(?:e |')([^ ]+ )pas "}
ANY_NEGATION = {
    "de": r"(?i)\b(?:nicht|kein|nie\b|niema|ohne)",
    "fr": r"\b(?:pas|aucun|jamais|sans)",
}
ENGLISH_NEGATION = r"(?i)\b(?:not|no|never|cannot|without)\b|n['’]t"
ENGLISH_UNIT = (
    r"[$€£]\d|\d (?:k?m|mg|g|ml|(?:kilo)?met[er]+|mile|euro|dollar|pound|day|week|month|year)s?\b"
)
FEWEST_WORDS = 8  # for the errors that take a part of the sentence


def replace_one(
    pattern: str, new: Callable[[re.Match[str]], str], text: str, draw: random.Random
) -> str | None:
    if not (places := list(re.finditer(pattern, text))):
        return None
    found = draw.choice(places)
    return text[: found.start()] + new(found) + text[found.end() :]


def plants(language: str) -> dict[str, Plant]:
    def other_word(groups: list[str], before: str) -> Plant:
        def plant(source: str, target: str, draw: random.Random) -> str | None:
            def other(found: re.Match[str]) -> str:
                group = next(each.split() for each in groups if found[0] in each.split())
                return draw.choice([word for word in group if word != found[0]])

            words = "|".join(" ".join(groups).split())
            return replace_one(rf"{before}(?:{words})\b", other, target, draw)

        return plant

    def another_unit(source: str, target: str, draw: random.Random) -> str | None:
        plant = other_word(UNITS[language], r"(?<=\d )")
        return plant(source, target, draw) if re.search(ENGLISH_UNIT, source) else None

    def changed_digit(source: str, target: str, draw: random.Random) -> str | None:
        return replace_one(
            r"\d", lambda d: str((int(d[0]) + draw.randint(1, 9)) % 10), target, draw
        )

    def lost_number(source: str, target: str, draw: random.Random) -> str | None:
        if not re.search(r"\d", source):
            return None
        return replace_one(r"\d+(?:[.,]\d+)*", lambda _: "", target, draw)

    def lost_negation(source: str, target: str, draw: random.Random) -> str | None:
        # Where a reference has more negations than its source, taking one out proves nothing.
        if (
            not 0
            < len(re.findall(ANY_NEGATION[language], target))
            <= len(re.findall(ENGLISH_NEGATION, source))
        ):
            return None
        return replace_one(NEGATIONS[language], lambda n: "".join(n.groups()), target, draw)

    def of_words(change: Callable[[list[str], list[str], random.Random], list[str]]) -> Plant:
        def plant(source: str, target: str, draw: random.Random) -> str | None:
            words = target.split()
            return (
                " ".join(change(source.split(), words, draw))
                if len(words) >= FEWEST_WORDS
                else None
            )

        return plant

    def loop(source: list[str], words: list[str], draw: random.Random) -> list[str]:
        start, size = draw.randrange(len(words) - 3), draw.randint(1, 3)
        return words[:start] + words[start : start + size] * 3 + words[start + size :]

    return {
        "a digit changed": changed_digit,
        "a number lost": lost_number,
        "another month": other_word([MONTHS[language]], r"\b"),
        "another unit": another_unit,
        "a negation lost": lost_negation,
        "the second half lost": of_words(lambda _, words, draw: words[: len(words) // 2]),
        "the first half lost": of_words(lambda _, words, draw: words[(len(words) + 1) // 2 :]),
        "untranslated": of_words(lambda source, words, draw: source),
        "a loop": of_words(loop),
        "empty": lambda source, target, draw: "",
    }


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--part", default="test")
@click.option("--language", default="de", type=click.Choice(list(MONTHS)))
@click.option("--show", help="Print the references flagged for this kind, or these missed errors.")
def main(folder: Path, part: str, language: str, show: str | None) -> None:
    checker, draw = Checker(Direction("en", language)), random.Random(0)
    pairs = list(read_pairs(folder / f"{part}.en.gz", folder / f"{part}.{language}.gz"))
    kinds, passing = Counter[str](), []
    for source, target in pairs:
        problems = checker.problems(source, target)
        kinds.update({problem.kind for problem in problems})
        if not problems:
            passing.append((source, target))
        for problem in problems:
            if problem.kind == show:
                print(f"{problem}\n  {source}\n  {target}")
    print(f"Flagged {1 - len(passing) / len(pairs):.1%} of {len(pairs):,} references: {kinds}")
    rows = []
    for name, plant in plants(language).items():
        spoilt = [(s, t) for s, good in passing if (t := plant(s, good, draw)) is not None]
        missed = [pair for pair in spoilt if not checker.problems(*pair)]
        rows.append([name, len(spoilt), 100 - 100 * len(missed) / max(1, len(spoilt))])
        for source, target in missed if name == show else ():
            print(f"{source}\n  {target}")
    print(tabulate(rows, ["planted error", "lines", "found, %"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
