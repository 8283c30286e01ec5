"""Give each request its `Exchange`, and take back its share of the memory when it ends."""

from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from jmllc.api.exchange import Exchange
from jmllc.api.runtime.heap import trim_heap
from jmllc.api.runtime.service import Service

TRIM_AFTER_BYTES = 2**21


@dataclass(frozen=True)
class Exchanges:
    app: ASGIApp
    service: Service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope["jmllc"] = exchange = Exchange(self.service, scope)
        try:
            await self.app(scope, receive, send)
        finally:
            exchange.service.memory_budget.release(exchange.held)
            if exchange.body_bytes > TRIM_AFTER_BYTES:
                self.service.lanes.large.threads.submit(trim_heap)
            del scope["jmllc"]  # an idle connection keeps its last scope, which must not keep an old model
