"""Dynamic batching: join the requests that wait for the same model into one call."""

import asyncio
from collections.abc import Callable
from itertools import islice

from onmt_modular.translation.review import Review

Translate = Callable[[list[str], str], list[Review]]
_Waiting = tuple[list[str], "asyncio.Future[list[Review]]"]


class Batcher:
    """Run up to `slots` calls of `translate` at once, and batch the requests that wait for a slot.

    There is no timer, so a request to an idle server starts at once.
    """

    def __init__(self, translate: Translate, slots: int) -> None:
        self._translate = translate
        self._slots = asyncio.Semaphore(slots)
        self._waiting: dict[str, list[_Waiting]] = {}
        self._tasks: set[asyncio.Task[None]] = set()  # the event loop holds them only weakly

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
