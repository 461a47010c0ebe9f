"""The configs that the repository ships and shows, each for a step on a tiny backbone."""

import gzip
import re

import pytest
import yaml
from helpers import ROOT, run

CONFIGS = {path.name: path.read_text() for path in ROOT.glob("yaml_configs/en-*.yaml")} | {
    page: re.search(r"```yaml\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)[1]
    for page in ("README.md", "docs/training.md")
}


@pytest.mark.parametrize("name", sorted(CONFIGS))
def test_a_config_trains_from_relative_paths(name, backbones, tmp_path, monkeypatch):
    config = yaml.safe_load(CONFIGS[name])
    monkeypatch.chdir(tmp_path)
    for corpus in config["data"].values():
        for path in (corpus["path_src"], corpus["path_tgt"]):
            assert not path.startswith(("/", ".."))
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_bytes(gzip.compress(b"red cat\nblue dog\n"))
    (tmp_path / "config.yaml").write_text(CONFIGS[name])
    run("onmt_train", "-config", "config.yaml", "-backbone", backbones["t5"], "-train_steps", 1)
    assert (tmp_path / f"{config['save_model']}_step_1.pt").is_file()
