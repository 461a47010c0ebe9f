"""The filters' options, declared once.

The keywords of `filter_domain` and `filter_quality`, the commands' flags, the transforms' options
and the recipe's sections all come from these classes. Every command imports this module, so it
imports nothing heavy.
"""

# ruff: noqa: RUF009 (`_option` returns a dataclass field, which this rule cannot see)

import inspect
import math
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, TypeVar

from onmt_modular.errors import ModularError, did_you_mean

if TYPE_CHECKING:
    from onmt_modular.formats.memories import Paths
    from onmt_modular.storage import StrPath

Function = TypeVar("Function", bound=Callable[..., Any])

CASCADE, LEVENSHTEIN = "cascade", "levenshtein"


def parse_count_or_share(value: object) -> int | float:
    """Read a count such as 5000, or a share such as 0.25 or 25%."""
    text = str(value)
    try:
        if text.isdigit():
            return int(text)
        return float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        raise ModularError(f"`keep` takes 5000, 0.25 or 25%, for example; not {text}.") from None


def parse_paths(value: object) -> str | list[str]:
    """Read one path or several. A list of one becomes that path, since it may be a text file."""
    paths = [str(path) for path in value] if isinstance(value, list | tuple) else [str(value)]
    return paths[0] if len(paths) == 1 else paths


def parse_bool(value: object) -> bool:
    text = str(value).lower()
    if text not in ("true", "false"):
        raise ValueError(text)
    return text == "true"


def parse_positive(value: object) -> int:
    number = int(str(value))
    if number < 1:
        raise ValueError(number)
    return number


def parse_number(value: object) -> float:
    return float(str(value))


@dataclass(frozen=True)
class Option:
    """How an option is described to users, and read from a command line or a YAML file."""

    help: str
    parse: Callable[[object], Any] = str
    metavar: str | None = None
    choices: tuple[str, ...] = ()
    opposite: str | None = None  # the flag that sets a true-or-false option to false

    @property
    def takes_list(self) -> bool:
        return self.parse is parse_paths

    def read(self, key: str, value: object) -> Any:
        """Return the parsed value. `key` is the option as the user wrote it."""
        if self.choices and value not in self.choices:
            raise ModularError(f"`{key}` takes {' or '.join(self.choices)}, not {value}.")
        try:
            return self.parse(value)
        except ValueError:
            raise ModularError(f"`{key}` cannot be {value}. {self.help}") from None


def _option(default: Any, *description: Any, **more: Any) -> Any:
    return field(default=default, metadata={"option": Option(*description, **more)})


@dataclass(frozen=True, kw_only=True)
class FilterOptions:
    """The options of both filters."""

    keep: int | float | None = _option(
        None, "Keep the best pairs: a count, or 0.25, or 25%.", parse_count_or_share, "N"
    )
    threshold: float | None = _option(
        None, "Keep the pairs that score at least this.", parse_number, "X"
    )
    workers: int | None = _option(
        None, "Local processes, from 1. Default: the cores available.", parse_positive, "N"
    )
    cluster: str | None = _option(None, "A Dask scheduler to share the work.", str, "ADDRESS")

    # These are not the filter's own: a command or a config sets them for all that it runs.
    src_lang: str | None = None
    tgt_lang: str | None = None
    encoding: str = "utf-8"
    progress: Callable[[int, int], object] | None = None  # gets the pairs scored, and the total

    def __post_init__(self) -> None:
        keep = self.keep
        if keep is not None and self.threshold is not None:
            raise ModularError("Give `keep` or `threshold`, not both.")
        if keep is not None and not (keep >= 0 and (isinstance(keep, int) or keep <= 1)):
            raise ModularError(
                f"`keep` is a count such as 5000 or a share such as 0.25; not {keep}."
            )
        if self.threshold is not None and not math.isfinite(self.threshold):
            raise ModularError(f"`threshold` must be a number, not {self.threshold}.")
        for name, option in self.declared().items():
            value = getattr(self, name)
            if option.choices:
                option.read(name, value)
            elif option.parse is parse_positive and value is not None and value < 1:
                raise ModularError(f"`{name}` must be at least 1.")

    @classmethod
    def declared(cls) -> dict[str, Option]:
        """Return the filter's own options, by keyword."""
        return {each.name: each.metadata["option"] for each in fields(cls) if each.metadata}

    @classmethod
    def read(
        cls, given: Mapping[str, Any], prefix: str = "", without: Collection[str] = ()
    ) -> dict[str, Any]:
        """Check options from a command line or a config, and return them as keywords.

        Messages put `prefix` before an option's name. The options in `without` are refused, and
        a value of None stands for the default.
        """
        known = {name: option for name, option in cls.declared().items() if name not in without}
        keywords = {}
        for name, value in given.items():
            key = f"{prefix}{name}"
            if name not in known:
                hint = did_you_mean(key, [prefix + each for each in known])
                raise ModularError(f"`{key}` is not an option.{hint}")
            if value is not None:
                keywords[name] = known[name].read(key, value)
        cls(**keywords)  # checks the values against each other
        return keywords

    @classmethod
    def as_keywords_of(cls, function: Function) -> Function:
        """Show these options in place of a function's `**options`, for `help` and notebooks."""
        signature = inspect.signature(function)
        *own, _ = signature.parameters.values()
        options = inspect.signature(cls).parameters.values()
        vars(function)["__signature__"] = signature.replace(parameters=[*own, *options])
        return function


@dataclass(frozen=True, kw_only=True)
class DomainOptions(FilterOptions):
    """The options of the domain filter."""

    like_src: "Paths | None" = _option(
        None, "The domain's text or terms, in the source language.", parse_paths, "FILE"
    )
    like_tgt: "Paths | None" = _option(
        None, "The domain's text or terms, in the target language.", parse_paths, "FILE"
    )
    terms: bool | None = _option(
        None,
        "Whether the domain's files hold terms (true) or text (false). Default: as they look.",
        parse_bool,
        opposite="text",
    )


@dataclass(frozen=True, kw_only=True)
class QualityOptions(FilterOptions):
    """The options of the quality filter."""

    forward: "StrPath | None" = _option(
        None, "A model from the source language to the target's.", str, "MODEL"
    )
    backward: "StrPath | None" = _option(
        None, "A model from the target language to the source's.", str, "MODEL"
    )
    method: str = _option(
        CASCADE, "cascade (the default), or the paper's.", choices=(CASCADE, LEVENSHTEIN)
    )
    beam: int = _option(1, "For levenshtein. 1, the default, is greedy.", parse_positive, "N")
    device: str = _option("cpu", "Where the models run. Default: cpu.", choices=("cpu", "cuda"))

    zoos: "Sequence[StrPath]" = ()
