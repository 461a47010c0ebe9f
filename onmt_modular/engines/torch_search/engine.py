"""One module on a resident backbone, as an `Engine`."""

import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from onmt_modular.engines.protocol import AttentionWeights, Hypothesis, Progress
from onmt_modular.engines.torch_search.attention import forced_attention
from onmt_modular.engines.torch_search.beams import FORCING_BONUS
from onmt_modular.engines.torch_search.request import CONTEXT, Bonus, Request
from onmt_modular.engines.torch_search.scheduler import Scheduler
from onmt_modular.errors import ModularError
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.output_layer import AllowedPieces, CommonPieces
from onmt_modular.text.pipeline import Pieces, TextPipeline
from onmt_modular.weights.shortlist import Shortlist

# Each n-gram's amount is added to the logit of its last piece, wherever the others precede it.
NgramBonuses = Mapping[Pieces, float]
# A shortlist is made for a batch, whose sentences lend each other pieces. One sentence needs more.
_COMMON_PIECES = 8000
_RETRY_WIDENING = 4  # of the margin, since the checks choose among a retry's hypotheses


class TorchEngine:
    """Translates with `model`, which shares its backbone with the scheduler's."""

    def __init__(
        self,
        scheduler: Scheduler,
        model: ModularModel,
        pipeline: TextPipeline,
        margin: float = math.inf,
        shortlist: Shortlist | None = None,
    ) -> None:
        """A hypothesis is dropped once it is `margin` nats behind the best of its sentence."""
        self._scheduler, self._model, self.pipeline = scheduler, model, pipeline
        self._margin, self.prunes = margin, margin < math.inf and scheduler.width > 1
        tokenizer = pipeline.tokenizer
        forced = tokenizer.opening[1:]
        banned = tokenizer.target.ids(tokenizer.settings.banned)
        if not pipeline.reads_unknown:
            banned.append(tokenizer.unknown_id)
        self._rules = [
            *(Bonus(piece, -FORCING_BONUS) for piece in banned),
            # Twice, since BART must start with a piece that it may not write again.
            *(Bonus(piece, 2 * FORCING_BONUS, step) for step, piece in enumerate(forced)),
            Bonus(tokenizer.end_id, -math.inf, step=len(forced)),  # so it is never empty
        ]
        self._links = shortlist.widened(_COMMON_PIECES).links_for(tokenizer) if shortlist else None
        self._common = self._links and CommonPieces(self._links.always, model.output)

    def search(
        self,
        sources: list[Pieces],
        progress: Progress | None = None,
        is_retry: bool = False,
        bonuses: Sequence[NgramBonuses] | None = None,
    ) -> list[list[Hypothesis]]:
        """Return each source's hypotheses, best first. `bonuses` steer each towards a wording."""
        tokenizer = self.pipeline.tokenizer
        pairs = zip(sources, bonuses or [{}] * len(sources), strict=True)
        requests = [self._request(source, ngrams, is_retry) for source, ngrams in pairs]
        results = self._scheduler.search(requests, progress)
        if not all(results):
            raise ModularError("The model's scores are not numbers. Its weights may be damaged.")
        forced = len(tokenizer.opening) - 1
        return [
            [
                Hypothesis([tokenizer.vocabulary[piece] for piece in ids[forced:]], score)
                for ids, score in found
            ]
            for found in results
        ]

    def attention(
        self, pairs: Sequence[tuple[Pieces, Sequence[str]]]
    ) -> Iterator[AttentionWeights]:
        return forced_attention(self._model, self.pipeline.tokenizer, pairs, self._scheduler.cores)

    def _request(self, source: Pieces, ngrams: NgramBonuses, is_retry: bool = False) -> Request:
        tokenizer = self.pipeline.tokenizer
        ids = tokenizer.source.ids(source)
        bonuses = []
        for ngram, amount in ngrams.items():
            if not 1 <= len(ngram) <= CONTEXT + 1:
                raise ValueError(f"A bonus needs 1 to {CONTEXT + 1} pieces, not {ngram}.")
            *after, piece = tokenizer.target.ids(ngram)
            bonuses.append(Bonus(piece, amount, after=after))
        allowed = None
        if self._links and self._common:
            favoured = np.array([each.piece for each in bonuses if each.amount > 0], np.int32)
            allowed = AllowedPieces(self._common, self._links.beyond_always(ids, favoured))
        limit = len(tokenizer.opening) - 1 + self.pipeline.output_limit(source)
        start, end = tokenizer.start_id, tokenizer.end_id
        bonuses += self._rules
        margin = self._margin * (_RETRY_WIDENING if is_retry else 1)
        return Request(self._model, ids, start, end, limit, margin, bonuses, allowed)
