"""The `[kafka]` section of `shamba.toml`, and the connection that it describes."""

import os
import ssl
from typing import Annotated, Literal, NamedTuple

from pydantic import Field, PositiveFloat, PositiveInt

from shamba_edge_agent.config import is_loopback
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Section, SettingsPath

PASSWORD_VARIABLE = "SHAMBA_KAFKA_PASSWORD"

_Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,200}$")]
_Address = Annotated[str, Field(pattern=r"^([\w.-]+|\[[0-9A-Fa-f:]+\]):\d{1,5}$")]


class Security(NamedTuple):
    """How to connect, under aiokafka's names for it."""

    security_protocol: str
    ssl_context: ssl.SSLContext | None
    sasl_mechanism: str
    sasl_plain_username: str | None
    sasl_plain_password: str | None


class KafkaSettings(Section):
    """The same on the bridge and on every worker."""

    servers: list[_Address] = Field(min_length=1)
    prefix: _Name = "shamba"
    group: _Name | None = None
    partitions: PositiveInt = 12
    replicas: PositiveInt = 3
    retention_hours: PositiveFloat = 168
    tls: bool | None = None
    ca_file: SettingsPath | None = None
    cert_file: SettingsPath | None = None
    key_file: SettingsPath | None = None
    sasl_mechanism: Literal["SCRAM-SHA-512", "SCRAM-SHA-256", "PLAIN"] = "SCRAM-SHA-512"
    username: str | None = None
    password_file: SettingsPath | None = None
    session_timeout_s: float = Field(30, ge=6)
    stall_s: PositiveFloat = 120

    @property
    def batches_topic(self) -> str:
        return f"{self.prefix}.batches"

    @property
    def receipts_topic(self) -> str:
        return f"{self.prefix}.receipts"

    @property
    def workers_group(self) -> str:
        return self.group or f"{self.prefix}.workers"

    def security(self) -> Security:
        """Load the certificates and the password."""
        context = self._tls_context() if self._wants_tls() else None
        protocol = "SSL" if context else "PLAINTEXT"
        if self.username is None:
            return Security(protocol, context, self.sasl_mechanism, None, None)
        password = self._password()
        return Security(f"SASL_{protocol}", context, self.sasl_mechanism, self.username, password)

    def _wants_tls(self) -> bool:
        if self.tls is not None:
            return self.tls
        hosts = [server.rpartition(":")[0].strip("[]") for server in self.servers]
        return bool(self.ca_file or self.cert_file) or not all(map(is_loopback, hosts))

    def _tls_context(self) -> ssl.SSLContext:
        try:
            context = ssl.create_default_context(cafile=self.ca_file)
            if self.cert_file:
                context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            files = ", ".join(str(f) for f in (self.ca_file, self.cert_file, self.key_file) if f)
            raise ShambaError(
                f"Cannot load Kafka's certificates ({files}): {error.strerror}. "
                "They must be PEM files, and the key must have no passphrase."
            ) from error
        return context

    def _password(self) -> str:
        if password := os.environ.get(PASSWORD_VARIABLE):
            return password
        if self.password_file is None:
            raise ShambaError(
                f"[kafka] has a username but no password. Set password_file or {PASSWORD_VARIABLE}."
            )
        return self.password_file.read_text().strip()
