"""The CTranslate2 engine: a worker for each core, or all cores on a lone sentence."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import ctranslate2

from onmt_modular.engines.batching import HYPOTHESES_PER_BATCH, sorted_batches
from onmt_modular.engines.ct2_loading import load_translator
from onmt_modular.engines.protocol import NO_SHORTLIST, AttentionWeights, Hypothesis, Progress
from onmt_modular.errors import ModularError
from onmt_modular.text.pipeline import Pieces
from onmt_modular.weights.stored.export_folder import VMAP_FILE, ExportDescription

_TOKENS_PER_BATCH = {"cpu": 2048, "cuda": 8192}
_SCORED_TOKENS_PER_BATCH = {"cpu": 128, "cuda": 8192}
_ALIGNED_AT_ONCE = 512  # pairs; their attention is held as Python lists
_MOST_THREADS_PER_SENTENCE = 4

_running_jobs: set[object] = set()  # in this process, with any model


class CTranslate2Engine:
    """Translates with one exported folder. Its weights are loaded on first use."""

    prunes = False

    def __init__(
        self,
        folder: Path,
        device: str,
        threads: int,
        fast: bool = False,
        description: ExportDescription | None = None,
        beam: int = 1,
    ) -> None:
        self.description = description or ExportDescription.load(folder)
        if fast and not (folder / VMAP_FILE).is_file():
            raise ModularError(NO_SHORTLIST)
        self._fast, self.beam = fast, beam
        self.pipeline = self.description.pipeline(folder)
        self._folder, self._device = folder, device
        self._workers = threads if device == "cpu" else 1
        self._translators: dict[int, ctranslate2.Translator] = {}  # by their number of workers
        self._loading = threading.Lock()
        self._first_weights = self._weights_identity()

    def load(self) -> None:
        """Load the weights now. Otherwise the first search does, when its size is known."""
        if not self._translators:
            self._translator(1)

    def search(
        self, sources: list[Pieces], progress: Progress | None = None, is_retry: bool = False
    ) -> list[list[Hypothesis]]:
        total, pending = sum(map(len, sources)), []
        tokens = _TOKENS_PER_BATCH[self._device]
        sentences = HYPOTHESES_PER_BATCH[self._device] / self.beam
        with self._workers_for(len(sources)) as workers:
            for batch in sorted_batches(sources, tokens, sentences, workers):
                # Submitting blocks while the workers' queue is full, so it keeps pace with them.
                pending += self._submit(batch, workers)
                if progress:
                    progress(sum(map(len, batch)) / total)
            results = [future.result() for future in pending]
        forced = len(self.pipeline.tokenizer.settings.target_prefix)
        return [
            [
                Hypothesis(pieces[forced:], score)
                for pieces, score in zip(result.hypotheses, result.scores, strict=True)
            ]
            for result in results
        ]

    def attention(
        self, pairs: Sequence[tuple[Pieces, Sequence[str]]]
    ) -> Iterator[AttentionWeights]:
        settings = self.pipeline.tokenizer.settings
        first = len(settings.target_prefix)
        # In the layer chosen at export, a piece aligns best at the step that reads it. Exports of
        # format version 1 return their last layer, where it does so at the step that writes it.
        if self.description.alignment_layer is not None:
            first += 1
        for start in range(0, len(pairs), _ALIGNED_AT_ONCE):
            sources, targets = zip(*pairs[start : start + _ALIGNED_AT_ONCE], strict=True)
            forced = [[*settings.target_prefix, *target, settings.end] for target in targets]
            with self._workers_for(len(sources)) as workers:
                results = self._translator(workers).translate_batch(
                    sources,
                    target_prefix=forced,
                    beam_size=1,
                    max_batch_size=_TOKENS_PER_BATCH[self._device],
                    batch_type="tokens",
                    max_input_length=0,
                    max_decoding_length=min(max(map(len, forced)), self.pipeline.max_positions),
                    return_attention=True,
                    return_end_token=True,
                )
            for result, target in zip(results, targets, strict=True):
                yield result.attention[0][first : first + len(target)]

    def score(self, pairs: Sequence[tuple[list[str], list[str]]]) -> list[list[float]]:
        """Return the log-probability of each target piece and of the end token."""
        prefix = self.pipeline.tokenizer.settings.target_prefix
        results = self._translator(self._workers).score_batch(
            [source for source, _ in pairs],
            [prefix + target for _, target in pairs],
            max_batch_size=_SCORED_TOKENS_PER_BATCH[self._device],
            batch_type="tokens",
        )
        return [result.log_probs[len(prefix) :] for result in results]

    @contextmanager
    def _workers_for(self, sentences: int) -> Iterator[int]:
        """Yield how many workers a job should get. A lone sentence gets one, with all cores."""
        is_small = 2 * sentences <= min(self._workers, _MOST_THREADS_PER_SENTENCE)
        is_lone = is_small and not _running_jobs
        _running_jobs.add(job := object())
        try:
            yield 1 if is_lone else self._workers
        finally:
            _running_jobs.remove(job)

    def _translator(self, workers: int) -> ctranslate2.Translator:
        with self._loading:
            loaded = self._translators
            # Weights that were written since would not be those of the tokenizer.
            if workers not in loaded and self._weights_identity() == self._first_weights:
                threads = min(self._workers // workers, _MOST_THREADS_PER_SENTENCE)
                translator = load_translator(
                    self._folder, self.description.quantization, self._device, workers, threads
                )
                if workers > 1:  # each holds the weights, and a bulk job needs only this one
                    loaded.clear()
                loaded[workers] = translator
            if not loaded:
                raise ModularError(f"{self._folder} changed while it was being loaded.")
            return loaded[workers if workers in loaded else max(loaded)]

    def _weights_identity(self) -> tuple[int, int] | None:
        with suppress(OSError):
            status = (self._folder / "model.bin").stat()
            return status.st_ino, status.st_mtime_ns
        return None

    def _submit(
        self, batch: list[Pieces], workers: int
    ) -> list["ctranslate2.AsyncTranslationResult"]:
        settings = self.pipeline.tokenizer.settings
        prefix = settings.target_prefix
        return list(
            self._translator(workers).translate_batch(
                batch,
                target_prefix=[prefix] * len(batch) if prefix else None,
                suppress_sequences=[[piece] for piece in settings.banned],
                asynchronous=True,
                beam_size=self.beam,
                num_hypotheses=self.beam,  # The search has finished them all anyway.
                return_scores=True,
                use_vmap=self._fast,
                max_input_length=0,
                min_decoding_length=len(prefix) + 1,
                max_decoding_length=len(prefix) + self.pipeline.output_limit(batch[0]),
                disable_unk=not self.pipeline.reads_unknown,
            )
        )
