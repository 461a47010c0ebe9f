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
_SIGNIFICANCE_LEVEL = 0.05


@dataclass(frozen=True)
class TestSet:
    """Source lines and their reference translations, under a name for the report."""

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
        """Read a test set from two parallel files, or from a translation memory."""
        pairs = list(read_pairs(*pair_files(source, reference, languages), encoding))
        if not pairs:
            raise ModularError(f"The test set '{name}' is empty: {source} has no lines.")
        return cls(name, [line for line, _ in pairs], [clean(line) for _, line in pairs])


@dataclass(frozen=True)
class Score:
    """One metric of one model on one test set."""

    model: str
    test: str
    lines: int
    metric: str
    score: float
    margin: float  # half the 95% confidence interval
    p_value: float | None  # paired bootstrap against the first model
    signature: str

    def __str__(self) -> str:
        significant = self.p_value is not None and self.p_value < _SIGNIFICANCE_LEVEL
        return f"{self.score:.1f}*" if significant else f"{self.score:.1f}"


@dataclass(frozen=True)
class EvaluationReport:
    """The scores of models by test sets. It prints as a table."""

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
        return next(
            score for score in self.scores if (score.model, score.test, score.metric) == wanted
        )

    def to_dict(self) -> dict[str, Any]:
        scores = [asdict(score) for score in self.scores]
        return {"format_version": _VERSION, "beam": self.beam, "scores": scores}

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "EvaluationReport":
        check_version(stored.get("format_version"), _VERSION, "The report of scores")
        return cls([Score(**score) for score in stored["scores"]], stored["beam"])

    def notes(self) -> list[str]:
        """Return the lines below the table: its legend, and sacreBLEU's signatures."""
        notes = [f"Each cell is BLEU / chrF, with beam {self.beam}."]
        if len(self.models) > 1:
            notes.append(
                f"* differs from {self.models[0]} (paired bootstrap, p < {_SIGNIFICANCE_LEVEL})."
            )
        return notes + list(
            dict.fromkeys(f"{score.metric}: {score.signature}" for score in self.scores)
        )

    def cell(self, model: str, test: str) -> str:
        return " / ".join(str(self.get(model, test, metric)) for metric in METRICS)

    def __str__(self) -> str:
        rows = [[model, *(self.cell(model, test) for test in self.tests)] for model in self.models]
        table = tabulate(rows, ["model", *self.tests], disable_numparse=True)
        return "\n".join([table, "", *self.notes()])


def evaluate(
    models: Sequence[StrPath], tests: Sequence[TestSet], **options: Any
) -> EvaluationReport:
    """Translate each test set with each model, and score it. `options` go to `Translator`."""
    names = list(dict.fromkeys(os.fspath(model) for model in models))
    if len({test.name for test in tests}) != len(tests):
        raise ModularError("Give each test set a name of its own.")
    translator = Translator(None, **options)
    languages = set()
    for name in names:  # any mistake shows before the long work starts
        translator.use(name)
        languages.add(base_language(translator.target_language()))
    if len(languages) != 1:
        raise ModularError(f"The models must write one language, not {sorted(languages)}.")
    scores = []
    for test in tqdm(tests, unit="test set", disable=None, leave=False):
        outputs = {name: translator.translate(test.sources, name) for name in names}
        scores += compare(outputs, test, min(languages))
    return EvaluationReport(scores, translator.beam)


def compare(outputs: Mapping[str, Sequence[str]], test: TestSet, language: str) -> list[Score]:
    """Score each model's output, and test it against the first by paired bootstrap.

    sacreBLEU picks its tokenizer from `language`, such as `zh` for Chinese.
    """
    logging.getLogger("sacrebleu").setLevel(logging.ERROR)
    references = [list(test.references)]
    metrics = {
        "BLEU": bleu(language, references),
        "chrF": CHRF(references=references),
    }
    paired: Any = PairedTest(list(outputs.items()), metrics, None, "bs", _RESAMPLES)
    signatures, results = paired()
    scores = []
    for metric, key in zip(METRICS, signatures, strict=True):
        baseline = results[key][0]
        for model, result in zip(outputs, results[key], strict=True):
            # sacreBLEU's bootstrap would call a difference of exactly zero significant.
            is_tie = result is not baseline and result.score == baseline.score
            score = Score(
                model=model,
                test=test.name,
                lines=len(test.sources),
                metric=metric,
                score=float(result.score),
                margin=float(result.ci),
                p_value=1.0 if is_tie else result.p_value,
                signature=str(signatures[key]),
            )
            scores.append(score)
    return scores


def bleu(language: str, references: list[list[str]] | None = None) -> BLEU:
    """Return sacreBLEU's BLEU with the usual tokenizer for the target language."""
    try:
        return BLEU(trg_lang=base_language(language), references=references)
    except RuntimeError as error:  # Japanese and Korean need an extra of sacreBLEU's
        raise ModularError(" ".join(str(error).split())) from None
