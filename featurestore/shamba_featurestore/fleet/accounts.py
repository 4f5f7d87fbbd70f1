"""The account of each device's readings: what its agent sampled, against what the store holds."""

from collections.abc import Sequence

import pyarrow as pa
import sqlalchemy as sa

from shamba_featurestore import duck, rejects
from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.fleet.tables import ACCOUNTS, read_rows
from shamba_featurestore.readings import readings_table
from shamba_featurestore.selection import one_of
from shamba_featurestore.store import Store

_REPORTS = pa.schema(
    {"device": pa.string(), "reported_at": TIMESTAMP}
    | dict.fromkeys(("delivered", "pending", "lost"), pa.int64())
)

# The store's side is counted from its tables, not from receipts, so the two sides can disagree.
_ACCOUNT = """
    with held as (
        select device, t, min(known_at) filter (not assumed and not correction) as arrived
        from readings group by device, t
    ), arrivals as (
        select device, 1 as stored, 0 as rejected, arrived from held
        union all
        select device, 0, readings, known_at from ({rejects}) as refused
        anti join readings using (device, t) where device is not null
    ), counted as (
        select device, sum(stored) as stored, sum(rejected) as rejected,
            sum(stored + rejected) filter (arrived is not null) as by_now,
            sum(stored + rejected) filter (arrived <= reported_at) as by_report
        from arrivals left join reports using (device) group by device
    ), sides as (
        select device, reported_at, coalesce(columns(* exclude (device, reported_at)), 0)::bigint
        from counted full join reports using (device)
    ), account as (
        select device, stored, rejected, lost, reported_at,
            greatest(0, delivered - by_report) as missing,
            greatest(0, pending - (by_now - least(by_report, delivered))) as pending
        from sides
    )
    select device, stored + pending + rejected + lost + missing as sampled,
        stored, pending, rejected, lost, missing, reported_at
    from account order by device
"""


def device_accounts(store: Store, devices: Sequence[str] | None = None) -> pa.Table:
    """Give `sampled` = `stored` + `pending` + `rejected` + `lost` + `missing` for each device.

    `pending` and `lost` are the agent's word as of `reported_at`, less what has come since.
    `missing` counts readings that had a receipt by then and are in neither table: it should be 0.
    This reads the time of every reading of the chosen devices.
    """
    store.require_home()
    totals = [sa.func.sum(ACCOUNTS.c[name]).cast(sa.BigInteger) for name in _REPORTS.names[2:]]
    query = sa.select(ACCOUNTS.c.device, sa.func.max(ACCOUNTS.c.reported_at), *totals)
    sources = {
        "reports": read_rows(store, query.group_by(ACCOUNTS.c.device), _REPORTS),
        "readings": readings_table(store).dataset(),
        "rejects": store.table(rejects.REJECTS).dataset(),
    }
    if devices is not None:
        sources = {name: rows.filter(one_of("device", devices)) for name, rows in sources.items()}
    return duck.query(_ACCOUNT.format(rejects=rejects.distinct_sql("rejects")), **sources)
