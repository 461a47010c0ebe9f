"""Read a stock model's corpora with our reader, if it uses a memory or a transform of ours."""

import hashlib
import logging
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from itertools import zip_longest
from pathlib import Path
from typing import Any

import yaml
from onmt.constants import ModelTask

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.filtering.transforms import apply_filters, without_filters
from onmt_modular.formats.lines import read_lines
from onmt_modular.formats.memories import is_memory, may_be_lines, member_files, members_sha256
from onmt_modular.storage import atomic_writes, locked_folder
from onmt_modular.text.normalizing import clean
from onmt_modular.training.config import MISSPELLING_LIKENESS
from onmt_modular.training.corpus import VALID, CorpusFiles, report_pairs
from onmt_modular.training.data_section import OUR_TRANSFORMS

logger = logging.getLogger("onmt")

_PATHS = ("path_src", "path_tgt", "path_align")
_READER_VERSION = 2  # raised whenever a file gives other pairs, so that older copies are not used
_OURS = set(OUR_TRANSFORMS)
# Stock fails on its own feature separator in text, and its BLEU splits a reference at these breaks.
_NO_FEATURES = {0xFFE8: "│"}
_NO_BREAKS = dict.fromkeys(map(ord, "\r\v\f\x1c\x1d\x1e\x85\u2028\u2029"), " ")


@contextmanager
def memories_as_files(opt: Any) -> Iterator[None]:
    """Show stock's check of `data` one member of each folder, glob or list: it knows only files."""
    section = yaml.safe_load(opt.data)
    entries = section if isinstance(section, dict) else {}
    named = {}
    for name, entry in entries.items():
        paths = entry.get("path_src", "") if isinstance(entry, dict) else ""
        is_alone = paths and entry.get("path_tgt") in (None, "None", paths)
        if is_alone and is_memory(paths) and (files := member_files(paths)) != [paths]:
            named[name] = paths
            entry.update(path_src=files[0], path_tgt=files[0])
    if named:
        opt.data = yaml.safe_dump(section, sort_keys=False)
    yield
    for name, paths in named.items():
        opt.data[name].update(path_src=paths, path_tgt=paths)


def hand_over(opt: Any) -> None:
    """Point each corpus of the parsed `data` at files that stock's reader gets right."""
    used = {name for entry in opt.data.values() for name in entry["transforms"]}
    if used.isdisjoint(_OURS) and not any(_names_memory(each, opt) for each in opt.data.values()):
        return
    for name, entry in opt.data.items():
        for key in entry.keys() - {*_PATHS, "path_txt", "weight", "transforms", "encoding"}:
            known = [*_PATHS, "weight", "transforms"]
            if hint := did_you_mean(str(key), known, MISSPELLING_LIKENESS):
                raise ModularError(f"The corpus '{name}' has the unknown key `{key}`.{hint}")
        if is_memory(entry.get("path_src") or "") and opt.data_task != ModelTask.SEQ2SEQ:
            opt.data_task = getattr(opt, "model_task", ModelTask.SEQ2SEQ)
        if name == VALID:
            kept = {**entry, "transforms": without_filters(entry["transforms"])}
        else:
            kept = apply_filters(name, entry, vars(opt), logger.info)
        if kept.get("path_src"):
            kept |= _plain_copy(name, kept, opt)
        opt.data[name] = kept
    opt.transforms = without_filters(opt.transforms)


def _names_memory(entry: Mapping[str, Any], opt: Any) -> bool:
    """Return whether one memory stands for both sides. A language model's table is plain text."""
    paths = entry.get("path_src")
    if not paths or paths != entry.get("path_tgt") or not is_memory(paths):
        return False
    is_table = isinstance(paths, str) and may_be_lines(paths)
    return not is_table or _model_task(opt) == ModelTask.SEQ2SEQ


def _model_task(opt: Any) -> str:
    """Return `model_task`, which `onmt_build_vocab` does not parse from the shared config."""
    if hasattr(opt, "model_task"):
        return str(opt.model_task)
    config = yaml.safe_load("\n".join(read_lines(opt.config))) if opt.config else None
    return str((config or {}).get("model_task", ModelTask.SEQ2SEQ))


def keeps_vocabulary(opt: Any, checkpoint: Any) -> bool:
    """Return whether this run, or the one in `train_from`, uses a transform of ours."""
    earlier = getattr(checkpoint.get("opt"), "_all_transform", ())
    return not opt.update_vocab and not _OURS.isdisjoint({*opt._all_transform, *earlier})


def _plain_copy(name: str, entry: Mapping[str, Any], opt: Any) -> dict[str, str]:
    """Copy a corpus as UTF-8, without the pairs that have an empty side, and return the paths.

    The copy is named by a hash of what it is made from, so a later run finds it again.
    """
    paths = {key: entry[key] for key in _PATHS if entry[key]}
    files = CorpusFiles.of_entry(name, entry, vars(opt))
    replacements: dict[int, str] = {}
    if not opt.n_src_feats:
        replacements |= _NO_FEATURES
    if name == VALID:
        replacements |= _NO_BREAKS
    hashes = [members_sha256(path) for path in paths.values()]
    facts = (*hashes, files.encoding, files.languages, replacements, _READER_VERSION)
    stem = hashlib.sha256(repr((facts, opt.skip_empty_level)).encode()).hexdigest()[:16]
    folder = Path(f"{opt.save_data or opt.save_model}.corpora")
    copies = {key: folder / f"{stem}.{key.removeprefix('path_')}" for key in paths}
    with locked_folder(folder):
        if not all(map(Path.is_file, copies.values())):
            with atomic_writes(list(copies.values())) as drafts:
                written, skipped = _write(files, paths.get("path_align"), drafts, replacements)
                report_pairs(name, written, skipped, opt.skip_empty_level)
    return {key: str(path) for key, path in copies.items()}


def _write(
    files: CorpusFiles, alignments: str | None, drafts: list[Path], replacements: dict[int, str]
) -> tuple[int, int]:
    """Write both sides and any alignments, and return the numbers of pairs written and skipped."""
    written = skipped = 0
    with ExitStack() as stack:
        writers = [stack.enter_context(open(draft, "wb")) for draft in drafts]
        for pair, links in zip_longest(files.rows(), read_lines(alignments) if alignments else ()):
            if pair is None or (alignments and links is None):
                raise ModularError(f"{alignments} needs a line for each pair of {files.source}.")
            if not all(map(clean, pair)):
                skipped += 1
                continue
            written += 1
            for writer, line in zip(writers, [*pair, links], strict=False):
                writer.write(f"{line.translate(replacements)}\n".encode())
    if not written:
        raise files.empty_error()
    return written, skipped
