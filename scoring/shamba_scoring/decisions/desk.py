"""Advise, decide, appeal and review. Nothing here reaches a device: no score locks a pump."""

from dataclasses import replace
from decimal import Decimal

import pyarrow as pa
import sqlalchemy as sa

from shamba_featurestore import Store
from shamba_featurestore.erasure.tombstones import read_tombstones
from shamba_featurestore.errors import ShambaError
from shamba_scoring import audit
from shamba_scoring.decisions.records import (
    APPEALS,
    BASIS,
    DECISIONS,
    REVIEWS,
    Basis,
    Decision,
    engine,
    read_decision,
)
from shamba_scoring.decisions.requests import (
    AdviceRequest,
    AppealRequest,
    DecisionRequest,
    ReviewRequest,
)
from shamba_scoring.errors import ConflictError, ForbiddenError
from shamba_scoring.live.view import Live
from shamba_scoring.policy import Advice
from shamba_scoring.portfolio.loans import Loan, Loans
from shamba_scoring.roles import Actor
from shamba_scoring.scores import Score

_CENT = Decimal("0.01")


def advise(live: Live, score: Score, loans: list[Loan]) -> Basis:
    """Give the policy's advice on a customer now, with all that it rests on."""
    late = max((loan.days_past_due for loan in loans if loan.state != "paid_off"), default=0)
    risk = score.probability or 0
    advice = live.policy.advise(score.customer, score.status, risk, score.high or risk, late)
    graphs = {entry.manifest.id: entry.manifest.graph_sha256 for entry in live.scores.models}
    policy = live.policy.model_dump(mode="json", exclude={"exploration": {"salt"}})
    return Basis(advice, score, loans, policy, graphs.get(score.model or ""))


def advise_afresh(live: Live, request: AdviceRequest) -> Basis:
    """As `advise`, from the tables themselves: what is in memory may be a few seconds behind."""
    store, customer = live.store, request.customer
    live.scores.refresh()
    if request.application is None:
        score, answers = live.scores.require(customer), None
    elif read_tombstones(store).has("customer", pa.array([customer])).any():
        raise ConflictError(f'"{customer}" was erased. Give a returning applicant a new id.')
    else:
        score, answers = live.applications.score(customer, request.application)
    basis = advise(live, score, Loans.read(store, [customer]).of(customer))
    return replace(basis, application=answers)


def decide(live: Live, actor: Actor, request: DecisionRequest) -> Decision:
    """Record a decision together with its basis."""
    store = live.store
    with store.lock("decisions"):
        if earlier := _repeated(store, request):
            return earlier
        basis = advise_afresh(live, request)
        amount, override = _weigh(request, basis.advice)
        row = {
            **request.model_dump(include={"customer", "outcome", "reason", "request_id"}),
            "at": store.now(),
            "by": actor.name,
            "amount": str(amount),
            "override": override,
            "basis": BASIS.dump_json(basis).decode(),
        }
        with engine(store).begin() as connection:
            insert = DECISIONS.insert().values(row).returning(DECISIONS.c.id)
            number = connection.execute(insert).scalar_one()
            detail = f"decision {number}: {request.outcome}{', an override' if override else ''}"
            audit.record_in(connection, row["at"], actor, "decide", detail, request.customer)
    return read_decision(store, number)


def appeal(store: Store, actor: Actor, number: int, request: AppealRequest) -> Decision:
    """Lodge a customer's appeal. Each decision can have one."""
    with store.lock("decisions"):
        decision = read_decision(store, number)
        if decision.appeal:
            raise ConflictError(f"Decision {number} was already appealed. See its review.")
        _add(store, actor, decision, APPEALS, "appeal", reason=request.reason)
    return read_decision(store, number)


def review(store: Store, actor: Actor, number: int, request: ReviewRequest) -> Decision:
    """Answer an appeal. Whoever made the decision may not."""
    with store.lock("decisions"):
        decision = read_decision(store, number)
        if decision.appeal is None or decision.review:
            raise ConflictError(f"Decision {number} has no open appeal, so nothing to review.")
        if decision.by == actor.name:
            raise ForbiddenError(f"You made decision {number}. Ask someone else to review it.")
        amount = _reviewed_amount(decision, request)
        values = {"reason": request.reason, "finding": request.finding, "amount": str(amount)}
        _add(store, actor, decision, REVIEWS, "review", **values)
    return read_decision(store, number)


def _weigh(request: DecisionRequest, advice: Advice) -> tuple[Decimal, bool]:
    """Give the amount lent, and whether the request overrides the advice."""
    if request.advised and request.advised != advice.verdict:
        raise ConflictError(
            f"The advice has changed from {request.advised} to {advice.verdict}. "
            "Nothing was recorded. Look at it again."
        )
    amount = (request.amount or advice.amount) if request.outcome == "approve" else Decimal(0)
    if request.outcome == "approve" and not amount:
        raise ShambaError("The advice is to decline, so it names no amount. Give one.")
    override = amount > advice.amount or advice.verdict not in ("review", request.outcome)
    if not request.reason and (override or advice.verdict == "review"):
        fact = "This overrides the advice" if override else "The policy leaves this one to you"
        raise ShambaError(f"{fact}. Give your reason.")
    return amount.quantize(_CENT), override


def _reviewed_amount(decision: Decision, request: ReviewRequest) -> Decimal:
    if request.finding == "upheld":
        return decision.amount
    amount = (request.amount or Decimal(0)).quantize(_CENT)
    if amount == decision.amount:
        raise ShambaError("Overturning must change the decision. Give the amount to lend.")
    return amount


def _repeated(store: Store, request: DecisionRequest) -> Decision | None:
    if request.request_id is None:
        return None
    query = sa.select(DECISIONS.c.id).where(DECISIONS.c.request_id == request.request_id)
    with engine(store).connect() as connection:
        number = connection.scalar(query)
    if number is None:
        return None
    earlier = read_decision(store, number)
    same_case = (earlier.customer, earlier.outcome) == (request.customer, request.outcome)
    same_amount = request.outcome == "decline" or request.amount in (None, earlier.amount)
    if not (same_case and same_amount):
        raise ConflictError(
            f"This request was already recorded differently, as decision {number}. "
            "For a further decision, reload the page or send a new request_id."
        )
    return earlier


def _add(
    store: Store,
    actor: Actor,
    decision: Decision,
    table: sa.Table,
    action: audit.Action,
    **values: str,
) -> None:
    now = store.now()
    row = {"id": decision.id, "customer": decision.customer, "at": now, "by": actor.name}
    with engine(store).begin() as connection:
        connection.execute(table.insert().values(row | values))
        audit.record_in(
            connection, now, actor, action, f"decision {decision.id}", decision.customer
        )
