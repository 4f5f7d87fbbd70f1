"""`shamba bridge`."""

from functools import partial
from typing import Annotated

import typer

from shamba_deploy import scale_out
from shamba_deploy.scale_out import OwnPort
from shamba_deploy.service_options import Host
from shamba_deploy.terminal import Home, new_app

app = new_app()

Mqtt = Annotated[
    bool, typer.Option(help="Take MQTT as well as HTTP. Only one bridge for each broker may.")
]


@app.command()
def bridge(
    home: Home = None, host: Host = None, http_port: OwnPort = 8001, mqtt: Mqtt = True
) -> None:
    """Carry MQTT and HTTP batches into Kafka, and their receipts back."""
    scale_out.serve(partial(scale_out.bridge, mqtt=mqtt), home, host, http_port)
