"""Translate a file with CTranslate2 or `transformers`, as their users would.

It imports nothing of ours, so that its start-up time is that of a plain script.
"""

import argparse
import json
from pathlib import Path

PREFIX = "translate English to German: "
BEAM = 4
BATCH_SENTENCES = 32
BATCH_TOKENS = 1024  # the best that was found for the hand-tuned call


def with_ctranslate2(lines: list[str], folder: Path, workers: int | None, beam: int) -> list[str]:
    """Translate with stock settings, or, given `workers`, with hand-tuned ones."""
    import ctranslate2
    import sentencepiece

    settings = json.loads((folder / "onmt_modular.json").read_bytes())["tokenizer"]
    pieces = sentencepiece.SentencePieceProcessor(str(folder / settings["source_model"]))
    prefix = settings["source_prefix"]
    batch = [[*prefix, *pieces.encode(line, out_type=str), "</s>"] for line in lines]
    if workers is None:
        results = ctranslate2.Translator(str(folder)).translate_batch(
            batch, beam_size=beam, max_batch_size=BATCH_SENTENCES
        )
    else:
        translator = ctranslate2.Translator(str(folder), inter_threads=workers, intra_threads=1)
        size = min(BATCH_TOKENS, sum(map(len, batch)) // workers + max(map(len, batch)))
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
    parser.add_argument("system", choices=["stock", "hand-tuned", "greedy", "transformers"])
    parser.add_argument("export", type=Path)
    parser.add_argument("source", type=Path)
    parser.add_argument("output", type=Path)
    parser.add_argument("cores", type=int)
    options = parser.parse_args()
    lines = options.source.read_text("utf-8").split("\n")[:-1]
    if options.system == "transformers":
        translations = with_transformers(lines)
    else:
        workers = None if options.system == "stock" else options.cores
        beam = 1 if options.system == "greedy" else BEAM
        translations = with_ctranslate2(lines, options.export, workers, beam)
    options.output.write_text("".join(f"{line}\n" for line in translations), "utf-8")


if __name__ == "__main__":
    main()
