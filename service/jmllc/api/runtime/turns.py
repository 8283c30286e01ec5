"""Keep each turn of the event loop short however busy one model is, since any request to another needs several."""

import asyncio

from jmllc.api.responses import overloaded

REQUESTS_A_TURN = 32  # enough that batching pays
REFUSAL_SECONDS = 1  # or clients that retry at once would fill each turn with their refusals


class Turns:
    def __init__(self, capacity: int) -> None:
        self.capacity, self.waiting, self._places = capacity, 0, asyncio.Semaphore(REQUESTS_A_TURN)

    async def take(self) -> None:
        """A 503 if too many wait."""
        if self.waiting >= self.capacity:
            await asyncio.sleep(REFUSAL_SECONDS)
            raise overloaded()
        self.waiting += 1
        try:
            await self._places.acquire()
        finally:
            self.waiting -= 1
        asyncio.get_running_loop().call_soon(self._places.release)
