"""The torch engine: one resident backbone, any number of modules, and a beam search of our own."""

from onmt_modular.engines.torch_search.engine import TorchEngine
from onmt_modular.engines.torch_search.scheduler import Scheduler

__all__ = ["Scheduler", "TorchEngine"]
