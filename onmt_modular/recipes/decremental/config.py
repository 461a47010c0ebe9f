"""The recipe's YAML."""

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
from onmt_modular.filtering.selection import Rule, count_or_share
from onmt_modular.formats.lines import read_lines
from onmt_modular.formats.memories import is_memory
from onmt_modular.formats.safe_yaml import load_yaml
from onmt_modular.storage import StrPath

_SET_BY_THE_RECIPE = ("data", "save_model", "src_lang", "tgt_lang")


class _Section(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Files(_Section):
    path_src: Path | list[Path]
    path_tgt: Path | list[Path]
    encoding: str = "utf-8"

    @model_validator(mode="before")
    @classmethod
    def _one_memory_is_both(cls, given: Any) -> Any:
        if isinstance(given, dict) and is_memory(given.get("path_src") or ""):
            return {"path_tgt": given["path_src"], **given}
        return given

    def reversed(self) -> "Files":
        return Files(path_src=self.path_tgt, path_tgt=self.path_src, encoding=self.encoding)


class _Filter(_Section):
    keep: int | float | str | None = None
    threshold: float | None = None
    workers: PositiveInt | None = None
    cluster: str | None = None

    def keywords(self) -> dict[str, Any]:
        keep = None if self.keep is None else count_or_share(str(self.keep))
        Rule(keep, self.threshold)
        return {**self.model_dump(), "keep": keep}


class Domain(_Filter):
    like_src: Path | list[Path] | None = None
    like_tgt: Path | list[Path] | None = None
    terms: bool | None = None


class Quality(_Filter):
    method: Literal["cascade", "levenshtein"] = "cascade"
    beam: PositiveInt = 1


class Config(_Section):
    src_lang: str
    tgt_lang: str
    pool: Files
    valid: Files
    test: Files | None = None
    domain: Domain
    quality: Quality = Quality()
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
            raise ModularError(f"{path}: {_wording(error)}") from None
        for key in _SET_BY_THE_RECIPE:
            if key in config.train | config.forward | config.backward:
                raise ModularError(f"{path}: the recipe sets `{key}` for each run. Remove it.")
        for way in (config.forward, config.backward):
            if not (config.train | way).keys() & {"backbone", "source_bert", "train_from"}:
                raise ModularError(
                    f"{path}: `train` needs a `backbone`; for a plain model, random."
                )
        for key in config.train.keys() & {"source_bert", "target_bert", "train_from"}:
            raise ModularError(
                f"{path}: `{key}` is for one direction. Put it under `forward` and `backward`."
            )
        config.quality.keywords()  # so that a mistake shows before the hours of training
        return config


def _wording(error: ValidationError) -> str:
    # A misspelt key is also a missing one, and the former says more.
    first = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")
    name = ".".join(map(str, first["loc"])) or "the config"
    if first["type"] == "extra_forbidden":
        known = [key for kind in (Config, Files, Domain, Quality) for key in kind.model_fields]
        return f"`{name}` is not an option.{did_you_mean(str(first['loc'][-1]), known)}"
    hint = ' YAML reads a bare no as false; write "no".' * (first["input"] is False)
    return f"`{name}`: {first['msg']}.{hint}"
