import re

from helpers import lines_of, run

from onmt_modular.app.demo import SAMPLE


def test_the_demo_raises_bleu(capsys):
    run("onmt_modular", "demo", "--steps", 20)
    before, after = re.search(r"([\d.]+) before, ([\d.]+) after", capsys.readouterr().out).groups()
    assert float(after) > float(before) + 3


def test_no_test_line_of_the_sample_is_trained_on():
    assert not set(lines_of(SAMPLE / "test.en")) & set(lines_of(SAMPLE / "train.en"))
