import json

import pytest
import sacrebleu
from helpers import ROOT, lines_of, refusal, run, write_lines

from onmt_modular import TestSet, Translator
from onmt_modular.evaluation.scores import compare

SAMPLE = ROOT / "onmt_modular/recipes/sample"


def test_the_command_gives_sacrebleus_scores_as_table_json_and_picture(tmp_path, capsys):
    sources, references = (lines_of(SAMPLE / f"test.{side}")[:15] for side in ("en", "de"))
    test = [
        "$bees^$",
        write_lines(tmp_path / "s", sources),
        write_lines(tmp_path / "r", references),
    ]
    outputs = ["--json", tmp_path / "a.json", "--heat-map", tmp_path / "a.png"]
    run("onmt_modular", "evaluate", "en-de/base", "en-de/bible", "--test", *test, *outputs)
    table, scores = capsys.readouterr().out, json.loads((tmp_path / "a.json").read_text())["scores"]
    assert len(scores) == 4 and "$bees^$" in table
    for score in scores:
        oracle = {"BLEU": sacrebleu.corpus_bleu, "chrF": sacrebleu.corpus_chrf}[score["metric"]]
        expected = oracle(Translator(score["model"]).translate(sources), [references]).score
        assert score["score"] == pytest.approx(expected) and f"{expected:.1f}" in table
        assert score["signature"] in table and "bs:1000" in score["signature"]
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


def test_only_a_real_difference_is_significant():
    references = lines_of(SAMPLE / "test.de")
    halves = [" ".join(line.split()[:5]) for line in references]
    outputs = {"first": halves, "same": halves, "better": references}
    scores = compare(outputs, TestSet("t", references, references), "de")
    assert [str(score).endswith("*") for score in scores] == [False, False, True] * 2


def test_chinese_is_scored_by_characters():
    references, output = ["蜜蜂在春天开始采蜜。"], ["蜜蜂在夏天开始采蜜。"]
    bleu = compare({"m": output}, TestSet("t", ["x"], references), "zh_CN")[0]
    assert "tok:zh" in bleu.signature
    assert bleu.score == pytest.approx(
        sacrebleu.corpus_bleu(output, [references], tokenize="zh").score
    )


def test_unequal_test_files_are_refused():
    test = ["--test", "x", SAMPLE / "test.en", SAMPLE / "valid.de"]
    assert "has 60 lines" in refusal("onmt_modular", "evaluate", "en-de/base", *test)
