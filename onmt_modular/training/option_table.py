"""Every key of a training config, by group.

The parser's options, the checks and the accepted names are all derived from these tables.
"""

# ruff: noqa: RUF009  # `option` returns a dataclass field

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from onmt_modular.text.noise import BLANK, WordNoise
from onmt_modular.training.option import Option, option, options_of
from onmt_modular.training.options import TRAINING_OPTIONS
from onmt_modular.weights.alignment.model import Berts
from onmt_modular.weights.new_model import Shape
from onmt_modular.weights.readers.opennmt import ACTIVATIONS

# The names under which our encoders and decoders are registered with OpenNMT-py.
MODEL_TYPE = "modular"
BERT_TYPES = {"encoder_type": "bert", "decoder_type": "alignment"}
BERT_NAMES = ("source_bert", "target_bert", "alignment_bert")  # an alignment model needs all


@dataclass(frozen=True)
class RunOptions:
    """What a run reads, where it writes and where it runs."""

    backbone: str | None = option(
        None,
        "Hub name, zoo name, folder or checkpoint of Enc and Dec, or random for new ones. "
        "Default: that of the pair's base. For a trained module: where its backbone is now.",
    )
    src_lang: str = option("", "The code of the source language.")
    tgt_lang: str = option("", "The code of the target language.")
    data: str = option("", "The corpora by name, as text.")
    transforms: list[str] = option([], "Transforms for each corpus that lists none.")
    encoding: str = option("utf-8", "Encoding of text files without a byte-order mark.")
    skip_empty_level: Literal["silent", "warning", "error"] = option(
        "warning", "What to do about pairs with an empty side."
    )
    skip_language_check: bool = option(False, "Train on text in any language.", in_identity=False)
    skip_pair_checks: bool = option(False, "Train on pairs whose numbers, dates or codes differ.")
    save_model: str = option(
        "model", "Checkpoints are saved as SAVE_MODEL_step_N.pt.", in_identity=False
    )
    save_data: str | None = option(
        None, "Where filters write, if not beside save_model.", in_identity=False
    )
    overwrite: bool = option(False, "Replace the run that save_model holds.", in_identity=False)
    train_from: str = option("", "A checkpoint or zoo module to go on from.")
    reset_optim: Literal["none", "all", "states", "keep_states"] = option(
        "none", "What to forget of train_from: the optimizer's states, or all but the weights."
    )
    log_file: str = option("", "Also append the log to this file.", in_identity=False)
    tensorboard: bool = option(False, "Write curves for TensorBoard.", in_identity=False)
    tensorboard_log_dir: str = option(
        "runs/onmt", "The folder for those curves.", in_identity=False
    )
    world_size: int = option(1, "Must be 1: torchrun starts several processes.")
    gpu_ranks: list[int] = option([], "[0] trains on CUDA.")
    # These cannot change a result, and are common in configs that users already have.
    num_workers: int = option(0, "Has no effect.", in_identity=False)
    prefetch_factor: int = option(0, "Has no effect.", in_identity=False)

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "RunOptions":
        """Return the defaults, overridden by those of the user's options that are fields here."""
        return cls(**{name: value for name, value in given.items() if name in RUN_OPTIONS})


def _by_name(*options: Option) -> dict[str, Option]:
    return {each.name: each for each in options}


def _fixed(name: str, value: Any) -> Option:
    if isinstance(value, list):
        return Option(name, int, value, container=list, stock_schedule=True)
    return Option(name, type(value), value)


RUN_OPTIONS = options_of(RunOptions)

_LAYERS = Option("layers", int, None, "The depth of each stack whose own is not set.")

NEW_MODEL_OPTIONS = options_of(
    Shape,
    post_norm={"help": "With a random backbone: norms after sublayers."},
    pos_ffn_activation_fn={"choices": tuple(ACTIVATIONS)},
) | _by_name(
    _LAYERS,
    Option("word_vec_size", int, None, "Must equal hidden_size."),
    Option("src_vocab_size", int, 8000, "The size of the joint vocabulary to learn."),
    Option("src_subword_model", str, None, "A joint SentencePiece model, or subword-nmt codes."),
    Option("src_subword_type", str, None, "Its kind.", choices=("sentencepiece", "bpe")),
)

BERT_OPTIONS = options_of(
    Berts,
    source_bert={"help": "Hub name or folder of the BERT that reads the source."},
    target_bert={"help": "That of the BERT that reads the translation so far."},
    alignment_bert={"help": "That of the BERT that starts the alignment stack, or random."},
    output_bert={"help": "That of the BERT whose vocabulary is written, if not the alignment's."},
    alignment_layers={"help": "Depth of the alignment stack, if not its BERT's."},
) | _by_name(_LAYERS)

NOISE_OPTIONS = options_of(
    WordNoise,
    word_shuffle={"help": "How many places a word may move."},
    word_drop={"help": "The chance that a word is left out."},
    word_blank={"help": f"The chance that a word becomes {BLANK}."},
)

# Options of OpenNMT-py's that a config may hold, but only with the value that our models imply.
FIXED_OPTIONS = _by_name(
    _fixed("encoder_type", MODEL_TYPE),
    _fixed("decoder_type", MODEL_TYPE),
    Option("param_init", float, 0),
    _fixed("normalization", "tokens"),
    _fixed("save_format", "pytorch"),
    _fixed("parallel_mode", "data_parallel"),
    _fixed("accum_steps", [0]),
    _fixed("dropout_steps", [0]),
    _fixed("batch_size_multiple", 1),
)
FIXED_NEW_MODEL_OPTIONS = _by_name(
    _fixed("share_vocab", True),
    _fixed("share_embeddings", True),
    _fixed("share_decoder_embeddings", True),
    _fixed("position_encoding", True),
)

ALL_OPTIONS = {
    **RUN_OPTIONS,
    **TRAINING_OPTIONS,
    **BERT_OPTIONS,
    **NEW_MODEL_OPTIONS,
    **NOISE_OPTIONS,
    **FIXED_OPTIONS,
    **FIXED_NEW_MODEL_OPTIONS,
}
