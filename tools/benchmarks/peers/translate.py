"""Translate a file with CTranslate2 or `transformers`, as their users would.

It imports nothing of ours, so that its start-up time is that of a plain script.
"""

import argparse
import json
import re
from itertools import islice
from pathlib import Path

PREFIX = "translate English to German: "
BEAM = 4
BATCH_SENTENCES = 32
SENTENCE_END = re.compile(r"(?<=[.!?]) +(?=[A-Z])")


def with_ctranslate2(lines: list[str], options: argparse.Namespace) -> list[str]:
    """Translate in one call, in which CTranslate2 sorts all lines by length and batches them."""
    import ctranslate2
    import sentencepiece

    folder = options.export
    settings = json.loads((folder / "onmt_modular.json").read_bytes())["tokenizer"]
    pieces = sentencepiece.SentencePieceProcessor(str(folder / settings["source_model"]))
    prefix = settings["source_prefix"]
    batch = [[*prefix, *source, "</s>"] for source in pieces.encode(lines, out_type=str)]
    beam = 1 if options.system == "greedy" else BEAM
    if options.system == "stock":
        results = ctranslate2.Translator(str(folder)).translate_batch(
            batch, beam_size=beam, max_batch_size=BATCH_SENTENCES
        )
    else:
        # A small input still gets all cores, and gives each worker a share.
        workers = min(options.workers or options.cores, len(batch))
        size = min(options.batch_tokens, sum(map(len, batch)) // workers + max(map(len, batch)))
        translator = ctranslate2.Translator(
            str(folder), inter_threads=workers, intra_threads=options.cores // workers
        )
        results = translator.translate_batch(
            batch, beam_size=beam, max_batch_size=size, batch_type="tokens"
        )
    return [pieces.decode(result.hypotheses[0]) for result in results]


def with_transformers(lines: list[str]) -> list[str]:
    """Translate with the bare t5-small, which is a little smaller than a module on it."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    by_length = sorted(lines, key=len)
    found: dict[str, str] = {}
    for start in range(0, len(lines), BATCH_SENTENCES):
        batch = by_length[start : start + BATCH_SENTENCES]
        ids = tokenizer([PREFIX + line for line in batch], padding=True, return_tensors="pt")
        outputs = model.generate(**ids, num_beams=BEAM, max_new_tokens=256, early_stopping=True)
        found.update(zip(batch, tokenizer.batch_decode(outputs, True), strict=True))
    return [found[line] for line in lines]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("system", choices=["stock", "tuned", "greedy", "transformers"])
    parser.add_argument("export", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("cores", type=int)
    parser.add_argument("--workers", type=int, help="Default: one for each core.")
    parser.add_argument("--batch-tokens", type=int, default=1024)
    parser.add_argument("--split", action="store_true", help="Cut paragraphs into sentences.")
    options = parser.parse_args()
    lines = options.source.read_text("utf-8").split("\n")[:-1]
    groups = [SENTENCE_END.split(line) if options.split else [line] for line in lines]
    sentences = [sentence for group in groups for sentence in group]
    if options.system == "transformers":
        translations = iter(with_transformers(sentences))
    else:
        translations = iter(with_ctranslate2(sentences, options))
    joined = (" ".join(islice(translations, len(group))) for group in groups)
    options.output.write_text("".join(f"{line}\n" for line in joined), "utf-8")


if __name__ == "__main__":
    main()
