"""Repeat the benchmarks of docs/benchmarks.md, each beside its peers. Run it on an idle machine.

By default it runs those of speed, which take about an hour on two cores. `quality` trains
and scores for several hours more. The corpora are expected in data/, as for the zoo.
With --released, translation and the server are also compared with an earlier release.
"""

import os
import shlex
import subprocess
import sys

import click

from tools import ROOT
from tools.benchmarks.processes import SCRIPTS

_CHINESE_MODEL = "runs/small/en-zh_step_800.pt"
_TRANSLATION = "python -m tools.benchmarks.translation data"
_SHORT_JOBS = f"{_TRANSLATION} --sets law --lines 1,10,200 --systems tuned,default,ct2,torch"
_INTERFACES = f"{_TRANSLATION} --sets talks --lines 200 --systems tuned,api,server,onmt"
_SERVER_LOAD = "python -m tools.benchmarks.server data --seconds 60"
_SINCE_RELEASE = (_SHORT_JOBS, _INTERFACES, _SERVER_LOAD)  # these are given `--released`
SPEED = {
    "training": [
        "python -m tools.benchmarks.training data/de-en/captions",
        "python -m tools.benchmarks.training data/de-en/talks --backbone google-t5/t5-base "
        "--steps 2 --batch-size 1024",
        "python -m tools.benchmarks.whole_training data/de-en/medical --steps 5",
    ],
    "translation": [
        "python -m tools.benchmarks.tuning data",
        _TRANSLATION,
        _SHORT_JOBS,
        _INTERFACES,
        f"{_TRANSLATION} --sets talks --lines 200 --systems stock-onmt,onmt,onmt-int8,stock",
        f"{_TRANSLATION} --sets it --lines 500 --shape short --systems tuned,default,fast",
        f"{_TRANSLATION} --sets news --lines 8 --shape long --systems tuned,default",
        f"{_TRANSLATION} --sets news --lines 200 --model google-t5/t5-base --systems tuned,default",
        f"{_TRANSLATION} --sets law --lines 1000 --model {_CHINESE_MODEL} --systems tuned,default",
        "python -m tools.benchmarks.fixed_lengths",
    ],
    "server": [_SERVER_LOAD, "python -m tools.benchmarks.server data --modules 50"],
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
@click.option("--released", metavar="TREE", help="A checkout of an earlier release.")
def main(groups: tuple[str, ...], released: str | None) -> None:
    option = f" --released {shlex.quote(os.path.abspath(released))}" if released else ""
    commands = [
        command + option if command in _SINCE_RELEASE else command
        for group in groups or SPEED
        for command in GROUPS[group]
    ]
    if failed := [command for command in commands if not succeeds(command)]:
        sys.exit("\n".join(["Failed:", *failed]))


if __name__ == "__main__":
    main()
