"""The options of commands that listen."""

from typing import Annotated

import typer

from shamba_deploy.listening import Listener

Host = Annotated[
    str | None, typer.Option(help="The address to listen on. Beyond 127.0.0.1, TLS is needed.")
]
MqttPort = Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 1883.")]
HttpPort = Annotated[int | None, typer.Option(min=0, max=65535, help="Default: 8000.")]


def listener[L: Listener](settings: L, host: str | None, port: int | None) -> L:
    """Put the options that were given in place of the settings."""
    given = {"host": host, "port": port}
    return settings.model_copy(update={k: v for k, v in given.items() if v is not None})
