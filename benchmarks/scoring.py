"""Microseconds of CPU time a row to encode and score with the default models, on one thread."""

import argparse
import time

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.common import heading, row
from benchmarks.tuned import add_arguments, everyday_rows, tuned_store
from jmllc import load
from jmllc.model.predictor import Model

SETS = "ai4i", "boardgames", "netflix"
ROUNDS = 11
BATCH, SINGLE_ROWS = 256, 32


def microseconds(model: Model, records: list[dict], size: int) -> tuple[float, float]:
    """For each row, in batches of `size`: to encode and score it, and before that to check its cells."""
    started = time.process_time()
    batches = [model.rows(records[at : at + size]) for at in range(0, len(records), size)]
    checked = time.process_time()
    for rows in batches:
        model.score(rows)
    return 1e6 * (time.process_time() - checked) / len(records), 1e6 * (checked - started) / len(records)


def report(name: str, model: Model) -> None:
    records, _ = everyday_rows(name, "test")
    parts = [records[at * BATCH : (at + 1) * BATCH] for at in range(ROUNDS)]
    with threadpool_limits(1, "blas"):
        model.predict_proba(records)  # a warm-up
        rounds = [(microseconds(model, part[:SINGLE_ROWS], 1), microseconds(model, part, BATCH)) for part in parts]
    one, batch = np.median(rounds, axis=0)
    times = f"{one[0]:,.1f}", f"{batch[0]:,.1f}", f"{one[1]:.1f}, {batch[1]:.1f}"
    row(name, model.card["settings"]["kernel"], f"{len(model.support_ids):,}", *times)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add_arguments(parser)
    stores = parser.parse_args().stores
    np.empty(2**24, np.uint8)  # as `serve` does, so that glibc keeps its freed blocks
    times = "one row, µs", f"in batches of {BATCH}, µs", "checking cells, µs: one, batch"
    heading("default model", "kernel", "support rows", *times)
    for name in SETS:
        report(name, load(tuned_store(name, stores)))


if __name__ == "__main__":
    main()
