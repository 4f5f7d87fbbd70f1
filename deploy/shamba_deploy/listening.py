"""Where a server listens, and the rule that keeps passwords off the open network."""

import socket
import ssl

from pydantic import Field

from shamba_edge_agent.config import is_loopback
from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Section, SettingsPath

# Room for a whole region that connects in the same second.
BACKLOG = 16_384


class Listener(Section):
    """The keys that `[mqtt]` and `[http]` share."""

    host: str = "127.0.0.1"
    port: int = Field(ge=0, le=65535)
    cert_file: SettingsPath | None = None
    key_file: SettingsPath | None = None
    behind_tls_proxy: bool = False

    def check(self, section: str) -> None:
        """Refuse to listen beyond this machine without TLS, here or in a proxy."""
        if not (is_loopback(self.host) or self.cert_file or self.behind_tls_proxy):
            raise ShambaError(
                f"Listening on {self.host or 'every address'} without TLS would expose passwords. "
                f"Under [{section}] in shamba.toml, set cert_file and key_file, "
                "or behind_tls_proxy = true if a proxy in front provides TLS."
            )

    def listen(self, section: str) -> socket.socket:
        """Take the port, if `check` allows it."""
        self.check(section)
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            return socket.create_server((self.host, self.port), family=family, backlog=BACKLOG)
        except OSError as error:
            raise ShambaError(
                f"{section.upper()} cannot listen on {self.host}:{self.port}: {error.strerror}. "
                f"Stop what holds the port, or choose another with --{section}-port."
            ) from error

    def tls_context(self) -> ssl.SSLContext | None:
        """Load the certificate, if one is set."""
        if self.cert_file is None:
            return None
        context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        try:
            context.load_cert_chain(self.cert_file, self.key_file, password="")
        except OSError as error:
            raise ShambaError(
                f"Cannot load the certificate {self.cert_file} with the key {self.key_file}: "
                f"{error.strerror}. Both must be PEM files, and the key must have no passphrase."
            ) from error
        return context
