"""Parameters that several routes take, and the page that lists come in."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated

import pyarrow as pa
from fastapi import Depends, Path, Query
from pydantic import AfterValidator, AwareDatetime, BaseModel, ConfigDict

from shamba_scoring.decisions.requests import NO_NUL
from shamba_scoring.portfolio.rows import records

if TYPE_CHECKING:
    from _typeshed import DataclassInstance


MAX_PAGE = 1000
_YEARS = range(1970, 2200)


def _plausible(moment: datetime) -> datetime:
    if moment.year not in _YEARS:
        raise ValueError(f"the year must be from {_YEARS[0]} to {_YEARS[-1]}")
    return moment.astimezone(UTC)


Moment = Annotated[AwareDatetime, AfterValidator(_plausible)]
PathId = Annotated[
    str, Path(min_length=1, max_length=256, pattern=NO_NUL, description="Percent-encoded.")
]
Number = Annotated[int, Path(ge=1, lt=2**31)]
Filter = Annotated[str | None, Query(max_length=256, pattern=NO_NUL)]


class Page[T](BaseModel):
    """A part of a list."""

    model_config = ConfigDict(use_attribute_docstrings=True)

    items: list[T]
    total: int
    """In the whole list."""
    next_offset: int | None
    """Pass it as `offset` for the next page. Null on the last."""


@dataclass(frozen=True)
class Slice:
    """The part of a list that was asked for."""

    limit: int
    offset: int

    def page[T](self, items: list[T], total: int) -> Page[T]:
        following = self.offset + self.limit
        return Page(items=items, total=total, next_offset=following if following < total else None)

    def of_list[T](self, whole: list[T]) -> Page[T]:
        return self.page(whole[self.offset : self.offset + self.limit], len(whole))

    def of_table[R: DataclassInstance](self, kind: type[R], whole: pa.Table) -> Page[R]:
        return self.page(records(kind, whole.slice(self.offset, self.limit)), len(whole))


async def _slice(
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE, description="The most items to give.")] = 50,
    offset: Annotated[int, Query(ge=0, lt=2**31, description="How many to skip.")] = 0,
) -> Slice:
    return Slice(limit, offset)


Paging = Annotated[Slice, Depends(_slice)]
