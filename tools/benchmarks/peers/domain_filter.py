"""The domain filter's peers: fastText, DSIR and Moore-Lewis, with no code of ours.

As a command, fastText or DSIR does the filter's job from file to file.
"""

import argparse
import multiprocessing
import random
import re
import tempfile
from collections.abc import Iterator, Sequence
from itertools import compress, islice, pairwise, product
from pathlib import Path
from typing import Any

import numpy as np

# The precision benchmark tunes each peer on its grid. The speed benchmark uses fastText's first.
FASTTEXT_GRID: list[dict[str, Any]] = [
    {"negatives": negatives, "wordNgrams": ngrams, "epoch": epoch, "lr": rate}
    for negatives, ngrams, (epoch, rate) in product(
        (4, 20), (1, 2), ((3, 0.1), (5, 0.5), (15, 0.2))
    )
]
DSIR_GRID = [
    {"buckets": buckets, "per_word": per_word, "floor": floor}
    for buckets, per_word, floor in product(
        (10_000, 1_000_000), (0, 0.5, 1), (1e-8, 1e-6, 1e-5, 1e-4)
    )
]
MOORE_LEWIS_GRID = [
    {"order": order, "min_count": count, "general": general}
    for order, count, general in product((1, 2, 3), (0, 1, 2), (1, 10, 100))
]
_TOKENS = re.compile(r"\w+|[^\w\s]").findall
_DISCOUNT = 0.8  # of Moore-Lewis's language models
_FASTTEXT_POOL_BYTES = 4_000_000  # the negative examples are drawn from about this much text
_BLOCK_LINES = 10_000
_model: Any = None  # fastText's, which forked workers inherit since it cannot be pickled


def train_fasttext(
    sample: Sequence[str], pool: Sequence[str], negatives: int, **settings: Any
) -> Any:
    """Train a classifier of the sample against `negatives` times as many lines of the pool."""
    import fasttext

    generator = random.Random(0)
    others = generator.sample(pool, min(len(pool), negatives * len(sample)))
    rows = [f"__label__in {line}" for line in sample] * (negatives // 2)
    rows += [f"__label__out {line}" for line in others]
    generator.shuffle(rows)
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.write("".join(f"{row}\n" for row in rows))
        file.flush()
        return fasttext.train_supervised(
            file.name, dim=10, bucket=500_000, thread=1, verbose=0, **settings
        )


def fasttext_scores(model: Any, lines: Sequence[str]) -> np.ndarray:
    """Return each line's log odds of being in the domain."""
    labels, probabilities = model.f.multilinePredict(
        [f"{line}\n" for line in lines], 1, 0.0, "strict"
    )
    probabilities = np.concatenate(probabilities).astype(float)  # each has 1e-5 added
    odds = np.log(probabilities / np.maximum(1.00002 - probabilities, 1e-9))
    return np.where([label == "__label__in" for (label,) in labels], odds, -odds)


class Dsir:
    """DSIR's importance weights, with the features computed once for many settings.

    DSIR's own `floor` is 1e-8.
    """

    def __init__(self, pool: Sequence[str]) -> None:
        self._hashes: dict[str, int] = {}
        self._pool, self._sizes = self._features(pool)

    def _features(self, lines: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
        from data_selection.hashed_ngram_dsir import hash_buckets, wpt

        found: list[int] = []
        sizes = []
        for line in lines:
            words = wpt.tokenize(line.lower())
            grams = words + list(map(" ".join, pairwise(words)))
            for gram in set(grams).difference(self._hashes):
                self._hashes[gram] = hash_buckets(gram, 1_000_000)
            found += map(self._hashes.__getitem__, grams)
            sizes.append(len(grams))
        return np.array(found), np.array(sizes)

    def scores(
        self, sample: Sequence[str], buckets: int, per_word: float, floor: float
    ) -> np.ndarray:
        pool, wanted = self._pool % buckets, self._features(sample)[0] % buckets
        inside, outside = (np.bincount(ids, minlength=buckets) / len(ids) for ids in (wanted, pool))
        weights = np.log(inside + floor) - np.log(outside + floor)
        return (
            np.add.reduceat(weights[pool], self._sizes.cumsum() - self._sizes)
            / self._sizes**per_word
        )


class MooreLewis:
    """The difference of cross-entropies, under interpolated models with absolute discounting."""

    def __init__(self, pool: Sequence[str]) -> None:
        self._ids: dict[str, int] = {"\n": 0}
        self._pool = self._words(pool)

    def _words(self, lines: Sequence[str]) -> np.ndarray:
        tokens = (token for line in lines for token in [*_TOKENS(line), "\n"])
        return np.array([self._ids.setdefault(token, len(self._ids)) for token in tokens])

    def scores(self, sample: Sequence[str], order: int, min_count: int, general: int) -> np.ndarray:
        """Score the pool. As in the paper, words under `min_count` in the sample are unknown."""
        inside, pool = self._words(sample), self._pool
        ends = np.flatnonzero(pool == 0) + 1
        sizes = np.diff(ends, prepend=0)
        size = len(self._ids) + 1  # of the vocabulary, whose last id is the unknown word
        known = np.bincount(inside, minlength=size) >= min_count
        inside, pool = (np.where(known[ids], ids, size - 1) for ids in (inside, pool))
        chosen = np.random.default_rng(0).random(len(sizes)) < general * len(sample) / len(sizes)
        found = [
            _log_probabilities(text, pool, order, size, known.sum())
            for text in (inside, pool[chosen.repeat(sizes)])
        ]
        return np.add.reduceat(found[0] - found[1], ends - sizes) / sizes


def _log_probabilities(
    text: np.ndarray, scored: np.ndarray, order: int, size: int, words: int
) -> np.ndarray:
    """Return each word's log probability in `scored`, under an n-gram model of `text`."""

    def counts(of: np.ndarray, at: np.ndarray) -> np.ndarray:
        keys, numbers = np.unique(of, return_counts=True)
        places = np.searchsorted(keys, at).clip(max=len(keys) - 1)
        return numbers[places] * (keys[places] == at)

    probabilities = np.full(len(scored), 1 / (words + 1))
    contexts = [np.zeros_like(text), np.zeros_like(scored)]
    for _ in range(order):
        grams = [
            context * size + ids for context, ids in zip(contexts, (text, scored), strict=True)
        ]
        total = counts(*contexts)
        continuations = counts(np.unique(grams[0]) // size, contexts[1])
        mixed = (
            np.maximum(counts(*grams) - _DISCOUNT, 0) + _DISCOUNT * continuations * probabilities
        ) / np.maximum(total, 1)
        probabilities = np.where(total > 0, mixed, probabilities)
        contexts = [np.roll(each, 1) for each in grams]
    return np.log(probabilities)


def _lines(path: str) -> Iterator[str]:
    with open(path, encoding="utf-8", newline="\n") as file:
        yield from (line[:-1] for line in file)


def _predict(lines: list[str]) -> np.ndarray:
    return fasttext_scores(_model, lines)


def _with_fasttext(source: str, sample: str, cores: int) -> np.ndarray:
    global _model
    every = max(1, Path(source).stat().st_size // _FASTTEXT_POOL_BYTES)
    pool = list(islice(_lines(source), 0, None, every))
    _model = train_fasttext(list(_lines(sample)), pool, **FASTTEXT_GRID[0])
    lines = _lines(source)
    with multiprocessing.get_context("fork").Pool(cores) as workers:
        blocks = iter(lambda: list(islice(lines, _BLOCK_LINES)), [])
        return np.concatenate(list(workers.imap(_predict, blocks)))


def _with_dsir(source: str, sample: str, cores: int) -> np.ndarray:
    from data_selection import HashedNgramDSIR

    with tempfile.TemporaryDirectory() as cache:
        dsir = HashedNgramDSIR([source], [sample], cache, _lines, str, _lines, str, num_proc=cores)
        dsir.fit_importance_estimator(num_tokens_to_fit=1_000_000)
        dsir.compute_importance_weights()
        parts = [np.load(path) for path in sorted(Path(dsir.log_importance_weights_dir).iterdir())]
    scores = np.empty(sum(map(len, parts)))
    for first, part in enumerate(parts):
        scores[first :: len(parts)] = part
    return scores


def main() -> None:
    systems = {"fasttext": _with_fasttext, "dsir": _with_dsir}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=systems)
    parser.add_argument("source")
    parser.add_argument("target")
    parser.add_argument("sample")
    parser.add_argument("keep", type=float, help="the share of pairs to keep")
    parser.add_argument("output", type=Path)
    parser.add_argument("cores", type=int)
    options = parser.parse_args()
    scores = systems[options.system](options.source, options.sample, options.cores)
    kept = (scores >= np.quantile(scores, 1 - options.keep)).tolist()
    options.output.mkdir(parents=True, exist_ok=True)
    for path, name in ((options.source, "kept.src"), (options.target, "kept.tgt")):
        with open(path, "rb") as lines, open(options.output / name, "wb") as file:
            file.writelines(compress(lines, kept))
    with open(options.output / "scores.tsv", "w") as table:
        table.writelines(map("%.4f\t%d\n".__mod__, zip(scores.tolist(), kept, strict=True)))


if __name__ == "__main__":
    main()
