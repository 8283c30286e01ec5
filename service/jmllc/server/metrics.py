"""The service's logs and its Prometheus metrics."""

import logging
import math
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

import orjson
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from jmllc.feedback.agreement import AgreementTally, outcomes
from jmllc.feedback.corrections import CheckedLabels, LatestLabels
from jmllc.model.card import predicted_rates
from jmllc.model.decisions import CARD_TARGETS, Decisions
from jmllc.model.predictor import Model
from jmllc.server.settings import LogFormat

Kind = TypeVar("Kind", bound=MetricWrapperBase)

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

LATENCY_BUCKETS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


# Logs. No feature value or key is ever passed to them.


class Formatter(logging.Formatter):
    """Formats each log record as one line of text or JSON."""

    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self.as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        time = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        fields = dict(getattr(record, "fields", {}))
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        if self.as_json:
            head = {"time": time, "level": record.levelname.lower(), "message": record.getMessage()}
            return orjson.dumps(head | fields).decode()
        pairs = (f"{name}={orjson.dumps(value).decode()}" for name, value in fields.items())
        return " ".join([time, record.levelname, record.getMessage(), *pairs])


class Log(logging.LoggerAdapter[logging.Logger]):
    """A logger that takes named fields as keywords, and adds its own to them. They hold no feature value or key."""

    def __init__(self, **fields: str) -> None:
        super().__init__(logging.getLogger("jmllc"))
        self.fields = fields

    def process(self, message: str, fields: Any) -> tuple[str, Any]:
        return message, {"extra": {"fields": fields | self.fields}}


log = Log()


def logging_config(format: LogFormat) -> dict[str, Any]:
    """Return the `dictConfig` that sends our log and uvicorn's to stderr in this format."""
    return {
        "version": 1,
        "disable_existing_loggers": False,
        "formatters": {"lines": {"()": Formatter, "as_json": format == "json"}},
        "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "lines"}},
        "loggers": {
            name: {"handlers": ["stderr"], "level": "INFO", "propagate": False} for name in ("jmllc", "uvicorn")
        },
    }


# Metrics. With several workers, each writes to files in one folder, and a scrape adds them up.


class WorkersCollector(Collector):
    """Collects the `process_*` metrics of each living worker by pid, since a sum would fall when one is replaced."""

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


@dataclass(frozen=True)
class SomeModels(Collector):
    """Collects only the series of the named models.

    Series cannot be removed across processes, so those of a model that has gone are left out here.
    """

    registry: CollectorRegistry
    models: set[str]

    def collect(self) -> Iterator[Metric]:
        for family in self.registry.collect():
            family.samples = [one for one in family.samples if one.labels.get("model", "") in self.models]
            yield family


class MetricFamilies:
    """A worker's Prometheus registry. With `by_model`, each of our series has a label that names its model."""

    def __init__(self, by_model: bool) -> None:
        self.by_model = by_model
        self.registry = CollectorRegistry()
        self._families: dict[str, Any] = {}
        ProcessCollector(registry=self.registry)

    def series(
        self, model: str, kind: type[Kind], name: str, text: str, *labels: str, **options: Any
    ) -> Callable[..., Kind]:
        """Register a metric if it is new, and return a function from the values of `labels` to the model's series."""
        own = {"model": model} if self.by_model else {}
        if name not in self._families:
            self._families[name] = kind(f"jmllc_{name}", text, [*own, *labels], registry=self.registry, **options)
        family = self._families[name]
        return cache(partial(family.labels, *own.values())) if own or labels else lambda: family

    def exposition(self, models: set[str]) -> bytes:
        """Return the named models' metrics as Prometheus text. The empty name selects the series of no model."""
        registry = self.registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            registry = CollectorRegistry()
            MultiProcessCollector(registry)
            registry.register(WorkersCollector())
        return generate_latest(SomeModels(registry, models))


class Metrics:
    """The Prometheus counters and gauges of one served model. Each is a function from its labels to a series."""

    def __init__(self, families: MetricFamilies, model: str) -> None:
        counter = partial(families.series, model, Counter)
        gauge = partial(families.series, model, Gauge, multiprocess_mode="mostrecent")
        self._requests = counter("requests", "Requests answered.", "route", "method", "status")
        self._latency = families.series(
            model, Histogram, "request_duration_seconds", "Time to answer.", "route", buckets=LATENCY_BUCKETS
        )
        self._rows = counter("rows", "Rows scored.")
        self._unfamiliar = counter("unfamiliar_rows", "Rows unlike any in training.")
        self._predicted = counter("label_predictions", "Rows whose vector has +1 for the label.", "label")
        self._accepted = counter("accepted_tags", "Tags accepted at a promised precision.", "label")
        self._review = counter("review_rows", "Rows scored at a promised precision.", "review")
        self._expected_rate = gauge("label_expected_rate", "The label's share of +1 among held-out rows.", "label")
        self._expected_rows = gauge("expected_rate_rows", "The held-out rows that those shares were measured on.")
        self._training_rate = gauge("label_training_rate", "The label's share of the training rows.", "label")
        self._version = gauge("model_version", "The number of the version being served.")
        self.stale = gauge("model_stale", "1 while the store's current version cannot be loaded.")
        self.reloads = counter("model_reloads", "Attempts to change model.", "outcome")
        self._checked_rows = counter("feedback_rows", "Rows that people checked.", "version", "outcome")
        self._checked_tags = counter("feedback_tags", "Tags that people checked.", "version", "label", "outcome")
        self._checked_accepted = counter(
            "feedback_accepted_tags", "Accepted tags that people checked.", "version", "precision", "outcome"
        )
        self.queued = counter("queued_rows", "Rows that /predict passed to the queue.", "outcome")
        self._random = counter("random_check_tags", "Accepted tags of the queue's random rows.", "precision", "outcome")
        self._labels: list[str] = []
        if model or not families.by_model:  # Prometheus sees no increase in a series' first value
            self._rows()
            self._unfamiliar()
            self.reloads("success")
            self.reloads("failure")
            self._review("needed")
            self._review("not_needed")

    def answered(self, route: str, method: str, status: int, seconds: float) -> None:
        """Count a request, and record how long it took."""
        self._requests(route, method, status).inc()
        self._latency(route).observe(seconds)

    def decided(self, model: Model, decisions: Decisions) -> None:
        """Count the scored rows, their predicted and accepted labels, and those that are unfamiliar or need review."""
        scores = decisions.scores
        self._rows().inc(len(scores.values))
        if unfamiliar := scores.unfamiliar_rows:
            self._unfamiliar().inc(unfamiliar)
        for name, count in zip(model.label_names, decisions.positive.sum(axis=0).tolist(), strict=True):
            if count:
                self._predicted(name).inc(count)
        if decisions.choice.precision is not None:
            needed = int(decisions.needs_review.sum())
            self._review("needed").inc(needed)
            self._review("not_needed").inc(len(scores.values) - needed)
            accepted = decisions.accepted if decisions.known is None else decisions.accepted & ~decisions.known.known
            for name, count in zip(model.label_names, accepted.sum(axis=0).tolist(), strict=True):
                if count:
                    self._accepted(name).inc(count)

    def checked(self, model: Model, tally: AgreementTally) -> None:
        """Count how far people's corrections agreed with the model.

        The labels that the model lacks share the empty name, so that callers cannot make new series.
        """
        rows = {"confirmed": tally.rows - tally.overruled, "overruled": tally.overruled, "trained_on": tally.trained_on}
        for outcome, count in rows.items():
            self._checked_rows(model.version, outcome).inc(count)
        own = set(model.label_names)
        for (name, outcome), count in tally.tags.items():
            self._checked_tags(model.version, name if name in own else "", outcome).inc(count)
        for (precision, outcome), count in tally.accepted.items():
            self._checked_accepted(model.version, precision, outcome).inc(count)

    def randomly_checked(self, accepted: dict[str, float], checked: CheckedLabels) -> None:
        """Count the accepted tags of a randomly drawn row that a person confirmed or removed, at each precision."""
        for precision in CARD_TARGETS:
            counts = outcomes(accepted, LatestLabels(dict(checked.known), checked.whole), precision)
            for outcome, count in zip(("confirmed", "removed"), counts, strict=True):
                self._random(precision, outcome).inc(count)

    def serving(self, model: Model) -> None:
        """Set the gauges that describe the served model: its version and its labels' rates."""
        self._version().set(int(model.version[1:]))
        # Series cannot be removed across processes, so a label that has gone reads NaN.
        for name in set(self._labels) - set(model.label_names):
            self._training_rate(name).set(math.nan)
            self._expected_rate(name).set(math.nan)
        card = model.card
        unmeasured = set(card.get("unmeasured_labels", []))
        for name, trained, predicted in zip(
            model.label_names, card["training_rates"], predicted_rates(card), strict=True
        ):
            self._training_rate(name).set(trained)
            self._expected_rate(name).set(math.nan if name in unmeasured else predicted)
            self._predicted(name)
            self._accepted(name)
        self._expected_rows().set(card["estimate"]["rows"])
        self._labels = model.label_names
        self.stale().set(False)
