"""Call POST /predict's endpoint directly: FastAPI's routing costs more than scoring a row does."""

from dataclasses import dataclass

from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from jmllc.api.routes.prediction import predict


@dataclass(frozen=True)
class PredictShortcut:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["jmllc"].path == "/predict" and scope["method"] == "POST":
            response = await predict(Request(scope, receive))
            await response(scope, receive, send)
        else:
            await self.app(scope, receive, send)
