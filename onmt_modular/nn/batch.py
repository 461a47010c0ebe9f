"""A batch of sentence pairs, packed as the model takes them."""

from collections.abc import Sequence

import torch
from torch import Tensor

from onmt_modular.nn.layout import Layout, group_cuts

Ids = list[int]
# The source, and the target between its start and end tokens.
Example = tuple[Ids, Ids]


def example_size(example: Example) -> int:
    """Return the number of positions that the longer side takes in a batch."""
    source, target = example
    return max(len(source), len(target) - 1)


class Batch:
    """Pairs sorted longest first and packed. `order` holds their indices as they were given."""

    def __init__(self, examples: Sequence[Example], device: torch.device) -> None:
        self.order = sorted(range(len(examples)), key=lambda at: -example_size(examples[at]))
        examples = [examples[at] for at in self.order]
        self.cuts = group_cuts([example_size(example) for example in examples], device)
        self.sources = [source for source, _ in examples]
        self.targets = [target for _, target in examples]
        self.source_layout = Layout([len(source) for source in self.sources], self.cuts, device)
        self.target_layout = Layout([len(target) - 1 for target in self.targets], self.cuts, device)
        self.decoder_input = self.target_layout.pack([target[:-1] for target in self.targets])
        # On the CPU, where the loss sorts them by its shortlist without a wait for the GPU.
        self.labels = torch.tensor([label for target in self.targets for label in target[1:]])

    def in_given_order(self, results: Sequence[Tensor]) -> list[Tensor]:
        """Put one result for each pair back into the order in which the pairs were given."""
        by_index = dict(zip(self.order, results, strict=True))
        return [by_index[index] for index in range(len(results))]
