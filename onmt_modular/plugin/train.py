"""`onmt_train` for a model of ours: hand the parsed options to the training package."""

from typing import Any

from onmt_modular.hardware import use_huge_pages
from onmt_modular.plugin.stock_training import OpenNMTParts
from onmt_modular.training.launch import launch


def train(opt: Any, device_id: int) -> None:
    """`device_id` is not needed, since the device follows from `gpu_ranks` and the local rank."""
    use_huge_pages()
    launch(opt.chosen, load_stock=lambda purpose: OpenNMTParts())
