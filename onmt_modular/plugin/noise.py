"""The registered transform for denoising pretraining."""

import random
from dataclasses import fields
from typing import Any

from onmt.transforms import Transform, register_transform

from onmt_modular.errors import exit_on_error
from onmt_modular.text.noise import BLANK, WordNoise

NOISE = "word_noise"
_HELP = {
    "word_shuffle": "How many places a word may move.",
    "word_drop": "The chance that a word is left out.",
    "word_blank": f"The chance that a word becomes {BLANK}.",
}


@register_transform(name=NOISE)
class WordNoiseTransform(Transform):
    """Shuffles, drops and blanks whole source words in training. It goes after the tokenizer."""

    @classmethod
    def add_options(cls, parser: Any) -> None:
        group = parser.add_argument_group("Transform/Word noise")
        for field in fields(WordNoise):
            flags = (f"--{field.name}", f"-{field.name}")
            group.add(*flags, type=field.type, default=field.default, help=_HELP[field.name])

    @classmethod
    def get_specials(cls, opts: Any) -> tuple[list[str], list[str]]:
        return [BLANK], []

    def _parse_opts(self) -> None:
        with exit_on_error():
            self._noise = WordNoise(**{name: getattr(self.opts, name) for name in _HELP})

    def _set_seed(self, seed: int) -> None:
        random.seed(seed)

    def apply(self, example: dict[str, Any], is_train: bool = False, **_: Any) -> dict[str, Any]:
        if not is_train:
            return example
        pieces, (before, after) = example["src"], example.get("frame", (0, 0))
        end = len(pieces) - after
        return {**example, "src": pieces[:before] + self._noise(pieces[before:end]) + pieces[end:]}
