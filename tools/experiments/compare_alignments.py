"""The alignment paper's tables 2 and 3 in small: equal steps, at a depth that a CPU can train.

DATA holds en-nb/ and de-en/. Finished runs are not trained again.
"""

from pathlib import Path

import click

from onmt_modular import evaluate
from tools.common import test_set, train

ENGLISH, GERMAN = "google-bert/bert-base-cased", "google-bert/bert-base-german-cased"
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"
BERT_BASE = {
    "hidden_size": 768,
    "heads": 12,
    "transformer_ff": 3072,
    "pos_ffn_activation_fn": "gelu",
}


def systems(language: str, target_bert: str, depth: int) -> dict[str, dict]:
    berts = {"source_bert": ENGLISH, "target_bert": target_bert, "layers": depth}
    found = {
        "random": {**berts, "alignment_bert": "random"},
        "mbert": {**berts, "alignment_bert": MULTILINGUAL},
    }
    if language == "nb":
        depths = {"enc_layers": depth, "dec_layers": 2 * depth}
        return {
            "transformer": {"backbone": "random", **BERT_BASE, **depths},
            "random-output": {**found["random"], "output_bert": "random"},
            **found,
        }
    return {
        **found,
        "source": {**berts, "alignment_bert": ENGLISH, "output_bert": MULTILINGUAL},
        "target": {**berts, "alignment_bert": target_bert},
    }


@click.command(help=__doc__)
@click.argument("data", type=Path)
@click.argument("language", type=click.Choice(["nb", "de"]))
@click.option("--steps", default=700)
@click.option("--depth", default=1, help="Of each of the three modules.")
@click.option("--norwegian-bert", default="NbAiLab/nb-bert-base")
@click.option("--output", type=Path, default="runs/alignment")
def main(data: Path, language: str, steps: int, depth: int, norwegian_bert: str, output: Path):
    folders = (
        [data / "de-en/it"] if language == "de" else [data / "en-nb/it", data / "en-nb/office"]
    )

    def files(folder: Path, split: str) -> dict[str, str]:
        paths = (str(folder / f"{split}.{side}.gz") for side in ("en", language))
        return dict(zip(("path_src", "path_tgt"), paths, strict=True))

    # `it` has twice the pairs of `office`.
    corpora = {f.name: files(f, "train") | {"weight": 1 + (f.name == "it")} for f in folders}
    common = {
        "src_lang": "en",
        "tgt_lang": language,
        "data": {**corpora, "valid": files(folders[0], "valid")},
        "train_steps": steps,
        "batch_type": "sents",  # so that every vocabulary sees the same sentences
        "batch_size": 64,
        "dropout": 0,  # a run is shorter than an epoch
    }
    checkpoints = []
    for name, model in systems(
        language, GERMAN if language == "de" else norwegian_bert, depth
    ).items():
        prefix = output / f"en-{language}-{name}-{depth}"
        checkpoints.append(Path(f"{prefix}_step_{steps}.pt"))
        if not checkpoints[-1].is_file():
            log = train({**common, **model, "save_model": str(prefix), "log_file": f"{prefix}.log"})
            print(
                name,
                *(line for line in log.splitlines()[-4:] if "ppl" in line),
                sep="\n",
                flush=True,
            )
    print(evaluate(checkpoints, [test_set(folders[0], "en", language)]))


if __name__ == "__main__":
    main()
