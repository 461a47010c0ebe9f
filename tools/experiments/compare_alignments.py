"""Repeat the alignment paper's tables 2 and 3, with equal steps at a depth that a CPU can train.

DATA holds en-nb/ and de-en/. Finished runs are not trained again.
"""

from pathlib import Path
from typing import Any

import click

from onmt_modular import evaluate, train
from onmt_modular.hardware import use_huge_pages
from tools.scoring import read_test_set

ENGLISH = "google-bert/bert-base-cased"
GERMAN = "google-bert/bert-base-german-cased"
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"
BERT_BASE = {
    "hidden_size": 768,
    "heads": 12,
    "transformer_ff": 3072,
    "pos_ffn_activation_fn": "gelu",
}


def systems(language: str, target_bert: str, depth: int) -> dict[str, dict[str, Any]]:
    """Return the options of each model that is compared."""
    berts = {"source_bert": ENGLISH, "target_bert": target_bert, "layers": depth}
    both_languages = {
        "random": {**berts, "alignment_bert": "random"},
        "mbert": {**berts, "alignment_bert": MULTILINGUAL},
    }
    if language == "nb":
        depths = {"enc_layers": depth, "dec_layers": 2 * depth}
        return {
            "transformer": {"backbone": "random", **BERT_BASE, **depths},
            "random-output": {**both_languages["random"], "output_bert": "random"},
            **both_languages,
        }
    return {
        **both_languages,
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
def main(
    data: Path, language: str, steps: int, depth: int, norwegian_bert: str, output: Path
) -> None:
    use_huge_pages()
    folders = (
        [data / "de-en/it"] if language == "de" else [data / "en-nb/it", data / "en-nb/office"]
    )

    def files(folder: Path, split: str) -> dict[str, str]:
        paths = (str(folder / f"{split}.{side}.gz") for side in ("en", language))
        return dict(zip(("path_src", "path_tgt"), paths, strict=True))

    # `it` has twice the pairs of `office`.
    corpora = {
        folder.name: {**files(folder, "train"), "weight": 2 if folder.name == "it" else 1}
        for folder in folders
    }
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
    target_bert = GERMAN if language == "de" else norwegian_bert
    for name, model in systems(language, target_bert, depth).items():
        prefix = output / f"en-{language}-{name}-{depth}"
        checkpoints.append(Path(f"{prefix}_step_{steps}.pt"))
        if not checkpoints[-1].is_file():
            result = train({**common, **model, "save_model": str(prefix)})
            print(name, result.validations, flush=True)
    print(evaluate(checkpoints, [read_test_set(folders[0], "en", language)]))


if __name__ == "__main__":
    main()
