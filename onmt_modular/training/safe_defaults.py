"""Fit the defaults of a new Trans run to its data, so that a little data cannot ruin a model.

`chosen` holds the options that the user set. They always win, and a config that sets its own rate
or schedule is trained as written.
"""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from onmt_modular.training.amount import Amount
from onmt_modular.training.defaults import RATES, STOCK_RATE, options_for_new_run
from onmt_modular.training.hold_out import FEWEST_PAIRS_TO_JUDGE, held_out_size
from onmt_modular.training.options import TrainingOptions, training_options_in

_EPOCHS = 3  # more mostly learns the pairs by heart
FEWEST_STEPS = 20
# The most that the rate times the steps may be is this, times the tokens to the power below.
_DISTANCE = 2.8e-4
_DISTANCE_EXPONENT = 0.75
# Below this many tokens, a run is anchored, and its end is scaled back whenever that gains.
_LITTLE_DATA = 200_000
_MOST_ANCHOR_WEIGHT = 30.0
_FULLY_ANCHORED_TOKENS = 25_000  # above this, the weight falls in inverse proportion
# A model that is this perplexed does not know the task: it has nothing to lose, and far to go.
_UNTAUGHT_PERPLEXITY = 50


def with_safeguards(
    options: TrainingOptions, chosen: Mapping[str, Any], pairs: int
) -> TrainingOptions:
    """Turn on the comparison with the start, for a run on so many pairs."""
    hold_out = 0 if sets_rate(options, chosen) else held_out_size(pairs)
    fitted: dict[str, Any] = {"hold_out": hold_out, "scale_back": "if_worse"}
    return replace(options, **(fitted | training_options_in(chosen)))


def fitted_to_data(
    options: TrainingOptions, chosen: Mapping[str, Any], amount: Amount, perplexity: float
) -> TrainingOptions:
    """Fit the steps, the rate and the anchor. `perplexity` is the start's, or 0 if unknown."""
    # A few corrections are perplexing by their nature.
    is_untaught = perplexity > _UNTAUGHT_PERPLEXITY and amount.pairs >= FEWEST_PAIRS_TO_JUDGE
    if is_untaught:
        return options
    steps = chosen.get("train_steps") or min(options.train_steps, steps_needed(options, amount))
    usual = options_for_new_run({**chosen, "train_steps": steps})
    distance = _DISTANCE * amount.tokens**_DISTANCE_EXPONENT
    distance *= RATES.get(options.optim, STOCK_RATE) / RATES["shampoo"]
    fitted: dict[str, Any] = {
        "train_steps": steps,
        "warmup_steps": usual.warmup_steps,
        "learning_rate": min(usual.learning_rate, distance / max(steps, FEWEST_STEPS)),
    }
    if amount.tokens < _LITTLE_DATA:
        share = min(1, _FULLY_ANCHORED_TOKENS / amount.tokens)
        fitted |= {"anchor_weight": _MOST_ANCHOR_WEIGHT * share, "scale_back": "best"}
    return replace(options, **(fitted | training_options_in(chosen)))


def steps_needed(options: TrainingOptions, amount: Amount) -> int:
    """Return the number of steps after which the data has little more to teach."""
    epoch = amount.tokens if options.batch_type == "tokens" else amount.pairs
    return max(
        FEWEST_STEPS, math.ceil(_EPOCHS * epoch / (options.batch_size * options.accum_count))
    )


def sets_rate(options: TrainingOptions, chosen: Mapping[str, Any]) -> bool:
    """Return whether the user has set the rate or its schedule, so that nothing is fitted."""
    return "learning_rate" in chosen or options.decay_method != "linear"
