"""Count what a zoo's entry keeps of its domain's text: a routing profile and a shortlist."""

import logging
import os
import random
from pathlib import Path

from onmt_modular.errors import ModularError
from onmt_modular.formats.memories import Paths, as_strings, describe, member_files
from onmt_modular.text.pairs import encode_pair
from onmt_modular.text.pipeline import TextPipeline
from onmt_modular.training.corpus import Corpus, CorpusFiles
from onmt_modular.weights.shortlist import Shortlist
from onmt_modular.weights.stored.checkpoint import Checkpoint
from onmt_modular.zoo import entry as files
from onmt_modular.zoo.routing_profile import RoutingProfile

logger = logging.getLogger("onmt_modular")

_SAMPLE_PAIRS = 200_000  # bounds the time and memory that a large corpus takes


def domain_corpus(
    checkpoint: Checkpoint, data: tuple[Paths, Paths] | None, encoding: str
) -> Corpus | None:
    """Open the user's `data`, or else the first parallel corpus that the checkpoint trained on."""
    languages = checkpoint.module.direction.source, checkpoint.module.direction.target
    if data:
        source, target = as_strings(data[0]), as_strings(data[1])
        return Corpus(CorpusFiles("text", source, target, encoding=encoding, languages=languages))
    first = next((each for each in checkpoint.record.get("data", []) if each["target"]), None)
    if first is None or not _still_exist(first["source"], first["target"]):
        logger.warning("No text of the domain was found, so `auto` will not pick this. Add --data.")
        return None
    source, target = first["source"], first["target"]
    corpus = Corpus(
        CorpusFiles(first["name"], source, target, encoding=first["encoding"], languages=languages)
    )
    if corpus.sha256 != first["sha256"]:
        logger.warning(f"{describe(source)} has changed since training. Its new text is used.")
    return corpus


def _still_exist(*paths: Paths) -> bool:
    try:
        return all(map(os.path.isfile, member_files(*paths)))
    except ModularError:  # a folder or a glob that no longer holds a memory
        return False


def write_domain_statistics(
    corpus: Corpus | None, pipeline: TextPipeline, folder: Path
) -> Shortlist | None:
    """Write the routing profile and the shortlist into the folder; return the latter."""
    if corpus is None:
        return None
    sample = random.Random(0).sample(range(len(corpus)), min(len(corpus), _SAMPLE_PAIRS))
    pairs = [corpus[index] for index in sample]
    RoutingProfile.of([source for source, _ in pairs]).save(folder / files.PROFILE)
    encoded = filter(None, (encode_pair(pipeline, *pair) for pair in pairs))
    examples = [pipeline.tokenizer.example(*pair) for pair in encoded]
    if not examples:
        raise ModularError(f"The backbone cannot spell any line of {corpus.files.target}.")
    shortlist = Shortlist.learn(examples)
    shortlist.save(folder / files.SHORTLIST)
    return shortlist
