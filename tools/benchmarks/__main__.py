"""Repeat the benchmarks of docs/benchmarks.md, each beside its peers. Run it on an idle machine.

By default it runs those of speed, which take about 45 minutes on two cores. `quality` trains
and scores for several hours more. The corpora are expected in data/, as for the zoo.
"""

import os
import shlex
import subprocess
import sys

import click

from tools import ROOT
from tools.benchmarks.processes import SCRIPTS

_CHINESE_MODEL = "runs/small/en-zh_step_800.pt"
_CT2 = "stock,hand-tuned,default,fast"
_ONMT = "stock-onmt,onmt,onmt-int8"


def _translation(model: str, text: str, options: str, systems: str, language: str = "de") -> str:
    files = f"data/{text}.en.gz data/{text}.{language}.gz"
    arguments = f"{model} {files} {options} --systems {systems}"
    return f"python -m tools.benchmarks.translation {arguments}"


_EVERY_INTERFACE = f"{_CT2},api,server,{_ONMT}"
SPEED = {
    "training": [
        "python -m tools.benchmarks.training data/de-en/captions",
        "python -m tools.benchmarks.training data/de-en/talks --backbone google-t5/t5-base "
        "--steps 2 --batch-size 1024",
        "python -m tools.benchmarks.whole_training data/de-en/medical --steps 5",
    ],
    "translation": [
        _translation("en-de/base", "de-en/subtitles/test", "--lines 1", _EVERY_INTERFACE),
        _translation("en-de/base", "de-en/talks/test", "--lines 200", _EVERY_INTERFACE),
        _translation("en-de/it", "de-en/it/train", "--lines 1000 --shape short", _EVERY_INTERFACE),
        _translation("en-de/law", "de-en/law/test", "--lines 80", f"{_CT2},{_ONMT}"),
        _translation(
            "en-de/base",
            "de-en/koran/test",
            "--lines 2 --shape long",
            "stock,default,api,server,onmt",
        ),
        _translation(
            "google-t5/t5-base",
            "de-en/news/test",
            "--lines 30",
            f"{_CT2.removesuffix(',fast')},{_ONMT}",
        ),
        _translation(
            _CHINESE_MODEL,
            "en-zh/law/test",
            "--lines 1000",
            "stock,hand-tuned,default,api,server,onmt",
            "zh",
        ),
    ],
    "server": ["python -m tools.benchmarks.server data/de-en/it/valid.en.gz --seconds 180"],
    "filters": [
        "python -m tools.benchmarks.domain_filter speed data",
        "python -m tools.benchmarks.quality_filter data",
    ],
    "alignment": ["python -m tools.benchmarks.alignment data/de-en/it --steps 4"],
    "scale": ["python -m tools.benchmarks.scale data"],
}
QUALITY = [
    "python -m tools.experiments.measure_output data runs/output",
    "python -m tools.experiments.measure_checks data/de-en/news",
    "python -m tools.experiments.measure_splitting en-de/base data/de-en/news",
    *(
        f"python -m tools.experiments.measure_splitting en-de/{domain} data/de-en/{domain}"
        for domain in ("medical", "law", "bible")
    ),
    "python -m tools.experiments.compare_equal_time run data/de-en/law",
    *(
        f"python -m tools.experiments.compare_equal_time run data/de-en/{domain} --threads 1"
        for domain in ("medical", "it")
    ),
    "onmt_train -config yaml_configs/small/pretrain.yaml",
    "python -m tools.experiments.compare_methods "
    "data/de-en/captions data/de-en/it data/de-en/medical",
    "python -m tools.benchmarks.domain_filter precision data",
    "python -m tools.data.build_law_pool data/en-zh runs/law-pool",
    "onmt_modular decremental -config yaml_configs/decremental/en-zh-law.yaml",
    "python -m tools.experiments.compare_alignments data nb --steps 260 "
    "--norwegian-bert google-bert/bert-base-multilingual-cased",
    "python -m tools.experiments.compare_alignments data de --steps 140",
]
GROUPS = SPEED | {"quality": QUALITY}


def succeeds(command: str) -> bool:
    """Run a command, after training the Chinese model if it needs that and it is missing."""
    needs_model = _CHINESE_MODEL in command and not (ROOT / _CHINESE_MODEL).is_file()
    if needs_model and not succeeds("onmt_train -config yaml_configs/small/rd-en-zh.yaml"):
        return False
    print(f"\n$ {command}", flush=True)
    path = {"PATH": f"{SCRIPTS}{os.pathsep}{os.environ['PATH']}"}
    words = shlex.split(command)
    if words[0] == "python":
        words[0] = sys.executable
    return subprocess.run(words, cwd=ROOT, env=os.environ | path).returncode == 0


@click.command(help=__doc__)
@click.argument("groups", nargs=-1, type=click.Choice(list(GROUPS)))
def main(groups: tuple[str, ...]) -> None:
    commands = [command for group in groups or SPEED for command in GROUPS[group]]
    if failed := [command for command in commands if not succeeds(command)]:
        sys.exit("\n".join(["Failed:", *failed]))


if __name__ == "__main__":
    main()
