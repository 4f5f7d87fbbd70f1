"""Every feature that a home offers, with its unit and meaning."""

from shamba_featurestore.book.features import PAYMENT_FEATURES
from shamba_featurestore.features.rolling import rolling_catalogue
from shamba_featurestore.features.user import load_features
from shamba_featurestore.settings import Settings
from shamba_featurestore.windows import Feature, catalogue

_OF_EVERY_DAY = (
    Feature("n_readings", "count", "Readings of the day", None, False),
    Feature("coverage", "share", "Readings that came, over those expected", None, False),
)
_COUNTS = ("unpaid_spells", "payments_90d", "reschedulings", "written_off")


def full_catalogue(settings: Settings) -> dict[str, list[Feature]]:
    """List by group: `day` and `user` are a device's, `rolling` and `payment` a customer's."""
    built_in = catalogue(settings)
    users = [user.feature for user in load_features(settings)]
    return {
        "day": [*_OF_EVERY_DAY, *built_in],
        "user": users,
        "rolling": rolling_catalogue([*built_in, *users]),
        "payment": [
            Feature(name, _payment_unit(name), meaning, None)
            for name, meaning in PAYMENT_FEATURES.items()
        ],
    }


def _payment_unit(name: str) -> str:
    if name == "outstanding":
        return "money"
    if name in _COUNTS:
        return "count"
    return "share" if name.startswith(("share_", "paid_", "pace_")) else "days"
