"""`shamba enroll`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from shamba_deploy.agent_configs import AgentTemplate, template_for, write_configs
from shamba_deploy.broker.settings import MqttSettings
from shamba_deploy.terminal import Home, Json, emit, new_app, note
from shamba_featurestore import Store
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files import FileOptions
from shamba_featurestore.files.rows import bad_rows_error
from shamba_stream.enrolment import Application, Roster, amend, enrol_all
from shamba_stream.enrolment.bulk import plan_enrolment

app = new_app()


@app.command()
def enroll(
    gateway: Annotated[str | None, typer.Argument(help="Its name, and so its username.")] = None,
    more_devices: Annotated[list[str] | None, typer.Argument(hidden=True)] = None,
    device: Annotated[
        list[str] | None,
        typer.Option(metavar="PATTERN...", help="Devices that it may report, such as 'pump-*'."),
    ] = None,
    file: Annotated[
        Path | None,
        typer.Option("--from", metavar="FILE", help="Enrol a table of gateway and devices."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write each agent's configuration here.")
    ] = None,
    sources: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The [[sources]] of those configurations.")
    ] = None,
    ca_file: Annotated[
        str | None, typer.Option(metavar="PATH", help="Where agents find your own authority's CA.")
    ] = None,
    openpaygo_key: Annotated[
        str | None, typer.Option(metavar="HEX", help="The device's key; GATEWAY is its serial.")
    ] = None,
    new_password: Annotated[
        bool, typer.Option("--new-password", help="Enrol it again, ending its old password.")
    ] = False,
    keep_password: Annotated[
        bool, typer.Option("--keep-password", help="Change only its devices or key.")
    ] = False,
    skip_bad_rows: Annotated[
        bool, typer.Option("--skip-bad-rows", help="Enrol the good rows of a file with bad ones.")
    ] = False,
    encoding: Annotated[str, typer.Option(metavar="NAME", help="Of a text file.")] = "utf-8",
    separator: Annotated[str | None, typer.Option(metavar="CHAR", help="Between cells.")] = None,
    sheet: Annotated[str | None, typer.Option(metavar="NAME", help="Of a workbook.")] = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Let a gateway send the readings of its devices. Its password is shown only this once."""
    store = Store(home)
    mqtt = store.settings.section("mqtt", MqttSettings)
    configs = (out, template_for(mqtt, ca_file=ca_file, sources=sources)) if out else None
    if file and not (gateway or device or openpaygo_key or new_password or keep_password):
        if configs is None:
            raise ShambaError("--from needs --out DIR, where each gateway's password will be kept.")
        options = FileOptions(encoding=encoding, separator=separator, sheet=sheet)
        _enrol_file(store, file, options, configs, skip_bad_rows=skip_bad_rows, as_json=as_json)
    elif gateway and not file and (device or not more_devices):
        if not (device or openpaygo_key):
            raise ShambaError(f"{gateway} has no devices. Add --device, such as --device 'pump-*'.")
        application = Application.of(gateway, (device or []) + (more_devices or []), openpaygo_key)
        devices = application.devices
        if keep_password and (new_password or out):
            raise ShambaError("--keep-password goes with neither --new-password nor --out.")
        if keep_password:
            amend(store, application)
            text = f"{gateway} may now report {', '.join(devices)}."
            emit({"username": gateway, "devices": devices}, text, as_json=as_json)
        else:
            _enrol_one(store, application, configs, replace=new_password, as_json=as_json)
    else:
        raise ShambaError("Give either GATEWAY --device PATTERN..., or --from FILE --out DIR.")
    if mqtt.outside:
        note("The outside broker has yet to hear of this: run `shamba mosquitto` and reload it.")


def _enrol_one(
    store: Store,
    application: Application,
    configs: tuple[Path, AgentTemplate] | None,
    *,
    replace: bool,
    as_json: bool,
) -> None:
    name = application.name
    keep = partial(write_configs, *configs, [application]) if configs else None
    password = enrol_all(store, [application], replace=replace, keep_passwords=keep)[name]
    text = f"username  {name}\npassword  {password}\nKeep the password: it cannot be shown again."
    result = {"username": name, "password": password, "devices": application.devices}
    emit(result, text, as_json=as_json)


def _enrol_file(
    store: Store,
    file: Path,
    options: FileOptions,
    configs: tuple[Path, AgentTemplate],
    *,
    skip_bad_rows: bool,
    as_json: bool,
) -> None:
    plan = plan_enrolment(file, Roster(store), options)
    if plan.problems and not skip_bad_rows:
        step = "Nothing was enrolled. Mend these rows, or pass --skip-bad-rows to enrol the others."
        raise bad_rows_error(file.name, plan.problems, step)
    enrol_all(store, plan.new, keep_passwords=partial(write_configs, *configs, plan.new))
    for problem in plan.problems:
        note(f"{file.name}, {problem}")
    result = {
        "enrolled": [application.name for application in plan.new],
        "unchanged": plan.unchanged,
        "skipped": [{"row": problem.row, "reason": problem.reason} for problem in plan.problems],
    }
    text = (
        f"Enrolled {len(plan.new):,} gateways, with their configurations in {configs[0]}. "
        f"Already enrolled: {len(plan.unchanged):,}. Rows skipped: {len(plan.problems):,}."
    )
    emit(result, text, as_json=as_json)
