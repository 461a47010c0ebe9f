"""The registered transform that protects spans and applies a backbone's own tokenizer."""

from functools import cached_property
from typing import Any

from onmt.transforms import Transform, register_transform

from onmt_modular.errors import ModularError, exit_on_error
from onmt_modular.plugin.options import TOKENIZE
from onmt_modular.text.languages import Direction
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.zoo.backbones import find_backbone
from onmt_modular.zoo.catalog import ZooCatalog


@register_transform(name=TOKENIZE)
class BackboneTokenize(Transform):
    """`backbone` implies it, last or before the noise. List it to run others on pieces."""

    @classmethod
    def add_options(cls, parser: Any) -> None:
        parser.add_argument_group("Transform/Backbone").add(
            "--backbone",
            "-backbone",
            help="Hub name, zoo name, folder or checkpoint of Enc and Dec, or random for new "
            "ones. For a trained module: where its backbone is now.",
        )

    @classmethod
    def _validate_options(cls, opts: Any) -> None:
        with exit_on_error():
            if "models" not in opts and not (opts.backbone and opts.src_lang and opts.tgt_lang):
                raise ModularError(f"{TOKENIZE} needs `backbone`, `src_lang` and `tgt_lang`.")

    @cached_property
    def pipeline(self) -> TextPipeline:
        return find_backbone(self.opts.backbone, ZooCatalog()).pipeline(
            Direction(self.opts.src_lang, self.opts.tgt_lang)
        )

    def apply(self, example: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any] | None:
        pair = self.pipeline.encode_pair(" ".join(example["src"]), " ".join(example["tgt"]))
        if pair is None:
            return None
        tokenizer = self.pipeline.tokenizer
        frame = (
            len(tokenizer.settings.source_prefix),
            len(tokenizer.source_suffix),
        )  # kept from noise
        return {**example, "src": pair[0], "tgt": pair[1], "frame": frame}
