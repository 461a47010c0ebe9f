"""The options that decide a translation."""

from collections.abc import Sequence
from dataclasses import dataclass

from onmt_modular.errors import ModularError
from onmt_modular.storage import StrPath

ENGINES = ("auto", "ct2", "torch")


@dataclass(frozen=True)
class Settings:
    """Keyword arguments of `Translator`."""

    beam: int = 4
    fast: bool = False
    device: str = "cpu"
    quantization: str = "int8"
    backbone: str | None = None
    zoos: Sequence[StrPath] = ()
    checks: bool = True
    split: bool = True
    engine: str = "auto"
    prune: bool = True

    def __post_init__(self) -> None:
        if self.engine not in ENGINES:
            raise ModularError(f"`engine` must be one of {', '.join(ENGINES)}, not {self.engine}.")
