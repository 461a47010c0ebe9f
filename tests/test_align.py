import numpy as np
import pytest
import torch
import transformers
from helpers import T5_SMALL, lines_of, refusal, run, write_lines

from onmt_modular import align
from onmt_modular.evaluation.alignment import ErrorRate, GoldLinks, best_links


def test_correlations_are_pearsons_of_the_encoders_word_vectors():
    source, target = "The beekeeper sleeps", "Der Imker schläft gut"
    (found,) = align("en-de/law", [(source, target)])
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5_SMALL)
    encoder = transformers.T5EncoderModel.from_pretrained(T5_SMALL).eval()

    @torch.no_grad()
    def vectors(text, language):
        words = f"translate {language} to German: {text}".split()
        encoded = tokenizer(words, is_split_into_words=True, return_tensors="pt")
        states, owners = encoder(encoded.input_ids).last_hidden_state[0], encoded.word_ids()
        return [
            states[[owner == at for owner in owners]].mean(0).numpy() for at in range(4, len(words))
        ]

    expected = np.corrcoef(vectors(source, "English"), vectors(target, "German"))[:3, 3:]
    np.testing.assert_allclose(found.matrices["enc2enc"], expected, atol=1e-4)
    assert np.abs(found.matrices["enc2trans"] - expected).max() > 0.01


def test_links_and_their_error_rate():
    matrix = np.array([[0.9, 0.1], [0.8, 0.2], [0.0, 0.3]])
    assert best_links(matrix) == {(0, 0), (1, 0), (2, 1)}
    assert best_links(matrix, mutual=True) == {(0, 0), (2, 1)}
    rate = ErrorRate()
    rate.add(best_links(matrix), GoldLinks({(0, 0), (1, 1)}, {(0, 0), (1, 1), (2, 1)}))
    assert rate.aer == pytest.approx(1 - (1 + 2) / (3 + 2))


def test_the_command_writes_links_a_picture_and_both_error_rates(tmp_path, capsys):
    source = write_lines(tmp_path / "en", ["house is small", "", "$x$ " * 600])
    target = write_lines(tmp_path / "de", ["klein ist Haus", "allein", "\u200b"])
    links = " ".join(f"0-{at}" for at in range(600))
    gold = write_lines(tmp_path / "gold", ["2-0 1p1 0-2", "", links])
    options = ["--gold", gold, "--gold-reversed", "--heat-map", tmp_path / "map.png"]
    run("onmt_modular", "align", "en-de/base", source, target, "-o", tmp_path / "links", *options)
    assert lines_of(tmp_path / "links")[:2] == ["0-2 1-1 2-0", ""]
    assert capsys.readouterr().out.count("AER 0.0%") == 2
    assert (tmp_path / "map.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("gold", "message"),
    [
        (["0-2"], "line 1: the link 0-2 lies outside"),
        (["0:1"], "not a link"),
        (["0-0", ""], "differ"),
    ],
)
def test_bad_gold_links_are_refused_and_nothing_is_lost(checkpoint, gold, message, tmp_path):
    text, output = (
        write_lines(tmp_path / "text", ["red cat"]),
        write_lines(tmp_path / "out", ["old"]),
    )
    options = ["--gold", write_lines(tmp_path / "gold", gold), "-o", output]
    assert message in refusal("onmt_modular", "align", checkpoint, text, text, *options)
    assert lines_of(output) == ["old"]
