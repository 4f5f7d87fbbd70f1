"""The control database (keys, enrolments, decisions, audit), and locks between processes."""

import fcntl
import hashlib
import sqlite3
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import UTC, datetime
from pathlib import Path

import sqlalchemy as sa
from sqlalchemy.engine.interfaces import DBAPIConnection

from shamba_featurestore.errors import needs_extra

FILE_NAME = "control.db"

# Each end notices within a minute that the other's machine has gone. By default that takes two
# hours, for which a dead worker's locks would stay held.
_KEEP_ALIVE = {"keepalives_idle": 20, "keepalives_interval": 10, "keepalives_count": 3}
_SERVER_KEEP_ALIVE = "; ".join(f"set tcp_{name} = {n}" for name, n in _KEEP_ALIVE.items())


class UtcDateTime(sa.TypeDecorator[datetime]):
    """A moment that comes back zone-aware from SQLite and PostgreSQL alike."""

    impl = sa.DateTime
    cache_ok = True

    def process_bind_param(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.astimezone(UTC).replace(tzinfo=None)

    def process_result_value(self, value: datetime | None, dialect: sa.Dialect) -> datetime | None:
        return value and value.replace(tzinfo=UTC)


class Control:
    """SQLite in the home, or PostgreSQL where machines share no disk."""

    def __init__(self, home: Path, url: str | None) -> None:
        self._locks = home / "locks"
        self.is_local = not url
        self._ensured: set[sa.MetaData] = set()
        self.engine = _postgresql(url) if url else _sqlite(home / FILE_NAME)

    def ensure(self, metadata: sa.MetaData) -> None:
        """Create a module's tables if they are not there. Cheap to repeat."""
        if metadata not in self._ensured:
            with self.lock("control-schema"):
                metadata.create_all(self.engine)
            self._ensured.add(metadata)

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Exclude every other thread and process. Not re-entrant; a holder's death frees it."""
        if self.is_local:
            return _file_lock(self._locks / name)
        return _advisory_lock(self.engine, name)


def lock_key(name: str) -> int:
    """Give the number by which PostgreSQL knows a lock."""
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8], signed=True)


def _sqlite(path: Path) -> sa.Engine:
    # The default rollback journal, not WAL: writes are rare, and SQLite up to 3.51.2 can
    # corrupt a WAL that one connection writes while another checkpoints.
    engine = sa.create_engine(
        sa.URL.create("sqlite", database=str(path)), connect_args={"timeout": 60}, max_overflow=-1
    )

    @sa.event.listens_for(engine, "connect")
    def overwrite_deleted_rows(connection: sqlite3.Connection, _record: object) -> None:
        connection.execute("pragma secure_delete = on")

    return engine


def _postgresql(url: str) -> sa.Engine:
    with needs_extra("scaleout"):
        engine = sa.create_engine(
            sa.make_url(url).set(drivername="postgresql+psycopg"),
            connect_args={"connect_timeout": 10, **_KEEP_ALIVE},
            pool_pre_ping=True,
            max_overflow=-1,
        )

    @sa.event.listens_for(engine, "connect")
    def watch_for_dead_client(connection: DBAPIConnection, _record: object) -> None:
        connection.cursor().execute(_SERVER_KEEP_ALIVE)
        connection.commit()

    return engine


@contextmanager
def _file_lock(path: Path) -> Iterator[None]:
    path.parent.mkdir(exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def _advisory_lock(engine: sa.Engine, name: str) -> Iterator[None]:
    with engine.begin() as connection:
        connection.execute(sa.select(sa.func.pg_advisory_xact_lock(lock_key(name))))
        yield
