"""`shamba fleet`."""

from collections import Counter
from datetime import datetime
from typing import Annotated
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc
import typer

from shamba_deploy.terminal import Home, Json, emit, new_app, print_rows
from shamba_featurestore import Store
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.fleet.accounts import device_accounts
from shamba_featurestore.fleet.devices import device_states
from shamba_featurestore.fleet.gateways import gateway_states

app = new_app()

_COUNTS = ["sampled", "stored", "pending", "rejected", "lost", "missing"]
_VISIT_COLUMNS = ["device", "customer", "gateway", "last_seen", "state", "reason"]
_GATEWAY_COLUMNS = [
    *("gateway", "last_seen", "link", "pending"),
    *("bytes_this_month", "bytes_last_month", "problem", "last_refusal"),
]
_ROWS_SHOWN = 200


@app.command()
def fleet(
    names: Annotated[
        list[str] | None, typer.Argument(help="Only these devices, or these gateways.")
    ] = None,
    gateways: Annotated[
        bool, typer.Option("--gateways", help="List gateways, with their health and data use.")
    ] = False,
    visits: Annotated[
        bool, typer.Option("--visits", help="List the devices that need a visit, and why.")
    ] = False,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show each device's state, when it was last seen, and the account of its readings."""
    store = Store(home)
    if gateways and visits:
        raise ShambaError("--gateways and --visits are two different lists. Ask for one.")
    if gateways:
        rows = _chosen(gateway_states(store), "gateway", names)
        shown = rows.set_column(
            rows.column_names.index("link"),
            "link",
            pc.if_else(rows["revoked"], "revoked", rows["link"]),
        ).select(_GATEWAY_COLUMNS)
    elif visits:
        rows = _chosen(device_states(store), "device", names).filter(pc.field("visit"))
        shown = rows.select(_VISIT_COLUMNS)
    else:
        rows = _chosen(_with_accounts(store, device_states(store), names), "device", names)
        shown = rows.select(["device", "last_seen", "state", *_COUNTS])
    if as_json:
        emit(rows.to_pylist(), as_json=True)
        return
    _show(shown, store.calendar.zone)
    if len(rows) and not (gateways or visits):
        print(_summary(rows))


def _chosen(rows: pa.Table, kind: str, names: list[str] | None) -> pa.Table:
    if not names:
        return rows
    if unknown := set(names).difference(rows[kind].to_pylist()):
        raise ShambaError(f"There is no {kind} {min(unknown)!r}. Leave it out to list them all.")
    return rows.filter(pc.field(kind).isin(names))


def _with_accounts(store: Store, states: pa.Table, names: list[str] | None) -> pa.Table:
    # A device that has only ever been refused has an account and no state.
    rows = states.join(device_accounts(store, names or None), "device", join_type="full outer")
    for name in _COUNTS:
        rows = rows.set_column(rows.column_names.index(name), name, rows[name].fill_null(0))
    return rows.sort_by("device")


def _show(rows: pa.Table, zone: ZoneInfo) -> None:
    def local(value: object) -> object:
        return f"{value.astimezone(zone):%Y-%m-%d %H:%M}" if isinstance(value, datetime) else value

    first = rows.slice(0, _ROWS_SHOWN).to_pylist()
    print_rows([{name: local(value) for name, value in row.items()} for row in first])
    if len(rows) > _ROWS_SHOWN:
        print(f"... and {len(rows) - _ROWS_SHOWN:,} more. Name those you want, or pass --json.")


def _summary(rows: pa.Table) -> str:
    states = Counter(rows["state"].drop_null().to_pylist())
    sampled, *parts = (f"{pc.sum(rows[name]).as_py():,} {name}" for name in _COUNTS)
    devices = ", ".join(f"{count:,} {state}" for state, count in states.most_common())
    return f"\nDevices: {devices or 'none admitted'}.\nReadings: {sampled} = {' + '.join(parts)}."
