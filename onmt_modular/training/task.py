"""The languages of a run, from its options and its corpora."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.training.corpus import Corpus, for_training
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.whole_model import WholeModel


@dataclass(frozen=True)
class Task:
    languages: list[str]
    direction: Direction  # the named one; without names, the first language into itself
    has_pairs: bool  # to train on

    @classmethod
    def of(cls, options: Mapping[str, Any], corpora: Sequence[Corpus]) -> "Task":
        named = {name: options.get(name, "") for name in ("src_lang", "tgt_lang")}
        denoised = [corpus.files.language for corpus in corpora]
        for name, code in named.items():
            if not code and (None in denoised or any(named.values())):
                raise ModularError(f"`{name}` is missing. Give a language code, such as en or de.")
        codes = list(dict.fromkeys(filter(None, [*denoised, *named.values()])))
        direction = Direction(*(code or codes[0] for code in named.values()))
        return cls(codes, direction, any(not c.files.language for c in for_training(corpora)))

    def whole(self, backbone: Backbone) -> WholeModel:
        model = backbone.whole(self.languages, self.direction if self.has_pairs else None)
        if len(model.settings) == 1 and not self.has_pairs:
            raise ModularError(
                f"This model would know {self.languages[0]} alone. Add text in another language, "
                "or name the direction that it is meant for with `src_lang` and `tgt_lang`."
            )
        return model
