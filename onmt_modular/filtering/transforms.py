"""The transforms `domain_filter` and `quality_filter` of a training config.

A threshold needs the whole corpus, and a score should be computed only once. So these transforms
run the filters before training starts, and training reads the kept pairs in place of the corpus.
Every OpenNMT-py command imports this module, so the filters are imported only when one runs.
"""

from collections.abc import Callable, Iterable, Mapping
from itertools import compress, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.filtering.options import DomainOptions, FilterOptions, Option, QualityOptions
from onmt_modular.formats.lines import line_writer, read_lines
from onmt_modular.formats.memories import is_memory

if TYPE_CHECKING:
    from onmt_modular.filtering.report import FilterResult

DOMAIN_FILTER, QUALITY_FILTER = "domain_filter", "quality_filter"
FILTERS: dict[str, type[FilterOptions]] = {
    DOMAIN_FILTER: DomainOptions,
    QUALITY_FILTER: QualityOptions,
}

_OUTPUT = Option("A folder for scores and reports. Default: beside save_data or save_model.")


def transform_options(transform: str) -> dict[str, Option]:
    """Return a transform's options by their keys in a config, such as `domain_keep`."""
    options = FILTERS[transform].declared() | {"output": _OUTPUT}
    return {f"{_kind(transform)}_{name}": option for name, option in options.items()}


def without_filters(transforms: Iterable[str]) -> list[str]:
    return [name for name in transforms if name not in FILTERS]


def apply_filters(
    corpus: str, entry: Mapping[str, Any], config: Mapping[str, Any], log: Callable[[str], object]
) -> dict[str, Any]:
    """Run the filters among a corpus's transforms, in their order, and return its new entry.

    `entry` is the corpus's part of `data`, with its `transforms` filled in. `config` holds the
    run's top-level options. The new entry names the kept pairs, and the transforms that are left.
    """
    result = {**entry, "transforms": without_filters(entry["transforms"])}
    for transform in dict.fromkeys(name for name in entry["transforms"] if name in FILTERS):
        if not _has_pairs(result):
            raise ModularError(
                f"{transform} needs pairs, but the corpus '{corpus}' has no `path_tgt`."
            )
        kind = _kind(transform)
        given = _given_options(transform, entry, config)
        beside = config.get("save_data") or config.get("save_model")
        parent = given.pop("output") or f"{beside}.filters"
        folder = Path(str(parent), quote(str(corpus), safe=" "), kind)
        keywords = FILTERS[transform].read(given, prefix=f"{kind}_")
        log(f"Corpus '{corpus}': running {transform}.")
        filtered = _filter_function(transform)(
            result["path_src"],
            result.get("path_tgt"),
            folder,
            encoding=result.get("encoding") or config.get("encoding") or "utf-8",
            src_lang=config.get("src_lang") or None,
            tgt_lang=config.get("tgt_lang") or None,
            **keywords,
        )
        log(f"Corpus '{corpus}', {transform}: {filtered}")
        if not filtered.kept:
            raise ModularError(f"{transform} kept no pair of the corpus '{corpus}'.")
        if result.get("path_align"):
            result["path_align"] = str(_write_kept_alignments(result["path_align"], folder))
        result["path_src"] = str(filtered.source)
        result["path_tgt"] = str(filtered.target)
        result["encoding"] = "utf-8"
    return result


def _kind(transform: str) -> str:
    return transform.removesuffix("_filter")


def _has_pairs(entry: Mapping[str, Any]) -> bool:
    if entry.get("lang"):  # monolingual text, for denoising
        return False
    has_two_files = entry.get("path_tgt") not in (None, entry.get("path_src"))
    return has_two_files or is_memory(entry.get("path_src") or "")


def _given_options(
    transform: str, entry: Mapping[str, Any], config: Mapping[str, Any]
) -> dict[str, Any]:
    """Return the transform's options without their prefix. A corpus's own options win."""
    known = transform_options(transform)
    prefix = f"{_kind(transform)}_"
    own = {key: value for key, value in entry.items() if key.startswith(prefix)}
    for key in own:
        if key not in known:
            raise ModularError(f"`{key}` is not an option.{did_you_mean(key, known)}")
    given = {key: config.get(key) for key in known}
    # These two exclude each other, so a corpus that sets either overrides both.
    rule_keys = [f"{prefix}keep", f"{prefix}threshold"]
    if any(key in own for key in rule_keys):
        given |= dict.fromkeys(rule_keys)
    return {key.removeprefix(prefix): value for key, value in (given | own).items()}


def _filter_function(transform: str) -> "Callable[..., FilterResult]":
    if transform == DOMAIN_FILTER:
        from onmt_modular.filtering.domain import filter_domain

        return filter_domain
    from onmt_modular.filtering.quality import filter_quality

    return filter_quality


def _write_kept_alignments(alignments: str, folder: Path) -> Path:
    """Write the word alignments of the kept pairs beside them, and return the file."""
    rows = islice(read_lines(folder / "scores.tsv"), 1, None)
    is_kept = (row.split("\t")[1] == "1" for row in rows)
    path = folder / "kept.align"
    with line_writer(path) as writer:
        writer.write(compress(read_lines(alignments), is_kept))
    return path
