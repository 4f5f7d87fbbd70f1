"""Finding customers, and what is known of one besides the score."""

from datetime import timedelta
from typing import Annotated

from fastapi import APIRouter, Query

from shamba_featurestore.scores import Status
from shamba_scoring.activity import Activity, read_activity
from shamba_scoring.api.access import LiveView, Reader
from shamba_scoring.api.parameters import Filter, Page, Paging, PathId
from shamba_scoring.policy import Band
from shamba_scoring.portfolio.accounts import Account
from shamba_scoring.portfolio.conditions import Condition
from shamba_scoring.profiles import Profile, read_profile

router = APIRouter(tags=["customers"])


@router.get("/customers")
def search_customers(
    actor: Reader,
    live: LiveView,
    paging: Paging,
    q: Annotated[
        str,
        Query(
            max_length=256,
            description="Part of an id, name or phone number, or a whole loan or device id.",
        ),
    ] = "",
    region: Filter = None,
    band: Band | None = None,
    status: Status | None = None,
    condition: Condition | None = None,
) -> Page[Account]:
    """Customers by money at risk. A scientist's key neither sees nor searches names and phones."""
    wanted = {"region": region, "band": band, "status": status, "condition": condition}
    return paging.of_table(Account, live.book().search(actor, q, **wanted))


@router.get("/customers/{customer:path}/profile")
def get_profile(actor: Reader, live: LiveView, customer: PathId) -> Profile:
    """A customer's account, loans, payments, lock-outs and devices."""
    live.scores.require(customer)
    return read_profile(live.book(including=customer), actor, customer)


@router.get("/customers/{customer:path}/activity")
def get_activity(
    _: Reader, live: LiveView, customer: PathId, days: Annotated[int, Query(ge=1, le=366)] = 56
) -> Activity:
    """Pumping by day and hour up to yesterday, with soil moisture and each day's condition."""
    live.scores.require(customer)
    yesterday = live.store.today() - timedelta(days=1)
    return read_activity(live.store, live.book(including=customer), customer, yesterday, days)
