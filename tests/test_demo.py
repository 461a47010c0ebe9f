import re

from helpers import lines_of, run

from onmt_modular.recipes.demo import SAMPLE


def test_the_demo_raises_bleu(capsys):
    run("onmt_modular", "demo", "--steps", 20)
    printed = capsys.readouterr().out
    kept, on_topic = map(int, re.search(r"kept (\d+) of 1200 mixed pairs, (\d+)", printed).groups())
    assert re.search(r"adapt: On \d+ held-out pairs, BLEU went from", printed)
    assert on_topic > 0.9 * kept > 300
    before, after = re.search(r"([\d.]+) before, ([\d.]+) after", printed).groups()
    assert float(after) > float(before) + 3


def test_no_test_line_of_the_sample_is_trained_on():
    assert not set(lines_of(SAMPLE / "test.en")) & set(lines_of(SAMPLE / "train.en"))
