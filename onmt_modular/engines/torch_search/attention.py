"""Word alignments from the torch model, as the `attention` of an `Engine`."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

from onmt_modular.engines.batching import sorted_batches
from onmt_modular.engines.protocol import AttentionWeights
from onmt_modular.nn.modular import ModularModel
from onmt_modular.nn.workers import Workers
from onmt_modular.text.pipeline import Pieces
from onmt_modular.text.tokenizers.tokenizer import Tokenizer

_TOKENS_PER_BATCH = 2048


def forced_attention(
    model: ModularModel,
    tokenizer: Tokenizer,
    pairs: Sequence[tuple[Pieces, Sequence[str]]],
    cores: int | None = None,
) -> Iterator[AttentionWeights]:
    """Yield each pair's attention at the steps that read its target's pieces."""
    layer = model.architecture.alignment_layer(len(model.decoder.layers.cross_attentions()))
    workers = Workers(parallel=model.device.type == "cpu", cores=cores)
    examples = (tokenizer.example(*pair) for pair in pairs)
    sources = [source for source, _ in pairs]
    batches = sorted_batches(sources, _TOKENS_PER_BATCH, workers=workers.count)
    jobs = [list(islice(examples, len(batch))) for batch in batches]
    for batch in workers.map(partial(model.cross_attention, layer=layer), jobs):
        for weights in batch:
            yield weights[len(tokenizer.opening) :].tolist()
