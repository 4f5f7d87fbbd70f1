"""Day features that users write themselves, in Python files that `shamba.toml` lists."""

import hashlib
import inspect
import re
import runpy
import traceback
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike, NDArray

from shamba_featurestore.errors import ShambaError
from shamba_featurestore.settings import Section, Settings, SettingsPath
from shamba_featurestore.windows import Days, Feature, days_schema

_NAME = re.compile(r"[a-z][a-z0-9_]{0,62}")
_TAKEN = ("customer", "request", "days", "label", "stored_at", "readings_version")


class FeatureSettings(Section):
    """The `[features]` section."""

    files: tuple[SettingsPath, ...] = ()


class DayView:
    """Many days at once, as a feature's function sees them."""

    def __init__(self, days: Days, settings: Settings) -> None:
        self._days, self._settings = days, settings

    def __len__(self) -> int:
        return len(self._days)

    def __getitem__(self, feature: str) -> NDArray[np.float64]:
        """Give a built-in feature, one value a day."""
        if feature not in self._days.table.column_names:
            raise KeyError(f"there is no day feature {feature}; see `shamba features list`")
        return np.array(self._days.table[feature].to_numpy(), np.float64)

    def channel(self, name: str, hours: tuple[float, float] = (0, 24)) -> NDArray[np.float64]:
        """Give days by slots, NaN where missing, for the slots that begin within some hours."""
        names = list(self._settings.channels)
        if name not in names:
            raise KeyError(f"there is no channel {name}; there are {', '.join(names)}")
        begins = np.arange(self._settings.slots) * self._settings.slot_minutes / 60
        inside = (begins >= hours[0]) & (begins < hours[1])
        # In row order, a day's sum does not depend on how many days there are.
        return np.ascontiguousarray(self._days.tensor[:, names.index(name), inside], np.float64)


Function = Callable[[DayView], ArrayLike]


@dataclass(frozen=True)
class UserFeature:
    """`version` is the hash of the file that defines it."""

    feature: Feature
    function: Function
    path: Path = Path()
    version: str = ""

    def __call__(self, days: DayView) -> ArrayLike:
        return self.function(days)


def day_feature(unit: str = "", *, model_input: bool = True) -> Callable[[Function], UserFeature]:
    """Make a function a feature, with the function's name, and its docstring for a meaning.

    The function gives one number for each day, or NaN, from that day alone.
    """
    if not isinstance(unit, str):
        raise TypeError('write @day_feature(unit="..."), with the brackets')

    def declare(function: Function) -> UserFeature:
        meaning = (inspect.getdoc(function) or "").partition("\n")[0].rstrip(".")
        return UserFeature(Feature(function.__name__, unit, meaning, None, model_input), function)

    return declare


def load_features(settings: Settings) -> list[UserFeature]:
    """Run the files that the settings list, and collect their features."""
    paths = settings.section("features", FeatureSettings).files
    found = [feature for path in paths for feature in _features_in(path)]
    taken = {*(name.lower() for name in days_schema(settings).names), *_TAKEN} if found else set()
    for user in found:
        name = user.feature.name
        if name in taken or not _NAME.fullmatch(name):
            fact = "is taken" if name in taken else "must be lower-case letters, digits and _"
            raise ShambaError(f"{user.path}: the name {name} {fact}. Rename the function.")
        taken.add(name)
    return found


def with_user_features(days: Days, features: Sequence[UserFeature], settings: Settings) -> Days:
    """Add a column for each feature."""
    extended = days
    for user in features:
        values = _values(user, days, settings)
        # A feature that looks across days, say to divide by their mean, would see the future.
        some = np.arange(len(days))[-1::-2][:64]
        again = _values(user, days.take(some), settings)
        if not np.allclose(values[some], again, rtol=1e-9, atol=1e-12, equal_nan=True):
            raise ShambaError(
                f"{user.path}: {user.feature.name} gives a day another value among other days. "
                "Compute each day from its own row alone, with axis=1 and nothing random."
            )
        extended = extended.with_column(user.feature.name, pa.array(values, from_pandas=True))
    return extended


def _features_in(path: Path) -> list[UserFeature]:
    if not path.is_file():
        raise ShambaError(f"[features] in shamba.toml lists {path}, which is not there. Mend it.")
    version = hashlib.sha256(path.read_bytes()).hexdigest()[:12]
    try:
        defined = runpy.run_path(str(path)).values()
    except Exception as error:
        raise _failure(path, error) from error
    features = [value for value in defined if isinstance(value, UserFeature)]
    if not features:
        raise ShambaError(f"{path} defines no feature. Put @day_feature() above a function.")
    return [replace(feature, path=path, version=version) for feature in features]


def _values(user: UserFeature, days: Days, settings: Settings) -> NDArray[np.float64]:
    if len(days) == 0:
        return np.empty(0)
    try:
        with warnings.catch_warnings():
            # NumPy warns of the mean of a day without readings, for which NaN is the right answer.
            warnings.simplefilter("ignore", RuntimeWarning)
            values = np.asarray(user(DayView(days, settings)), np.float64)
    except Exception as error:
        raise _failure(user.path, error) from error
    if values.shape != (len(days),):
        raise ShambaError(
            f"{user.path}: {user.feature.name} gave shape {values.shape} for {len(days)} days. "
            "Give one number a day, for instance by reducing with axis=1."
        )
    return np.where(np.isfinite(values), values, np.nan)


def _failure(path: Path, error: Exception) -> ShambaError:
    lines = [f.lineno for f in traceback.extract_tb(error.__traceback__) if f.filename == str(path)]
    place = f"{path}, line {lines[-1]}" if lines else path
    return ShambaError(f"{place}: {type(error).__name__}: {error}. Mend it and try again.")
