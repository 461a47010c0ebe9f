"""Tell our runs from OpenNMT-py's own, and check the options that the user set for one."""

from collections.abc import Mapping
from typing import Any

from onmt_modular.training.applicable import accepted_options


def is_modular(opt: Any) -> bool:
    """Return whether the parser found a model of ours, and so recorded `opt.chosen`."""
    return "chosen" in opt


def chosen_options(opt: Any, accepted: set[str], implied: Mapping[str, Any]) -> dict[str, Any]:
    """Return what the user set. An option must be accepted, or have the value that is implied."""
    return accepted_options(getattr(opt, "chosen", {}), accepted, implied)
