"""An identity card of a snapshot, a device or the fleet, as one HTML page."""

from shamba_featurestore.profile.cards import (
    Profile,
    profile_device,
    profile_fleet,
    profile_snapshot,
)

__all__ = ["Profile", "profile_device", "profile_fleet", "profile_snapshot"]
