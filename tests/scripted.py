"""An engine that answers from a script, for testing the text handling without a model."""

from onmt_modular.engines.protocol import Hypothesis
from onmt_modular.text.inline.parsing import parse_line
from onmt_modular.text.line_plan import LinePlan
from onmt_modular.translation.lines import translate_lines


class ScriptedEngine:
    """`script` gives a text's hypotheses, as text or as pieces. Without one, it copies."""

    prunes = False

    def __init__(self, pipeline, script=None, draw=None):
        self.pipeline, self._script, self._draw = pipeline, script, draw
        self.asked = []
        self.links = {}  # from a target piece's text to that of the source piece it attends to

    def search(self, sources, progress=None, is_retry=False):
        return [[Hypothesis(pieces) for pieces in self._answers(source)] for source in sources]

    def attention(self, pairs):
        for source, target in pairs:
            first = len(self.pipeline.tokenizer.settings.source_prefix)
            yield [
                [self._weight(read, written, at - first == step) for at, read in enumerate(source)]
                for step, written in enumerate(target)
            ]

    def _weight(self, read, written, is_diagonal):
        if self._draw:
            return self._draw.random() ** 8
        if self.links:
            return float(self.links.get(written.strip("▁")) == read.strip("▁"))
        return float(is_diagonal)

    def _answers(self, source):
        tokenizer = self.pipeline.tokenizer
        assert len(source) <= 256
        end = len(source) - len(tokenizer.source_suffix)
        own = source[len(tokenizer.settings.source_prefix) : end]
        self.asked.append(text := tokenizer.source.segmenter.join(own).strip())
        if self._script is None:
            return [own]
        answers = self._script(text)
        return [
            tokenizer.target_pieces(each) if isinstance(each, str) else each for each in answers
        ]


def sentences_of(pipeline, line, split=True):
    return list(LinePlan(parse_line(line), pipeline, split).sentences())


def shown(pipeline, line, split=True):
    """The text of the sentences that a model is given for a line."""
    return [sentence.masked.text for sentence in sentences_of(pipeline, line, split)]


def copied(pipeline, line):
    return translate_lines([line], ScriptedEngine(pipeline), checks=False)[0][0].text


def answered(pipeline, line, *answers):
    return translate_lines([line], ScriptedEngine(pipeline, lambda text: answers))[0][0]
