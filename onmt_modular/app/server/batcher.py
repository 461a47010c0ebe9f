"""Dynamic batching: join the requests that wait for the same model into one call.

The torch engine needs none of that, for it takes each sentence into a running batch.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from onmt_modular.translation.review import Review
from onmt_modular.translation.translator import Translator

_Waiting = tuple[list[str], "asyncio.Future[list[Review]]"]

# A large request is translated in parts of this size for each core. A part fills the batches, and
# is short enough that other clients soon get their turn.
_PART_CHARACTERS_PER_CORE = 12_000
# Where clients share batches, a part need only be short enough to notice that its client has left.
_SHARED_PART_CHARACTERS_PER_CORE = 50_000
_SHARING_CALLS_PER_CORE = 32  # each is a thread that mostly waits


class Batcher:
    """Run a call of CTranslate2 on each core, and batch the requests that wait for one.

    There is no timer, so a request to an idle server starts at once.
    """

    def __init__(self, translator: Translator, cores: int) -> None:
        self._translator, self._cores = translator, cores
        self._slots = asyncio.Semaphore(cores)
        self._sharing = ThreadPoolExecutor(_SHARING_CALLS_PER_CORE * cores)
        self._waiting: dict[str, list[_Waiting]] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # the event loop holds them only weakly

    async def translate_in_parts(self, lines: list[str], model: str) -> AsyncIterator[list[Review]]:
        """Yield the reviews of the distinct lines, a part at a time."""
        if await asyncio.to_thread(self._translator.shares_batches, model):
            loop = asyncio.get_running_loop()
            for part in _split_into_parts(lines, _SHARED_PART_CHARACTERS_PER_CORE * self._cores):
                yield await loop.run_in_executor(self._sharing, self._translate, part, model)
        else:
            for part in _split_into_parts(lines, _PART_CHARACTERS_PER_CORE * self._cores):
                yield await self.translate(part, model)

    def _translate(self, lines: list[str], model: str) -> list[Review]:
        return list(self._translator.review(lines, model))

    async def translate(self, lines: list[str], model: str) -> list[Review]:
        """Return the translations of `lines`, which may share a batch with other requests."""
        reply: asyncio.Future[list[Review]] = asyncio.get_running_loop().create_future()
        if model not in self._waiting:
            task = asyncio.create_task(self._translate_waiting(model))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        self._waiting.setdefault(model, []).append((lines, reply))
        # A cancelled request must leave its future open, because the batch will still set it.
        return await asyncio.shield(reply)

    async def _translate_waiting(self, model: str) -> None:
        """Wait for a slot, then translate all that has gathered for the model by then."""
        async with self._slots:
            requests = self._waiting.pop(model)
            joined = [line for lines, _ in requests for line in lines]
            try:
                results = iter(await asyncio.to_thread(self._translate, joined, model))
            except Exception as error:
                for _, reply in requests:
                    reply.set_exception(error)
            else:
                for lines, reply in requests:
                    reply.set_result(list(islice(results, len(lines))))


def _split_into_parts(lines: list[str], characters: int) -> Iterator[list[str]]:
    """Yield the distinct lines, shortest first, in parts of about `characters`."""
    part: list[str] = []
    size = 0
    for line in sorted(dict.fromkeys(lines), key=len):
        part.append(line)
        size += len(line)
        if size >= characters:
            yield part
            part = []
            size = 0
    if part:
        yield part
