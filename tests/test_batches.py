"""The batch stream: epochs, weights, a saved position, and shards."""

from collections import Counter

import pytest
from helpers import write_lines

from onmt_modular import ModularError
from onmt_modular.training.batches import BatchSize, BatchStream
from onmt_modular.training.corpus import Corpus, CorpusFiles


def numbered(folder, name, numbers, weight=1):
    path = str(write_lines(folder / name, numbers))
    return Corpus(CorpusFiles(name, path, path, weight))


def prepare(name, pairs):
    return [([int(source)] * (1 + int(source) % 9), [0, 1]) for source, _ in pairs]


def stream(corpora, size=5, unit="sents", **more):
    return BatchStream(corpora, prepare, BatchSize(size, unit), bucket_size=40, seed=1, **more)


def numbers_in(batches):
    return [source[0] for batch in batches for source, _ in batch]


def test_each_epoch_has_every_pair_once_in_a_new_order(tmp_path):
    batches = stream([numbered(tmp_path, "a", range(120))])
    first, second = numbers_in(batches.take(24)), numbers_in(batches.take(24))
    assert sorted(first) == sorted(second) == list(range(120))
    assert first != second
    assert max(first[:40]) > 80  # shuffled across buckets, not only within one


def test_token_batches_are_full_but_never_too_large(tmp_path):
    batches = stream([numbered(tmp_path, "a", range(200))], 60, "tokens").take(40)
    sizes = [sum(len(source) for source, _ in batch) for batch in batches]
    assert 35 <= min(sizes) <= max(sizes) <= 60


def test_corpora_mix_by_weight(tmp_path):
    corpora = [numbered(tmp_path, "a", range(20), 3), numbered(tmp_path, "b", range(100, 200))]
    assert Counter(n < 100 for n in numbers_in(stream(corpora).take(48))) == {True: 180, False: 60}


@pytest.mark.parametrize("taken", [1, 7, 8, 30])
def test_a_saved_position_continues_the_stream(tmp_path, taken):
    corpora = [numbered(tmp_path, "a", range(120))]
    unbroken = stream(corpora)
    unbroken.take(taken)
    assert stream(corpora, position=unbroken.position).take(20) == unbroken.take(20)


def test_ranks_share_an_epoch_without_overlap(tmp_path):
    corpora = [numbered(tmp_path, "a", range(120))]
    ranks = [stream(corpora) for _ in range(3)]
    shares = [b for _ in range(4) for rank, own in enumerate(ranks) for b in own.take(2, rank, 3)]
    assert sorted(numbers_in(shares)) == list(range(120))
    assert len({own.position for own in ranks}) == 1


def test_everything_filtered_out_is_said(tmp_path):
    corpora = [numbered(tmp_path, "a", range(9))]
    with pytest.raises(ModularError, match="filtered out"):
        BatchStream(corpora, lambda name, pairs: [], BatchSize(5, "sents"), 4, 1).take(1)
