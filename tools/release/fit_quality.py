"""Fit the quality filter's weights, and print their cross-validated AUC on ParaCrawl.

Usage: python -m tools.release.fit_quality data

The weights are two multinomial logistic regressions, from signals to faults. They learn from
ParaCrawl's labels (V against A and L) and from spoilt valid and train files, never a test set.
"""

import json
import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from onmt_modular.filtering import verdict
from onmt_modular.filtering.cascade import Cascade
from onmt_modular.filtering.forced import SIGNALS
from onmt_modular.filtering.judge import JudgeFolder
from onmt_modular.filtering.processes import local_processes
from onmt_modular.filtering.surface import Surface
from onmt_modular.formats.lines import read_lines, read_pairs
from onmt_modular.hardware import available_cores
from onmt_modular.text.normalizing import clean
from tools.common import auc
from tools.data.corruption import spoil

# 0 is a good pair; the others count through verdict.FAULTS.
CLASSES = {"clean": 0, "V": 0, "shifted": 1, "A": 1, "copied": 2, "L": 2, "cut": 3, "shuffled": 4}
# More of these never makes a fault likelier, whatever quirks the corpora have.
GOOD_SIGNS = {"least_covered", "most_covered", "agreement", "least_fluent", *SIGNALS}
FOLDS, PENALTY, SMALL_CORPUS = 5, 3.0, 50


@dataclass
class Example:
    corpus: str
    line: int
    weight: float
    fault: int
    cheap: verdict.Signals
    full: verdict.Signals | None


def corpora(data: Path) -> dict[str, tuple[list[tuple[str, ...]], float]]:
    def spoilt(folder: str, split: str, language: str, lines: int) -> list[tuple[str, ...]]:
        files = (data / folder / f"{split}.{side}.gz" for side in ("en", language))
        return spoil(list(read_pairs(*files))[:lines], 0.25, 1, spaced=language != "zh")

    files = (data / f"quality/paracrawl/labelled.{part}.gz" for part in ("en", "de", "label"))
    return {
        "paracrawl": (list(zip(*map(read_lines, files), strict=True)), 2),
        "news": (spoilt("de-en/news", "valid", "de", 3000), 1),
        "it": (spoilt("de-en/it", "valid", "de", 1000), 0.5),
        "law": (spoilt("de-en/law", "valid", "de", 600), 1),
        # Short, even sentences, where little but the model shows a mismatch.
        "conversation": (spoilt("de-en/conversation", "valid", "de", 1000), 0.5),
        "captions": (spoilt("de-en/captions", "valid", "de", 800), 0.5),
        "chinese": (spoilt("en-zh/law", "train", "zh", 4000), 0.3),
    }


def examples(name: str, rows: list[tuple[str, ...]], weight: float, dear: bool) -> list[Example]:
    pairs = [(clean(source), clean(target)) for source, target, _ in rows]
    languages = ("en", "zh" if name == "chinese" else "de")
    lines = [line for line, row in enumerate(rows) if row[2] in CLASSES]
    surface, by_model = Surface(pairs, languages), {}
    if dear and name != "chinese":
        judge = JudgeFolder.of("en-de/base", False, ()).judge(languages, "cpu")
        asked = lines if name == "paracrawl" else lines[: len(lines) // 2]
        found = Cascade.fit(pairs, [judge], languages, 1).model_signals([pairs[n] for n in asked])
        by_model = dict(zip(asked, found, strict=True))
    result = []
    for line in lines:
        cheap, fault = surface.signals(pairs[line]), CLASSES[rows[line][2]]
        full = {**cheap, **by_model[line]} if line in by_model else None
        result.append(Example(name, line, weight, fault, cheap, full))
    # The same pairs again as tiny corpora, where the lexicon knows next to nothing.
    for start in range(0, min(len(by_model), 400) if name != "paracrawl" else 0, SMALL_CORPUS):
        small = Surface(pairs[start : start + SMALL_CORPUS], languages)
        for line in by_model.keys() & range(start, start + SMALL_CORPUS):
            cheap, fault = small.signals(pairs[line]), CLASSES[rows[line][2]]
            full = {**cheap, **by_model[line]}
            result.append(Example(f"{name}, small", line, weight, fault, cheap, full))
    return result


def fit(found: list[Example], stage: str) -> verdict.Weights:
    found = [each for each in found if getattr(each, stage)]
    names = ["bias", *(name for name in getattr(found[0], stage) if name != "identical")]
    values = np.array([[getattr(each, stage).get(name, 1) for name in names] for each in found])
    scales = np.concatenate([[0.1], values[:, 1:].std(0)])
    values, weights = values / scales, np.array([each.weight for each in found])
    wanted = np.eye(1 + len(verdict.FAULTS))[[each.fault for each in found]]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.pad(values @ flat.reshape(len(names), -1), ((0, 0), (1, 0)))
        errors = (softmax(logits, 1) - wanted)[:, 1:] * weights[:, None]
        total = weights @ (logsumexp(logits, 1) - (logits * wanted).sum(1))
        return total + PENALTY / 2 * flat @ flat, (values.T @ errors).ravel() + PENALTY * flat

    start = np.zeros(len(names) * len(verdict.FAULTS))
    bounds = [(None, 0 if name in GOOD_SIGNS else None) for name in names for _ in verdict.FAULTS]
    best = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 300}).x
    rows = (best.reshape(len(names), -1) / scales[:, None]).round(3).tolist()
    return dict(zip(names, rows, strict=True))


def store(stages: dict[str, verdict.Weights]) -> None:
    def listed(weights: verdict.Weights) -> str:
        return ",\n".join(f'  "{name}": {json.dumps(row)}' for name, row in weights.items())

    parts = (f' "{stage}": {{\n{listed(weights)}\n }}' for stage, weights in stages.items())
    verdict.WEIGHTS_FILE.write_text("{\n" + ",\n".join(parts) + "\n}\n", encoding="utf-8")
    verdict.stored_weights.cache_clear()


def cross_validate(found: list[Example]) -> None:
    scored = []
    for fold in range(FOLDS):
        seen = [each for each in found if each.line % FOLDS != fold]
        held = [each for each in found if each.line % FOLDS == fold and each.full]
        cheap, _ = verdict.verdicts([each.cheap for each in held], fit(seen, "cheap"))
        full, _ = verdict.verdicts([each.full for each in held], fit(seen, "full"))
        scored += zip(held, cheap, full, strict=True)
    for name in dict.fromkeys(each.corpus for each, _, _ in scored):
        own = [
            (each.fault == 0, cheap, full) for each, cheap, full in scored if each.corpus == name
        ]
        good, cheap, full = map(np.array, zip(*own, strict=True))
        asked = verdict.is_doubtful(cheap, name.endswith("small"))
        default = np.where(asked, full, cheap)
        dropped = default < verdict.THRESHOLD
        print(
            f"{name}: AUC {auc(default, good):.3f} (cheap alone {auc(cheap, good):.3f}, model on "
            f"all {auc(full, good):.3f}); the model saw {asked.mean():.0%}; dropped "
            f"{dropped[good].mean():.1%} of good and {dropped[~good].mean():.1%} of bad"
        )


def main(data: Path) -> None:
    listed = [(name, *corpus) for name, corpus in corpora(data).items()]

    def all_examples(dear: bool) -> list[Example]:
        with local_processes(lambda at: examples(*listed[at], dear), available_cores()) as submit:
            return [each for job in list(map(submit, range(len(listed)))) for each in job.result()]

    # The cheap weights choose the pairs that a model is calibrated on, so they come first.
    store({"cheap": fit(all_examples(dear=False), "cheap")})
    found = all_examples(dear=True)
    store({stage: fit(found, stage) for stage in ("cheap", "full")})
    cross_validate(found)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
