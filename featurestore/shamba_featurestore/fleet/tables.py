"""The control tables about gateways. Intake writes them; the fleet views read them."""

import pyarrow as pa
import sqlalchemy as sa

from shamba_featurestore.control import UtcDateTime
from shamba_featurestore.store import Store

METADATA = sa.MetaData()

GATEWAYS = sa.Table(
    "gateways",
    METADATA,
    sa.Column("gateway", sa.String, primary_key=True),
    sa.Column("devices", sa.JSON, nullable=False),
    sa.Column("password_hash", sa.String, nullable=False),
    # OpenPAYGO signs with a key that both ends hold, so this one secret cannot be hashed.
    sa.Column("openpaygo_key", sa.LargeBinary),
    sa.Column("enrolled_at", UtcDateTime, nullable=False),
    sa.Column("revoked_at", UtcDateTime),
    # Rises with every change, so that a running service fetches only what is new.
    sa.Column("revision", sa.Integer, nullable=False, index=True),
)

# The newest signed request of each OpenPAYGO device, so that an older one cannot be replayed.
SIGNED_REQUESTS = sa.Table(
    "openpaygo_requests",
    METADATA,
    sa.Column("gateway", sa.String, primary_key=True),
    sa.Column("timestamp", sa.Double),
    sa.Column("request_count", sa.BigInteger),
    sa.Column("digest", sa.String, nullable=False),
)

CONTACTS = sa.Table(
    "gateway_contacts",
    METADATA,
    sa.Column("gateway", sa.String, primary_key=True),
    sa.Column("last_seen", UtcDateTime),
    sa.Column("link", sa.String),
    sa.Column("refusals", sa.BigInteger, nullable=False),
    sa.Column("last_refusal", sa.String),
)

DATA_USE = sa.Table(
    "gateway_data_use",
    METADATA,
    sa.Column("gateway", sa.String, primary_key=True),
    sa.Column("month", sa.Date, primary_key=True),
    sa.Column("bytes", sa.BigInteger, nullable=False),
)

HEALTH = sa.Table(
    "gateway_health",
    METADATA,
    sa.Column("gateway", sa.String, primary_key=True),
    sa.Column("reported_at", UtcDateTime, nullable=False),
    sa.Column("version", sa.String, nullable=False),
    sa.Column("outbox", sa.String, nullable=False),
    sa.Column("clock", sa.String, nullable=False),
    sa.Column("outbox_bytes", sa.BigInteger, nullable=False),
    sa.Column("damaged", sa.BigInteger, nullable=False),
    sa.Column("wire_bytes", sa.BigInteger, nullable=False),
    sa.Column("source_problems", sa.JSON, nullable=False),
)

# An agent counts from the making of its outbox, so each outbox that it has had keeps its rows.
ACCOUNTS = sa.Table(
    "device_accounts",
    METADATA,
    sa.Column("device", sa.String, primary_key=True),
    sa.Column("gateway", sa.String, primary_key=True),
    sa.Column("outbox", sa.String, primary_key=True),
    sa.Column("reported_at", UtcDateTime, nullable=False),
    sa.Column("delivered", sa.BigInteger, nullable=False),
    sa.Column("pending", sa.BigInteger, nullable=False),
    sa.Column("lost", sa.BigInteger, nullable=False),
)


def fleet_engine(store: Store) -> sa.Engine:
    """Return the control database, with these tables in it."""
    store.control.ensure(METADATA)
    return store.control.engine


def read_rows(store: Store, query: sa.Select[*tuple[object, ...]], schema: pa.Schema) -> pa.Table:
    """Run a query on these tables, and give its columns in order as those of `schema`."""
    with fleet_engine(store).connect() as connection:
        rows = connection.execute(query).all()
    columns = [[row[index] for row in rows] for index in range(len(schema))]
    return pa.table(columns, schema=schema)
