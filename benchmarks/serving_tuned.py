"""The models that `train` picks for everyday data, under wrk, beside LightGBM or a linear SVM behind FastAPI."""

import argparse
import json
import tempfile
from pathlib import Path

from benchmarks.common import heading, row
from benchmarks.load import result_of, running, status_of, wrk
from benchmarks.tuned import WITH_ENCODER, add_arguments, everyday_rows, tuned_peer, tuned_store
from jmllc import load

SETS = "ai4i", "boardgames", "netflix", "banking+encoder", "reuters+encoder"
SECONDS = 5


def measured(server: tuple[str, Path], instances: list, connections: int) -> tuple[float, float]:
    """A server is started for each run, so that none inherits the unanswered requests of another."""
    with running(*server) as (port, _, _), tempfile.TemporaryDirectory() as folder:
        # A peer loads its encoder at the first request, which may outlast wrk's warm-up.
        assert status_of(port, json.dumps({"instances": instances[:1]}).encode()) == 200
        result_of(wrk(port, instances[:1], Path(folder), 1, 1))
        return result_of(wrk(port, instances, Path(folder), SECONDS, connections))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=SETS)
    add_arguments(parser)
    parser.add_argument("--prepare", action="store_true", help="only train the models and their peers")
    arguments, pairs = parser.parse_args(), {}
    for name in arguments.sets:
        model = load(tuned_store(name, arguments.stores))
        pairs[name] = model.card["settings"]["kernel"], *tuned_peer(name, model, arguments.stores)
    if arguments.prepare:
        return
    heading("model", "rows a request", "requests a second", "p99, ms", "peer", "its requests", "its p99", "ratio")
    for name, (kernel, peer_name, peer) in pairs.items():
        records = everyday_rows(name, "test")[0]
        # A sentence encoder takes a second for 256 rows, and too few of those would end within the run.
        for count, connections in (1, 16), (32 if name.endswith(WITH_ENCODER) else 256, 4):
            servers = ("jmllc", arguments.stores / name), ("records", peer)
            ours, theirs = (measured(server, records[:count], connections) for server in servers)
            figures = [[f"{rate:,.1f}", f"{p99:,.1f}"] for rate, p99 in (ours, theirs)]
            ratio = f"{ours[0] / theirs[0]:.1f}" if theirs[0] else "the peer answered none in time"
            row(f"{name} ({kernel})", count, *figures[0], peer_name, *figures[1], ratio)


if __name__ == "__main__":
    main()
