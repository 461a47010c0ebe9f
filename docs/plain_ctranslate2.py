"""Run a zoo module with nothing but ctranslate2 and sentencepiece.

python plain_ctranslate2.py "$(onmt_modular zoo get en-de/law)" < input.en
"""

import json
import sys
from pathlib import Path

import ctranslate2
import sentencepiece

folder = Path(sys.argv[1])
settings = json.loads((folder / "onmt_modular.json").read_bytes())["tokenizer"]
source = sentencepiece.SentencePieceProcessor(str(folder / settings["source_model"]))
target = sentencepiece.SentencePieceProcessor(str(folder / settings["target_model"]))
translator = ctranslate2.Translator(str(folder))

batch = [
    [*settings["source_prefix"], *source.encode(line.strip(), out_type=str), settings["end"]]
    for line in sys.stdin
]
for result in translator.translate_batch(batch, beam_size=4, max_batch_size=32, disable_unk=True):
    print(target.decode(result.hypotheses[0]))
