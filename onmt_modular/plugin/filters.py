"""Register `domain_filter` and `quality_filter` as OpenNMT-py transforms.

Their work is done before training starts, by `filtering/transforms.py`.
"""

import logging
from collections.abc import Mapping
from typing import Any, ClassVar

from onmt.transforms import Transform, register_transform

from onmt_modular.filtering.transforms import (
    DOMAIN_FILTER,
    QUALITY_FILTER,
    apply_filters,
    transform_options,
    without_filters,
)
from onmt_modular.training.corpus import VALID


class _FilterTransform(Transform):
    """A transform that only declares a filter's options."""

    transform_name: ClassVar[str]

    @classmethod
    def options(cls) -> dict[str, str]:
        """Return the help text of each option."""
        return {key: option.help for key, option in transform_options(cls.transform_name).items()}

    @classmethod
    def add_options(cls, parser: Any) -> None:
        title = cls.transform_name.replace("_", " ").capitalize()
        group = parser.add_argument_group(f"Transform/{title}")
        for key, option in transform_options(cls.transform_name).items():
            group.add(
                f"--{key}",
                f"-{key}",
                nargs="+" if option.takes_list else None,
                help=option.help.replace("%", "%%"),  # argparse formats help with %
            )

    def apply(self, example: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
        """Return the example as it is, since validation and translation keep every line."""
        return example


@register_transform(name=DOMAIN_FILTER)
class DomainFilterTransform(_FilterTransform):
    """Keep the pairs that read like a domain."""

    transform_name = DOMAIN_FILTER


@register_transform(name=QUALITY_FILTER)
class QualityFilterTransform(_FilterTransform):
    """Keep the pairs whose sides translate each other."""

    transform_name = QUALITY_FILTER


def filtered(corpus: str, entry: Mapping[str, Any], opt: Any) -> dict[str, Any]:
    """Return a corpus's entry in `data` after its filters have run. `valid` stays whole."""
    if corpus == VALID:
        return {**entry, "transforms": without_filters(entry["transforms"])}
    return apply_filters(corpus, entry, vars(opt), logging.getLogger("onmt").info)
