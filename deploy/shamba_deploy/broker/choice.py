"""Which broker a service uses."""

from shamba_deploy.broker.embedded import EmbeddedBroker
from shamba_deploy.broker.outside import OutsideBroker
from shamba_deploy.broker.settings import MqttSettings
from shamba_featurestore import Store
from shamba_featurestore.parts import Part
from shamba_stream.reception import Submitter


def mqtt_part(store: Store, intake: Submitter, settings: MqttSettings) -> Part:
    """Return the link to the outside broker if one is set, or else the embedded broker."""
    if settings.outside:
        return OutsideBroker(store, intake, settings.outside)
    return EmbeddedBroker(store, intake, settings)
