"""Register `domain_filter` and `quality_filter` as OpenNMT-py transforms.

Their work is done before training starts, by `filtering/transforms.py`.
"""

from typing import Any, ClassVar

from onmt.transforms import Transform, register_transform

from onmt_modular.filtering.transforms import DOMAIN_FILTER, QUALITY_FILTER, transform_options


class _FilterTransform(Transform):
    """A transform that only declares a filter's options."""

    transform_name: ClassVar[str]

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
