"""What training borrows from OpenNMT-py, when a config names one of its transforms or schedules.

Training never imports OpenNMT-py. Its caller hands in a `LoadStock`, which is called only then.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Protocol

from onmt_modular.training.options import TrainingOptions
from onmt_modular.training.transforms import Transform


class Stock(Protocol):
    """OpenNMT-py's registered transforms and its learning rate schedules."""

    def transform_names(self) -> Collection[str]:
        """Return the names of all registered transforms."""

    def transform_options(self, name: str) -> set[str]:
        """Return the names of a transform's options."""

    def parse_options(self, name: str, given: Mapping[str, Any]) -> dict[str, Any]:
        """Return some options of a transform, typed as `onmt_train` types them."""

    def transform(self, name: str, corpus: str, settings: Mapping[str, Any]) -> Transform:
        """Return a transform that is ready for one corpus."""

    def schedule(self, options: TrainingOptions, width: int) -> Callable[[int], float]:
        """Return the learning rate's factor as a function of the step."""


# Is told what needs OpenNMT-py, to name it in the error where that is not installed.
LoadStock = Callable[[str], Stock]
