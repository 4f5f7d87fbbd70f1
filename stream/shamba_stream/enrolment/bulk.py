"""Many gateways from one file, such as an installer's spreadsheet."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.files import Column, FileOptions, Problem, Source, read_table
from shamba_featurestore.fleet.carriers import is_glob
from shamba_stream.enrolment.application import Application
from shamba_stream.enrolment.gateway import Gateway

_COLUMNS = (
    Column("gateway", "id", required=True, headers=("gateway_id", "serial_number")),
    Column("devices", "text", headers=("device", "device_id", "device_ids")),
    Column("openpaygo_key", "text", headers=("secret_key",)),
)
_SEPARATOR = re.compile(r"[\s,;|]+")


@dataclass
class Plan:
    """What a file asks for: the gateways to enrol, those enrolled already, and the bad rows."""

    new: list[Application] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)


def plan_enrolment(
    source: Source, enrolled: Iterable[Gateway], options: FileOptions | None = None
) -> Plan:
    """Read a file of gateways. One may span several rows; if any is bad, it is left out whole."""
    rows = read_table(source, _COLUMNS, options)
    existing = {gateway.name: gateway for gateway in enrolled}
    owners = {device: g.name for g in existing.values() for device in g.devices}
    plan = Plan(problems=list(rows.problems))
    wanted: dict[str, tuple[int, Application]] = {}
    spoilt: set[str] = set()
    for row in rows.table.to_pylist():
        name = row["gateway"]
        try:
            devices = tuple(filter(None, _SEPARATOR.split(row.get("devices") or "")))
            application = Application.of(name, devices, row.get("openpaygo_key"))
            _check_owners(application, owners)
            if name in wanted:
                application = _merged(wanted[name][1], application)
        except ShambaError as error:
            plan.problems.append(Problem(row["row"], str(error)))
            spoilt.add(name)
        else:
            wanted[name] = row["row"], application
            owners |= dict.fromkeys(application.devices, name)

    for name, (row_number, application) in wanted.items():
        if name in spoilt:
            continue
        if name not in existing:
            plan.new.append(application)
        elif _is_as_enrolled(application, existing[name]):
            plan.unchanged.append(name)
        else:
            reason = (
                f"{name} is already enrolled with other devices or another key. "
                f"Change it with `shamba enroll {name} --keep-password`."
            )
            plan.problems.append(Problem(row_number, reason))
    plan.problems.sort()
    return plan


def _check_owners(application: Application, owners: Mapping[str, str]) -> None:
    for device in application.devices:
        owner = owners.get(device, application.name)
        if owner != application.name and not is_glob(device):
            raise ShambaError(f"{device} already belongs to {owner}. Give it to one of the two.")


def _merged(first: Application, second: Application) -> Application:
    keys = {first.key_bytes, second.key_bytes} - {None}
    if len(keys) > 1:
        raise ShambaError(f"{first.name} has another OpenPAYGO key in an earlier row. Keep one.")
    return replace(
        first,
        devices=tuple(dict.fromkeys(first.devices + second.devices)),
        openpaygo_key=first.openpaygo_key or second.openpaygo_key,
    )


def _is_as_enrolled(application: Application, gateway: Gateway) -> bool:
    same_key = application.key_bytes in (None, gateway.openpaygo_key)
    return same_key and set(application.devices) == set(gateway.devices)
