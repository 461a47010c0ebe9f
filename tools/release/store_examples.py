"""Write one tiny example of each stored format into a new FOLDER, for tests/test_formats.py.

Run it when a format's version rises, with tests/stored/N. Earlier folders never change.
"""

import json
import os
import random
import shutil
import tempfile
from contextlib import chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from onmt_modular import TestSet, Translator, evaluate, export_model, filter_domain, publish, train
from onmt_modular.formats.lines import line_writer
from onmt_modular.recipes.publishing.maintenance import restore
from onmt_modular.weights.stored.checkpoint import Checkpoint

WORDS = {
    "red": "rot",
    "blue": "blau",
    "cat": "Katze",
    "dog": "Hund",
    "runs": "rennt",
    "here": "hier",
}
SHAPE = {"hidden_size": 16, "heads": 2, "transformer_ff": 16, "layers": 1, "src_vocab_size": 80}
BACKBONE = "en-de/whole"
MODULE = "en-de/module"


def write_corpus(name: str, words: dict[str, str]) -> dict[str, dict[str, str]]:
    generator = random.Random(0)
    sentences = [generator.sample(list(words), generator.randint(1, 3)) for _ in range(60)]
    with line_writer(f"{name}.en") as writer:
        writer.write(" ".join(sentence) for sentence in sentences)
    with line_writer(f"{name}.de") as writer:
        writer.write(" ".join(words[word] for word in sentence) for sentence in sentences)
    return {name: {"path_src": f"{name}.en", "path_tgt": f"{name}.de"}}


def trained(name: str, words: dict[str, str], **options: object) -> Path:
    """Train, and return a checkpoint from before the last step, so that it can be resumed.

    Absolute paths are removed from it.
    """
    run: dict[str, Any] = {
        "src_lang": "en",
        "tgt_lang": "de",
        "data": write_corpus(name, words),
        "dropout": 0,
    }
    run |= {"train_steps": 400, "save_checkpoint_steps": 390, "model_dtype": "fp32"}
    train(run | options | {"save_model": f"runs/{name}", "learning_rate": 0.02})
    saved = Checkpoint.load(f"runs/{name}_step_390.pt")
    for corpus in saved.record["data"]:
        corpus.update(source=f"{name}.en", target=f"{name}.de")
    backbone = replace(saved.module.backbone, name="" if saved.whole else BACKBONE)
    state = {**(saved.state or {}), "save_model": name}
    replace(saved, module=replace(saved.module, backbone=backbone), state=state).save(f"{name}.pt")
    shutil.rmtree("runs")
    return Path(f"{name}.pt")


@click.command(help=__doc__)
@click.argument("folder", type=Path)
def main(folder: Path) -> None:
    folder.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as cache, chdir(folder):
        os.environ["ONMT_MODULAR_CACHE"] = cache
        publish(trained("whole", WORDS, backbone="random", **SHAPE), BACKBONE, "zoo")
        os.environ["ONMT_MODULAR_ZOO"] = "zoo"
        swapped = WORDS | {"cat": "Hund", "dog": "Katze"}
        module = trained("module", swapped, backbone=BACKBONE)
        test = TestSet.read("toy", "module.en", "module.de")
        publish(module, MODULE, "zoo", tests=[test])
        publish(module, MODULE, "zoo", summary="A second version.")
        restore(f"{MODULE}@1", ["zoo"])
        export_model(MODULE, "export")
        Path("scores.json").write_text(json.dumps(evaluate([MODULE], [test]).to_dict(), indent=1))
        filter_domain("whole.en", "whole.de", "filter", like_tgt="module.de", keep=20)
        lines = ["red cat", "dog runs", "blue", "cat here"]
        translator = Translator(None, beam=1, quantization="float32")  # int8 depends on the CPU
        expected = {name: translator.translate(lines, name) for name in (BACKBONE, MODULE)}
        Path("expected.json").write_text(json.dumps({"lines": lines, **expected}, indent=1))
        for lock in Path().rglob(".onmt_modular.lock"):
            lock.unlink()


if __name__ == "__main__":
    main()
