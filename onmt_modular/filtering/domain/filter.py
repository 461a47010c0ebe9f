"""The domain filter: read the domain's sample, learn an index for each side, and score with it."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from onmt_modular.errors import ModularError
from onmt_modular.filtering.corpus import Shard, ShardedCorpus
from onmt_modular.filtering.domain.frequency_index import FrequencyIndex
from onmt_modular.filtering.domain.self_training import learn_index
from onmt_modular.filtering.domain.terms import is_term_list
from onmt_modular.filtering.domain_sample import domain_sample_files
from onmt_modular.filtering.options import DomainOptions
from onmt_modular.filtering.report import FilterResult
from onmt_modular.filtering.run import FittedFilter, run_filter
from onmt_modular.filtering.scores import Reason, Scores, pack_scores
from onmt_modular.filtering.selection import KeepRule
from onmt_modular.formats.lines import read_lines
from onmt_modular.formats.memories import Paths, pair_files
from onmt_modular.storage import StrPath
from onmt_modular.text.normalizing import clean
from onmt_modular.text.sentences import split_sentences

_SCORES_VERSION = 1  # raise it when scores change, so that stored ones are not mixed with new ones
# The index is learnt from at most this much of the corpus, and of the domain's sample.
_CORPUS_SAMPLE_LINES = 65_536
_CORPUS_SAMPLE_BYTES = 24 << 20
_MAX_DOMAIN_CHARACTERS = 8_000_000
# A longer line, or any line of a sample with fewer lines, is split into sentences.
_PARAGRAPH_CHARACTERS = 600
_FEW_LINES = 30
_NOTHING_FOUND = "Nothing reads like the domain. Give more of its text, in that side's language."


@DomainOptions.as_keywords_of
def filter_domain(
    source: Paths, target: Paths | None, output: StrPath, **keywords: Any
) -> FilterResult:
    """Keep the pairs that read like `like_src` or `like_tgt`, in the folder `output`.

    Each of those is running text or a list of terms. The keywords are `DomainOptions`.
    """
    options = DomainOptions(**keywords)
    languages = (options.src_lang, options.tgt_lang)
    samples = domain_sample_files(options.like_src, options.like_tgt, languages)
    method = DomainFilter(samples, options.terms, options.encoding)
    return run_filter(method, pair_files(source, target, languages), output, options)


class DomainFilter:
    """Scores a pair by the mean of its sides' domain scores, for the sides that have a sample."""

    title = "Domain filter"
    shard_pairs = (1024, 65_536)

    def __init__(self, samples: Mapping[int, StrPath], terms: bool | None, encoding: str) -> None:
        self._texts = {side: _read_sample(path, encoding) for side, path in samples.items()}
        self._is_terms = {
            side: is_term_list(text) if terms is None else terms
            for side, text in self._texts.items()
        }
        self.inputs: Sequence[StrPath] = list(samples.values())
        self.settings: dict[str, object] = {}
        for side, path in samples.items():
            side_name = "Target" if side else "Source"
            kind = "terms" if self._is_terms[side] else "like"
            self.settings[f"{side_name} {kind}"] = path
        digests = {side: hashlib.sha256(text).hexdigest() for side, text in self._texts.items()}
        self.identity: object = ["domain", _SCORES_VERSION, digests, self._is_terms]

    def fit(self, corpus: ShardedCorpus, workers: int) -> FittedFilter:
        runs = corpus.sample(_CORPUS_SAMPLE_LINES, _CORPUS_SAMPLE_BYTES)
        indexes = {}
        shares = []
        for side, text in self._texts.items():
            corpus_text = corpus.sides[side].gather(runs).text
            indexes[side], share = learn_index(text, corpus_text, self._is_terms[side])
            shares.append(share)
        rule = KeepRule(keep=sum(shares) / len(shares))
        notes = [] if all(shares) else [_NOTHING_FOUND]
        return FittedFilter(partial(_score_shard, indexes), rule, notes)


def _score_shard(indexes: Mapping[int, FrequencyIndex], shard: Shard) -> Scores:
    scores = [index.scores(shard[side]) for side, index in indexes.items()]
    return pack_scores(np.mean(scores, 0), Reason.OFF_DOMAIN)


def _read_sample(path: StrPath, encoding: str) -> bytes:
    """Return a file's distinct sentences, one a line. A large file is thinned out evenly."""
    sentences: dict[str, None] = {}  # an ordered set
    stride = 1
    characters = 0
    for number, line in enumerate(read_lines(path, encoding)):
        if number % stride or not (text := clean(line)):
            continue
        is_paragraph = len(text) > _PARAGRAPH_CHARACTERS
        sentences |= dict.fromkeys(split_sentences(text) if is_paragraph else [text])
        characters += len(text)
        if characters > _MAX_DOMAIN_CHARACTERS:
            sentences = dict.fromkeys(list(sentences)[::2])
            stride *= 2
            characters //= 2
    if not sentences:
        raise ModularError(f"{path} holds no text.")
    if len(sentences) < _FEW_LINES:
        sentences = dict.fromkeys(part for text in sentences for part in split_sentences(text))
    return "".join(f"{sentence}\n" for sentence in sentences).encode()
