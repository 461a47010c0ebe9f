"""Phase I: keep the pairs that read like a domain."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.filtering.frequency_index import FrequencyIndex
from onmt_modular.filtering.likes import like_files
from onmt_modular.filtering.report import FilterResult
from onmt_modular.filtering.run import Fitted, run_filter
from onmt_modular.filtering.scores import Reason, Scores, rows
from onmt_modular.filtering.selection import Rule
from onmt_modular.filtering.self_training import learn_index
from onmt_modular.filtering.spool import Shard, Spool
from onmt_modular.filtering.terms import is_term_list
from onmt_modular.formats.lines import read_lines
from onmt_modular.formats.memories import Paths, pair_files
from onmt_modular.storage import StrPath
from onmt_modular.text.normalizing import clean
from onmt_modular.text.splitting import split_sentences

_METHOD = 1  # raised whenever scores change, so that stored ones are not mixed with new ones
_CORPUS_LINES, _CORPUS_BYTES = 65_536, 24 << 20
_DOMAIN_CHARACTERS = 8_000_000
_PARAGRAPH_CHARACTERS, _FEW_LINES = 600, 30


def filter_domain(
    source: Paths,
    target: Paths | None,
    output: StrPath,
    *,
    like_src: Paths | None = None,
    like_tgt: Paths | None = None,
    terms: bool | None = None,
    keep: int | float | None = None,
    threshold: float | None = None,
    src_lang: str | None = None,
    tgt_lang: str | None = None,
    encoding: str = "utf-8",
    **execution: Any,
) -> FilterResult:
    """Each `like` file is running text or a list of terms; `terms` says which, if need be.

    `execution` takes `workers`, `cluster` and `progress`.
    """
    rule, languages = Rule(keep, threshold), (src_lang, tgt_lang)
    method = _DomainFilter(like_files(like_src, like_tgt, languages), terms, encoding)
    return run_filter(
        method, *pair_files(source, target, languages), output, rule, encoding=encoding, **execution
    )


class _DomainFilter:
    title = "Domain filter"
    shard_pairs = (1024, 65_536)

    def __init__(self, paths: Mapping[int, StrPath], terms: bool | None, encoding: str) -> None:
        self._texts = {side: _read_domain(path, encoding) for side, path in paths.items()}
        self._is_terms = {
            side: is_term_list(text) if terms is None else terms
            for side, text in self._texts.items()
        }
        self.inputs: Sequence[StrPath] = list(paths.values())
        self.settings: dict[str, object] = {
            f"{('Source', 'Target')[side]} {'terms' if self._is_terms[side] else 'like'}": path
            for side, path in paths.items()
        }
        digests = {side: hashlib.sha256(text).hexdigest() for side, text in self._texts.items()}
        self.identity: object = ["domain", _METHOD, digests, self._is_terms]

    def fit(self, spool: Spool) -> Fitted:
        runs = spool.sample(_CORPUS_LINES, _CORPUS_BYTES)
        indexes, shares = {}, []
        for side, text in self._texts.items():
            corpus = spool.sides[side].gather(runs).text
            indexes[side], share = learn_index(text, corpus, self._is_terms[side])
            shares.append(share)
        notes = ["Nothing reads like the domain. Give more of its text, in that side's language."]
        rule = Rule(keep=sum(shares) / len(shares))
        return Fitted(partial(_score, indexes), rule, [] if all(shares) else notes)


def _score(indexes: Mapping[int, FrequencyIndex], shard: Shard) -> Scores:
    scores = [index.scores(shard[side]) for side, index in indexes.items()]
    return rows(np.mean(scores, 0), Reason.OFF_DOMAIN)


def _read_domain(path: StrPath, encoding: str) -> bytes:
    """Its distinct sentences; of a large file, an even share."""
    sentences: dict[str, None] = {}
    every, size = 1, 0
    for number, line in enumerate(read_lines(path, encoding)):
        if number % every == 0 and (text := clean(line)):
            is_paragraph = len(text) > _PARAGRAPH_CHARACTERS
            sentences |= dict.fromkeys(split_sentences(text, []) if is_paragraph else [text])
            if (size := size + len(text)) > _DOMAIN_CHARACTERS:
                sentences = dict.fromkeys(list(sentences)[::2])
                every, size = 2 * every, size // 2
    if not sentences:
        raise ModularError(f"{path} holds no text.")
    if len(sentences) < _FEW_LINES:
        sentences = dict.fromkeys(part for text in sentences for part in split_sentences(text, []))
    return "".join(f"{sentence}\n" for sentence in sentences).encode()
