"""The web page and its files."""

import mimetypes
from pathlib import Path
from typing import Any
from urllib.parse import quote

from fastapi import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles

from jmllc.api.exchange import exchange_of

STATIC = Path(__file__).parent / "static"
PAGE_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
# Revalidated, so that an upgrade never mixes old modules with new ones.
PAGE_HEADERS = {"Content-Security-Policy": PAGE_POLICY, "Cache-Control": "no-cache"}
MEDIA_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml", ".html": "text/html"}


def register_media_types() -> None:
    """Python takes them from the Windows registry, which often calls a script plain text. No browser would run it."""
    for ending, media_type in MEDIA_TYPES.items():
        mimetypes.add_type(media_type, ending)


def page(request: Request) -> Response:
    # Relative links would lose the prefix of an address typed without its closing slash.
    root = quote(request.scope.get("root_path") or ".")
    exchange = exchange_of(request)
    has_several = exchange.service.settings.stores
    html = (STATIC / ("models.html" if has_several and not exchange.model_name else "index.html")).read_text("utf-8")
    html = html.replace('<nav id="models" hidden>', '<nav id="models">') if has_several else html
    return HTMLResponse(html.replace('="./', f'="{root}/'), headers=PAGE_HEADERS)


class PageFiles(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=STATIC)

    def file_response(self, *arguments: Any, **keywords: Any) -> Response:
        response = super().file_response(*arguments, **keywords)
        response.headers.update(PAGE_HEADERS)
        return response
