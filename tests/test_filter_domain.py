import gzip
import random
import subprocess
import sys
from html.parser import HTMLParser
from itertools import compress

import numpy as np
import pytest
from filter_fixtures import start_method  # noqa: F401
from helpers import (
    filter_outputs,
    kept_pairs,
    refusal,
    run,
    sample_pairs,
    score_rows,
    write_lines,
    write_pairs,
)
from hypothesis import given, settings
from hypothesis import strategies as st

from onmt_modular import ModularError, filter_domain
from onmt_modular.filtering import scores, scores_tsv
from onmt_modular.filtering.corpus import ShardedCorpus
from onmt_modular.filtering.domain.ngrams import HashedNgrams
from onmt_modular.filtering.selection import KeepRule, Selection

TERMS = ["apiary", "beekeeper", "brood box", "colony", "comb", "drone", "frame", "hive", "queen"]

pytestmark = pytest.mark.usefixtures("start_method")


def f1(kept, wanted):
    return 2 * sum(pair in wanted for pair in kept) / (len(kept) + len(wanted))


@pytest.mark.parametrize("sides", [["src"], ["tgt"], ["src", "tgt"]])
def test_a_sample_finds_its_domain_with_no_threshold_given(sides, mixed, tmp_path):
    likes = dict(zip(("src", "tgt"), mixed.like, strict=True))
    flags = [word for side in sides for word in (f"--like-{side}", likes[side])]
    run("onmt_modular", "filter", "domain", *mixed.files, *flags, "-o", tmp_path)
    rows, kept = score_rows(tmp_path), kept_pairs(tmp_path)
    assert kept == list(compress(mixed.pairs, (row["kept"] == "1" for row in rows)))
    assert len(rows) == len(mixed.pairs) and f1(kept, mixed.bees) > 0.9
    by_verdict = [[float(row["score"]) for row in rows if row["kept"] == each] for each in "01"]
    assert max(by_verdict[0]) <= min(by_verdict[1])


def test_a_term_list_finds_its_domain(mixed, tmp_path):
    terms = write_lines(tmp_path / "terms", TERMS)
    filter_domain(*mixed.files, tmp_path / "out", like_src=terms, keep=300)
    assert sum(pair in mixed.bees for pair in kept_pairs(tmp_path / "out")) > 285
    assert "Source terms" in (tmp_path / "out/report.html").read_text()


@pytest.mark.parametrize(("first", "space"), [(0x4E00, ""), (0x0E01, ""), (0x0430, " ")])
def test_any_script(first, space, tmp_path):
    """Both domains use the same characters, in other words."""
    chance, letters = random.Random(0), [chr(first + at) for at in range(30)]
    words = ["".join(chance.sample(letters, 3)) for _ in range(60)]
    inside, outside = (
        [space.join(chance.choices(own, k=8)) + "。" for _ in range(count)]
        for own, count in ((words[:20], 260), (words[20:], 800))
    )
    files = write_pairs(tmp_path / "pool", [(line, "x") for line in inside[60:] + outside])
    like = write_lines(tmp_path / "like", inside[:60])
    filter_domain(*files, tmp_path / "out", like_src=like)
    assert f1([line for line, _ in kept_pairs(tmp_path / "out")], set(inside[60:])) > 0.95


def test_a_new_threshold_scores_nothing_again(mixed, tmp_path):
    def again(**rule):
        return filter_domain(*mixed.files, tmp_path, like_src=mixed.like[0], **rule)

    first = again()
    assert first.scored == 1200
    for rule, kept in (
        ({"keep": 7}, 7),
        ({"keep": 0.25}, 300),
        ({"keep": 9999}, 1200),
        ({}, first.kept),
    ):
        result = again(**rule)
        assert (result.scored, result.kept, len(kept_pairs(tmp_path))) == (0, kept, kept)
    again(threshold=1.5)
    assert all((float(row["score"]) >= 1.5) == int(row["kept"]) for row in score_rows(tmp_path))
    assert filter_domain(*mixed.files, tmp_path, like_tgt=mixed.like[1]).scored == 1200


def test_changed_text_is_scored_anew(mixed, tmp_path):
    for pairs in (mixed.pairs, mixed.pairs[::-1]):
        filter_domain(
            *write_pairs(tmp_path / "in", pairs), tmp_path / "out", like_src=mixed.like[0]
        )
        assert f1(kept_pairs(tmp_path / "out"), mixed.bees) > 0.9


def test_workers_and_shards_do_not_change_the_result(mixed, tmp_path, monkeypatch):
    filter_domain(*mixed.files, tmp_path / "a", like_src=mixed.like[0], workers=1)
    monkeypatch.setattr("onmt_modular.filtering.corpus._MAX_SHARD_BYTES", 3000)
    filter_domain(*mixed.files, tmp_path / "b", like_src=mixed.like[0], workers=3)
    assert len(list(tmp_path.glob("b/.scores/*/*.rows"))) > 30
    assert filter_outputs(tmp_path / "a") == filter_outputs(tmp_path / "b")


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text[:-1].encode("utf-16"),
        lambda text: gzip.compress(text.encode()),
    ],
)
def test_a_resaved_file_gives_the_same_result(resave, mixed, tmp_path):
    originals = [*mixed.files, mixed.like[0]]
    copies = [tmp_path / name for name in "abc"]
    for original, copy in zip(originals, copies, strict=True):
        copy.write_bytes(resave(original.read_text()))
    for name, (*files, like) in (("clean", originals), ("resaved", copies)):
        filter_domain(*files, tmp_path / name, like_src=like)
    assert filter_outputs(tmp_path / "clean") == filter_outputs(tmp_path / "resaved")


def test_odd_lines_stay_aligned_and_unusable_ones_are_dropped(mixed, tmp_path):
    odd = [
        ("", "a"),
        ("queen", " "),
        ("\u200b", "b"),
        ("hive " * 2_000_000, "c"),
        ("a\rb\u2028c", "d\x85\f"),
    ]
    files = write_pairs(tmp_path / "pool", odd + mixed.pairs)
    filter_domain(*files, tmp_path / "out", like_src=mixed.like[0], keep=1.0)
    reasons = [row["reason"] for row in score_rows(tmp_path / "out")]
    assert reasons[:5] == ["empty", "empty", "empty", "too_long", ""]
    assert kept_pairs(tmp_path / "out") == odd[4:] + mixed.pairs


def test_the_report_is_self_contained_and_keeps_text_as_text(mixed, tmp_path):
    attack = '<script>alert(1)</script> <img src="x"> =1+1 {{ 7*7 }}'
    files = write_pairs(tmp_path / "pool", [(attack, ""), *mixed.pairs])
    filter_domain(*files, tmp_path, like_src=mixed.like[0], keep=400)
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.extend([tag, *dict(attributes)])
    parser.handle_data = texts.append
    parser.feed((tmp_path / "report.html").read_text())
    assert "svg" in tags and not {"script", "img", "link", "src", "href"} & set(tags)
    shown = {text.strip() for text in texts}
    ranked = sorted(
        zip(score_rows(tmp_path)[1:], mixed.pairs, strict=True), key=lambda r: -float(r[0]["score"])
    )
    assert {attack, "off domain", "800", ranked[399][1][0], ranked[400][1][0]} <= shown


def test_mistakes_are_refused_and_lose_nothing(mixed, tmp_path):
    out, like = tmp_path / "out", ("--like-src", mixed.like[0])
    run("onmt_modular", "filter", "domain", *mixed.files, *like, "-o", out)
    before, empty = filter_outputs(out), write_lines(tmp_path / "empty", [])
    (latin := tmp_path / "latin").write_bytes(b"a\n\xe4\n")
    (old_mac := tmp_path / "mac").write_bytes(b"a line\r" * 400_000)
    for arguments, message in [
        ((mixed.files[0], mixed.like[1], *like), "1,200 lines but"),
        ((out / "kept.src", out / "kept.tgt", *like), "also an input"),
        ((tmp_path / "missing", empty, *like), "missing: No such file"),
        ((empty, empty, *like), "are empty"),
        ((latin, latin, *like), "latin, line 2"),
        ((old_mac, old_mac, *like), "carriage return"),
        ((*mixed.files, "--like-src", empty), "holds no text"),
        (mixed.files, "like_src"),
        ((*mixed.files, *like, "--keep", "1.5"), "a share such as"),
        ((*mixed.files, *like, "--keep", "some"), "not some"),
        ((*mixed.files, *like, "--keep", "5", "--threshold", "1"), "not both"),
    ]:
        assert message in refusal("onmt_modular", "filter", "domain", *arguments, "-o", out)
    assert filter_outputs(out) == before


def test_it_imports_no_heavy_library(mixed, tmp_path):
    code = (
        "import sys, onmt_modular; *files, like = sys.argv[1:]\n"
        "onmt_modular.filter_domain(*files, like_src=like)\n"
        "assert not {'torch', 'onmt', 'transformers', 'scipy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, *mixed.files, tmp_path, mixed.like[0]], check=True)


def test_a_sample_comes_from_all_over_the_corpus(tmp_path):
    files = write_pairs(tmp_path / "pool", [(str(number), "x") for number in range(50_000)])
    corpus = ShardedCorpus.index(*files, "utf-8", tmp_path, workers=1)
    numbers = list(map(int, corpus.sides[0].gather(corpus.sample(5000, 1 << 20)).decoded()))
    assert numbers == sorted(set(numbers))
    assert np.histogram(numbers, 10, (0, 50_000))[0].tolist() == pytest.approx([500] * 10, abs=10)


@given(st.lists(st.text(st.characters(exclude_characters="\n", codec="utf-8")), min_size=1))
@settings(derandomize=True, max_examples=60, deadline=None)
def test_the_strings_of_a_line_do_not_depend_on_its_neighbours(lines):
    together = HashedNgrams.of("".join(f"{line}\n" for line in lines).encode())
    alone = [HashedNgrams.of(f"{line}\n".encode()).slots for line in lines]
    assert np.array_equal(together.slots, np.hstack(alone)) and len(together.lengths) == len(lines)


@given(st.lists(st.integers(-30, 30), min_size=1), st.integers(0, 20), st.integers(1, 5))
@settings(derandomize=True, max_examples=30, deadline=None)
def test_keeping_the_best_is_a_stable_sort(values, keep, parts):
    shards = np.array_split(
        scores.pack_scores(np.divide(values, 8), scores.Reason.OFF_DOMAIN), parts
    )
    decided = list(Selection(shards, KeepRule(keep)).decide(shards))
    best = sorted(range(len(values)), key=lambda at: -values[at])[:keep]
    wanted = [
        f"{value / 8:.4f}\t" + ("1\t" if at in best else "0\toff_domain")
        for at, value in enumerate(values)
    ]
    assert b"".join(scores_tsv.tsv_rows(*each) for each in decided).decode().splitlines() == wanted


@pytest.mark.parametrize(
    ("bees", "others", "copies"), [(3, 3, 1), (10, 10, 1), (50, 0, 1), (400, 60, 1), (100, 700, 10)]
)
def test_tiny_pure_and_repeated_corpora(bees, others, copies, tmp_path):
    train = sample_pairs("train")
    like, wanted = write_pairs(tmp_path / "like", train[bees:] + sample_pairs("test")), train[:bees]
    files = write_pairs(tmp_path / "pool", (wanted + sample_pairs("other")[:others]) * copies)
    filter_domain(*files, tmp_path / "out", like_src=like[0])
    assert f1(set(kept_pairs(tmp_path / "out")), set(wanted)) >= 0.8


def test_one_sentence_is_enough_to_rank(mixed, tmp_path):
    like = write_lines(
        tmp_path / "like", ["The queen lays eggs in the brood box of a strong colony."]
    )
    filter_domain(*mixed.files, tmp_path, like_src=like, keep=50)
    assert sum(pair in mixed.bees for pair in kept_pairs(tmp_path)) >= 45


def test_a_file_is_copied_only_if_it_is_not_clean_and_may_not_change(tmp_path):
    lines = [f"line {number}" for number in range(300_000)]
    clean, late = (
        write_lines(tmp_path / "a", lines),
        write_lines(tmp_path / "b", [*lines[:-1], "end\r"]),
    )
    corpus = ShardedCorpus.index(clean, late, "utf-8", tmp_path, workers=1)
    assert corpus.sides[0].path == clean and corpus.sides[1].path != late
    assert [side.decoded() for side in corpus.read(range(300_000))] == [lines, [*lines[:-1], "end"]]
    write_lines(clean, lines[::-1])
    with pytest.raises(ModularError, match="changed"):
        corpus.read(range(1))
