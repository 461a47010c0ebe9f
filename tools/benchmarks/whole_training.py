"""Time pretraining and full fine-tuning beside stock OpenNMT-py, in target tokens per second.

Both sides are whole `onmt_train` processes with one model size, vocabulary, batch size, dropout
and label smoothing. The speed is the one that each logs after a first, untimed stretch of steps.
The small model has 8,000 pieces; base has the size and the pieces of t5-small. FOLDER holds
train.de.gz and train.en.gz. Stock has only float32 on a CPU; ours takes bf16 if the CPU has it.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import click
import yaml
from tabulate import tabulate

from onmt_modular.formats.lines import line_writer, read_lines
from onmt_modular.text.tokenizers.segmenters import SentencePiece
from onmt_modular.text.tokenizers.subword_learning import learn_sentencepiece
from onmt_modular.training.option_table import NEW_MODEL_OPTIONS
from onmt_modular.weights.readers.pretrained import Pretrained
from tools.benchmarks.peers.fine_tuning import BACKBONE
from tools.benchmarks.processes import ONMT_TRAIN

SMALL_VOCABULARY_SIZE = 8000
SIZES = {
    "small": {"hidden_size": 192, "heads": 4, "transformer_ff": 512, "layers": 3},
    "base": {"hidden_size": 512, "heads": 8, "transformer_ff": 2048, "layers": 6},
}
STOCK = {
    "encoder_type": "transformer",
    "decoder_type": "transformer",
    "self_attn_type": "scaled-dot",
    **dict.fromkeys(("share_vocab", "share_embeddings", "share_decoder_embeddings"), True),
    **dict.fromkeys(("position_encoding", "add_qkvbias", "add_ffnbias", "param_init_glorot"), True),
    "param_init": 0,
    "optim": "adam",
    "learning_rate": 0.0005,
    "normalization": "tokens",
    "num_workers": 0,
}


def speed(config: dict[str, Any]) -> int:
    """Run `onmt_train`, and return the last speed in its log."""
    path = Path(config["save_model"]).with_name("config.yaml")
    path.write_text(yaml.safe_dump(config), encoding="utf-8")
    done = subprocess.run([ONMT_TRAIN, "-config", path], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return int(re.findall(r"(\d+) (?:target )?tok/s", done.stderr)[-1])


def write_inputs(folder: Path, size: str, scratch: str) -> None:
    """Write the plain text, the SentencePiece model and the vocabulary file that stock needs."""
    texts = {side: list(read_lines(folder / f"train.{side}.gz")) for side in ("de", "en")}
    subwords = (
        learn_sentencepiece(texts["de"] + texts["en"], SMALL_VOCABULARY_SIZE, "bpe")
        if size == "small"
        else Pretrained.find(BACKBONE).read("spiece.model")
    )
    Path(scratch, "spm").write_bytes(subwords)
    texts["vocab"] = [f"{piece}\t1" for piece in SentencePiece(subwords, {}).pieces()]
    for name, lines in texts.items():
        with line_writer(f"{scratch}/{name}") as writer:
            writer.write(lines)


@click.command(help=__doc__)
@click.argument("folder", type=Path)
@click.option("--size", type=click.Choice(list(SIZES)), default="small")
@click.option("--steps", default=8, help="Timed steps, after as many untimed ones.")
@click.option("--dropout", default=0.1)
def main(folder: Path, size: str, steps: int, dropout: float) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        write_inputs(folder, size, scratch)
        common = {
            **SIZES[size],
            "word_vec_size": SIZES[size]["hidden_size"],
            "src_subword_model": f"{scratch}/spm",
            "save_model": f"{scratch}/model",
            "train_steps": 2 * steps,
            "report_every": steps,
            "batch_size": 2048,
            "batch_type": "tokens",
            "bucket_size": 8192,
            "dropout": dropout,
            "attention_dropout": 0,
            "label_smoothing": 0.1,
            "seed": 1,
        }
        stock = {**common, **STOCK, "src_vocab": f"{scratch}/vocab", "save_checkpoint_steps": 0}
        stock["tgt_subword_model"] = stock["src_subword_model"]
        ours = {**common, "backbone": "random", "src_lang": "de", "tgt_lang": "en"}
        ours["overwrite"] = True  # every timed run has the one `save_model`
        english, german = f"{scratch}/en", f"{scratch}/de"
        pair = {"path_src": german, "path_tgt": english}
        noisy = {"path_src": english, "path_tgt": english}
        tasks: dict[str, tuple[dict[str, Any], dict[str, Any], list[str]]] = {
            "pretraining": ({"path_src": english, "lang": "en"}, noisy, ["word_noise"]),
            "parallel text": (pair, pair, []),
        }
        rows = []
        for task, (our_corpus, stock_corpus, noise) in tasks.items():
            stock_corpus = {**stock_corpus, "transforms": ["sentencepiece", *noise]}
            theirs = speed({**stock, "data": {"text": stock_corpus}})
            own = speed({**ours, "data": {"text": our_corpus}})
            rows.append([task, theirs, own, own / theirs])
        if size == "base":  # a trained model, whose ReLU units are mostly silent
            unshaped = {key: value for key, value in ours.items() if key not in NEW_MODEL_OPTIONS}
            own = speed(
                {**unshaped, "backbone": BACKBONE, "train_backbone": True, "data": {"text": pair}}
            )
            rows.append(["parallel text, from t5-small", theirs, own, own / theirs])
    print(tabulate(rows, ["task", "stock", "ours", "x stock"], "github", floatfmt=".1f"))


if __name__ == "__main__":
    main()
