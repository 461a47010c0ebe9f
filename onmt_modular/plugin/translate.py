"""`onmt_translate` for our models: our text handling round OpenNMT-py's own search."""

import logging
import os
import time
from collections.abc import Sequence
from itertools import chain
from typing import Any

from onmt import model_builder
from onmt.utils.logging import init_logger

from onmt_modular.errors import ModularError, exit_on_error
from onmt_modular.export.composing import model_files
from onmt_modular.formats.lines import line_writer, read_blocks
from onmt_modular.hardware import use_huge_pages
from onmt_modular.limits import check_lengths
from onmt_modular.plugin.options import TOKENIZE, chosen_options
from onmt_modular.plugin.search import Search
from onmt_modular.storage import refuse_clashes
from onmt_modular.translation.lines import Translation, translate_lines

logger = logging.getLogger("onmt")

_ACCEPTED = {
    *("models", "backbone", "src", "output", "encoding", "precision", "gpu", "gpu_ranks", "seed"),
    *("batch_size", "batch_type", "beam_size", "n_best", "with_score", "ratio", "length_penalty"),
    *("alpha", "min_length", "max_length", "max_length_ratio", "ban_unk_token", "replace_unk"),
    *("random_sampling_topk", "random_sampling_topp", "random_sampling_temp"),
    *(
        "block_ngram_repeat",
        "ignore_when_blocking",
        "verbose",
        "report_time",
        "log_file",
        "profile",
    ),
}
_IMPLIED = {"transforms": [TOKENIZE], "world_size": 1, "data_type": "text"}


class ModularEngine:
    """Stands in for `InferenceEnginePY`."""

    def __init__(self, opt: Any) -> None:
        if opt.log_file:  # before it is opened
            _refuse_overwriting(opt)
        init_logger(opt.log_file)
        use_huge_pages()
        # oneDNN keeps a kernel for each number of rows, and greedy search passes through them all.
        for cache in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
            os.environ.setdefault(cache, "400")
        chosen_options(opt, _ACCEPTED, _IMPLIED)
        if len(opt.models) > 1:
            raise ModularError("Modules do not ensemble. Average them with onmt_average_models.")
        if not 1 <= opt.n_best <= opt.beam_size or opt.batch_size < 1:
            raise ModularError("`n_best` must be from 1 to `beam_size`, and `batch_size` from 1.")
        self.opt = opt
        self._search = Search(model_builder.load_test_model(opt), opt, caps_memory=True)

    def infer_list(self, src: Sequence[str]) -> tuple[list[list[float]], list[list[str]]]:
        check_lengths(src)
        results = self._translate(src)
        scores = [[translation.score for translation in n_best] for n_best in results]
        return scores, [[translation.text for translation in n_best] for n_best in results]

    def infer_file(self) -> tuple[None, None]:
        """Results go to the file and are not kept, so that memory stays flat."""
        opt, started, count = self.opt, time.perf_counter(), 0
        with exit_on_error():
            _refuse_overwriting(opt)
            with line_writer(opt.output) as output:
                for lines in read_blocks(opt.src, opt.encoding or "utf-8"):
                    for line, n_best in zip(lines, self._translate(lines), strict=True):
                        count += 1
                        output.write(map(self._format, n_best))
                        if opt.verbose:
                            logger.info(f"SENT {count}: {line}\nPRED {count}: {n_best[0].text}")
        logger.info(f"Translated {count:,} lines in {time.perf_counter() - started:.1f} s.")
        return None, None

    def terminate(self) -> None:
        """There are no workers to stop."""

    def _translate(self, lines: Sequence[str]) -> list[list[Translation]]:
        return translate_lines(lines, self._search, self.opt.n_best)

    def _format(self, translation: Translation) -> str:
        if self.opt.with_score:
            return f"{translation.text}\t{translation.score}"
        return translation.text


def _refuse_overwriting(opt: Any) -> None:
    needed = model_files(opt.models[0], backbone=opt.backbone)
    inputs = chain([opt.src, getattr(opt, "config", None)], needed)
    refuse_clashes([opt.output, opt.log_file], inputs)
