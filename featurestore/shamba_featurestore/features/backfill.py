"""Store the users' features for every day, where SQL can read them.

They have a table of their own, so days, scores and the live model stay as they are. Snapshots
do not read it: they compute the features from the days as known then.
"""

import pyarrow as pa
import pyarrow.compute as pc

from shamba_featurestore import duck
from shamba_featurestore.calendar import TIMESTAMP, from_micros, to_micros
from shamba_featurestore.days import as_days, require_days
from shamba_featurestore.features.user import UserFeature, load_features, with_user_features
from shamba_featurestore.store import Store
from shamba_featurestore.tables import Table, TableSpec

VALUES = TableSpec(
    "user_feature_values",
    pa.schema(
        {
            "definition": pa.string(),
            "device": pa.string(),
            "day": pa.date32(),
            "value": pa.float64(),
            "revision": TIMESTAMP,
        }
    ),
    sort_by=("definition", "day", "device"),
)


def backfill(store: Store) -> dict[str, int]:
    """Compute each feature for the days that are new to it. Give their number, by feature."""
    store.require_home()
    features = load_features(store.settings)
    with store.lock("erase"):
        days = require_days(store)
        with days.pinned():
            return {user.feature.name: _catch_up(store, days, user) for user in features}


def wide_sql(store: Store, source: str) -> str:
    """Give the query for one row a day and a column for each feature, as it is defined now."""
    days = require_days(store)
    columns = [
        "arg_max_null(value, revision) "
        f"filter (definition = {duck.literal(_definition(days, user))}) "
        f"as {duck.identifier(user.feature.name)}"
        for user in load_features(store.settings)
    ]
    return f"select {', '.join(['device', 'day', *columns])} from {source} group by device, day"


def _catch_up(store: Store, days: Table, user: UserFeature) -> int:
    values, definition = store.table(VALUES), _definition(days, user)
    since, until = from_micros(values.mark(definition) or 0), days.version()
    if since >= until:
        return 0
    count = 0
    for rows in days.scan(where=(pc.field("stored_at") > since) & (pc.field("stored_at") <= until)):
        computed = with_user_features(as_days(rows, store.settings), [user], store.settings).table
        columns = {
            "definition": pa.repeat(definition, len(rows)),
            "device": rows["device"],
            "day": rows["day"],
            "value": computed[user.feature.name],
            "revision": rows["stored_at"],
        }
        values.append(pa.table(columns))
        count += len(rows)
    # Last, so that an interrupted backfill is repeated. Rows stored twice are harmless.
    values.append(VALUES.schema.empty_table(), marks={definition: to_micros(until)})
    return count


def _definition(days: Table, user: UserFeature) -> str:
    """Name a feature so that a change to its code, or to the shape of days, starts it afresh."""
    return f"{user.feature.name} {user.version} {days.spec.name}"
