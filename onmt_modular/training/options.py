"""The options that decide how a model trains, under OpenNMT-py's names.

A checkpoint stores all of them. `defaults.py` fits the defaults to the kind and length of a run.
"""

# ruff: noqa: RUF009  # `option` returns a dataclass field

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from onmt_modular.errors import ModularError
from onmt_modular.nn.precision import Precision
from onmt_modular.training.option import AT_LEAST_ONE, FRACTION, NOT_NEGATIVE, option, options_of
from onmt_modular.weights.alignment.model import PARTS, Part
from onmt_modular.weights.trans import TransInit

Criterion = Literal["ppl", "accuracy", "BLEU", "TER"]
OptimizerName = Literal["shampoo", "adam", "sgd", "adagrad", "adadelta"]
# The first is ours. "none" is OpenNMT-py's name for its stepwise decay.
Schedule = Literal["linear", "noam", "noamwd", "rsqrt", "none"]


@dataclass(frozen=True)
class TrainingOptions:
    """The hyperparameters of a run. The defaults are those for training Trans."""

    # What trains
    trans_layers: int = option(
        1, "Depth of Trans; 3 for a new direction.", AT_LEAST_ONE, scope="trans"
    )
    trans_init: TransInit = option("identity", "How Trans starts.", scope="trans")
    gram_weight: float = option(0.0, "Weight of the Gram loss.", NOT_NEGATIVE, scope="trans")
    train_backbone: bool = option(False, "Train Enc and Dec, with no Trans.")
    freeze_encoder: bool = option(False, "Freeze the source BERT.", scope="alignment")
    freeze_decoder: bool = option(False, "Freeze the target BERT.", scope="alignment")
    freeze_alignment: bool = option(
        False, "Freeze the alignment stack and the output layer.", scope="alignment"
    )
    model_dtype: Precision | Literal["auto"] = option("auto", "Precision of the matrix products.")
    encoder_cache_mb: int = option(
        768,
        "Memory for the frozen encoder's outputs.",
        NOT_NEGATIVE,
        scope="trans",
        in_identity=False,
    )
    full_softmax: bool = option(False, "Train on the whole output vocabulary.")
    seed: int = option(1234, "The random seed; -1 picks one.")

    # Batches
    train_steps: int = option(1000, "The number of updates.", AT_LEAST_ONE)
    batch_size: int = option(1024, "Size of a batch, in units of batch_type.", AT_LEAST_ONE)
    batch_type: Literal["tokens", "sents"] = option("tokens", "What batch sizes count.")
    valid_batch_size: int = option(2048, "Size of a validation batch.", AT_LEAST_ONE)
    accum_count: int = option(1, "Batches for each update.", AT_LEAST_ONE, stock_schedule=True)
    bucket_size: int = option(8192, "Pairs that are transformed together.", AT_LEAST_ONE)

    # The optimizer and its schedule
    optim: OptimizerName = option("shampoo", "The optimizer.")
    learning_rate: float = option(0.01, "The peak rate, for weights of size 0.1.", NOT_NEGATIVE)
    encoder_learning_rate: float | None = option(
        None, "The source BERT's own rate.", scope="alignment"
    )
    decoder_learning_rate: float | None = option(
        None, "The target BERT's own rate.", scope="alignment"
    )
    alignment_learning_rate: float | None = option(
        None, "The alignment stack's own rate.", scope="alignment"
    )
    absolute_rate: bool = option(False, "Do not scale steps to the size of the weights.")
    adam_beta1: float = option(0.9, "Decay of the momentum.", FRACTION)
    adam_beta2: float = option(0.99, "Decay of the squared gradients' mean.", FRACTION)
    max_grad_norm: float = option(1.0, "Clip gradients to this norm; 0 is off.", NOT_NEGATIVE)
    decay_method: Schedule = option("linear", "The learning rate schedule.")
    warmup_steps: int = option(20, "Steps over which the rate rises.", NOT_NEGATIVE)
    learning_rate_decay: float = option(0.5, "The factor of a stepwise decay.")
    start_decay_steps: int = option(50000, "The step at which a stepwise decay begins.")
    decay_steps: int = option(10000, "Steps between two stepwise decays.", AT_LEAST_ONE)

    # Regularisation
    dropout: float = option(0.0, "The dropout rate.", FRACTION, stock_schedule=True)
    attention_dropout: float = option(
        0.0, "The dropout rate of attention weights.", FRACTION, stock_schedule=True
    )
    backbone_dropout: bool = option(False, "Dropout in the frozen Enc and Dec too.", scope="trans")
    label_smoothing: float = option(0.0, "Probability spread over the other labels.", FRACTION)

    # Safeguards, which `safe_defaults.py` turns on for a new run
    anchor_weight: float = option(
        0.0, "Weight of the loss that holds Trans near its start.", NOT_NEGATIVE, scope="trans"
    )
    hold_out: int = option(
        0, "Pairs to validate on, if there is no valid corpus.", NOT_NEGATIVE, scope="trans"
    )
    scale_back: Literal["best", "if_worse", "never"] = option(
        "never", "When to move the last step's Trans back towards its start.", scope="trans"
    )

    # Validation and checkpoints
    valid_steps: int = option(500, "Steps between validations.", AT_LEAST_ONE)
    valid_metrics: tuple[Criterion, ...] = option((), "Scores beside perplexity and accuracy.")
    early_stopping: int = option(0, "Stop after so many validations without gain.", NOT_NEGATIVE)
    early_stopping_criteria: tuple[Criterion, ...] = option(
        ("ppl",), "Scores that count as a gain. The first picks the best checkpoint."
    )
    save_checkpoint_steps: int = option(
        500, "Steps between checkpoints.", NOT_NEGATIVE, in_identity=False
    )
    keep_checkpoint: int = option(
        -1, "Checkpoints to keep beside the best; -1 keeps all.", in_identity=False
    )
    report_every: int = option(
        50, "Steps between lines of the log.", AT_LEAST_ONE, in_identity=False
    )

    def __post_init__(self) -> None:
        for name, declared in TRAINING_OPTIONS.items():
            declared.check(getattr(self, name))
        if len(self.frozen) == len(PARTS):
            raise ModularError("All three modules are frozen, so nothing would train.")
        for part in PARTS:
            name = f"{part}_learning_rate"
            own_rate = getattr(self, name)
            if own_rate is not None and not (own_rate > 0 and self.learning_rate > 0):
                raise ModularError(f"`{name}` and `learning_rate` must be above 0. Or freeze it.")

    @property
    def frozen(self) -> list[Part]:
        """The modules of an alignment model that do not train."""
        return [part for part in PARTS if getattr(self, f"freeze_{part}")]

    def rate_multiple(self, part: Part | None) -> float:
        """Return a module's own rate as a multiple of `learning_rate`, for one shared schedule."""
        own_rate: float | None = getattr(self, f"{part}_learning_rate", None)
        return own_rate / self.learning_rate if own_rate else 1.0

    def linear_schedule(self, step: int) -> float:
        """Return the rate's factor: up over the warm-up, then down to zero just after the end."""
        if step <= self.warmup_steps:
            return step / max(1, self.warmup_steps)
        return (self.train_steps + 1 - step) / max(1, self.train_steps + 1 - self.warmup_steps)


TRAINING_OPTIONS = options_of(TrainingOptions)


def training_options_in(chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Return those of the user's options that are fields of `TrainingOptions`."""
    return {name: value for name, value in chosen.items() if name in TRAINING_OPTIONS}
