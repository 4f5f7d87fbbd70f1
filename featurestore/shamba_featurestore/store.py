"""A home, opened."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import pyarrow as pa

from shamba_featurestore.calendar import Calendar
from shamba_featurestore.clock import Clock, ReplayClock
from shamba_featurestore.control import Control
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Settings
from shamba_featurestore.stamp import FILE_NAME as STAMP_FILE
from shamba_featurestore.stamp import Stamp
from shamba_featurestore.storage import Storage, StorageSettings
from shamba_featurestore.tables import Table, TableSpec
from shamba_featurestore.tables.log import Log
from shamba_featurestore.tables.table import FOLDER as TABLES

if TYPE_CHECKING:
    import pandas as pd

    from shamba_featurestore.files import Source
    from shamba_featurestore.snapshots import Snapshots

DEFAULT_HOME = "shamba-data"


class Store:
    """The tables, files and settings of one home. Any number of processes may open it at once.

    Opening creates nothing; the first write does.
    """

    def __init__(self, home: str | Path | None = None, *, clock: Clock | None = None) -> None:
        self.home = Path(home or os.environ.get("SHAMBA_HOME") or DEFAULT_HOME).expanduser()
        if self.home.is_file():
            raise ShambaError(f"{self.home} is a file. A home is a folder: name one with --home.")
        self.settings = Settings.load(self.home)
        self.calendar = Calendar(ZoneInfo(self.settings.timezone), self.settings.grace)
        self.now: Clock = clock or self.settings.section("clock", ReplayClock)
        self._storage_settings = self.settings.section("storage", StorageSettings)
        self.files = Storage(self.home, self._storage_settings)
        self._stamp = Stamp.read(self.files)
        self._stamp.check(self.settings)
        self._tables: dict[str, Table] = {}
        self._found: dict[str, tuple[Log, Table]] = {}

    def sql(self, query: str) -> pd.DataFrame:
        """Run a DuckDB query over the views, whether the service is running or not."""
        frame: pd.DataFrame = self.arrow(query).to_pandas(date_as_object=False)
        return frame

    def arrow(self, query: str) -> pa.Table:
        """As `sql`, giving an Arrow table."""
        from shamba_featurestore.views import run_query  # The views are built on this class.

        self.require_home()
        return run_query(self, query)

    @property
    def snapshots(self) -> Snapshots:
        """The saved snapshots: create, open, list and rebuild them."""
        from shamba_featurestore.snapshots import Snapshots

        return Snapshots(self)

    def days_at(self, requests: Source, features: Sequence[str] | None = None) -> pd.DataFrame:
        """Give, for each row of `device` and `as_of`, the last closed day as known then."""
        from shamba_featurestore.snapshots import days_at

        frame: pd.DataFrame = days_at(self, requests, features).to_pandas(date_as_object=False)
        return frame

    def features_at(self, requests: Source) -> pd.DataFrame:
        """Give, for each row of `customer` and `as_of`, the customer's features as known then."""
        from shamba_featurestore.snapshots import features_at

        frame: pd.DataFrame = features_at(self, requests).to_pandas()
        return frame

    def today(self) -> date:
        return self.calendar.day_of(self.now())

    def require_home(self) -> None:
        """Refuse to read a folder that is not there, which would pass for an empty fleet."""
        if not self.home.is_dir():
            raise ShambaError(
                f"There is no home at {self.home}. Name one with --home or SHAMBA_HOME, "
                "or create it with `shamba up` or `shamba import`."
            )

    @cached_property
    def control(self) -> Control:
        """The control database. Asking for it creates the home."""
        self.home.mkdir(mode=0o700, parents=True, exist_ok=True)
        url = os.environ.get("SHAMBA_CONTROL_URL") or self._storage_settings.control_url
        control = Control(self.home, url)
        with control.lock("stamp"):
            if not self.files.exists(STAMP_FILE):
                Stamp().write(self.files)
        return control

    def lock(self, name: str) -> AbstractContextManager[None]:
        """Exclude every other thread and process that uses this home."""
        return self.control.lock(name)

    def table(self, spec: TableSpec) -> Table:
        if spec.name not in self._tables:
            self._tables.setdefault(spec.name, Table(spec, self.files, self.lock, self.now))
        return self._tables[spec.name]

    def tables(self) -> list[Table]:
        """Give every table that exists, with all the columns that it has, whoever wrote it."""
        tables = []
        for folder in self.files.list(TABLES, recursive=False):
            name = folder.removeprefix(f"{TABLES}/")
            log, table = self._found.get(name) or (Log(self.files, folder), None)
            if spec := log.spec(name):
                if table is None or table.spec != spec:
                    table = Table(spec, self.files, self.lock, self.now)
                self._found[name] = log, table
                tables.append(table)
        return tables

    def cut_off(self) -> dict[str, datetime]:
        """Give each table's version. Its rows with `stored_at` up to that never change."""
        return {table.spec.name: table.version() for table in self.tables()}

    @property
    def simulated(self) -> bool:
        """Whether the home holds simulated data, which every result from it must say."""
        return Stamp.read(self.files).simulated

    def mark_simulated(self) -> None:
        self._restamp(simulated=True)

    def fix_layout(self) -> None:
        """Record the zone and channels, before readings are stored under them."""
        channels = tuple(self.settings.channels)
        if (self._stamp.timezone, self._stamp.channels) != (self.settings.timezone, channels):
            self._restamp(timezone=self.settings.timezone, channels=channels)

    def _restamp(self, **changes: object) -> None:
        with self.lock("stamp"):
            stamp = Stamp.read(self.files)
            stamp.check(self.settings)
            stamp = stamp.model_copy(update=changes)
            stamp.write(self.files)
            self._stamp = stamp
