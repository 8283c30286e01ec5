"""Name the request and the model in every response."""

import itertools
import os
import re

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from jmllc.api.exchange import Exchange

EXPOSED = ["X-Model-Version", "X-Model-ID", "X-Request-ID", "Retry-After"]  # to scripts of the CORS origins
_REQUEST_ID = re.compile(rb"[\w.:-]{1,128}")


class ResponseHeaders:
    def __init__(self, app: ASGIApp) -> None:
        self.app = app
        self.process, self.count = os.urandom(6).hex().encode(), itertools.count()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["jmllc"]
        given = exchange.headers.get(b"x-request-id")
        exchange.id = given if given and _REQUEST_ID.fullmatch(given) else b"%s-%x" % (self.process, next(self.count))

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                exchange.status = message["status"]
                message["headers"] = [
                    *message["headers"],
                    (b"x-request-id", exchange.id),
                    (b"x-content-type-options", b"nosniff"),
                    *(exchange.serving.headers if exchange.admitted and exchange.serving else ()),
                ]
            await send(message)

        await self.app(scope, receive, send_with_headers)
