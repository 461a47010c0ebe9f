"""A wheel in a new environment, where pip resolves OpenNMT-py's own set of versions."""

import os
import shutil
import subprocess
import sys

import pytest
from helpers import PLAIN, PLAIN_IN_GERMAN, ROOT, T5_SMALL, is_close, lines_of, toy_config

pytestmark = pytest.mark.packaging


def test_a_wheel_trains_translates_and_uninstalls(
    tmp_path, backbones, berts, mixed, toy_data, empty_cache
):
    def call(program, *arguments, text=""):
        command = [tmp_path / "env/bin" / program, *map(str, arguments)]
        environment = {name: v for name, v in os.environ.items() if name != "PYTHONPATH"}
        done = subprocess.run(
            command, input=text, capture_output=True, text=True, cwd=tmp_path, env=environment
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    left_out = shutil.ignore_patterns(".*", "runs", "data", "build", "*.egg-info")
    source = shutil.copytree(ROOT, tmp_path / "source", symlinks=True, ignore=left_out)
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", tmp_path, source]
    subprocess.run(build, check=True, capture_output=True)
    away = shutil.move(source, tmp_path / "away")
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "env"], check=True)
    try:
        call("pip", "install", "--quiet", "--no-compile", *tmp_path.glob("*.whl"))
        probe = (
            "import importlib.util; importlib.util.find_spec('onmt'); import onmt, torch;"
            "print(torch.__version__[:3], 'modular' in onmt.encoders.str2enc)"
        )
        assert call("python", "-c", probe) == "2.2 True\n"
        assert call("python", "-c", f"import onmt_modular.plugin; {probe}") == "2.2 True\n"

        call("onmt_train", "-config", toy_config(tmp_path, T5_SMALL, toy_data, learning_rate=1e-5))
        (tmp_path / "in").write_text(f"{PLAIN}\n")
        call("onmt_translate", "-model", "model_step_4.pt", "-src", "in", "-output", "out")
        assert lines_of(tmp_path / "out") == [PLAIN_IN_GERMAN]
        for model in ("model_step_4.pt", "en-de/base"):
            translate = ("onmt_modular", "translate", model, "-i", "in")
            assert call(*translate, "-q", "float32") == f"{PLAIN_IN_GERMAN}\n"
            assert is_close(call(*translate), f"{PLAIN_IN_GERMAN}\n")
        # A whole model, with a tokenizer that `transformers` 4 has to read.
        whole = toy_config(
            tmp_path, backbones["bart"], toy_data, train_backbone=True, overwrite=True
        )
        call("onmt_train", "-config", whole)
        assert call("onmt_modular", "translate", "model_step_4.pt", "-i", "in").endswith("\n")
        call("onmt_train", "-config", toy_config(tmp_path, None, toy_data, overwrite=True, **berts))
        assert call("onmt_modular", "translate", "model_step_4.pt", "-i", "in").endswith("\n")
        like = ("--like-src", mixed.like[0], "--keep", 20)
        assert "Kept 20 of" in call(
            "onmt_modular", "filter", "domain", *mixed.files, *like, "-o", "a"
        )
        judged = ("a/kept.src", "a/kept.tgt", "--forward", "en-de/base", "-o", "b")
        assert "of 20 pairs" in call("onmt_modular", "filter", "quality", *judged)
        assert call("onmt_modular", "zoo", "verify", "en-de/law") == "en-de/law: ok\n"
        app = next(tmp_path.glob("env/lib/*/site-packages/onmt_modular/app"))
        assert (app / "page/index.html").is_file() and (
            app / "../recipes/sample/train.en"
        ).is_file()
        call("python", "-c", "import onmt_modular.app.server, onmt_modular.evaluation.heat_map")

        def uninstall():
            call("pip", "uninstall", "--yes", "onmt-modular")
            assert call("python", "-c", probe) == "2.2 False\n"
            assert not list(tmp_path.glob("env/lib/*/site-packages/*onmt_modular*.pth"))

        uninstall()
        call("pip", "install", "--quiet", "--no-deps", "--editable", shutil.move(away, source))
        assert call("python", "-c", probe) == "2.2 True\n"
        uninstall()
    finally:
        shutil.rmtree(tmp_path / "env")  # several gigabytes
