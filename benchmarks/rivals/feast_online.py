"""Feast's SQLite online store: one `materialize` of the scores for each line on standard input."""

import sys
from datetime import UTC, datetime
from pathlib import Path

from feast import Entity, FeatureStore, FeatureView, Field, FileSource, ValueType
from feast.data_format import ParquetFormat
from feast.types import Float64, Int64, String

folder = Path(sys.argv[1])
(folder / "feature_store.yaml").write_text(
    "project: pumps\nprovider: local\nregistry: registry.db\nentity_key_serialization_version: 3\n"
    "offline_store: {type: duckdb}\nonline_store: {type: sqlite, path: online.db}\n"
)
customer = Entity(name="customer", value_type=ValueType.STRING)
types = {"probability": Float64, "low": Float64, "high": Float64, "days_used": Int64}
view = FeatureView(
    name="scores",
    entities=[customer],
    schema=[Field(name=name, dtype=kind) for name, kind in (types | {"model": String}).items()],
    source=FileSource(
        name="scores",
        path=str(folder / "scores.parquet"),
        file_format=ParquetFormat(),
        timestamp_field="stored_at",
    ),
)
store = FeatureStore(repo_path=str(folder))
store.apply([customer, view])
print("ready", flush=True)

for _ in sys.stdin:
    store.materialize(datetime(2000, 1, 1, tzinfo=UTC), datetime.now(UTC))
    print("done", flush=True)
