"""The memory that a worker's requests may hold between them: their bodies, their rows and their unread answers."""

from jmllc.api.responses import overloaded

STALLED = "jmllc.stalled"  # put in the scope of a request whose body has stopped arriving

NEVER_REFUSED_BYTES = 2**16  # a connection's buffers take as much
MODEST_BYTES = 2**22
RESERVE = 2**26  # beyond the limit, for modest requests, so that large ones cannot crowd them out


class MemoryBudget:
    def __init__(self, limit: int, within: "MemoryBudget | None" = None) -> None:
        self.limit, self.within, self.taken = limit, within, 0

    def take(self, size: int, held: int) -> None:
        """For a request that already has `held`. Only what others hold can refuse it, so alone it always fits."""
        if held + size > NEVER_REFUSED_BYTES:
            reserve = RESERVE if held + size <= MODEST_BYTES else 0
            if self.taken - held >= self.limit + reserve:
                raise overloaded()
        if self.within:
            self.within.take(size, held)
        self.taken += size

    def release(self, size: int) -> None:
        if self.within:
            self.within.release(size)
        self.taken -= size
