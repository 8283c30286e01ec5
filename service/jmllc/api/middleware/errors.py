"""Turn a refusal into its response, and any other exception into a logged 500."""

import logging
import traceback
from dataclasses import dataclass

from starlette.types import ASGIApp, Receive, Scope, Send

from jmllc.api.exchange import Exchange
from jmllc.api.responses import RefusalError
from jmllc.api.runtime.logs import log
from jmllc.errors import RetrainError


@dataclass(frozen=True)
class ErrorResponses:
    app: ASGIApp

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        exchange: Exchange = scope["jmllc"]
        try:
            return await self.app(scope, receive, send)
        except RefusalError as refusal:
            exchange.error, response = refusal.kind, refusal.response(exchange.path)
        except RetrainError as error:
            exchange.error = "retrain_needed"
            response = RefusalError(422, exchange.error, error.problem, ()).response(exchange.path)
        except Exception as error:
            # An exception's message may quote a feature value, so only its type and place are logged.
            exchange.error, frames = type(error).__name__, "".join(traceback.format_tb(error.__traceback__))
            log(
                logging.ERROR, "Request failed", request_id=exchange.id.decode(), error=exchange.error, traceback=frames
            )
            failure = RefusalError(500, "internal_error", "The service failed. Its log has this request's id.", ())
            response = failure.response(exchange.path)
        if not exchange.status:  # otherwise the server cuts the response short, which the client notices
            await response(scope, receive, send)
