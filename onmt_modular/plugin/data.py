"""OpenNMT-py's `data:` section and transforms, checked strictly and applied to our corpora."""

import logging
import os
from argparse import Namespace
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from onmt.transforms import AVAILABLE_TRANSFORMS, TransformPipe
from onmt.utils.parse import ArgumentParser

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.formats.lines import Pair
from onmt_modular.formats.memories import is_memory, member_files, members_sha256
from onmt_modular.formats.safe_yaml import load_yaml
from onmt_modular.nn.batch import Example, example_size
from onmt_modular.plugin.corpora import corpus_files
from onmt_modular.plugin.filters import filtered
from onmt_modular.plugin.noise import NOISE
from onmt_modular.plugin.options import FILTERS, TOKENIZE
from onmt_modular.text.languages import Direction
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.training.corpus import VALID, CorpusFiles
from onmt_modular.training.unspellable import describe_unspellable

logger = logging.getLogger("onmt")

_KEYS = ("path_src", "path_tgt", "lang", "weight", "transforms", "encoding")
# These bring a vocabulary or markup of their own, which translation would not apply.
_UNFIT_TRANSFORMS = {
    *("sentencepiece", "bpe", "onmt_tokenize", "bart", "switchout", "tokenmask", "inferfeats"),
    *("prefix", "suffix", "docify", "fuzzymatch", "inlinetags", "terminology"),
    "insert_mask_before_placeholder",
}


class DataSection:
    def __init__(self, opt: Any) -> None:
        section = load_yaml(opt.data, "`data`")
        if not isinstance(section, dict) or not section.keys() - {VALID}:
            raise ModularError("`data` needs a corpus to train on: NAME: {path_src:, path_tgt:}")
        self.entries = {str(name): _entry(name, entry, opt) for name, entry in section.items()}
        self.files = {name: _files(name, each, opt) for name, each in self.entries.items()}
        self.transforms = {name: entry["transforms"] for name, entry in self.entries.items()}
        if VALID in self.files:  # it is scored as translation sees it: whole and unchanged
            self.transforms[VALID] = _transform_names([], "lang" in self.entries[VALID])

    def filter_input_hashes(self) -> dict[str, str]:
        """Hash the files that filters will read, to notice a change without running them."""
        return {
            f"{name}: {key}": members_sha256(entry[key])
            for name, entry in self.entries.items()
            for key in ("path_src", "path_tgt")
            if not set(self.transforms[name]).isdisjoint(FILTERS)
            and key in entry
            and all(map(os.path.isfile, member_files(entry[key])))  # a pipe can be read only once
        }

    def run_filters(self, opt: Any) -> None:
        """Point each corpus that has filters at the pairs that they keep."""
        for name in filter(VALID.__ne__, self.entries):
            self.entries[name] = entry = filtered(name, self.entries[name], opt)
            self.files[name] = _files(name, entry, opt)
            self.transforms[name] = entry["transforms"]

    def transform_options(self) -> set[str]:
        return _options_of(name for names in self.transforms.values() for name in names)


class Preparation:
    """Pairs of text to examples, through each corpus's transforms."""

    def __init__(
        self,
        section: DataSection,
        opt: Any,
        directions: Mapping[str, Direction],
        pipeline_for: Callable[[Direction], TextPipeline],
    ) -> None:
        self._pipelines = {
            corpus: pipeline_for(direction) for corpus, direction in directions.items()
        }
        self._reported: set[str] = set()
        opt.data = section.entries  # where transforms look for a corpus's own settings
        self._pipes = {}
        for corpus, names in section.transforms.items():
            # Some transforms read only the global options, so each corpus gets its own set.
            direction = directions[corpus]
            languages = {"src_lang": direction.source, "tgt_lang": direction.target}
            own = Namespace(**{**vars(opt), **languages, **section.entries[corpus]})
            transforms = [AVAILABLE_TRANSFORMS[name](own) for name in names]
            transforms[names.index(TOKENIZE)].pipeline = self._pipelines[corpus]
            for transform in transforms:
                transform._validate_options(own)
                transform.warm_up()
            self._pipes[corpus] = TransformPipe.build_from(transforms)

    def __call__(self, corpus: str, pairs: list[Pair]) -> list[Example]:
        pipe, pipeline, dropped = self._pipes[corpus], self._pipelines[corpus], Counter[str]()
        bucket = [(_stock_example(pair, corpus, at), pipe, corpus) for at, pair in enumerate(pairs)]
        context = {"stats": pipe.statistics, "corpus_name": corpus}
        for transform in pipe.transforms:
            before, reason = list(bucket), repr(transform)
            bucket = transform.batch_apply(bucket, is_train=True, **context) or []
            is_tokenizer = isinstance(transform, AVAILABLE_TRANSFORMS[TOKENIZE])
            if is_tokenizer and len(bucket) < len(before) and corpus not in self._reported:
                reason = describe_unspellable(pipeline, _skipped_pairs(before, bucket))
            dropped[reason] += len(before) - len(bucket)
        examples = [pipeline.tokenizer.example(each["src"], each["tgt"]) for each, _, _ in bucket]
        kept = [each for each in examples if example_size(each) <= pipeline.max_positions]
        dropped[f"over {pipeline.max_positions} pieces"] += len(examples) - len(kept)
        if corpus not in self._reported and +dropped:
            self._reported.add(corpus)
            reasons = "; ".join(f"{count:,} for {reason}" for reason, count in (+dropped).items())
            logger.info(f"Corpus '{corpus}': of {len(pairs):,} pairs drawn, skipped {reasons}.")
        return kept


def _skipped_pairs(before: list[Any], after: list[Any]) -> Iterator[Pair]:
    kept = {example["cid_line_number"] for example, _, _ in after}
    for example, _, _ in before:
        if example["cid_line_number"] not in kept:
            yield " ".join(example["src"]), " ".join(example["tgt"])


def _stock_example(pair: Pair, corpus: str, number: int) -> dict[str, Any]:
    source, target = (text.split(" ") for text in pair)
    originals = {"src_original": list(source), "tgt_original": list(target)}
    return {"src": source, "tgt": target, **originals, "cid": corpus, "cid_line_number": number}


def _entry(name: str, entry: Any, opt: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise ModularError(f"The corpus '{name}' must be a mapping with path_src and path_tgt.")
    # The option parser hands the section over as Python's text for it, an empty value as None.
    given = {key: value for key, value in entry.items() if value not in (None, "None")}
    transforms = _transform_names(given.get("transforms", opt.transforms), "lang" in given)
    known = {*_KEYS, *_options_of(name for name in transforms if name != TOKENIZE)}
    for key in entry.keys() - known:
        hint = did_you_mean(str(key), known)
        raise ModularError(f"The corpus '{name}' has the unknown key `{key}`.{hint}")
    if "lang" not in given and is_memory(given.get("path_src") or ""):
        given.setdefault("path_tgt", given["path_src"])
    return {**given, "transforms": transforms}


def _options_of(transforms: Iterable[str]) -> set[str]:
    adders = (AVAILABLE_TRANSFORMS[name].add_options for name in set(transforms))
    return set(vars(ArgumentParser.defaults(*adders)))


def _files(name: str, entry: dict[str, Any], opt: Any) -> CorpusFiles:
    language = entry.get("lang")
    if language is not None and not isinstance(language, str):
        raise ModularError(
            f"The corpus '{name}' needs a code for `lang`, in quotes if it is \"no\"."
        )
    if language and "path_tgt" in entry:
        raise ModularError(f"The corpus '{name}' has `lang`, so it is denoised: remove `path_tgt`.")
    for key in ("path_src",) if language else ("path_src", "path_tgt"):
        if not isinstance(entry.get(key), str | list):
            hint = ", or `lang` if it is text to denoise" * (key == "path_tgt")
            raise ModularError(
                f"The corpus '{name}' needs `{key}`, the path of a text file or a memory{hint}."
            )
    return corpus_files(name, entry, opt)


def _transform_names(listed: object, denoised: bool) -> list[str]:
    names = [str(name) for name in (listed if isinstance(listed, list) else [listed])]
    for name in names:
        if name not in AVAILABLE_TRANSFORMS:
            hint = did_you_mean(name, AVAILABLE_TRANSFORMS)
            raise ModularError(f"'{name}' is not a transform.{hint}")
        if name in _UNFIT_TRANSFORMS:
            raise ModularError(f"The transform '{name}' cannot apply: a backbone tokenizes itself.")
    names += [NOISE] * (denoised and NOISE not in names)
    noise_at = names.index(NOISE) if NOISE in names else len(names)
    if TOKENIZE in names[noise_at:]:
        raise ModularError(f"The transform '{NOISE}' must come after '{TOKENIZE}'.")
    return names if TOKENIZE in names else [*names[:noise_at], TOKENIZE, *names[noise_at:]]
