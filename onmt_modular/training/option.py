"""Declare an option once: its type, default, help and range."""

import math
from dataclasses import MISSING, dataclass, field, fields
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin

from onmt_modular.errors import ModularError

# Which runs an option is for: all, those that train Trans, or those of the alignment model.
Scope = Literal["all", "trans", "alignment"]

_TRUE_WORDS = ("true", "yes", "on", "1")
_FALSE_WORDS = ("false", "no", "off", "0")
_TYPE_NAMES = {int: "a whole number", float: "a number", bool: "true or false", str: "one value"}


@dataclass(frozen=True)
class Range:
    lowest: float
    below: float
    wording: str


AT_LEAST_ONE = Range(1, math.inf, "at least 1")
NOT_NEGATIVE = Range(0, math.inf, "0 or more")
FRACTION = Range(0, 1, "from 0 to below 1")


@dataclass(frozen=True)
class Option:
    """One key of a training config."""

    name: str
    type: type  # of the value, or of each item of a list
    default: Any = None
    help: str = ""
    range: Range | None = None
    choices: tuple[str, ...] = ()
    container: Any = None  # list or tuple, for an option that takes several values
    scope: Scope = "all"
    in_identity: bool = (
        True  # False if it cannot change the weights, so a resumed run may change it
    )
    stock_schedule: bool = False  # OpenNMT-py takes a value for each stage of a run; we take one

    def convert(self, value: Any) -> Any:
        """Return the value in the type that OpenNMT-py's parser gives it.

        The `repr` of the values is hashed to recognise a run, so 1 and 1.0 must not both occur.
        """
        items = list(value) if isinstance(value, list | tuple) else [value]
        if self.stock_schedule and len(items) != 1:
            raise ModularError(f"With a `backbone`, `{self.name}` takes one value, not a schedule.")
        if self.container:
            return self.container(map(self._convert_item, items))
        return self._convert_item(items[0] if self.stock_schedule else value)

    def check(self, value: Any) -> None:
        """Refuse a value outside the option's range or choices."""
        if self.range and not self.range.lowest <= value < self.range.below:
            raise ModularError(f"`{self.name}` must be {self.range.wording}, not {value}.")
        for item in value if self.container else [value]:
            if self.choices and item not in self.choices:
                raise ModularError(f"`{self.name}` takes {', '.join(self.choices)}; not {item}.")

    def _convert_item(self, value: Any) -> Any:
        refusal = ModularError(f"`{self.name}` must be {_TYPE_NAMES[self.type]}, not {value}.")
        if isinstance(value, list | tuple | dict):
            raise refusal
        text = str(value)
        if self.type is bool:
            if text.lower() not in (*_TRUE_WORDS, *_FALSE_WORDS):
                raise refusal
            return text.lower() in _TRUE_WORDS
        try:
            return self.type(text)
        except ValueError:
            raise refusal from None


def option(default: Any, help: str, range: Range | None = None, **more: Any) -> Any:
    """Return a dataclass field that is an option. `more` sets other fields of `Option`."""
    metadata = {"help": help, "range": range, **more}
    if isinstance(default, list):
        return field(default_factory=default.copy, metadata=metadata)
    return field(default=default, metadata=metadata)


def options_of(declaration: Any, **details: dict[str, Any]) -> dict[str, Option]:
    """Return a dataclass's fields as options, by name.

    The annotation gives the type and the choices. `details` adds to a field that was declared
    without `option`.
    """
    options = {}
    for each in fields(declaration):
        default = None if each.default is MISSING else each.default
        settings = _from_annotation(each.type) | dict(each.metadata) | details.get(each.name, {})
        options[each.name] = Option(each.name, default=default, **settings)
    return options


def _from_annotation(annotation: Any) -> dict[str, Any]:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return {"type": str, "choices": arguments}
    if origin in (list, tuple):
        return _from_annotation(arguments[0]) | {"container": origin}
    if origin in (Union, UnionType):
        members = [_from_annotation(member) for member in arguments if member is not NoneType]
        choices = tuple(choice for member in members for choice in member.get("choices", ()))
        return members[0] | {"choices": choices}
    return {"type": annotation}
