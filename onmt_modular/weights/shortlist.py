"""A lexical shortlist: the target pieces worth considering for the source pieces of a batch."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, groupby
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from onmt_modular.errors import ModularError
from onmt_modular.limits import check_zip
from onmt_modular.text.tokenizers.tokenizer import Tokenizer

_FREQUENT_PIECES = 2500  # always allowed; they cover function words, endings and punctuation
_MIN_PROBABILITY = 0.03  # of a target piece in the sentences that have the source piece
_SMOOTHING = 15  # sentences added to a piece's count, so that one co-occurrence proves little


@dataclass(frozen=True)
class Shortlist:
    """The target pieces that decoding may use. `a | b` allows those of both shortlists."""

    frequent: NDArray[np.int32]  # target ids that are always allowed
    links: NDArray[np.int32]  # [2, links]: a source id, and a target id that it allows

    @classmethod
    def learn(cls, pairs: Sequence[tuple[Sequence[int], Sequence[int]]]) -> "Shortlist":
        """Link each source piece to the target pieces that often occur with it."""
        sources, targets = map(_occurrence_matrix, zip(*pairs, strict=True))
        target_counts = targets.sum(0)
        frequent = np.argsort(-target_counts, kind="stable")[:_FREQUENT_PIECES]
        frequent = frequent[target_counts[frequent] > 0]
        cooccurrences = (sources.T @ targets).tocoo()
        rare = ~np.isin(cooccurrences.col, frequent)
        probability = cooccurrences.data / (sources.sum(0)[cooccurrences.row] + _SMOOTHING)
        links = np.stack([cooccurrences.row, cooccurrences.col])[
            :, rare & (probability >= _MIN_PROBABILITY)
        ]
        return cls(frequent.astype(np.int32), links[:, np.lexsort(links[::-1])].astype(np.int32))

    @classmethod
    def load(cls, path: Path) -> "Shortlist":
        check_zip(path)
        with np.load(path, allow_pickle=False) as stored:
            frequent, links = stored["frequent"].ravel(), stored["links"].reshape(2, -1)
            return cls(frequent.astype(np.int32), links.astype(np.int32))

    def save(self, path: Path) -> None:
        smallest_type = np.min_scalar_type(max(self.frequent.max(), self.links.max(initial=0)))
        np.savez_compressed(path, frequent=self.frequent, links=self.links.astype(smallest_type))

    def __or__(self, other: "Shortlist") -> "Shortlist":
        links = np.concatenate([self.links, other.links], axis=1)
        return Shortlist(np.union1d(self.frequent, other.frequent).astype(np.int32), links)

    def write_vmap(self, path: Path, tokenizer: Tokenizer) -> None:
        """Write CTranslate2's vocabulary map, which lists the targets of each source piece.

        A piece may also be copied, with or without its leading space.
        """
        pieces, sources = tokenizer.vocabulary, tokenizer.source.vocabulary
        last_source, last_target = self.links.max(axis=1, initial=0)
        if max(self.frequent.max(), last_target) >= len(pieces) or last_source >= len(sources):
            raise ModularError("The shortlist was made for another vocabulary.")
        known = set(pieces)
        allowed = {
            piece: [piece, piece[1:] if piece[0] == "▁" else f"▁{piece}"] for piece in sources
        }
        for source, links in groupby(zip(*self.links.tolist(), strict=True), lambda link: link[0]):
            allowed[sources[source]] += [pieces[target] for _, target in links]
        allowed[""] = [pieces[index] for index in self.frequent] + tokenizer.settings.specials
        rows = (
            f"{source}\t{' '.join(sorted(known.intersection(targets)))}\n"
            for source, targets in allowed.items()
        )
        path.write_text("".join(rows), encoding="utf-8", newline="\n")


def _occurrence_matrix(sentences: Sequence[Sequence[int]]) -> Any:
    """Return a sparse [sentences, vocabulary] matrix with 1 where a sentence has a piece."""
    from scipy.sparse import csr_array

    distinct = [sorted(set(sentence)) for sentence in sentences]
    columns = list(chain.from_iterable(distinct))
    row_starts = np.cumsum([0, *map(len, distinct)], dtype=np.int64)
    return csr_array((np.ones(len(columns), np.float32), columns, row_starts))
