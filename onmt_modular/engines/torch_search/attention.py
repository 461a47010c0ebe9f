"""Word alignments from the torch model, as the `attention` of an `Engine`."""

from collections.abc import Iterator, Sequence
from itertools import islice

from onmt_modular.engines.batching import sorted_batches
from onmt_modular.engines.protocol import AttentionWeights
from onmt_modular.nn.modular import ModularModel
from onmt_modular.text.pipeline import Pieces
from onmt_modular.text.tokenizers.tokenizer import Tokenizer

_TOKENS_PER_BATCH = 2048


def forced_attention(
    model: ModularModel, tokenizer: Tokenizer, pairs: Sequence[tuple[Pieces, Sequence[str]]]
) -> Iterator[AttentionWeights]:
    """Yield each pair's attention at the steps that read its target's pieces."""
    layer = model.architecture.alignment_layer(len(model.decoder.layers.cross_attentions()))
    remaining = iter(pairs)
    for batch in sorted_batches([source for source, _ in pairs], _TOKENS_PER_BATCH):
        examples = [tokenizer.example(*pair) for pair in islice(remaining, len(batch))]
        for weights in model.cross_attention(examples, layer):
            yield weights[len(tokenizer.opening) :].tolist()
