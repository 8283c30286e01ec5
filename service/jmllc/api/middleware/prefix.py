"""Serve under an ingress's prefix, whether or not the ingress has stripped it."""

from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send


@dataclass(frozen=True)
class Prefix:
    app: ASGIApp
    prefix: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"]
        if (path + "/").startswith(self.prefix + "/"):
            path = path.removeprefix(self.prefix) or "/"
        scope["root_path"], scope["path"] = self.prefix, self.prefix + path
        await self.app(scope, receive, send)
