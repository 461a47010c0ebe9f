"""Read and check the YAML file of the decremental recipe."""

from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import (
    BaseModel,
    ConfigDict,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.filtering.options import DomainOptions, QualityOptions
from onmt_modular.formats.lines import read_lines
from onmt_modular.formats.memories import is_memory, members_sha256
from onmt_modular.formats.safe_yaml import load_yaml
from onmt_modular.storage import StrPath

_SET_BY_THE_RECIPE = ("data", "save_model", "src_lang", "tgt_lang")
_STARTS = {"backbone", "source_bert", "train_from"}  # each run needs one of these
_FOR_ONE_DIRECTION = ("source_bert", "target_bert", "train_from")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Files(_Section):
    """A parallel corpus."""

    path_src: Path | list[Path]
    path_tgt: Path | list[Path]
    encoding: str = "utf-8"

    @model_validator(mode="before")
    @classmethod
    def _one_memory_is_both(cls, given: Any) -> Any:
        if isinstance(given, dict) and is_memory(given.get("path_src") or ""):
            return {"path_tgt": given["path_src"], **given}
        return given

    @cached_property
    def hashes(self) -> tuple[str, str]:
        """The SHA-256 of the source's files and of the target's, computed once."""
        source = members_sha256(self.path_src)
        return source, source if self.path_tgt == self.path_src else members_sha256(self.path_tgt)

    def entry(self, backward: bool) -> dict[str, Any]:
        """Return the corpus as an entry of a training config's `data`."""
        entry = self.model_dump(mode="json")
        if backward:
            entry["path_src"], entry["path_tgt"] = entry["path_tgt"], entry["path_src"]
        return entry


class Config(_Section):
    """The recipe's settings. `forward` and `backward` override `train` for one direction."""

    src_lang: str
    tgt_lang: str
    pool: Files
    valid: Files
    test: Files | None = None
    domain: dict[str, Any]
    quality: dict[str, Any] = {}
    train: dict[str, Any]
    forward: dict[str, Any] = {}
    backward: dict[str, Any] = {}
    epochs: PositiveFloat = 10
    baseline: bool = False
    beam: PositiveInt = 4
    device: Literal["cpu", "cuda"] = "cpu"
    output: Path

    @classmethod
    def read(cls, path: StrPath) -> "Config":
        try:
            config = cls.model_validate(load_yaml("\n".join(read_lines(path)), path))
        except ValidationError as error:
            raise ModularError(f"{path}: {_describe(error)}") from None
        try:  # now, so that a mistake shows before the hours of training
            config._check_training_options()
            config.domain_options()
            config.quality_options()
        except ModularError as error:
            raise ModularError(f"{path}: {error}") from None
        return config

    @property
    def test_files(self) -> Files:
        return self.test or self.valid

    def languages(self, backward: bool = False) -> tuple[str, str]:
        return (self.tgt_lang, self.src_lang) if backward else (self.src_lang, self.tgt_lang)

    def training_options(self, backward: bool) -> dict[str, Any]:
        return self.train | (self.backward if backward else self.forward)

    def domain_options(self) -> dict[str, Any]:
        """Return the section `domain` as keywords of `filter_domain`."""
        return DomainOptions.read(self.domain, prefix="domain.")

    def quality_options(self) -> dict[str, Any]:
        """Return the section `quality` as keywords of `filter_quality`."""
        set_by_the_recipe = ("forward", "backward", "device")
        return QualityOptions.read(self.quality, prefix="quality.", without=set_by_the_recipe)

    def _check_training_options(self) -> None:
        for key in _SET_BY_THE_RECIPE:
            if key in self.train | self.forward | self.backward:
                raise ModularError(f"the recipe sets `{key}` for each run. Remove it.")
        for backward in (False, True):
            if _STARTS.isdisjoint(self.training_options(backward)):
                raise ModularError("`train` needs a `backbone`; for a plain model, random.")
        for key in _FOR_ONE_DIRECTION:
            if key in self.train:
                raise ModularError(
                    f"`{key}` is for one direction. Put it under `forward` and `backward`."
                )


def _describe(error: ValidationError) -> str:
    """Return one sentence on the most telling of pydantic's errors."""
    # A misspelt key is also a missing one, and the former says more.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    name = ".".join(map(str, first["loc"])) or "the config"
    if first["type"] == "extra_forbidden":
        known = [key for kind in (Config, Files) for key in kind.model_fields]
        return f"`{name}` is not an option.{did_you_mean(str(first['loc'][-1]), known)}"
    hint = ' YAML reads a bare no as false; write "no".' if first["input"] is False else ""
    return f"`{name}`: {first['msg']}.{hint}"
