"""Time a few steps of training, and work out how many fit into the time that is left."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle, islice

from onmt_modular.nn.batch import Example, example_size
from onmt_modular.nn.modular import CPU
from onmt_modular.training.batches import BatchSize
from onmt_modular.training.process_state import training_state
from onmt_modular.training.run import build_model, own_precision
from onmt_modular.training.start import Start
from onmt_modular.training.trainer import Trainer, target_shortlist

_WARM_UP_STEPS = 3
_TIMED_STEPS = 4  # one of them renews Shampoo's whitening
# Beside its steps, a run loads the model, validates, and is exported and published. That grows with
# the model as a step does, and takes about as long as this many.
_OVERHEAD_STEPS = 30


@dataclass(frozen=True)
class Pace:
    """Seconds for a step in the first epoch, and later, when the encoder's outputs are cached."""

    first: float
    later: float

    @classmethod
    def measure(cls, start: Start, examples: Sequence[Example], tokens: int) -> "Pace":
        """`examples` are a sample of data that has so many `tokens`."""
        options = start.options
        with training_state(CPU):
            model = build_model(start, CPU, own_precision(options, CPU))
            shortlist = None if options.full_softmax else target_shortlist(examples, CPU)
            trainer = Trainer(model, options, shortlist)
            batches = cycle(BatchSize(options.batch_size, options.batch_type).cut(examples))
            warm_up, timed = (list(islice(batches, n)) for n in (_WARM_UP_STEPS, _TIMED_STEPS))

            def seconds_per_step(batches: list[list[Example]]) -> float:
                started = time.monotonic()
                for batch in batches:
                    trainer.step([batch], rate=0)
                return (time.monotonic() - started) / len(batches)

            seconds_per_step(warm_up)
            free_bytes = trainer.cache.free_bytes
            first = seconds_per_step(timed)
            saving = max(0, first - seconds_per_step(timed))
        timed_tokens = sum(example_size(example) for batch in timed for example in batch)
        needed_bytes = (free_bytes - trainer.cache.free_bytes) * tokens / timed_tokens
        cached_share = free_bytes / max(free_bytes, needed_bytes)
        return cls(first, first - saving * cached_share)

    def steps_within(self, seconds: float, steps_per_epoch: float, encoding_seconds: float) -> int:
        """Return the steps of a run that is to be published after `seconds`.

        `encoding_seconds` tokenise the data once, which each epoch and then publishing do.
        """
        seconds -= _OVERHEAD_STEPS * self.first + encoding_seconds
        first, later = (
            each + encoding_seconds / steps_per_epoch for each in (self.first, self.later)
        )
        in_first_epoch = min(steps_per_epoch, seconds / first)
        return int(in_first_epoch + (seconds - in_first_epoch * first) / later)
