"""Days, labels and customer features as they were known at a moment."""

from shamba_featurestore.snapshots.comparison import compare
from shamba_featurestore.snapshots.making import take
from shamba_featurestore.snapshots.manifest import Manifest
from shamba_featurestore.snapshots.pulls import days_at, features_at
from shamba_featurestore.snapshots.shelf import Snapshots, open_snapshot
from shamba_featurestore.snapshots.snapshot import Snapshot

__all__ = [
    "Manifest",
    "Snapshot",
    "Snapshots",
    "compare",
    "days_at",
    "features_at",
    "open_snapshot",
    "take",
]
