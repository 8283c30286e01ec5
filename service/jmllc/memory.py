"""Refuse a step that would not fit in the memory that a job may use, before it allocates anything."""

import gc

from jmllc.errors import InputError
from jmllc.machine import spare_memory
from jmllc.problems import Cure, use

RESERVE = 96 * 2**20  # BLAS buffers and the interpreter's own growth; up to half less for few rows

WORKING_ROOM = 2**25  # for what a step needs whatever its size


def give_back(limit: int | None) -> None:
    """Have the allocators return what earlier steps have freed. Under a limit, a pass for cycles is worth its time."""
    import pyarrow as pa  # here, so that serving does not load it

    if limit:
        gc.collect()
    for pool in (pa.default_memory_pool(), pa.system_memory_pool()):
        pool.release_unused()


def room(limit: int | None) -> int:
    give_back(limit)
    return spare_memory(limit)


def readable_bytes(count: float) -> str:
    return f"{count / 2**30:,.1f} GiB" if count >= 2**30 else f"{count / 2**20:,.0f} MiB"


def shortage(step: str, needed: float, spare: float, *cures: Cure | str) -> InputError:
    cause = f"{step} needs about {readable_bytes(needed)} more memory, but the limit leaves {readable_bytes(spare)}."
    return InputError(cause, *cures, use("to allow more", memory_limit=None))


def require_memory(step: str, needed: float, limit: int | None, *cures: Cure | str) -> None:
    if needed + WORKING_ROOM > (spare := room(limit)):
        raise shortage(step, needed + WORKING_ROOM, spare, *cures)
