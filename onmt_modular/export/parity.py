"""The parity check: a CTranslate2 folder must score sentences as the torch model does."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import ctranslate2
import numpy as np

from onmt_modular.errors import ModularError, require
from onmt_modular.export.compute_types import compute_type
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import Arrays, Weights

if TYPE_CHECKING:
    from onmt_modular.nn.modular import ModularModel

_PROBE_TEXTS = [
    ("The house is small.", "Das Haus ist klein."),
    ("Good morning", "Guten Morgen"),
    (
        "The committee met on 3 May and decided, after a long debate, to publish its report.",
        "Der Ausschuss tagte am 3. Mai und beschloss nach langer Debatte, den Bericht zu drucken.",
    ),
]
_FLOAT32_TOLERANCE = 1e-3  # the largest difference in a token's log-probability
# The mean relative difference. Each type's rounding stays several times below its tolerance.
_HALF_TOLERANCES = {"float16": 0.005, "bfloat16": 0.05}
_INTEGER_TOLERANCE = 0.25


def half_type(quantization: str) -> str | None:
    """Return the 16-bit float type that a quantization computes in on a GPU, if it has one."""
    float_type = quantization.removeprefix("int8_")
    return float_type if float_type in _HALF_TOLERANCES else None


@dataclass(frozen=True)
class ParityProbes:
    """A few sentence pairs, in pieces, with the scores that torch gave them.

    A zoo stores them with each module, so that its export can be checked without torch.
    """

    sources: list[list[str]]
    targets: list[list[str]]
    scores: list[float]  # torch's log-probability of each target piece and end token

    @classmethod
    def from_torch(cls, backbone: Weights, trans: Arrays, tokenizer: Tokenizer) -> "ParityProbes":
        """Score the probe sentences with the torch model."""
        require("torch", "Checking a model that has no stored probe scores")
        from onmt_modular.nn.modular import ModularModel

        longest = backbone.architecture.max_positions - len(tokenizer.opening)
        sources = [tokenizer.source_pieces(source)[:longest] for source, _ in _PROBE_TEXTS]
        targets = [tokenizer.target_pieces(target)[:longest] for _, target in _PROBE_TEXTS]
        scores = _torch_scores(ModularModel(backbone, trans), tokenizer, sources, targets)
        return cls(sources, [tokenizer.settings.target_prefix + each for each in targets], scores)

    def check(self, folder: Path, quantization: str) -> None:
        """Refuse an exported folder whose scores differ by more than its rounding explains."""
        translator = ctranslate2.Translator(
            str(folder), compute_type=compute_type(quantization, "cpu")
        )
        results = translator.score_batch(self.sources, self.targets)
        self._compare([score for result in results for score in result.log_probs], quantization)

    def check_half_precision(self, weights: Weights, tokenizer: Tokenizer, float_type: str) -> None:
        """Refuse a model that overflows or goes wrong when it computes in 16-bit floats.

        `check` cannot see that, because on a CPU CTranslate2 widens such weights to float32.
        """
        from onmt_modular.export.half_precision import check_weights_fit, round_activations
        from onmt_modular.nn.modular import ModularModel

        check_weights_fit(weights.arrays, float_type)
        model = ModularModel(weights, {})
        round_activations(model, float_type)
        targets = [each[len(tokenizer.settings.target_prefix) :] for each in self.targets]
        self._compare(_torch_scores(model, tokenizer, self.sources, targets), float_type)

    def _compare(self, found: list[float], quantization: str) -> None:
        differences = np.abs(np.subtract(found, self.scores))
        if quantization == "float32":
            difference, tolerance = differences.max(), _FLOAT32_TOLERANCE
        else:
            # Unlikely pieces have large scores and large rounding errors.
            difference = (differences / np.maximum(1, np.abs(self.scores))).mean()
            tolerance = _HALF_TOLERANCES.get(quantization, _INTEGER_TOLERANCE)
        if not difference <= tolerance:
            raise ModularError(
                f"The {quantization} export differs from the torch model by {difference:.2g} in "
                f"log-probability (at most {tolerance} is allowed), so it was not kept."
            )


def _torch_scores(
    model: "ModularModel", tokenizer: Tokenizer, sources: list[list[str]], targets: list[list[str]]
) -> list[float]:
    """Return the log-probability of each target piece and end token."""
    examples = [tokenizer.example(*pair) for pair in zip(sources, targets, strict=True)]
    return [
        float(row[label])
        for (_, target), rows in zip(examples, model.eval().logits(examples), strict=True)
        for label, row in zip(target[1:], rows.log_softmax(1), strict=True)
    ]
