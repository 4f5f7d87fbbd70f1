"""The `[mqtt]` section of `shamba.toml`."""

from pydantic import Field, PositiveFloat, PositiveInt, SecretStr

from shamba_deploy.listening import Listener
from shamba_featurestore.settings import Section, SettingsPath

# No gateway can have this name.
INTAKE_USER = "shamba@intake"


class OutsideSettings(Section):
    """`[mqtt.outside]`: a broker that someone else runs, used in place of the embedded one."""

    host: str
    port: int = Field(1883, ge=1, le=65535)
    username: str = INTAKE_USER
    password: SecretStr | None = None
    password_file: SettingsPath | None = None
    tls: bool | None = None
    ca_file: SettingsPath | None = None


class MqttSettings(Listener):
    """Where gateways connect."""

    port: int = Field(1883, ge=0, le=65535)
    public_host: str | None = None
    public_port: int | None = Field(None, ge=1, le=65535)
    login_timeout_s: PositiveFloat = 60
    max_connections_per_gateway: PositiveInt = 64
    outside: OutsideSettings | None = None
