"""Fit the options that the user did not set to what a run trains, and for how long.

`chosen` holds the options that the user set. They always win.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onmt_modular.training.options import TrainingOptions, training_options_in

_DEFAULT = TrainingOptions()
RATES = {"shampoo": _DEFAULT.learning_rate, "adam": 0.002, "adagrad": 0.01}
STOCK_RATE = 1.0  # OpenNMT-py's default, for the other optimizers
_SHORT_RUN = 200  # steps; the default rates are for runs up to this long
# Steps add up like a random walk, so the rate falls with the square root of their number.
_RATE_EXPONENT = 0.5
_NEW_MODEL_RATE_EXPONENT = 0.25  # a new model has nothing to lose by straying, and far to go
_FINE_TUNING_SHARE = 0.3  # of the rate, when a backbone that knows the direction trains on
_NEW_MODEL_WARMUP = 200
_STEPS_PER_WARMUP_STEP = 10  # the warm-up takes a tenth of a run at most

_WHOLE_MODEL = {"dropout": 0.1, "label_smoothing": 0.1, "batch_size": 2048}
_ALIGNMENT_MODEL = {"absolute_rate": True, "batch_size": 1024}
_ALIGNMENT_MODEL_RATES = {"shampoo": 3.5e-3, "adam": 6e-4}

# The factors of these schedules are tiny, and are meant to be multiplied by a rate near 1.
_SCALING_SCHEDULE_RATES = {"noam": 1.0, "noamwd": 1.0, "rsqrt": 0.1}
_SCALING_SCHEDULE_WARMUP = 400
_STEPWISE_DECAY_OPTIONS = {"learning_rate_decay", "start_decay_steps", "decay_steps"}

_WHOLE_MODEL_CHECKPOINTS = 20  # in a run, because each is large
_MOST_UNSAVED_STEPS = 5000
_EARLY_STOPPING_VALID_STEPS = 100
_SENTENCES_PER_BATCH = 64
_FEWEST_TOKENS_PER_BATCH = 256  # a smaller `batch_size` is taken to count sentences


def options_for_new_run(
    chosen: Mapping[str, Any],
    is_new_model: bool = False,
    translates: bool = False,
    bert_layers: int = 0,
) -> TrainingOptions:
    """Return the options of a run that starts at step 0. A resumed run keeps the ones it had.

    `translates` says that the backbone already knows the direction. `bert_layers` is the total
    depth of an alignment model, and 0 for other models.
    """
    chosen = training_options_in(chosen)
    model_defaults: dict[str, Any] = {}
    if chosen.get("train_backbone"):
        model_defaults |= _WHOLE_MODEL
    if bert_layers:
        model_defaults |= _ALIGNMENT_MODEL
    is_whole = bool(model_defaults)
    options = with_chosen(TrainingOptions(**model_defaults), chosen)

    rate, fitted = options.learning_rate, _validation_and_saving(options, is_whole)
    if bert_layers and options.decay_method not in _SCALING_SCHEDULE_RATES:
        # The steps of all layers add up in the output, so a deep stack takes smaller ones.
        rate = _ALIGNMENT_MODEL_RATES.get(options.optim, rate) / bert_layers**0.5
    if options.decay_method == "linear":
        longest = _NEW_MODEL_WARMUP if is_new_model or bert_layers else options.warmup_steps
        fitted["warmup_steps"] = min(longest, max(1, options.train_steps // _STEPS_PER_WARMUP_STEP))
        exponent = _NEW_MODEL_RATE_EXPONENT if is_new_model else _RATE_EXPONENT
        factor = min(1, _SHORT_RUN / options.train_steps) ** exponent
        if is_whole and translates:
            factor *= _FINE_TUNING_SHARE
        rate *= factor
    return replace(options, **{**fitted, "learning_rate": rate, **chosen})


def with_chosen(options: TrainingOptions, chosen: Mapping[str, Any]) -> TrainingOptions:
    """Apply the options that the user set, and fit those that depend on them."""
    chosen = training_options_in(chosen)
    fitted = _batching(options, chosen)
    if chosen.keys() & _STEPWISE_DECAY_OPTIONS:
        fitted["decay_method"] = "none"
    if chosen.get("optim", options.optim) != options.optim:
        fitted["learning_rate"] = RATES.get(chosen["optim"], STOCK_RATE)
    if chosen.get("decay_method") in _SCALING_SCHEDULE_RATES:
        fitted["learning_rate"] = _SCALING_SCHEDULE_RATES[chosen["decay_method"]]
        fitted["warmup_steps"] = _SCALING_SCHEDULE_WARMUP
    return replace(options, **{**fitted, **chosen})


def _batching(options: TrainingOptions, chosen: Mapping[str, Any]) -> dict[str, Any]:
    """Return the unit of batches, with default sizes in that unit if it changes."""
    unit: str = options.batch_type
    if "batch_size" in chosen:
        unit = "sents" if chosen["batch_size"] < _FEWEST_TOKENS_PER_BATCH else "tokens"
    unit = chosen.get("batch_type", unit)
    if unit == options.batch_type:
        return {}
    fitted: dict[str, Any] = {"batch_type": unit}
    for name in ("batch_size", "valid_batch_size"):
        fitted[name] = getattr(_DEFAULT, name) if unit == "tokens" else _SENTENCES_PER_BATCH
    return fitted


def _validation_and_saving(options: TrainingOptions, is_whole: bool) -> dict[str, Any]:
    if not is_whole:
        return {"valid_steps": _EARLY_STOPPING_VALID_STEPS} if options.early_stopping else {}
    interval = max(options.valid_steps, options.train_steps // _WHOLE_MODEL_CHECKPOINTS)
    interval = min(interval, _MOST_UNSAVED_STEPS)
    valid_steps = options.valid_steps if options.early_stopping else interval
    return {"save_checkpoint_steps": interval, "valid_steps": valid_steps}
