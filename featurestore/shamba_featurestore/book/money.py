"""Amounts are decimals in tables and whole cents in arithmetic, so they are always exact."""

from decimal import Decimal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from shamba_featurestore.files.numbers import MONEY, money_from_cents

__all__ = ["MONEY", "ZERO", "amounts", "cents", "total"]

ZERO = Decimal("0.00")


def cents(money: pa.Array | pa.ChunkedArray) -> NDArray[np.int64]:
    """Give amounts as whole cents, with 0 for null."""
    array = money.combine_chunks() if isinstance(money, pa.ChunkedArray) else money
    return np.asarray(array.view(pa.decimal128(18, 0)).cast(pa.int64()).fill_null(0))


def amounts(whole_cents: NDArray[np.int64]) -> pa.Array:
    return money_from_cents(pa.array(whole_cents))


def total(money: pa.Array | pa.ChunkedArray) -> Decimal:
    value: Decimal = pc.sum(money, min_count=0).as_py()
    return value
