"""Read a config's `data:` section strictly: its corpora, and the transforms of each."""

import ast
import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.filtering.transforms import FILTERS, apply_filters, transform_options
from onmt_modular.formats.memories import is_memory, member_files, members_sha256
from onmt_modular.formats.safe_yaml import load_yaml
from onmt_modular.training.corpus import VALID, CorpusFiles
from onmt_modular.training.option_table import NOISE_OPTIONS, RunOptions
from onmt_modular.training.stock import LoadStock, Stock
from onmt_modular.training.transforms import NOISE, TOKENIZE

logger = logging.getLogger("onmt")

OUR_TRANSFORMS = (TOKENIZE, NOISE, *FILTERS)
_CORPUS_KEYS = ("path_src", "path_tgt", "lang", "weight", "transforms", "encoding")
# These bring a vocabulary or markup of their own, which translation would not apply.
_UNFIT_TRANSFORMS = {
    "bart",
    "bpe",
    "docify",
    "fuzzymatch",
    "inferfeats",
    "inlinetags",
    "insert_mask_before_placeholder",
    "onmt_tokenize",
    "prefix",
    "sentencepiece",
    "suffix",
    "switchout",
    "terminology",
    "tokenmask",
}


def parse_data(text: str) -> Any:
    """Return the section from its text: a config's is Python's `repr`, a command line's YAML."""
    if "\\" in text:  # YAML would keep the escapes of a `repr`, as in a Windows path
        with suppress(ValueError, SyntaxError, TypeError, MemoryError, RecursionError):
            return ast.literal_eval(text)
    return load_yaml(text, "`data`")


def is_same_data(first: str, second: str) -> bool:
    """Return whether two sections differ at most in an order of keys that changes nothing."""
    sections = [parse_data(text) for text in (first, second)]
    orders = [[name for name in section if name != VALID] for section in sections]
    return bool(sections[0] == sections[1] and orders[0] == orders[1])


class DataSection:
    """The corpora by name: each one's checked entry, its files, and its transforms in order."""

    def __init__(self, run: RunOptions, load_stock: LoadStock) -> None:
        self._run, self._load_stock = run, load_stock
        section = parse_data(run.data)
        if not isinstance(section, dict) or not section.keys() - {VALID}:
            raise ModularError("`data` needs a corpus to train on: NAME: {path_src:, path_tgt:}")
        self.entries = {str(name): self._entry(name, entry) for name, entry in section.items()}
        self.files = {name: self._files(name, entry) for name, entry in self.entries.items()}
        self.transforms = {name: entry["transforms"] for name, entry in self.entries.items()}
        if VALID in self.files:  # it is scored as translation sees it: whole and unchanged
            self.transforms[VALID] = self._transform_names([], "lang" in self.entries[VALID])

    def add_held_out(self) -> None:
        """Add the entry of a corpus `valid` that is taken from the others."""
        self.transforms[VALID] = [TOKENIZE]
        self.entries[VALID] = {"transforms": [TOKENIZE]}

    def stock_for(self, transform: str) -> Stock:
        """Load OpenNMT-py, for a transform that is not ours."""
        return self._load_stock(f"The transform '{transform}'")

    def used_transforms(self) -> set[str]:
        return {name for names in self.transforms.values() for name in names}

    def transform_options(self) -> set[str]:
        """Return the names of the options of all transforms in use."""
        return self._options_of(self.used_transforms())

    def filter_input_hashes(self) -> dict[str, str]:
        """Hash the files that filters will read, to notice a change without running them."""
        hashes = {}
        for name, entry in self.entries.items():
            if FILTERS.keys().isdisjoint(self.transforms[name]):
                continue
            for key in ("path_src", "path_tgt"):
                # A pipe is left out, since it can be read only once.
                if key in entry and all(map(os.path.isfile, member_files(entry[key]))):
                    hashes[f"{name}: {key}"] = members_sha256(entry[key])
        return hashes

    def run_filters(self, chosen: Mapping[str, Any]) -> None:
        """Point each corpus that has filters at the pairs that they keep."""
        config = {**chosen, **vars(self._run)}
        for name in self.entries:
            if name != VALID:
                entry = apply_filters(name, self.entries[name], config, logger.info)
                self.entries[name] = entry
                self.files[name] = self._files(name, entry)
                self.transforms[name] = entry["transforms"]

    def _entry(self, name: str, entry: Any) -> dict[str, Any]:
        """Check a corpus's keys, and fill in its transforms."""
        if not isinstance(entry, dict):
            raise ModularError(f"The corpus '{name}' must be a mapping with path_src and path_tgt.")
        # In the section's text an empty value is None, which YAML reads as a word.
        given = {key: value for key, value in entry.items() if value not in (None, "None")}
        listed = given.get("transforms", self._run.transforms)
        transforms = self._transform_names(listed, denoised="lang" in given)
        known = {*_CORPUS_KEYS, *self._options_of(transforms)}
        for key in entry:
            if key not in known:
                hint = did_you_mean(str(key), known)
                raise ModularError(f"The corpus '{name}' has the unknown key `{key}`.{hint}")
        if "lang" not in given and is_memory(given.get("path_src") or ""):
            given.setdefault("path_tgt", given["path_src"])
        return {**given, "transforms": transforms}

    def _files(self, name: str, entry: Mapping[str, Any]) -> CorpusFiles:
        language = entry.get("lang")
        if language is not None and not isinstance(language, str):
            raise ModularError(
                f"The corpus '{name}' needs a code for `lang`, in quotes if it is \"no\"."
            )
        if language and "path_tgt" in entry:
            raise ModularError(
                f"The corpus '{name}' has `lang`, so it is denoised: remove `path_tgt`."
            )
        for key in ("path_src",) if language else ("path_src", "path_tgt"):
            if not isinstance(entry.get(key), str | list):
                hint = ", or `lang` if it is text to denoise" if key == "path_tgt" else ""
                raise ModularError(
                    f"The corpus '{name}' needs `{key}`, the path of a text file or a memory{hint}."
                )
        return CorpusFiles.of_entry(name, entry, vars(self._run))

    def _transform_names(self, listed: object, denoised: bool) -> list[str]:
        """Check the listed transforms, and add the implied ones: the tokenizer, then the noise."""
        names = [str(name) for name in (listed if isinstance(listed, list) else [listed])]
        for name in names:
            self._check_transform(name)
        if denoised and NOISE not in names:
            names.append(NOISE)
        noise_at = names.index(NOISE) if NOISE in names else len(names)
        if TOKENIZE in names[noise_at:]:
            raise ModularError(f"The transform '{NOISE}' must come after '{TOKENIZE}'.")
        if TOKENIZE not in names:
            names.insert(noise_at, TOKENIZE)
        return names

    def _check_transform(self, name: str) -> None:
        if name in OUR_TRANSFORMS:
            return
        if name in _UNFIT_TRANSFORMS:
            raise ModularError(f"The transform '{name}' cannot apply: a backbone tokenizes itself.")
        try:
            known = self.stock_for(name).transform_names()
        except ModularError as missing:  # a misspelling of ours needs no install
            raise ModularError(f"{missing}{did_you_mean(name, OUR_TRANSFORMS)}") from None
        if name not in known:
            raise ModularError(f"'{name}' is not a transform.{did_you_mean(name, known)}")

    def _options_of(self, transforms: Iterable[str]) -> set[str]:
        names: set[str] = set()
        for transform in transforms:
            if transform in FILTERS:
                names |= transform_options(transform).keys()
            elif transform == NOISE:
                names |= NOISE_OPTIONS.keys()
            elif transform != TOKENIZE:
                names |= self.stock_for(transform).transform_options(transform)
        return names
