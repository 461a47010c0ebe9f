import numpy as np
import pytest

from onmt_modular.formats.indexed_lines import IndexedLines, LineBuffer

LINES = [f"{'ä猫 ' * (number % 40)}{number}" if number % 9 else "" for number in range(50_000)]


def test_any_line_and_any_run_come_back_as_they_were():
    stored = IndexedLines.temporary(iter(LINES))
    assert len(stored) == len(LINES)
    for run in (range(1), range(5, 5), range(49_999, 50_000), range(100, 40_000)):
        assert stored.strings(run) == stored.buffer(run).decoded() == LINES[run.start : run.stop]
    assert stored.buffer(range(7, 20))[3] == LINES[10]
    assert stored.gather([range(30, 33), range(2)]).decoded() == LINES[30:33] + LINES[:2]
    with pytest.raises(IndexError):
        stored.strings(range(50_000, 50_001))


def test_selecting_lines():
    lines = LineBuffer.of(b"a\nb\n\nd\ne\n")
    assert lines.select(np.array([1, 0, 1, 1, 0], bool)) == b"a\n\nd\n"
