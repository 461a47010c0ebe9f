"""BLEU and chrF of several models on several test sets, each compared with the first model."""

import logging
import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from sacrebleu.metrics import BLEU, CHRF
from sacrebleu.significance import PairedTest
from tabulate import tabulate
from tqdm import tqdm

from onmt_modular.errors import ModularError, check_version
from onmt_modular.formats.lines import read_pairs
from onmt_modular.formats.memories import UNKNOWN, Languages, Paths, pair_files
from onmt_modular.storage import StrPath
from onmt_modular.text.languages import base_language
from onmt_modular.text.normalizing import clean
from onmt_modular.translation.translator import Translator

METRICS = ("BLEU", "chrF")
_VERSION = 1
_RESAMPLES = 1000
_SIGNIFICANT = 0.05


@dataclass(frozen=True)
class TestSet:
    __test__ = False  # not for pytest

    name: str
    sources: Sequence[str]
    references: Sequence[str]

    @classmethod
    def read(
        cls,
        name: str,
        source: Paths,
        reference: Paths | None = None,
        encoding: str = "utf-8",
        languages: Languages = UNKNOWN,
    ) -> "TestSet":
        pairs = list(read_pairs(*pair_files(source, reference, languages), encoding))
        if not pairs:
            raise ModularError(f"The test set '{name}' is empty: {source} has no lines.")
        return cls(name, [line for line, _ in pairs], [clean(line) for _, line in pairs])


@dataclass(frozen=True)
class Score:
    model: str
    test: str
    lines: int
    metric: str
    score: float
    margin: float  # half the 95% confidence interval
    p_value: float | None  # paired bootstrap against the first model
    signature: str

    def __str__(self) -> str:
        significant = self.p_value is not None and self.p_value < _SIGNIFICANT
        return f"{self.score:.1f}{'*' * significant}"


@dataclass(frozen=True)
class Report:
    scores: Sequence[Score]
    beam: int

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(score.model for score in self.scores))

    @property
    def tests(self) -> list[str]:
        return list(dict.fromkeys(score.test for score in self.scores))

    def get(self, model: str, test: str, metric: str = "BLEU") -> Score:
        wanted = (model, test, metric)
        return next(s for s in self.scores if (s.model, s.test, s.metric) == wanted)

    def to_dict(self) -> dict[str, Any]:
        scores = [asdict(score) for score in self.scores]
        return {"format_version": _VERSION, "beam": self.beam, "scores": scores}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Report":
        check_version(stored.get("format_version"), _VERSION, "The report of scores")
        return cls([Score(**score) for score in stored["scores"]], stored["beam"])

    def notes(self) -> list[str]:
        notes = [f"Each cell is BLEU / chrF, with beam {self.beam}."]
        if len(self.models) > 1:
            notes.append(f"* differs from {self.models[0]} (paired bootstrap, p < {_SIGNIFICANT}).")
        return notes + list(dict.fromkeys(f"{s.metric}: {s.signature}" for s in self.scores))

    def cell(self, model: str, test: str) -> str:
        return " / ".join(str(self.get(model, test, metric)) for metric in METRICS)

    def __str__(self) -> str:
        rows = [[model, *(self.cell(model, test) for test in self.tests)] for model in self.models]
        table = tabulate(rows, ["model", *self.tests], disable_numparse=True)
        return "\n".join([table, "", *self.notes()])


def evaluate(models: Sequence[StrPath], tests: Sequence[TestSet], **options: Any) -> Report:
    """`options` are those of `Translator`."""
    names = list(dict.fromkeys(os.fspath(model) for model in models))
    if len({test.name for test in tests}) != len(tests):
        raise ModularError("Give each test set a name of its own.")
    translator, languages = Translator(None, **options), set()
    for name in names:  # any mistake shows before the long work starts
        translator.use(name)
        languages.add(base_language(translator.target_language()))
    if len(languages) != 1:
        raise ModularError(f"The models must write one language, not {sorted(languages)}.")
    scores = []
    for test in tqdm(tests, unit="test set", disable=None, leave=False):
        outputs = {name: translator.translate(test.sources, name) for name in names}
        scores += compare(outputs, test, min(languages))
    return Report(scores, translator.beam)


def compare(outputs: Mapping[str, Sequence[str]], test: TestSet, language: str) -> list[Score]:
    """sacreBLEU picks its tokenizer from `language`: `zh` for Chinese."""
    logging.getLogger("sacrebleu").setLevel(logging.ERROR)
    references = [list(test.references)]
    metrics = {
        "BLEU": bleu(language, references),
        "chrF": CHRF(references=references),
    }
    paired: Any = PairedTest(list(outputs.items()), metrics, None, "bs", _RESAMPLES)
    signatures, results = paired()
    return [
        Score(
            model,
            test.name,
            len(test.sources),
            metric,
            float(result.score),
            float(result.ci),
            # The bootstrap calls a difference of exactly nothing significant.
            1.0 if at and result.score == results[key][0].score else result.p_value,
            str(signatures[key]),
        )
        for metric, key in zip(METRICS, signatures, strict=True)
        for at, (model, result) in enumerate(zip(outputs, results[key], strict=True))
    ]


def bleu(language: str, references: list[list[str]] | None = None) -> BLEU:
    try:
        return BLEU(trg_lang=base_language(language), references=references)
    except RuntimeError as error:  # Japanese and Korean need an extra of sacreBLEU's
        raise ModularError(" ".join(str(error).split())) from None
