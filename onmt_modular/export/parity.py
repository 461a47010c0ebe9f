"""The parity check: a CTranslate2 folder must score sentences as the torch model does."""

from dataclasses import dataclass
from pathlib import Path

import ctranslate2
import numpy as np

from onmt_modular.errors import ModularError, require
from onmt_modular.text.tokenizers.tokenizer import Tokenizer
from onmt_modular.weights.architecture import Arrays, Weights

_PROBE_TEXTS = [
    ("The house is small.", "Das Haus ist klein."),
    ("Good morning", "Guten Morgen"),
    (
        "The committee met on 3 May and decided, after a long debate, to publish its report.",
        "Der Ausschuss tagte am 3. Mai und beschloss nach langer Debatte, den Bericht zu drucken.",
    ),
]
_FLOAT32_TOLERANCE = 1e-3  # the largest difference in a token's log-probability
# The mean relative difference. Rounding to 8 bits stays far below it, and a wrong weight far above.
_QUANTISED_TOLERANCE = 0.25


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
        examples = [tokenizer.example(*pair) for pair in zip(sources, targets, strict=True)]
        logits = ModularModel(backbone, trans).eval().logits(examples)
        scores = [
            float(row[label])
            for (_, target), rows in zip(examples, logits, strict=True)
            for label, row in zip(target[1:], rows.log_softmax(1), strict=True)
        ]
        return cls(sources, [tokenizer.settings.target_prefix + each for each in targets], scores)

    def check(self, folder: Path, quantization: str) -> None:
        """Refuse an exported folder whose scores differ by more than rounding explains."""
        exact = quantization == "float32"
        translator = ctranslate2.Translator(
            str(folder), compute_type="float32" if exact else "auto"
        )
        results = translator.score_batch(self.sources, self.targets)
        found = [score for result in results for score in result.log_probs]
        differences = np.abs(np.subtract(found, self.scores))
        if exact:
            difference, tolerance = differences.max(), _FLOAT32_TOLERANCE
        else:
            # Unlikely pieces have large scores and large rounding errors.
            relative = differences / np.maximum(1, np.abs(self.scores))
            difference, tolerance = relative.mean(), _QUANTISED_TOLERANCE
        if not difference <= tolerance:
            raise ModularError(
                f"The {quantization} export differs from the torch model by {difference:.2g} in "
                f"log-probability (at most {tolerance} is allowed), so it was not kept."
            )
