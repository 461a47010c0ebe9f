"""Read YAML within limits on its nesting and on what its aliases expand to."""

from dataclasses import dataclass
from typing import Any

import yaml

from onmt_modular.errors import ModularError

MAX_DEPTH = 50
MAX_ALIASED_CHARACTERS = 1_000_000
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the one that OpenNMT-py's parser takes


@dataclass
class _Node:
    """A value's size in characters and its levels of nesting, with aliases written out."""

    anchor: str | None = None
    size: int = 1
    depth: int = 0


def load_yaml(text: str, place: object) -> Any:
    """Parse YAML text. `place` names it in messages."""
    try:
        _check_limits(text, place)
        return yaml.load(text, _LOADER)
    except (yaml.YAMLError, ValueError) as error:  # a date such as 2020-13-45 is a ValueError
        raise ModularError(f"{place} is not valid YAML: {' '.join(str(error).split())}") from None


def _check_limits(text: str, place: object) -> None:
    """Refuse YAML that nests too deeply or whose aliases expand too far.

    The check walks the parser's events, so it needs no recursion and expands nothing.
    """
    open_nodes = [_Node()]
    anchored: dict[str, _Node] = {}
    aliased_size = 0
    for event in yaml.parse(text, _LOADER):
        if isinstance(event, yaml.CollectionStartEvent):
            open_nodes.append(_Node(event.anchor, depth=1))
            if event.anchor:  # an alias inside its own anchor nests without end
                anchored[event.anchor] = _Node(depth=MAX_DEPTH)
            node = _Node(size=0)
        elif isinstance(event, yaml.CollectionEndEvent):
            node = open_nodes.pop()
        elif isinstance(event, yaml.ScalarEvent):
            node = _Node(event.anchor, size=1 + len(event.value))
        elif isinstance(event, yaml.AliasEvent):
            node = anchored.get(event.anchor or "", _Node())
            aliased_size += node.size
        else:
            continue
        if node.anchor:
            anchored[node.anchor] = node
        open_nodes[-1].size += node.size
        open_nodes[-1].depth = max(open_nodes[-1].depth, node.depth + 1)
        if len(open_nodes) - 1 + node.depth > MAX_DEPTH:
            raise ModularError(f"{place} is nested more than {MAX_DEPTH} levels deep.")
        if aliased_size > MAX_ALIASED_CHARACTERS:
            raise ModularError(
                f"{place} has aliases that expand to over {MAX_ALIASED_CHARACTERS:,} characters."
            )
