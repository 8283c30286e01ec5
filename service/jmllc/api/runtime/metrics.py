"""Prometheus metrics. With several workers, each writes to files in one folder, and a scrape adds them up."""

import math
import os
from collections.abc import Iterable
from functools import cache, partial
from pathlib import Path

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from jmllc.feedback.overruling import Tally
from jmllc.model.model import Model
from jmllc.model.scorer import Scores

LATENCY_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"


class WorkersCollector(Collector):
    """The `process_*` metrics of every living worker, by pid. A sum would fall when a worker is replaced."""

    def collect(self) -> Iterable[Metric]:
        import psutil

        folder = Path(os.environ["PROMETHEUS_MULTIPROC_DIR"])
        families: dict[str, Metric] = {}
        for pid in (str(sibling.pid) for sibling in psutil.Process(os.getppid()).children()):
            if (folder / f"counter_{pid}.db").exists():  # multiprocessing has a helper among them
                for family in ProcessCollector(pid=partial(str, pid), registry=None).collect():
                    merged = families.setdefault(family.name, Metric(family.name, family.documentation, family.type))
                    merged.samples += [sample._replace(labels={"pid": pid}) for sample in family.samples]
        return families.values()


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(f"jmllc_{name}", text, labels, registry=registry)

        def gauge(name: str, text: str, *labels: str) -> Gauge:
            return Gauge(f"jmllc_{name}", text, labels, registry=registry, multiprocess_mode="mostrecent")

        requests = counter("requests", "Requests answered.", "route", "method", "status")
        latency = Histogram(
            "jmllc_request_duration_seconds", "Time to answer.", ["route"], buckets=LATENCY_BUCKETS, registry=registry
        )
        self._requests, self._latency = cache(requests.labels), cache(latency.labels)
        self._rows = counter("rows", "Rows scored.")
        self._unfamiliar = counter("unfamiliar_rows", "Rows unlike any in training.")
        self._predicted = cache(counter("label_predictions", "Rows whose vector has +1 for the label.", "label").labels)
        self._training_rate = gauge("label_training_rate", "The label's share of the training rows.", "label")
        self._version = gauge("model_version", "The number of the version being served.")
        self._stale = gauge("model_stale", "1 while the store's current version cannot be loaded.")
        self._reloads = counter("model_reloads", "Attempts to change model.", "outcome")
        self._checked_rows = counter("feedback_rows", "Rows that people checked.", "version", "outcome")
        self._checked_tags = counter("feedback_tags", "Tags that people checked.", "version", "label", "outcome")
        self._checked_accepted = counter(
            "feedback_accepted_tags", "Accepted tags that people checked.", "version", "precision", "outcome"
        )
        self._labels: list[str] = []
        for outcome in ("success", "failure"):
            self._reloads.labels(outcome)

    def answered(self, route: str, method: str, status: int, seconds: float) -> None:
        self._requests(route, method, status).inc()
        self._latency(route).observe(seconds)

    def scored(self, model: Model, scores: Scores) -> None:
        self._rows.inc(len(scores.values))
        if unfamiliar := scores.unfamiliar_rows:
            self._unfamiliar.inc(unfamiliar)
        for name, count in zip(model.label_names, model.decide(scores).positive.sum(axis=0).tolist(), strict=True):
            if count:
                self._predicted(name).inc(count)

    def checked(self, model: Model, tally: Tally) -> None:
        """The labels that the model lacks share the empty name, so that callers cannot make new series."""
        rows = {"confirmed": tally.rows - tally.overruled, "overruled": tally.overruled, "trained_on": tally.trained_on}
        for outcome, count in rows.items():
            self._checked_rows.labels(model.version, outcome).inc(count)
        own = set(model.label_names)
        for (name, outcome), count in tally.tags.items():
            self._checked_tags.labels(model.version, name if name in own else "", outcome).inc(count)
        for (precision, outcome), count in tally.accepted.items():
            self._checked_accepted.labels(model.version, precision, outcome).inc(count)

    def serving(self, model: Model) -> None:
        self._version.set(int(model.version[1:]))
        # Series cannot be removed across processes, so a label that has gone reads NaN.
        rates = dict.fromkeys(self._labels, math.nan) | dict(
            zip(model.label_names, model.card["training_rates"], strict=True)
        )
        for name, rate in rates.items():
            self._training_rate.labels(name).set(rate)
            self._predicted(name)
        self._labels = model.label_names
        self.stale(False)

    def reloaded(self, success: bool) -> None:
        self._reloads.labels("success" if success else "failure").inc()

    def stale(self, stale: bool) -> None:
        self._stale.set(stale)

    def exposition(self) -> bytes:
        if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
            return generate_latest(self.registry)
        registry = CollectorRegistry()
        MultiProcessCollector(registry)
        registry.register(WorkersCollector())
        return generate_latest(registry)
