"""Load the BERTs that an alignment model starts from, and check that they fit together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from onmt_modular.errors import ModularError
from onmt_modular.weights.architecture import Architecture
from onmt_modular.weights.new_model import RANDOM
from onmt_modular.weights.readers.bert import Bert

_MUST_AGREE = {
    "hidden_size": "width",
    "num_attention_heads": "number of heads",
    "hidden_act": "activation",
    "layer_norm_eps": "norm epsilon",
}


@dataclass(frozen=True)
class Berts:
    """The training options that name the BERTs. A depth of None takes all of a BERT's layers."""

    source_bert: str
    target_bert: str
    alignment_bert: str
    output_bert: str | None = None  # gives the target vocabulary and the prediction head
    enc_layers: int | None = None
    dec_layers: int | None = None
    alignment_layers: int | None = None


class LoadedBerts:
    """The BERT behind each module, and how many of its first layers are used.

    A module with a random start borrows the shapes of another module's BERT.
    """

    def __init__(self, options: Berts) -> None:
        if RANDOM in (options.source_bert, options.target_bert):
            raise ModularError(f"The source and target need BERTs. Or use `backbone: {RANDOM}`.")
        load = cache(Bert)
        is_random = options.alignment_bert == RANDOM
        output_name = options.output_bert or RANDOM
        self.source = load(options.source_bert)
        self.target = load(options.target_bert)
        self.alignment = self.target if is_random else load(options.alignment_bert)
        self.output = self.alignment if output_name == RANDOM else load(output_name)
        _check_fit([self.source, self.target, self.alignment, self.output])
        self.source_depth = _depth("enc_layers", options.enc_layers, self.source)
        self.target_depth = _depth("dec_layers", options.dec_layers, self.target)
        self.alignment_depth = _depth(
            "alignment_layers", options.alignment_layers, self.alignment, any_depth=is_random
        )

    def architecture(self) -> Architecture:
        source = self.source
        heads = source.config["num_attention_heads"]
        positions = [bert.config["max_position_embeddings"] for bert in (source, self.target)]
        return Architecture(
            kind="alignment",
            width=source.width,
            heads=heads,
            head_width=source.width // heads,
            encoder_layers=self.source_depth,
            decoder_layers=self.target_depth + self.alignment_depth,
            pre_norm=False,
            rms_norm=False,
            norm_epsilon=source.config["layer_norm_eps"],
            activation=source.model.activation(source.config["hidden_act"]),
            gated=False,
            attention_scale=(source.width // heads) ** -0.5,
            max_positions=min(positions),
        )


def _check_fit(berts: Sequence[Bert]) -> None:
    first = berts[0]
    for bert in berts:
        for key, wording in _MUST_AGREE.items():
            if bert.config[key] != first.config[key]:
                raise ModularError(
                    f"The BERTs do not fit together: the {wording} is {first.config[key]} in "
                    f"{first.name}, but {bert.config[key]} in {bert.name}."
                )


def _depth(option: str, chosen: int | None, bert: Bert, any_depth: bool = False) -> int:
    """Return the chosen number of layers once it is checked, or else all of the BERT's."""
    if chosen is not None and chosen < 1:
        raise ModularError(f"`{option}` must be at least 1, not {chosen}.")
    if chosen and chosen > bert.depth and not any_depth:
        raise ModularError(
            f"`{option}: {chosen}` is too deep: {bert.name} has {bert.depth} layers."
        )
    return chosen or bert.depth
