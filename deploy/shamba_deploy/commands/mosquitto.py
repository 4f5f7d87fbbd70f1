"""`shamba mosquitto`."""

from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.broker.settings import MqttSettings
from shamba_deploy.mosquitto import CONFIG_FILE, PASSWORD_FILE, write_files
from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import Store

app = new_app()


@app.command()
def mosquitto(
    out: Annotated[Path, typer.Option(metavar="DIR", help="The folder for Mosquitto's files.")],
    seen_as: Annotated[
        Path | None, typer.Option(metavar="DIR", help="That folder's path where Mosquitto runs.")
    ] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Write Mosquitto's settings, passwords and access rules. Repeat it when enrolments change."""
    store = Store(home)
    gateways = write_files(
        store, store.settings.section("mqtt", MqttSettings), out, seen_as=seen_as
    )
    config, password_file = out.resolve() / CONFIG_FILE, out.resolve() / PASSWORD_FILE
    text = (
        f"Wrote the files for {gateways:,} gateways. Start `mosquitto -c {config}`, "
        f"or send SIGHUP to the one that runs.\nIntake's own password is in {password_file}.\n"
        "If root starts Mosquitto, it becomes the user mosquitto, who must own that folder."
    )
    result = {"gateways": gateways, "config": config, "password_file": password_file}
    emit(result, text, as_json=as_json)
