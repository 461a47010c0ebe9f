"""`onmt_modular.adapt`: from translation memories to a published module."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from onmt_modular.errors import require
from onmt_modular.recipes.train import os_errors_as_ours
from onmt_modular.storage import StrPath

if TYPE_CHECKING:
    from onmt_modular.recipes.adapt.result import AdaptResult


def adapt(
    memories: StrPath | Sequence[StrPath],
    *,
    src_lang: str,
    tgt_lang: str,
    name: str,
    minutes: float | None = None,
    steps: int | None = None,
    backbone: str | None = None,
    from_model: StrPath | None = None,
    zoo: StrPath | None = None,
    work: StrPath | None = None,
    encoding: str = "utf-8",
) -> "AdaptResult":
    """Clean the memories, train a module, and publish it as `name` if it beats its start.

    The call takes at most about `minutes`, by default 10. With `from_model`, a few pairs are learnt
    as corrections. The same call resumes a stopped one. Progress goes to the logger "onmt".
    """
    require("torch", "Adapting")
    from onmt_modular.recipes.adapt.recipe import Adaptation
    from onmt_modular.recipes.adapt.request import Request
    from onmt_modular.training.process_state import training_log

    with os_errors_as_ours(), training_log(None):
        request = Request.of(
            memories,
            src_lang=src_lang,
            tgt_lang=tgt_lang,
            name=name,
            minutes=minutes,
            steps=steps,
            backbone=backbone,
            from_model=from_model,
            zoo=zoo,
            work=work,
            encoding=encoding,
        )
        return Adaptation(request).run()
