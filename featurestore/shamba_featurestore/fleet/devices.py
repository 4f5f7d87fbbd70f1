"""The state of each device, and whether its farm needs a visit."""

from datetime import timedelta

import pyarrow as pa
import pyarrow.compute as pc
import sqlalchemy as sa

from shamba_featurestore import duck
from shamba_featurestore.book.assignments import owners, read_assignments
from shamba_featurestore.book.customers import read_customers
from shamba_featurestore.calendar import TIMESTAMP
from shamba_featurestore.fleet.carriers import Carriers
from shamba_featurestore.fleet.settings import GatewaySettings
from shamba_featurestore.fleet.sightings import last_sightings
from shamba_featurestore.fleet.tables import CONTACTS, read_rows
from shamba_featurestore.store import Store
from shamba_featurestore.windows.pumping import STANDBY_W

_CONTACTS = pa.schema({"gateway": pa.string(), "gateway_seen": TIMESTAMP})

# A silence is an outage if, of the region's devices that were still reporting a day before it
# began, at least three and at least half fell silent within a day of it.
_STATES = """
    with seen as (
        select *, coalesce(last_seen < timestamptz '{offline_before}', true) as offline
        from devices
        left join sightings using (device)
        left join customers using (customer)
        left join contacts using (gateway)
    ), neighbours as (
        select *,
            count(*) filter (offline) over (by_time range between interval 1 day preceding
                and interval 1 day following) as silent_too,
            count(*) over (by_time range between interval 1 day preceding
                and unbounded following) as were_reporting
        from seen
        window by_time as (partition by region, last_seen is null order by last_seen::timestamp)
    ), states as (
        select *,
            case when offline then 'offline'
                when fault > 0 then 'faulty'
                when lock > 0 then 'locked'
                when coalesce(flow > 0, power > {standby_w}) then 'running'
                else 'idle' end as state,
            case when not offline then null
                when last_seen is null then 'never'
                when gateway_seen >= timestamptz '{offline_before}' then 'alone'
                when silent_too >= 3 and 2 * silent_too >= were_reporting then 'outage'
                else 'alone' end as silence
        from neighbours
    )
    select device, customer, gateway, last_seen, state, silence,
        case when state = 'faulty' then 'It reports a fault.'
            when state = 'locked' then 'It reports that it is locked.'
            when silence = 'never' then 'It has never reported.'
            when silence = 'outage'
                then format('{{}} devices in {{}} fell silent together: an outage is likely.',
                    silent_too, coalesce(region, 'the fleet'))
            when silence = 'alone' and gateway_seen >= timestamptz '{offline_before}'
                then 'Its gateway is in touch, but has no new readings from it.'
            when silence = 'alone' then 'It is silent, and no outage explains that.'
        end as reason,
        state = 'faulty'
            or coalesce(silence = 'alone' and last_seen < timestamptz '{visit_before}', false)
            as visit
    from states order by device
"""


def device_states(store: Store) -> pa.Table:
    """Give one row for each device that has reported, is assigned or is enrolled by name.

    `state` is running, idle, locked, faulty or offline. For the last, `silence` is `outage`,
    `alone` or `never`. `reason` says so in words, and `visit` whether someone should go and look.
    """
    store.require_home()
    settings, now = store.settings.section("gateways", GatewaySettings), store.now()
    offline_before = now - timedelta(hours=settings.offline_after_hours)
    sightings = last_sightings(store, offline_before)
    contacts = sa.select(CONTACTS.c.gateway, CONTACTS.c.last_seen)
    query = _STATES.format(
        offline_before=offline_before.isoformat(),
        visit_before=(now - timedelta(days=settings.visit_after_days)).isoformat(),
        standby_w=STANDBY_W,
    )
    return duck.query(
        query,
        devices=_devices(store, sightings["device"].to_pylist()),
        sightings=sightings,
        customers=read_customers(store).select(["customer", "region"]),
        contacts=read_rows(store, contacts, _CONTACTS),
    )


def _devices(store: Store, reporting: list[str]) -> pa.Table:
    assignments, carriers = read_assignments(store), Carriers(store)
    current = assignments.filter(pc.field("end").is_null() | (pc.field("end") > store.today()))
    names = list({*reporting, *current["device"].to_pylist(), *carriers.named})
    devices = pa.array(names, pa.string())
    today = pa.repeat(pa.scalar(store.today(), pa.date32()), len(names))
    return pa.table(
        {
            "device": devices,
            "customer": owners(assignments, devices, today).cast(pa.string()),
            "gateway": pa.array([carriers.of(name) for name in names], pa.string()),
        }
    )
