"""A lexical shortlist: the target pieces worth considering for given source pieces."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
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

    def widened(self, size: int) -> "Shortlist":
        """Always allow up to `size` pieces, adding those that the most source pieces link to."""
        counts = np.bincount(self.links[1])
        most_linked = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
        more = most_linked[~np.isin(most_linked, self.frequent)][
            : max(0, size - len(self.frequent))
        ]
        frequent = np.union1d(self.frequent, more).astype(np.int32)
        return Shortlist(frequent, self.links[:, ~np.isin(self.links[1], more)])

    def links_for(self, tokenizer: Tokenizer) -> "Links":
        """Return what each source piece allows. It may also be copied, with or without a space."""
        sources, index = tokenizer.source.vocabulary, tokenizer.target.index
        last_source, last_target = self.links.max(axis=1, initial=0)
        highest = max(self.frequent.max(), last_target)
        if highest >= len(tokenizer.vocabulary) or last_source >= len(sources):
            raise ModularError("The shortlist was made for another vocabulary.")
        respaced = [piece[1:] if piece[0] == "▁" else f"▁{piece}" for piece in sources]
        copies = [index.get(piece, -1) for piece in chain(sources, respaced)]
        copied = np.stack([np.tile(np.arange(len(sources)), 2), copies]).astype(np.int32)
        links = np.concatenate([self.links, copied[:, copied[1] >= 0]], axis=1)
        specials = [index[piece] for piece in tokenizer.settings.specials if piece in index]
        always = np.union1d(self.frequent, [*specials, *tokenizer.opening]).astype(np.int32)
        order = np.argsort(links[0], kind="stable")
        starts = np.searchsorted(links[0, order], np.arange(len(sources) + 1))
        return Links(always, starts.tolist(), links[1, order], len(tokenizer.vocabulary))

    def write_vmap(self, path: Path, tokenizer: Tokenizer) -> None:
        """Write CTranslate2's vocabulary map, which lists the targets of each source piece."""
        links = self.links_for(tokenizer)
        allowed = {piece: links.of(at) for at, piece in enumerate(tokenizer.source.vocabulary)}
        allowed[""] = links.always
        pieces = np.array(tokenizer.vocabulary, object)
        rows = (
            f"{source}\t{' '.join(sorted(set(pieces[targets])))}\n"
            for source, targets in allowed.items()
        )
        path.write_text("".join(rows), encoding="utf-8", newline="\n")


@dataclass(frozen=True)
class Links:
    """A shortlist, laid out for looking up a sentence's pieces."""

    always: NDArray[np.int32]  # rising
    starts: list[int]  # where each source piece's targets start, and then their count
    targets: NDArray[np.int32]
    vocabulary_size: int

    def of(self, source: int) -> NDArray[np.int32]:
        return self.targets[self.starts[source] : self.starts[source + 1]]

    def beyond_always(self, sources: Sequence[int], more: NDArray[np.int32]) -> NDArray[np.int32]:
        """Return in rising order what these pieces allow, and `more`, less what all pieces do."""
        is_allowed = np.zeros(self.vocabulary_size, bool)
        is_allowed[np.concatenate([more, *map(self.of, sources)])] = True
        is_allowed[self.always] = False
        return np.flatnonzero(is_allowed).astype(np.int32)


def _occurrence_matrix(sentences: Sequence[Sequence[int]]) -> Any:
    """Return a sparse [sentences, vocabulary] matrix with 1 where a sentence has a piece."""
    from scipy.sparse import csr_array

    distinct = [sorted(set(sentence)) for sentence in sentences]
    columns = list(chain.from_iterable(distinct))
    row_starts = np.cumsum([0, *map(len, distinct)], dtype=np.int64)
    return csr_array((np.ones(len(columns), np.float32), columns, row_starts))
