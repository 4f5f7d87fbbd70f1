"""Every route of the console."""

from fastapi import APIRouter

from shamba_scoring.console.pages import customer, decisions, entrance, overviews

router = APIRouter(include_in_schema=False)
for _part in (entrance, overviews, customer, decisions):
    router.include_router(_part.router)
