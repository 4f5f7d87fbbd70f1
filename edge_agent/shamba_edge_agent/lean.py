"""Loading paho without the HTTP client that it imports and does not use."""

import sys
from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

_HTTP_CLIENT = "urllib.request"


def import_paho() -> None:
    """Import paho, saving about a tenth of the agent's memory. Call it before starting threads.

    paho uses `urllib.request` only to look up proxies for PySocks, so without PySocks an empty
    module can stand in while it loads.
    """
    if _HTTP_CLIENT in sys.modules or find_spec("socks") is not None:
        return
    sys.modules[_HTTP_CLIENT] = ModuleType(_HTTP_CLIENT)
    try:
        import_module("paho.mqtt.client")
    finally:
        del sys.modules[_HTTP_CLIENT]
