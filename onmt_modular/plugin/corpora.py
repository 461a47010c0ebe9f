"""What a corpus of the `data:` section means, for our models and for stock ones alike."""

import logging
from collections.abc import Mapping
from typing import Any

from onmt_modular.errors import ModularError
from onmt_modular.formats.memories import as_strings
from onmt_modular.training.corpus import CorpusFiles

logger = logging.getLogger("onmt")


def corpus_files(name: str, entry: Mapping[str, Any], opt: Any) -> CorpusFiles:
    weight = entry.get("weight", 1)
    if type(weight) is not int or weight < 1:
        raise ModularError(
            f"The corpus '{name}' has `weight: {weight}`. A weight is a whole number from 1; "
            "for half as much of one corpus, give the others 2."
        )
    encoding = entry.get("encoding") or getattr(opt, "encoding", None) or "utf-8"
    paths = as_strings(entry["path_src"]), entry.get("path_tgt")
    languages = opt.src_lang or None, opt.tgt_lang or None
    return CorpusFiles(name, *paths, weight, encoding, entry.get("lang"), languages)


def report_pairs(name: str, pairs: int, empty_pairs: int, opt: Any) -> None:
    message = f"Corpus '{name}': {pairs:,} pairs"
    if empty_pairs and opt.skip_empty_level != "silent":
        message += f", and {empty_pairs:,} skipped for an empty side"
        if opt.skip_empty_level == "error":
            raise ModularError(f"{message}, which `skip_empty_level: error` forbids.")
    logger.info(f"{message}.")
