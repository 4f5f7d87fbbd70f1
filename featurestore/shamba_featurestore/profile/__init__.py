"""An identity card of a snapshot or a device, as one HTML page."""

from shamba_featurestore.profile.cards import Profile, profile_device, profile_snapshot

__all__ = ["Profile", "profile_device", "profile_snapshot"]
