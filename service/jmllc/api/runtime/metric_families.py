"""A worker's Prometheus registry. With several workers, each writes to files in one folder, which a scrape adds up."""

import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, TypeVar

from prometheus_client import CollectorRegistry, Metric, ProcessCollector, generate_latest
from prometheus_client.metrics import MetricWrapperBase
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

Kind = TypeVar("Kind", bound=MetricWrapperBase)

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


@dataclass(frozen=True)
class SomeModels(Collector):
    """Series cannot be removed across processes, so those of a model that has gone are left out here."""

    registry: CollectorRegistry
    models: set[str]

    def collect(self) -> Iterator[Metric]:
        for family in self.registry.collect():
            family.samples = [one for one in family.samples if one.labels.get("model", "") in self.models]
            yield family


class MetricFamilies:
    def __init__(self, by_model: bool) -> None:
        self.by_model, self.registry, self._families = by_model, CollectorRegistry(), dict[str, Any]()
        ProcessCollector(registry=self.registry)

    def series(
        self, model: str, kind: type[Kind], name: str, text: str, *labels: str, **options: Any
    ) -> Callable[..., Kind]:
        """From the values of `labels` to that model's series."""
        own = {"model": model} if self.by_model else {}
        if name not in self._families:
            self._families[name] = kind(f"jmllc_{name}", text, [*own, *labels], registry=self.registry, **options)
        family = self._families[name]
        return cache(partial(family.labels, *own.values())) if own or labels else lambda: family

    def exposition(self, models: set[str]) -> bytes:
        """The series that belong to no model go by the empty name."""
        registry = self.registry
        if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())
            registry.register(WorkersCollector())
        return generate_latest(SomeModels(registry, models))
