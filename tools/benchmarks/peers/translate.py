"""The peers that translate, as their users would write them, with nothing of ours.

peer_translate.py SYSTEM FOLDER SOURCE OUTPUT CORES
"""

import json
import sys
from pathlib import Path

PREFIX = "translate English to German: "


def with_ctranslate2(lines: list[str], folder: Path, workers: int | None, beam: int) -> list[str]:
    import ctranslate2
    import sentencepiece

    settings = json.loads((folder / "onmt_modular.json").read_bytes())["tokenizer"]
    pieces = sentencepiece.SentencePieceProcessor(str(folder / settings["source_model"]))
    prefix = settings["source_prefix"]
    batch = [[*prefix, *pieces.encode(line, out_type=str), "</s>"] for line in lines]
    if workers is None:
        results = ctranslate2.Translator(str(folder)).translate_batch(
            batch, beam_size=beam, max_batch_size=32
        )
    else:
        translator = ctranslate2.Translator(str(folder), inter_threads=workers, intra_threads=1)
        size = min(1024, sum(map(len, batch)) // workers + max(map(len, batch)))
        results = translator.translate_batch(
            batch, beam_size=beam, max_batch_size=size, batch_type="tokens"
        )
    return [pieces.decode(result.hypotheses[0]) for result in results]


def with_transformers(lines: list[str]) -> list[str]:
    """The bare t5-small, which is a little smaller than a module on it."""
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained("google-t5/t5-small")
    model = AutoModelForSeq2SeqLM.from_pretrained("google-t5/t5-small")
    by_length, found = sorted(lines, key=len), {}
    for start in range(0, len(lines), 32):
        batch = by_length[start : start + 32]
        ids = tokenizer([PREFIX + line for line in batch], padding=True, return_tensors="pt")
        outputs = model.generate(**ids, num_beams=4, max_new_tokens=256, early_stopping=True)
        found.update(zip(batch, tokenizer.batch_decode(outputs, True), strict=True))
    return [found[line] for line in lines]


if __name__ == "__main__":
    system, folder, source, output, cores = sys.argv[1:]
    lines = Path(source).read_text("utf-8").split("\n")[:-1]
    if system == "transformers":
        translations = with_transformers(lines)
    else:
        workers = int(cores) if system in ("hand-tuned", "greedy") else None
        translations = with_ctranslate2(
            lines, Path(folder), workers, 1 if system == "greedy" else 4
        )
    Path(output).write_text("".join(f"{line}\n" for line in translations), "utf-8")
