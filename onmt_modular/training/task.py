"""Work out the languages of a run from its options and its corpora."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.text.languages import Direction
from onmt_modular.training.corpus import Corpus, for_training
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.stored.whole_model import WholeModel


@dataclass(frozen=True)
class Task:
    """The languages that a run sees, and whether it translates or only denoises."""

    languages: list[str]
    direction: Direction  # the named one; without names, the first language into itself
    only_denoises: bool

    @classmethod
    def of(cls, chosen: Mapping[str, Any], corpora: Sequence[Corpus]) -> "Task":
        named = {name: chosen.get(name, "") for name in ("src_lang", "tgt_lang")}
        denoised = [corpus.files.language for corpus in corpora if corpus.files.language]
        has_pairs = not corpora or len(denoised) < len(corpora)
        for name, code in named.items():
            if not code and (has_pairs or any(named.values())):
                raise ModularError(f"`{name}` is missing. Give a language code, such as en or de.")
        languages = list(dict.fromkeys(code for code in [*denoised, *named.values()] if code))
        direction = Direction(named["src_lang"] or languages[0], named["tgt_lang"] or languages[0])
        trained_on = [corpus.files.language for corpus in for_training(corpora)]
        return cls(languages, direction, only_denoises=bool(trained_on) and all(trained_on))

    def whole(self, backbone: Backbone) -> WholeModel:
        """Return the backbone as a whole model that knows this task's languages."""
        model = backbone.whole(self.languages, None if self.only_denoises else self.direction)
        if len(model.settings) == 1 and self.only_denoises:
            raise ModularError(
                f"This model would know {self.languages[0]} alone. Add text in another language, "
                "or name the direction that it is meant for with `src_lang` and `tgt_lang`."
            )
        return model
