"""Our names and options in OpenNMT-py, and which of all options the user really set."""

from collections.abc import Mapping
from typing import Any

from onmt_modular.errors import ModularError

MODEL_TYPE = "modular"
BERT_TYPES = {"encoder_type": "bert", "decoder_type": "alignment"}
BERT_NAMES = ("source_bert", "target_bert", "alignment_bert")
TOKENIZE = "backbone_tokenize"
FILTERS = ("domain_filter", "quality_filter")
OUR_CHOICES = {
    "model_dtype": ["auto", "bf16", "int8"],
    "decay_method": ["linear"],
    "optim": ["shampoo"],
}
TRAINING_OPTIONS: dict[str, dict[str, Any]] = {
    "trans_layers": {"type": int, "help": "Depth of Trans: 1, or 3 for a new direction."},
    "trans_init": {"choices": ["identity", "random"], "help": "How Trans starts: identity."},
    "gram_weight": {"type": float, "help": "Weight of the Gram-matrix loss: 0."},
    "train_backbone": {"action": "store_true", "help": "Train Enc and Dec, with no Trans."},
    "backbone_dropout": {"action": "store_true", "help": "Dropout in frozen Enc and Dec too."},
    "absolute_rate": {"action": "store_true", "help": "Do not scale steps to the weights' size."},
    "post_norm": {"action": "store_true", "help": "With a random backbone: norms after sublayers."},
    "encoder_cache_mb": {"type": int, "help": "Memory for the frozen encoder's outputs: 768."},
    "full_softmax": {"action": "store_true", "help": "Train on the whole output vocabulary."},
    "skip_language_check": {"action": "store_true", "help": "Train on text in any language."},
    "source_bert": {"help": "Hub name or folder of the BERT that reads the source."},
    "target_bert": {"help": "That of the BERT that reads the translation so far."},
    "alignment_bert": {"help": "That of the BERT that starts the alignment stack, or random."},
    "output_bert": {"help": "That of the BERT whose vocabulary is written: the alignment's."},
    "alignment_layers": {"type": int, "help": "Depth of the alignment stack: its BERT's."},
    "freeze_alignment": {"action": "store_true", "help": "Freeze it, with the output layer."},
    "encoder_learning_rate": {"type": float, "help": "The source BERT's own rate."},
    "decoder_learning_rate": {"type": float, "help": "The target BERT's own rate."},
    "alignment_learning_rate": {"type": float, "help": "The alignment stack's own rate."},
}
COMMON_OPTIONS: dict[str, dict[str, Any]] = {
    "encoding": {"help": "Encoding of text files without a byte-order mark: utf-8."},
}


def is_modular(opt: Any) -> bool:
    return "chosen" in opt


def chosen_options(opt: Any, accepted: set[str], implied: Mapping[str, Any]) -> dict[str, Any]:
    """What the user set. An option must be accepted, or have the value that we imply anyway."""
    chosen = dict(getattr(opt, "chosen", {}))
    chosen.pop("config", None)
    for name in sorted(chosen.keys() - accepted):
        if name not in implied and chosen[name] is False:
            continue
        if name not in implied:
            raise ModularError(f"`{name}` does not apply to this kind of model. Remove it.")
        if chosen.pop(name) != implied[name]:
            raise ModularError(f"For this kind of model, `{name}` can only be {implied[name]}.")
    return chosen
