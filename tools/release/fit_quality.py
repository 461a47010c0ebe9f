"""Fit the quality filter's classifier, and print its cross-validated AUC on ParaCrawl.

The classifier is two multinomial logistic regressions from features to faults: `cheap` has the
surface features, and `full` also a model's. They learn from ParaCrawl's labels (V against A and L)
and from corrupted valid and train files, never from a test set. The result overwrites the package's
classifier.json.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import click
import numpy as np
from scipy.optimize import minimize
from scipy.special import logsumexp, softmax

from onmt_modular.filtering.processes import local_pool
from onmt_modular.filtering.quality import classifier
from onmt_modular.filtering.quality.cascade import Cascade
from onmt_modular.filtering.quality.forced_decoding import MODEL_FEATURES
from onmt_modular.filtering.quality.scoring_model import ModelFolder
from onmt_modular.filtering.quality.surface_features import SurfaceFeatures
from onmt_modular.formats.lines import read_lines, read_pairs
from onmt_modular.hardware import available_cores
from onmt_modular.text.normalizing import clean
from tools.data.corruption import corrupt
from tools.scoring import auc

# 0 is a good pair; the others count through classifier.FAULTS.
CLASSES = {"clean": 0, "V": 0, "shifted": 1, "A": 1, "copied": 2, "L": 2, "cut": 3, "shuffled": 4}
# More of these never makes a fault likelier, whatever quirks the corpora have.
MONOTONIC_FEATURES = {"least_covered", "most_covered", "agreement", "least_fluent", *MODEL_FEATURES}
FOLDS = 5
L2_PENALTY = 3.0
CORRUPTED_SHARE = 0.25
SMALL_CORPUS = 50  # pairs
PAIRS_IN_SMALL_CORPORA = 400
BIAS_SCALE = 0.1  # in place of a standard deviation, so that the bias is hardly penalised

Rows = Sequence[tuple[str, ...]]  # each has a source, a target and a label


@dataclass
class Example:
    """A labelled pair's features. `full` is None if no model scored the pair."""

    corpus: str
    line: int
    weight: float
    fault: int
    cheap: classifier.Features
    full: classifier.Features | None


def corpora(data: Path) -> dict[str, tuple[Rows, float]]:
    """Return each corpus's labelled rows, and its weight in the loss."""

    def corrupted(folder: str, split: str, language: str, lines: int) -> Rows:
        source, target = (data / folder / f"{split}.{side}.gz" for side in ("en", language))
        return corrupt(
            list(read_pairs(source, target))[:lines],
            CORRUPTED_SHARE,
            seed=1,
            spaced=language != "zh",
        )

    files = (data / f"quality/paracrawl/labelled.{part}.gz" for part in ("en", "de", "label"))
    return {
        "paracrawl": (list(zip(*map(read_lines, files), strict=True)), 2),
        "news": (corrupted("de-en/news", "valid", "de", 3000), 1),
        "it": (corrupted("de-en/it", "valid", "de", 1000), 0.5),
        "law": (corrupted("de-en/law", "valid", "de", 600), 1),
        # Short, even sentences, where little but the model shows a mismatch.
        "conversation": (corrupted("de-en/conversation", "valid", "de", 1000), 0.5),
        "captions": (corrupted("de-en/captions", "valid", "de", 800), 0.5),
        "chinese": (corrupted("en-zh/law", "train", "zh", 4000), 0.3),
    }


def examples(name: str, rows: Rows, weight: float, with_model: bool) -> list[Example]:
    """Compute the features of a corpus's pairs."""
    pairs = [(clean(source), clean(target)) for source, target, _ in rows]
    languages = ("en", "zh" if name == "chinese" else "de")
    lines = [line for line, row in enumerate(rows) if row[2] in CLASSES]
    surface = SurfaceFeatures(pairs, languages)
    model_features = {}
    if with_model and name != "chinese":
        model = ModelFolder.find("en-de/base", False, ()).scoring_model(languages, "cpu")
        asked = lines if name == "paracrawl" else lines[: len(lines) // 2]
        features = Cascade.fit(pairs, [model], languages, 1).model_features(
            [pairs[n] for n in asked]
        )
        model_features = dict(zip(asked, features, strict=True))
    result = []
    for line in lines:
        cheap = surface.of(pairs[line])
        fault = CLASSES[rows[line][2]]
        full = {**cheap, **model_features[line]} if line in model_features else None
        result.append(Example(name, line, weight, fault, cheap, full))
    if name == "paracrawl":
        return result
    # The same pairs are used again as tiny corpora, where the lexicon knows next to nothing.
    for start in range(0, min(len(model_features), PAIRS_IN_SMALL_CORPORA), SMALL_CORPUS):
        small = SurfaceFeatures(pairs[start : start + SMALL_CORPUS], languages)
        for line in model_features.keys() & range(start, start + SMALL_CORPUS):
            cheap = small.of(pairs[line])
            fault = CLASSES[rows[line][2]]
            full = {**cheap, **model_features[line]}
            result.append(Example(f"{name}, small", line, weight, fault, cheap, full))
    return result


def fit(labelled: list[Example], stage: str) -> classifier.Coefficients:
    """Fit the regression of the stage `cheap` or `full`, on standardised features."""
    labelled = [example for example in labelled if getattr(example, stage)]
    names = ["bias", *(name for name in getattr(labelled[0], stage) if name != "identical")]
    values = np.array(
        [[getattr(example, stage).get(name, 1) for name in names] for example in labelled]
    )
    scales = np.concatenate([[BIAS_SCALE], values[:, 1:].std(0)])
    values = values / scales
    weights = np.array([example.weight for example in labelled])
    wanted = np.eye(1 + len(classifier.FAULTS))[[example.fault for example in labelled]]

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        logits = np.pad(values @ flat.reshape(len(names), -1), ((0, 0), (1, 0)))
        errors = (softmax(logits, 1) - wanted)[:, 1:] * weights[:, None]
        total = weights @ (logsumexp(logits, 1) - (logits * wanted).sum(1))
        return total + L2_PENALTY / 2 * flat @ flat, (values.T @ errors).ravel() + L2_PENALTY * flat

    start = np.zeros(len(names) * len(classifier.FAULTS))
    bounds = [
        (None, 0 if name in MONOTONIC_FEATURES else None)
        for name in names
        for _ in classifier.FAULTS
    ]
    best = minimize(loss, start, jac=True, bounds=bounds, options={"maxiter": 300}).x
    rows = (best.reshape(len(names), -1) / scales[:, None]).round(3).tolist()
    return dict(zip(names, rows, strict=True))


def store(stages: dict[str, classifier.Coefficients]) -> None:
    """Write the coefficients as JSON, with one feature on each line."""

    def listed(weights: classifier.Coefficients) -> str:
        return ",\n".join(f'  "{name}": {json.dumps(row)}' for name, row in weights.items())

    parts = (f' "{stage}": {{\n{listed(weights)}\n }}' for stage, weights in stages.items())
    classifier.COEFFICIENTS_FILE.write_text("{\n" + ",\n".join(parts) + "\n}\n", encoding="utf-8")
    classifier.stored_coefficients.cache_clear()


def cross_validate(labelled: list[Example]) -> None:
    """Print each corpus's AUC and the shares dropped, on held-out folds."""
    scored: list[tuple[Example, float, float]] = []
    for fold in range(FOLDS):
        seen = [example for example in labelled if example.line % FOLDS != fold]
        held = [example for example in labelled if example.line % FOLDS == fold and example.full]
        cheap, _ = classifier.classify([example.cheap for example in held], fit(seen, "cheap"))
        full, _ = classifier.classify(
            [example.full for example in held if example.full], fit(seen, "full")
        )
        scored += zip(held, cheap, full, strict=True)
    for name in dict.fromkeys(example.corpus for example, _, _ in scored):
        own = [
            (example.fault == 0, cheap, full)
            for example, cheap, full in scored
            if example.corpus == name
        ]
        good, cheap, full = map(np.array, zip(*own, strict=True))
        asked = classifier.is_doubtful(cheap, name.endswith("small"))
        default = np.where(asked, full, cheap)
        dropped = default < classifier.THRESHOLD
        print(
            f"{name}: AUC {auc(default, good):.3f} (cheap alone {auc(cheap, good):.3f}, model on "
            f"all {auc(full, good):.3f}); the model saw {asked.mean():.0%}; dropped "
            f"{dropped[good].mean():.1%} of good and {dropped[~good].mean():.1%} of bad"
        )


def examples_of_corpus(corpus: tuple[str, Rows, float], with_model: bool) -> list[Example]:
    name, rows, weight = corpus
    return examples(name, rows, weight, with_model)


@click.command(help=__doc__)
@click.argument("data", type=Path)
def main(data: Path) -> None:
    listed = [(name, rows, weight) for name, (rows, weight) in corpora(data).items()]

    def all_examples(with_model: bool) -> list[Example]:
        compute = partial(examples_of_corpus, with_model=with_model)
        with local_pool(compute, available_cores()) as submit:
            jobs = [submit(corpus) for corpus in listed]
            return [example for job in jobs for example in job.result()]

    # The cheap stage chooses the pairs that a model is calibrated on, so it is fitted first.
    store({"cheap": fit(all_examples(with_model=False), "cheap")})
    labelled = all_examples(with_model=True)
    store({stage: fit(labelled, stage) for stage in ("cheap", "full")})
    cross_validate(labelled)


if __name__ == "__main__":
    main()
