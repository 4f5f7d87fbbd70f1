"""Tables, settings, the loan book, imports and snapshots."""

from typing import TYPE_CHECKING

from shamba_featurestore.errors import ShambaError

if TYPE_CHECKING:
    from shamba_featurestore.store import Store

__all__ = ["ShambaError", "Store"]


def __getattr__(name: str) -> object:
    # `Store` brings in Arrow, Delta and SQLAlchemy, which `shamba --help` should not wait for.
    if name == "Store":
        from shamba_featurestore.store import Store

        return Store
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
