"""Register `word_noise`, the transform of denoising pretraining, with OpenNMT-py."""

import random
from typing import Any

from onmt.transforms import Transform, register_transform

from onmt_modular.errors import exit_on_error
from onmt_modular.plugin.parsing import add_option
from onmt_modular.text.noise import BLANK
from onmt_modular.training.option_table import NOISE_OPTIONS
from onmt_modular.training.transforms import NOISE, Row, add_noise, word_noise


@register_transform(name=NOISE)
class WordNoiseTransform(Transform):
    """Shuffles, drops and blanks whole source words in training. It goes after the tokenizer."""

    @classmethod
    def add_options(cls, parser: Any) -> None:
        group = parser.add_argument_group("Transform/Word noise")
        for option in NOISE_OPTIONS.values():
            add_option(group, option)

    @classmethod
    def get_specials(cls, opts: Any) -> tuple[list[str], list[str]]:
        return [BLANK], []

    def _parse_opts(self) -> None:
        with exit_on_error():
            self._noise = word_noise(vars(self.opts))

    def _set_seed(self, seed: int) -> None:
        random.seed(seed)

    def apply(self, example: Row, is_train: bool = False, **_: Any) -> Row:
        return add_noise(self._noise, example) if is_train else example
