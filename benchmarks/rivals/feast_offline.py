"""Feast's DuckDB offline store: one point-in-time pull for each line on standard input."""

import sys
from datetime import timedelta
from pathlib import Path

import pandas as pd
from feast import Entity, FeatureStore, FeatureView, Field, FileSource, RepoConfig, ValueType
from feast.data_format import ParquetFormat
from feast.types import Float64

folder, ttl_days, features = Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:]
device = Entity(name="device", value_type=ValueType.STRING)
source = FileSource(
    name="revisions",
    path=str(folder / "revisions.parquet"),
    file_format=ParquetFormat(),
    timestamp_field="day_start",
    created_timestamp_column="known_at",
)
view = FeatureView(
    name="days",
    entities=[device],
    ttl=timedelta(days=ttl_days),
    schema=[Field(name=name, dtype=Float64) for name in features],
    source=source,
    online=False,
)
config = RepoConfig(
    project="pumps",
    provider="local",
    registry=str(folder / "registry.db"),
    offline_store={"type": "duckdb"},
    online_store={"type": "sqlite", "path": str(folder / "online.db")},
    entity_key_serialization_version=3,
)
store = FeatureStore(config=config)
store.apply([device, view])
requests = pd.read_parquet(folder / "requests.parquet").rename(columns={"as_of": "event_timestamp"})
references = [f"days:{name}" for name in features]
print("ready", flush=True)

for _ in sys.stdin:
    job = store.get_historical_features(requests, references, filter_by_created_timestamp=True)
    pulled = job.to_df()
    print("pulled", flush=True)
pulled.to_parquet(folder / "feast.parquet")
