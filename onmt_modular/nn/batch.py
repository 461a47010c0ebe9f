"""Sentence pairs as the model takes them."""

from collections.abc import Sequence

import torch

from onmt_modular.nn.layout import Layout, group_cuts

Ids = list[int]
# The source, and the target between its start and end tokens.
Example = tuple[Ids, Ids]


def example_size(example: Example) -> int:
    return max(len(example[0]), len(example[1]) - 1)


class Batch:
    """Pairs sorted longest first and packed; `order` holds their indices as they were given."""

    def __init__(self, examples: Sequence[Example], device: torch.device) -> None:
        self.order = sorted(range(len(examples)), key=lambda at: -example_size(examples[at]))
        examples = [examples[at] for at in self.order]
        self.cuts = cuts = group_cuts([example_size(example) for example in examples], device)
        self.sources = [source for source, _ in examples]
        self.targets = targets = [target for _, target in examples]
        self.source_layout = Layout([len(source) for source in self.sources], cuts, device)
        self.target_layout = Layout([len(target) - 1 for target in targets], cuts, device)
        self.decoder_input = self.target_layout.pack([target[:-1] for target in targets])
        labels = self.target_layout.pack([target[1:] for target in targets])
        self.labels = labels[: self.target_layout.tokens]
