"""Register `backbone_tokenize`, which applies a backbone's own tokenizer, with OpenNMT-py."""

from functools import cached_property
from typing import Any

from onmt.transforms import Transform, register_transform

from onmt_modular.errors import ModularError, exit_on_error
from onmt_modular.plugin.parsing import add_option
from onmt_modular.text.languages import Direction
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.training.option_table import RUN_OPTIONS
from onmt_modular.training.transforms import TOKENIZE, Row, tokenize_row
from onmt_modular.zoo.backbones import find_backbone
from onmt_modular.zoo.catalog import ZooCatalog


@register_transform(name=TOKENIZE)
class BackboneTokenize(Transform):
    """Replaces inline codes with placeholders, and splits both sides into the backbone's pieces.

    `backbone` implies it, last or before the noise. List it to run other transforms on pieces.
    """

    @classmethod
    def add_options(cls, parser: Any) -> None:
        add_option(parser.add_argument_group("Transform/Backbone"), RUN_OPTIONS["backbone"])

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

    def apply(self, example: Row, *_: Any, **__: Any) -> Row | None:
        return tokenize_row(self.pipeline, example)
