"""`shamba demo`."""

import socket
from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.service_options import HttpPort, MqttPort
from shamba_deploy.terminal import Home, new_app

app = new_app()

# Not the usual home, where simulated farms would end up beside real ones.
_HOME = Path("shamba-demo")


@app.command()
def demo(
    for_s: Annotated[
        float | None,
        typer.Option("--for", min=0, metavar="SECONDS", help="Stop this long after going live."),
    ] = None,
    customers: Annotated[int, typer.Option(min=150, max=5000, help="The number of farms.")] = 300,
    seed: Annotated[int, typer.Option(min=0, help="Another seed gives another fleet.")] = 0,
    home: Home = None,
    mqtt_port: MqttPort = None,
    http_port: HttpPort = None,
) -> None:
    """Simulate a fleet, train on its past, then score it live. The home is ./shamba-demo."""
    from shamba_deploy.broker import MqttSettings
    from shamba_deploy.demo import show
    from shamba_deploy.http_server import HttpSettings

    mqtt = MqttSettings(port=_if_free(MqttSettings().port) if mqtt_port is None else mqtt_port)
    http = HttpSettings(port=_if_free(HttpSettings().port) if http_port is None else http_port)
    show.run(home or _HOME, customers=customers, seed=seed, mqtt=mqtt, http=http, for_s=for_s)


def _if_free(port: int) -> int:
    """Give the port, or 0 to let the system choose where something else has it."""
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        return 0
    return port
