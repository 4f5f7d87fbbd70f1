"""`shamba revoke`."""

import time
from typing import Annotated

import typer

from shamba_deploy.broker.settings import MqttSettings
from shamba_deploy.terminal import Home, Json, emit, new_app, note
from shamba_featurestore import Store
from shamba_stream import enrolment
from shamba_stream.enrolment.roster import REFRESH_S

app = new_app()


@app.command()
def revoke(
    gateway: Annotated[str, typer.Argument(help="The gateway's name.")],
    home: Home = None,
    as_json: Json = False,
) -> None:
    """End a gateway's access, and any connection that it has. Its readings stay."""
    store = Store(home)
    mqtt = store.settings.section("mqtt", MqttSettings)
    enrolment.revoke(store, gateway)
    # By then a running service has looked, so nothing sent after this command is taken.
    time.sleep(2 * REFRESH_S)
    emit({"gateway": gateway, "revoked": True}, f"{gateway} is revoked.", as_json=as_json)
    if mqtt.outside:
        note("Its messages are dropped. To disconnect it, run `shamba mosquitto` and reload that.")
