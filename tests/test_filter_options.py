import inspect

import pytest
from helpers import kept_pairs, write_lines

from onmt_modular import ModularError, filter_domain, filter_quality
from onmt_modular.app.cli.filters import filter_group
from onmt_modular.filtering.options import DomainOptions, QualityOptions
from onmt_modular.filtering.transforms import apply_filters, transform_options

SHARED = {"keep", "threshold", "workers", "cluster"}


@pytest.mark.parametrize(
    ("kind", "function", "own"),
    [
        ("domain", filter_domain, {"like_src", "like_tgt", "terms"}),
        ("quality", filter_quality, {"forward", "backward", "method", "beam", "device"}),
    ],
)
def test_function_command_and_transform_have_the_same_options(kind, function, own):
    wanted = own | SHARED | {"output"}
    assert wanted <= set(inspect.signature(function).parameters)
    assert wanted <= {option.name for option in filter_group.commands[kind].params}
    assert set(transform_options(f"{kind}_filter")) == {f"{kind}_{name}" for name in wanted}


def test_text_and_yaml_values_are_read_alike():
    wanted = {"keep": 0.25, "workers": 2, "terms": False, "like_src": "a"}
    as_text = {"keep": "25%", "workers": "2", "terms": "False", "like_src": ["a"], "cluster": None}
    assert DomainOptions.read(as_text) == DomainOptions.read(wanted) == wanted


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"beam": 0}, "`quality_beam` cannot be 0"),
        ({"workers": "all"}, "`quality_workers` cannot be all"),
        ({"method": "bleu"}, "takes cascade or levenshtein"),
        ({"bean": 2}, "Did you mean 'quality_beam'"),
        ({"keep": 1, "threshold": 1}, "not both"),
        ({"threshold": "nan"}, "must be a number"),
    ],
)
def test_mistakes_are_refused(given, message):
    with pytest.raises(ModularError, match=message):
        QualityOptions.read(given, prefix="quality_")


def test_a_transform_passes_on_beam_and_workers(mixed, tmp_path, monkeypatch):
    calls = []

    def record(*files, **keywords):
        calls.append(keywords)
        return filter_domain(*files, like_src=mixed.like[0], keep=5)

    monkeypatch.setattr("onmt_modular.filtering.quality.filter_quality", record)
    entry = {"path_src": mixed.files[0], "path_tgt": mixed.files[1], "quality_beam": 3}
    config = {"save_model": tmp_path / "model", "quality_beam": "2", "quality_workers": "1"}
    result = apply_filters("pool", entry | {"transforms": ["quality_filter", "x"]}, config, print)
    assert [(call["beam"], call["workers"]) for call in calls] == [(3, 1)]
    folder = tmp_path / "model.filters/pool/quality"
    assert (result["path_src"], result["transforms"]) == (str(folder / "kept.src"), ["x"])
    assert len(kept_pairs(folder)) == 5


def test_the_report_says_what_a_memory_skipped(mixed, tmp_path):
    pairs = [(f"Hive {n}", f"Stock {n}") for n in range(50)] + [("New", ""), ("Newer", "")]
    entries = [f'msgid "{source}"\nmsgstr "{target}"\n' for source, target in pairs]
    memory = write_lines(tmp_path / "memory.po", entries)
    languages = {"src_lang": "en", "tgt_lang": "de"}
    filter_domain(memory, None, tmp_path / "out", like_src=mixed.like[0], **languages)
    assert "Skipped while reading<td>2 untranslated" in (tmp_path / "out/report.html").read_text()
