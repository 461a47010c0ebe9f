"""`onmt_translate` for our models: our text handling round OpenNMT-py's own search."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from onmt import model_builder
from onmt.opts import translate_opts
from onmt.translate import GNMTGlobalScorer, Translator
from onmt.utils.logging import init_logger
from onmt.utils.parse import ArgumentParser
from torch.nn.utils.rnn import pad_sequence

from onmt_modular.errors import ModularError, exit_on_error
from onmt_modular.hardware import reuse_freed_memory
from onmt_modular.nn.modular import ModularModel
from onmt_modular.plugin.model import Loaded, as_stock_model
from onmt_modular.plugin.options import TOKENIZE, chosen_options
from onmt_modular.storage import refuse_overwriting
from onmt_modular.text.codec import Codec, Hypothesis, Pieces, Translation, sorted_batches
from onmt_modular.text.lines import line_writer, read_blocks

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
_TOKENS_PER_BATCH = 4096  # times hypotheses


class Search:
    """An engine for `Codec.translate`."""

    def __init__(self, loaded: Loaded, opt: Any) -> None:
        vocabs, model, model_opt = loaded
        self.codec: Codec = model_opt.codec
        self._device, self._opt = model_opt.modular_model.device, opt
        self._chosen = getattr(opt, "chosen", {})
        opt.replace_unk = False  # no output holds one
        scorer = GNMTGlobalScorer.from_opt(opt)
        self._stock = Translator.from_opt(model, vocabs, opt, model_opt, global_scorer=scorer)
        # Stock looks these up under its own spellings.
        self._stock._tgt_eos_idx = self.codec.tokenizer.end_id
        self._stock._tgt_unk_idx = self.codec.tokenizer.unknown_id
        self._stock.ban_unk_token = opt.ban_unk_token or not self.codec.spelling.reads_unknown
        self._stock.min_length = self._chosen.get("min_length", 1)  # as in CTranslate2
        if "max_length_ratio" not in self._chosen:
            self._stock.max_length_ratio = 0

    def __call__(self, sources: list[Pieces]) -> list[list[Hypothesis]]:
        size, unit = self._opt.batch_size, self._opt.batch_type
        if "batch_size" in self._chosen and unit == "sents":
            batches = [sources[at : at + size] for at in range(0, len(sources), size)]
        else:
            tokens = size if "batch_size" in self._chosen else _TOKENS_PER_BATCH
            batches = sorted_batches(sources, tokens)
        return [hypotheses for batch in batches for hypotheses in self._search(batch)]

    def _search(self, sources: list[Pieces]) -> list[list[Hypothesis]]:
        tokenizer = self.codec.tokenizer
        limit = self._chosen.get("max_length") or self.codec.output_limit(sources[0])
        self._stock.max_length = min(limit, self.codec.max_positions - len(tokenizer.opening))
        ids = [torch.tensor(tokenizer.source.ids(source)) for source in sources]
        batch = {
            "src": pad_sequence(ids, batch_first=True)[:, :, None].to(self._device),
            "srclen": torch.tensor([len(source) for source in sources], device=self._device),
        }
        results = self._stock.translate_batch(batch, attn_debug=False)
        return [
            [
                Hypothesis([tokenizer.vocabulary[index] for index in found.tolist()], float(score))
                for found, score in zip(predictions, scores, strict=True)
            ]
            for predictions, scores in zip(results["predictions"], results["scores"], strict=True)
        ]


class ModularEngine:
    """Stands in for `InferenceEnginePY`."""

    def __init__(self, opt: Any) -> None:
        init_logger(opt.log_file)
        reuse_freed_memory()
        chosen_options(opt, _ACCEPTED, _IMPLIED)
        if len(opt.models) > 1:
            raise ModularError("Modules do not ensemble. Average them with onmt_average_models.")
        if not 1 <= opt.n_best <= opt.beam_size or opt.batch_size < 1:
            raise ModularError("`n_best` must be from 1 to `beam_size`, and `batch_size` from 1.")
        self.opt = opt
        self._search = Search(model_builder.load_test_model(opt), opt)

    def infer_list(self, src: Sequence[str]) -> tuple[list[list[float]], list[list[str]]]:
        results = self._translate(src)
        scores = [[translation.score for translation in n_best] for n_best in results]
        return scores, [[translation.text for translation in n_best] for n_best in results]

    def infer_file(self) -> tuple[None, None]:
        """Results go to the file and are not kept, so that memory stays flat."""
        opt, started, count = self.opt, time.perf_counter(), 0
        with exit_on_error():
            refuse_overwriting(opt.output, [opt.src, *opt.models])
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
        return self._search.codec.translate(lines, self._search, self.opt.n_best)

    def _format(self, translation: Translation) -> str:
        return translation.text + f"\t{translation.score}" * self.opt.with_score


def greedy_translation(model: ModularModel, codec: Codec) -> Callable[[list[str]], list[str]]:
    """For validation during training."""

    def translate(lines: list[str]) -> list[str]:
        parser = ArgumentParser()
        translate_opts(parser)
        opt = parser.parse_args(["-model", "", "-src", "", "-beam_size", "1"])
        search = Search(as_stock_model(model.eval(), codec), opt)
        return [n_best[0].text for n_best in codec.translate(lines, search)]

    return translate
