import numpy as np
import pytest
from helpers import refusal, run, write_lines
from scipy.stats import entropy

from onmt_modular import adaptability, filter_domain


def by_definition(corpus, domain):
    have, want = (np.divide(counts, sum(counts)) for counts in (corpus, domain))
    # The mean embeddings' distance under the kernel that is 1 for equal words, pair by pair.
    xs, ys = (np.repeat(range(len(counts)), counts) for counts in (corpus, domain))
    kernel = [np.equal.outer(a, b).mean() for a, b in ((xs, xs), (ys, ys), (xs, ys))]
    return entropy(want, 0.99 * have + 0.01 * want), np.sqrt(kernel[0] + kernel[1] - 2 * kernel[2])


def test_kld_and_mmd_follow_their_definitions(tmp_path):
    texts = {
        "a": ["The law.", "the cat"],
        "b": ["法律", "猫"],
        "c": ["the law, law"],
        "d": ["法法"],
    }
    source, target, *likes = (write_lines(tmp_path / name, lines) for name, lines in texts.items())
    found = adaptability(source, target, like_src=likes[0], like_tgt=likes[1]).sides
    english, chinese = ([2, 1, 1, 1, 0], [1, 2, 0, 0, 1]), ([1, 1, 1], [2, 0, 0])
    both = (english[0] + chinese[0], english[1] + chinese[1])
    for side, counts in {"source": english, "target": chinese, "both": both}.items():
        assert (found[side].kld, found[side].mmd) == pytest.approx(by_definition(*counts))
    cased = adaptability(source, target, like_src=likes[0], cased=True).sides
    assert list(cased) == ["source"]
    assert cased["source"].kld == pytest.approx(
        by_definition([1, 1, 1, 1, 1, 0], [0, 1, 2, 0, 0, 1])[0]
    )


def test_filtering_brings_a_corpus_nearer(mixed, tmp_path, capsys):
    likes = {"like_src": mixed.like[0], "like_tgt": mixed.like[1]}
    kept = filter_domain(*mixed.files, tmp_path, **likes)
    pool, filtered, same = (
        adaptability(*files, **likes).sides["both"]
        for files in (mixed.files, (kept.source, kept.target), mixed.like)
    )
    assert pool.kld > filtered.kld > same.kld == 0 and pool.mmd > filtered.mmd > same.mmd == 0
    run(
        "onmt_modular",
        "adaptability",
        *mixed.files,
        "--like-src",
        mixed.like[0],
        "--like-tgt",
        mixed.like[1],
    )
    assert f"{pool.kld:.5f}" in capsys.readouterr().out
    assert "like_src" in refusal("onmt_modular", "adaptability", *mixed.files)
