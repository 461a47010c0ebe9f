import random

import pytest
from helpers import corpus, run, stock_config

from onmt_modular.text.noise import BLANK, WordNoise, words_of

NUMBERS = [str(number) for number in range(20000)]


@pytest.fixture(autouse=True)
def seeded():
    random.seed(0)


def test_no_word_moves_further_than_the_limit():
    shuffled = WordNoise(3, 0, 0)(NUMBERS)
    assert sorted(shuffled, key=int) == NUMBERS
    assert max(abs(int(word) - at) for at, word in enumerate(shuffled)) == 3


def test_words_are_dropped_and_blanked_at_their_rates():
    noisy = WordNoise()(NUMBERS)
    assert len(noisy) / len(NUMBERS) == pytest.approx(0.9, abs=0.01)
    assert noisy.count(BLANK) / len(noisy) == pytest.approx(0.2, abs=0.01)


def test_a_sentence_never_becomes_empty():
    assert all(WordNoise(3, 0.99, 0)(["a", "b"]) for _ in range(50))


@pytest.mark.parametrize(
    "words",
    [
        [["▁un", "do", "ne"], ["▁it", "."]],
        [["un", "do"], ["Ġit", "."]],
        [["un@@", "do@@", "ne"], ["it"]],
        [["un￭", "do"], ["it", "￭."]],
        [["undo"], ["it"]],
        [["▁本法"], ["规定"]],
    ],
)
def test_the_pieces_of_a_word_stay_together(words):
    pieces = [piece for word in words for piece in word]
    assert words_of(pieces) == words
    assert {tuple(WordNoise(3, 0, 0)(pieces)) for _ in range(99)} == {
        (*words[0], *words[1]),
        (*words[1], *words[0]),
    }


def test_the_transform_works_for_a_stock_model(toy_data, tmp_path):
    data = {"toy": corpus(toy_data, "train", weight=1, transforms=["word_noise"])}
    config = stock_config(tmp_path, toy_data, data=data)
    run("onmt_build_vocab", "-config", config, "-n_sample", -1)
    assert BLANK in (tmp_path / "vocab").read_text()
    run("onmt_train", "-config", config)
    assert (tmp_path / "stock_step_3.pt").is_file()
