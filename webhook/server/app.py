"""The FastAPI application: the routes for reviews, probes and metrics."""

from collections.abc import Callable
from functools import partial

from fastapi import FastAPI
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.types import ASGIApp

from webhook.admission.router import Router
from webhook.controllers.certs.path_secret import PathSecret
from webhook.server.reviews import ReviewRoutes


class App(FastAPI):
    """What one replica serves."""

    def __init__(self, router: Router, path_secret: PathSecret, is_ready: Callable[[], bool]) -> None:
        super().__init__(
            openapi_url=None,
            # FastAPI's own telemetry would record paths, and those hold the secret.
            telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
        )
        self.draining = False  # set when the server begins to shut down
        self._reviews = partial(
            ReviewRoutes, router=router, path_secret=path_secret, is_draining=lambda: self.draining
        )

        @self.get("/healthz")
        async def health() -> Response:
            return PlainTextResponse("ok\n")

        @self.get("/readyz")
        async def readiness() -> Response:
            is_serving = is_ready() and not self.draining
            return PlainTextResponse("ok\n") if is_serving else PlainTextResponse("not ready\n", 503)

        @self.get("/metrics")
        async def metrics() -> Response:
            return Response(generate_latest(), media_type=CONTENT_TYPE_LATEST)

    def build_middleware_stack(self) -> ASGIApp:
        """Reviews come first. They limit their bodies and handle their errors themselves."""
        return self._reviews(super().build_middleware_stack())
