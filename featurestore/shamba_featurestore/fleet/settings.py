"""The `[gateways]` section of `shamba.toml`."""

from typing import Annotated

from pydantic import Field, PositiveFloat

from shamba_featurestore.settings import Section, SettingsPath

# Lower ids are left for the formats that devices were built with.
FIRST_REGISTERED_FORMAT = 100_000

_FixedFormatId = Annotated[int, Field(ge=0, lt=FIRST_REGISTERED_FORMAT)]


class GatewaySettings(Section):
    """What holds for every gateway, over MQTT and HTTP alike."""

    max_message_bytes: int = Field(default=4 * 2**20, ge=1024, le=2**27)
    bytes_per_s: PositiveFloat = 32e6
    burst_s: PositiveFloat = 4
    offline_after_hours: PositiveFloat = 6
    visit_after_days: PositiveFloat = 3
    ignore_fields: tuple[str, ...] = ()
    openpaygo_formats: dict[_FixedFormatId, SettingsPath] = Field(default_factory=dict)
