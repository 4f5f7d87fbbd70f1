"""MQTT: the embedded broker, or a link to an outside one."""

from shamba_deploy.broker.choice import mqtt_part
from shamba_deploy.broker.embedded import EmbeddedBroker
from shamba_deploy.broker.outside import OutsideBroker
from shamba_deploy.broker.settings import MqttSettings

__all__ = ["EmbeddedBroker", "MqttSettings", "OutsideBroker", "mqtt_part"]
