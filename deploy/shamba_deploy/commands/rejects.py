"""`shamba rejects`."""

from typing import Annotated

import typer

from shamba_deploy.terminal import Home, Json, emit, new_app
from shamba_featurestore import Store, duck
from shamba_featurestore.rejects import REJECTS, distinct_sql
from shamba_stream.day_keeper import DayKeeper
from shamba_stream.replay import matching, replay

app = new_app("List what intake set aside, and replay it once the cause is mended.")

Gateway = Annotated[str | None, typer.Option(metavar="NAME", help="Only this gateway's.")]
Device = Annotated[str | None, typer.Option(metavar="ID", help="Only this device's.")]
Reason = Annotated[str | None, typer.Option(metavar="TEXT", help="Only reasons that hold this.")]

# Reasons that differ only in the offending number are one cause.
_CAUSES = r"""
    select arg_max(reason, known_at) as reason, count(*) as rejects,
        count(distinct device) as devices, arg_max(device, known_at) as latest_device,
        arg_max(gateway, known_at) as latest_gateway, max(known_at) as latest
    from ({rejects})
    group by regexp_replace(reason, '-?\b\d[\d.e+]*', '', 'g')
    order by rejects desc, reason limit {limit}
"""


@app.command("list")
def list_causes(
    gateway: Gateway = None,
    device: Device = None,
    reason: Reason = None,
    limit: Annotated[int, typer.Option(min=1, help="How many causes to show.")] = 50,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Show the causes, commonest first. The `rejects` view of `shamba sql` has every row."""
    store = Store(home)
    store.require_home()
    chosen = store.table(REJECTS).dataset().filter(matching(gateway, device, reason))
    query = _CAUSES.format(rejects=distinct_sql("chosen"), limit=limit)
    emit(duck.query(query, chosen=chosen).to_pylist(), as_json=as_json)


@app.command("replay")
def replay_rejects(
    gateway: Gateway = None,
    device: Device = None,
    reason: Reason = None,
    home: Home = None,
    as_json: Json = False,
) -> None:
    """Store those that now pass. The rest stay, with their present reason."""
    store = Store(home)
    outcome = replay(store, matching(gateway, device, reason))
    DayKeeper(store).refresh()
    text = f"Stored {outcome.mended:,}. Still rejected: {outcome.still_rejected:,}."
    if outcome.of_revoked_gateways:
        text += f" Left alone, as their gateways are revoked: {outcome.of_revoked_gateways:,}."
    emit(outcome._asdict(), text, as_json=as_json)
