"""OpenNMT-py's `data:` section and transforms, checked strictly and applied to our corpora."""

import logging
from collections import Counter
from typing import Any

import yaml
from onmt.transforms import AVAILABLE_TRANSFORMS, TransformPipe
from onmt.utils.parse import ArgumentParser

from onmt_modular.errors import ModularError, did_you_mean
from onmt_modular.nn.batch import Example, example_size
from onmt_modular.plugin.options import TOKENIZE
from onmt_modular.text.codec import Codec
from onmt_modular.training.corpus import CorpusFiles, Pair

logger = logging.getLogger("onmt")

VALID = "valid"
_KEYS = ("path_src", "path_tgt", "weight", "transforms", "encoding")
# These bring a vocabulary or markup of their own, which translation would not apply.
_UNFIT_TRANSFORMS = {
    *("sentencepiece", "bpe", "onmt_tokenize", "bart", "switchout", "tokenmask", "inferfeats"),
    *("prefix", "suffix", "docify", "fuzzymatch", "inlinetags", "terminology"),
    "insert_mask_before_placeholder",
}


class DataSection:
    def __init__(self, opt: Any) -> None:
        section = yaml.safe_load(opt.data) if isinstance(opt.data, str) else opt.data
        if not isinstance(section, dict) or not section.keys() - {VALID}:
            raise ModularError("`data` needs a corpus to train on: NAME: {path_src:, path_tgt:}")
        self.entries = {str(name): _entry(name, entry) for name, entry in section.items()}
        self.files = {
            name: _files(name, entry, opt.encoding) for name, entry in self.entries.items()
        }
        self.transforms = {
            name: _transform_names(entry.get("transforms", opt.transforms) or [])
            for name, entry in self.entries.items()
        }
        self.transforms.pop(VALID, None)  # it is scored as translation sees it: whole and unchanged

    def transform_options(self) -> set[str]:
        """The options of the transforms in use."""
        used = {name for names in self.transforms.values() for name in names}
        adders = (AVAILABLE_TRANSFORMS[name].add_options for name in used)
        return set(vars(ArgumentParser.defaults(*adders)))


class Preparation:
    """Pairs of text to examples, through each corpus's transforms."""

    def __init__(self, section: DataSection, opt: Any, codec: Codec) -> None:
        self._codec = codec
        self._reported: set[str] = set()
        opt.data = section.entries  # where transforms look for a corpus's own settings
        for name, entry in section.entries.items():
            entry["transforms"] = section.transforms.get(name, [])
        used = {name for names in section.transforms.values() for name in names}
        transforms = {name: AVAILABLE_TRANSFORMS[name](opt) for name in used}
        transforms[TOKENIZE].codec = codec
        for transform in transforms.values():
            transform._validate_options(opt)
            transform.warm_up()
        self._pipes = {
            corpus: TransformPipe.build_from([transforms[name] for name in names])
            for corpus, names in section.transforms.items()
        }

    def __call__(self, corpus: str, pairs: list[Pair]) -> list[Example]:
        pipe, dropped = self._pipes[corpus], Counter[str]()
        bucket = [(_stock_example(pair, corpus, at), pipe, corpus) for at, pair in enumerate(pairs)]
        for transform in pipe.transforms:
            before = len(bucket)
            bucket = transform.batch_apply(bucket, is_train=True, stats=pipe.statistics) or []
            is_tokenizer = isinstance(transform, AVAILABLE_TRANSFORMS[TOKENIZE])
            reason = (
                "a target that the vocabulary cannot spell" if is_tokenizer else repr(transform)
            )
            dropped[reason] += before - len(bucket)
        examples = [
            self._codec.tokenizer.example(each["src"], each["tgt"]) for each, _, _ in bucket
        ]
        kept = [each for each in examples if example_size(each) <= self._codec.max_positions]
        dropped[f"over {self._codec.max_positions} pieces"] += len(examples) - len(kept)
        if corpus not in self._reported and +dropped:
            self._reported.add(corpus)
            reasons = "; ".join(f"{count:,} for {reason}" for reason, count in (+dropped).items())
            logger.info(f"Corpus '{corpus}': of {len(pairs):,} pairs drawn, skipped {reasons}.")
        return kept


def _stock_example(pair: Pair, corpus: str, number: int) -> dict[str, Any]:
    source, target = (text.split(" ") for text in pair)
    originals = {"src_original": list(source), "tgt_original": list(target)}
    return {"src": source, "tgt": target, **originals, "cid": corpus, "cid_line_number": number}


def _entry(name: str, entry: Any) -> dict[str, Any]:
    if not isinstance(entry, dict):
        raise ModularError(f"The corpus '{name}' must be a mapping with path_src and path_tgt.")
    for key in entry:
        if key not in _KEYS:
            raise ModularError(
                f"The corpus '{name}' has the unknown key `{key}`.{did_you_mean(str(key), _KEYS)}"
            )
    # The option parser hands the section over as Python's text for it, an empty value as None.
    return {key: value for key, value in entry.items() if value not in (None, "None")}


def _files(name: str, entry: dict[str, Any], encoding: str | None) -> CorpusFiles:
    for key in ("path_src", "path_tgt"):
        if not isinstance(entry.get(key), str):
            raise ModularError(f"The corpus '{name}' needs `{key}`, the path of a text file.")
    weight = entry.get("weight", 1)
    if type(weight) is not int or weight < 1:
        raise ModularError(
            f"The corpus '{name}' has `weight: {weight}`. A weight is a whole number from 1; "
            "for half as much of one corpus, give the others 2."
        )
    encoding = entry.get("encoding") or encoding or "utf-8"
    return CorpusFiles(name, entry["path_src"], entry["path_tgt"], weight, encoding)


def _transform_names(listed: list[str] | str) -> list[str]:
    names = [listed] if isinstance(listed, str) else listed
    for name in names:
        if name not in AVAILABLE_TRANSFORMS:
            hint = did_you_mean(str(name), AVAILABLE_TRANSFORMS)
            raise ModularError(f"'{name}' is not a transform.{hint}")
        if name in _UNFIT_TRANSFORMS:
            raise ModularError(f"The transform '{name}' cannot apply: a backbone tokenizes itself.")
    return names if TOKENIZE in names else [*names, TOKENIZE]
