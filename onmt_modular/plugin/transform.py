"""The registered transform that protects spans and applies a backbone's own tokenizer."""

from functools import cached_property
from typing import Any

from onmt.transforms import Transform, register_transform

from onmt_modular.errors import ModularError, exit_on_error
from onmt_modular.plugin.options import TOKENIZE
from onmt_modular.text.codec import Codec
from onmt_modular.weights.backbone import Backbone
from onmt_modular.weights.languages import Direction


@register_transform(name=TOKENIZE)
class BackboneTokenize(Transform):
    """`backbone` implies it as the last transform. List it to run others on pieces, after it."""

    @classmethod
    def add_options(cls, parser: Any) -> None:
        parser.add_argument_group("Transform/Backbone").add(
            "--backbone",
            "-backbone",
            help="Hub name or folder of the frozen model. For a trained module: where it is now.",
        )

    @classmethod
    def _validate_options(cls, opts: Any) -> None:
        with exit_on_error():
            if "models" not in opts and not (opts.backbone and opts.src_lang and opts.tgt_lang):
                raise ModularError(f"{TOKENIZE} needs `backbone`, `src_lang` and `tgt_lang`.")

    @cached_property
    def codec(self) -> Codec:
        return Backbone(self.opts.backbone).codec(Direction(self.opts.src_lang, self.opts.tgt_lang))

    def apply(self, example: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any] | None:
        pair = self.codec.encode_pair(" ".join(example["src"]), " ".join(example["tgt"]))
        return None if pair is None else {**example, "src": pair[0], "tgt": pair[1]}
