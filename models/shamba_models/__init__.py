"""Train, evaluate and export risk models."""

from typing import TYPE_CHECKING

from shamba_models.catalogue import create

if TYPE_CHECKING:
    from shamba_models.backtesting.comparison import backtest

__all__ = ["backtest", "create"]


def __getattr__(name: str) -> object:
    # The backtest brings in pandas and SciPy, which would slow every command's start.
    if name != "backtest":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from shamba_models.backtesting.comparison import backtest

    return backtest
