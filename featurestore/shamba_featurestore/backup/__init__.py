"""A whole home in one file, taken while the service runs, and put back anywhere."""

from shamba_featurestore.backup.restore import check, restore
from shamba_featurestore.backup.take import Summary, back_up

__all__ = ["Summary", "back_up", "check", "restore"]
