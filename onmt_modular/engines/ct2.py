"""One exported folder in CTranslate2: a worker for each core, or all cores on a lone sentence."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import ctranslate2

from onmt_modular.engines.batching import HYPOTHESES_PER_BATCH, sorted_batches
from onmt_modular.engines.protocol import Hypothesis, Progress
from onmt_modular.errors import ModularError
from onmt_modular.text.pipeline import Pieces
from onmt_modular.weights.exported import VMAP_FILE, ExportDescription

_TOKENS_PER_BATCH = {"cpu": 2048, "cuda": 8192}
_SCORED_PER_BATCH = {"cpu": 128, "cuda": 8192}
_MOST_THREADS_A_SENTENCE = 4
_searches: list[None] = []  # one for each that runs now, with any model


class CTranslate2Engine:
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
            raise ModularError("`fast` needs a shortlist. Publishing with `zoo add` makes one.")
        self._fast, self.beam = fast, beam
        self.pipeline = self.description.pipeline(folder)
        self._folder, self._device = folder, device
        self._workers = threads if device == "cpu" else 1
        self._translators: dict[int, ctranslate2.Translator] = {}  # by their number of workers
        self._loading, self._first_file = threading.Lock(), self._weights_file()

    def load(self) -> None:
        """Otherwise the first search does, once it is known how to share out the cores."""
        if not self._translators:
            self._translator(1)

    def search(
        self, sources: list[Pieces], progress: Progress | None = None
    ) -> list[list[Hypothesis]]:
        """Sources come longest first. `progress` is told each batch's share of the work."""
        total, pending = sum(map(len, sources)), []
        is_lone = 2 * len(sources) <= min(self._workers, _MOST_THREADS_A_SENTENCE) and not _searches
        workers = 1 if is_lone else self._workers
        tokens, hypotheses = _TOKENS_PER_BATCH[self._device], HYPOTHESES_PER_BATCH[self._device]
        _searches.append(None)
        try:
            for batch in sorted_batches(sources, tokens, hypotheses / self.beam, workers):
                # Submitting blocks while the workers' queue is full, so it keeps pace with them.
                pending += self._submit(batch, workers)
                if progress:
                    progress(sum(map(len, batch)) / total)
            best = [result.result().hypotheses[0] for result in pending]
        finally:
            _searches.pop()
        forced = len(self.pipeline.tokenizer.settings.target_prefix)
        return [[Hypothesis(pieces[forced:])] for pieces in best]

    def score(self, pairs: Sequence[tuple[list[str], list[str]]]) -> list[list[float]]:
        """The log-probability of each target piece and of the end token."""
        prefix = self.pipeline.tokenizer.settings.target_prefix
        results = self._translator(self._workers).score_batch(
            [source for source, _ in pairs],
            [prefix + target for _, target in pairs],
            max_batch_size=_SCORED_PER_BATCH[self._device],
            batch_type="tokens",
        )
        return [result.log_probs[len(prefix) :] for result in results]

    def _translator(self, workers: int) -> ctranslate2.Translator:
        with self._loading:
            loaded = self._translators
            # Weights that were written since would not be those of the tokenizer.
            if workers not in loaded and self._weights_file() == self._first_file:
                threads = min(self._workers // workers, _MOST_THREADS_A_SENTENCE)
                translator = _load(self._folder, self._device, workers, threads)
                if workers > 1:  # each holds the weights, and a bulk job needs only this one
                    loaded.clear()
                loaded[workers] = translator
            if not loaded:
                raise ModularError(f"{self._folder} changed while it was being loaded.")
            return loaded[workers if workers in loaded else max(loaded)]

    def _weights_file(self) -> tuple[int, int] | None:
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
                use_vmap=self._fast,
                max_input_length=0,
                min_decoding_length=len(prefix) + 1,
                max_decoding_length=len(prefix) + self.pipeline.output_limit(batch[0]),
                disable_unk=not self.pipeline.spelling.reads_unknown,
            )
        )


def _load(folder: Path, device: str, workers: int, threads: int) -> ctranslate2.Translator:
    options = {"inter_threads": workers, "intra_threads": threads}
    try:
        # Loading sets OpenMP's threads for the thread that does it, and so for its torch.
        with ThreadPoolExecutor(1) as aside:
            return aside.submit(ctranslate2.Translator, str(folder), device, **options).result()
    except (RuntimeError, ValueError, IndexError, MemoryError) as error:
        path = folder / "model.bin"
        raise ModularError(f"CTranslate2 cannot load {path} on {device}: {error}") from None
