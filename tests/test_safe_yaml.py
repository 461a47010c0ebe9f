"""Configs that would crash or stall a YAML reader."""

import pytest
import yaml
from helpers import refusal

from onmt_modular.formats.safe_yaml import load_yaml


def chain(levels, value):
    lines = (f"a{n}: &a{n} " + value.replace("*", f"*a{n - 1}") for n in range(1, levels))
    return "\n".join(["a0: &a0 {x: y}", *lines, f"data: *a{levels - 1}"])


CONFIGS = {
    "lists": ("data: " + "[" * 900 + "]" * 900, "is nested"),
    "endless lists": ("data: " + "[" * 200_000, "is n"),  # some versions of libyaml stop it first
    "blocks": ("".join(f"{' ' * n}a:\n" for n in range(1500)), "is nested"),
    "nested by aliases": (chain(2000, "[*]"), "is nested"),
    "an alias in itself": ("data: &a [*a]", "is nested"),
    "alias bomb": (chain(12, "[*, *, *, *, *, *, *, *, *]"), "has aliases"),
    "merge bomb": (chain(20, "{<<: [*, *, *, *, *, *]}"), "has aliases"),
    "unclosed": ("data: {a: [", "is not valid YAML"),
    "no date": ("seed: 2020-13-45", "is not valid YAML"),
}


@pytest.mark.parametrize("name", CONFIGS)
@pytest.mark.parametrize(
    "command", ["onmt_train", "onmt_translate", "onmt_build_vocab", "onmt_modular decremental"]
)
def test_it_gets_a_message(command, name, tmp_path):
    (text, message), config = CONFIGS[name], tmp_path / "config.yaml"
    config.write_text(text)
    assert refusal(*command.split(), "-config", config).startswith(f"Error: {config} {message}")


def test_so_does_the_data_section_on_the_command_line():
    assert "`data` is nested" in refusal("onmt_train", "-backbone", "random", "-data", "[" * 900)


def test_ordinary_aliases_and_merges_are_read():
    text = "a: &shared {weight: 2, transforms: &list [x, y]}\nb: {<<: *shared, more: *list}"
    assert load_yaml(text, "config") == yaml.safe_load(text)
