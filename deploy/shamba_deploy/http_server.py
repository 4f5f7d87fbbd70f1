"""The HTTP server, as a part of the service."""

import threading

import uvicorn
from fastapi import FastAPI
from pydantic import Field

from shamba_deploy.listening import Listener


class HttpSettings(Listener):
    """The `[http]` section."""

    port: int = Field(8000, ge=0, le=65535)


class HttpServer:
    """Takes its port when it is made, so that a port in use is reported before anything starts."""

    def __init__(self, app: FastAPI, settings: HttpSettings) -> None:
        secure = settings.tls_context() is not None
        self._socket = settings.listen("http")
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        self.url = f"{'https' if secure else 'http'}://{host}:{self._socket.getsockname()[1]}"
        config = uvicorn.Config(
            app,
            loop="uvloop",
            http="httptools",
            ws="none",
            lifespan="on",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=settings.behind_tls_proxy,
            forwarded_allow_ips="*",
            ssl_certfile=settings.cert_file,
            ssl_keyfile=settings.key_file,
            timeout_graceful_shutdown=1,  # Event streams never end of their own accord.
        )
        self._server = uvicorn.Server(config)

    def run(self, stop: threading.Event) -> None:
        def relay_stop() -> None:
            stop.wait()
            self._server.should_exit = True

        threading.Thread(target=relay_stop, daemon=True).start()
        self._server.run([self._socket])

    def problem(self) -> str | None:
        return None if self._server.started else "starting"
