"""The registered transforms `domain_filter` and `quality_filter`.

A threshold needs the whole corpus, and a score should be paid for once. So they run the commands'
code before training starts, and hand the run the pairs that were kept in place of the corpus.
"""

import logging
from collections.abc import Callable, Mapping
from itertools import compress, islice
from pathlib import Path
from typing import Any, ClassVar
from urllib.parse import quote

from onmt.transforms import AVAILABLE_TRANSFORMS, Transform, register_transform

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.filtering.selection import count_or_share
from onmt_modular.formats.lines import line_writer, read_lines
from onmt_modular.formats.memories import is_memory
from onmt_modular.plugin.corpora import corpus_files
from onmt_modular.plugin.options import FILTERS
from onmt_modular.training.corpus import VALID

logger = logging.getLogger("onmt")

_COMMON = {
    "keep": "Keep the best pairs: a count, or a share such as 0.25.",
    "threshold": "Keep the pairs that score at least this.",
    "output": "A folder for scores and reports. Default: beside save_data or save_model.",
    "cluster": "The address of a Dask scheduler to run the shards.",
}


class _Filter(Transform):
    kind: ClassVar[str]
    own_options: ClassVar[dict[str, str]]

    @classmethod
    def options(cls) -> dict[str, str]:
        return {f"{cls.kind}_{name}": text for name, text in (cls.own_options | _COMMON).items()}

    @classmethod
    def add_options(cls, parser: Any) -> None:
        group = parser.add_argument_group(f"Transform/{cls.kind.title()} filter")
        for name, text in cls.options().items():
            group.add(f"--{name}", f"-{name}", nargs="+" if "_like_" in name else None, help=text)

    def apply(self, example: dict[str, Any], *_: Any, **__: Any) -> dict[str, Any]:
        """Validation and translation keep every line."""
        return example


@register_transform(name=FILTERS[0])
class DomainFilter(_Filter):
    kind = "domain"
    own_options: ClassVar = {
        "like_src": "The domain's text or terms, in the source language.",
        "like_tgt": "The domain's text or terms, in the target language.",
        "terms": "true if those are terms, false if they are text. Default: as they look.",
    }


@register_transform(name=FILTERS[1])
class QualityFilter(_Filter):
    kind = "quality"
    own_options: ClassVar = {
        "forward": "A model from the source language to the target's.",
        "backward": "A model from the target language to the source's.",
        "method": "cascade (the default) or levenshtein.",
        "device": "cpu (the default) or cuda.",
    }


def filtered(corpus: str, entry: Mapping[str, Any], opt: Any) -> dict[str, Any]:
    """A corpus's entry in `data`, after its filters have run in their order. Valid stays whole."""
    result = {**entry, "transforms": without_filters(entry["transforms"])}
    listed = () if corpus == VALID else dict.fromkeys(entry["transforms"])
    for name in filter(FILTERS.__contains__, listed):
        is_one_side = result.get("path_tgt") in (None, result.get("path_src"))
        if result.get("lang") or (is_one_side and not is_memory(result.get("path_src") or "")):
            raise ModularError(f"{name} needs pairs, but the corpus '{corpus}' has no `path_tgt`.")
        kind, settings = name.removesuffix("_filter"), _settings(name, entry, opt)
        beside = opt.save_data or opt.save_model
        folder = Path(settings.pop("output", f"{beside}.filters"), quote(str(corpus), " "), kind)
        logger.info(f"Corpus '{corpus}': running {name}.")
        found = _function(name)(
            *(result["path_src"], result["path_tgt"], folder),
            encoding=corpus_files(corpus, result, opt).encoding,
            **settings,
        )
        logger.info(f"Corpus '{corpus}', {name}: {found}")
        if not found.kept:
            raise ModularError(f"{name} kept no pair of the corpus '{corpus}'.")
        paths = {"path_src": found.source, "path_tgt": found.target}
        if result.get("path_align"):
            paths["path_align"] = _kept_alignments(result["path_align"], folder)
        result |= {key: str(path) for key, path in paths.items()} | {"encoding": "utf-8"}
    return result


def _function(name: str) -> Callable[..., Any]:
    """Imported late, since every OpenNMT-py command loads this module."""
    from onmt_modular.filtering.domain import filter_domain
    from onmt_modular.filtering.quality import filter_quality

    return filter_domain if name == FILTERS[0] else filter_quality


def _settings(name: str, entry: Mapping[str, Any], opt: Any) -> dict[str, Any]:
    """The keywords of the filter's function. A corpus's own options win."""
    known, prefix = AVAILABLE_TRANSFORMS[name].options(), name.removesuffix("filter")
    for key in entry.keys() - known.keys():
        if key.startswith(prefix):
            raise ModularError(f"`{key}` is not an option.{did_you_mean(key, known)}")
    given = {key: getattr(opt, key) for key in known}
    if entry.keys() & (rules := {f"{prefix}keep", f"{prefix}threshold"}):
        given |= dict.fromkeys(rules)
    given |= {key: entry[key] for key in entry.keys() & known.keys()}
    settings: dict[str, Any] = {
        key.removeprefix(prefix): _plain(value) if "_like_" in key else str(value)
        for key, value in given.items()
        if value is not None
    }
    parsers = {"keep": count_or_share, "threshold": float, "terms": _truth}
    for key in settings.keys() & parsers.keys():
        try:
            settings[key] = parsers[key](settings[key])
        except ValueError:
            raise ModularError(f"`{prefix}{key}` cannot be {settings[key]}.") from None
    return settings | {key: getattr(opt, key) or None for key in ("src_lang", "tgt_lang")}


def _plain(paths: object) -> str | list[str]:
    """The option parser gives a list even for one path, which may be a text file."""
    listed = [str(path) for path in (paths if isinstance(paths, list) else [paths])]
    return listed[0] if len(listed) == 1 else listed


def _truth(text: str) -> bool:
    return bool(["false", "true"].index(text.lower()))


def without_filters(names: Any) -> list[str]:
    return [name for name in names if name not in FILTERS]


def _kept_alignments(path: str, folder: Path) -> Path:
    rows = islice(read_lines(folder / "scores.tsv"), 1, None)
    with line_writer(folder / "kept.align") as writer:
        writer.write(compress(read_lines(path), (row.split("\t")[1] == "1" for row in rows)))
    return folder / "kept.align"
