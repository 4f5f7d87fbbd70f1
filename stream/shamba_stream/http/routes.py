"""The routes to which gateways, modems and network servers post."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import APIRouter, FastAPI, HTTPException, Request, Response

from shamba_edge_agent.wire import receipts
from shamba_featurestore import Store
from shamba_stream.forms import FORMS
from shamba_stream.forms.samples import PayloadError
from shamba_stream.http.desk import Desk
from shamba_stream.http.openpaygo import OpenPaygoDesk, as_json
from shamba_stream.reception import Reception, Submitter

# A network server switches off a webhook that keeps failing, and so would for one bad device.
_WEBHOOKS = ("tts", "chirpstack")


def intake_router(store: Store, intake: Submitter) -> APIRouter:
    """Return the intake routes. They take gateways' passwords, not API keys."""
    desk = Desk(Reception(store, intake))
    openpaygo = OpenPaygoDesk(store, desk)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with desk.reception.logbook.kept():
            yield

    router = APIRouter(prefix="/v1", tags=["intake"], lifespan=lifespan)

    @router.post("/intake/{form}")
    async def post_readings(form: str, request: Request) -> Response:
        """Take one message in any form, and answer with its receipt once it is durable."""
        gateway = await desk.require_login(request)
        if form not in FORMS:
            raise HTTPException(404, f"There is no such form. Use one of: {', '.join(FORMS)}.")
        payload = await desk.read_body(request, gateway)
        desk.count(gateway, form, payload)
        answers = await desk.store(gateway, form, payload)
        refused = any(receipt.error for receipt in answers) and form not in _WEBHOOKS
        status = 422 if refused else 200
        return Response(receipts.encode(answers), status, media_type="application/json")

    @router.post("/openpaygo/dd", status_code=201, include_in_schema=False)
    @router.post("/openpaygo/device_data", status_code=201)
    async def post_device_data(request: Request) -> dict[str, object]:
        """Take an OpenPAYGO Metrics request, and answer once it is durable."""
        login = await desk.log_in(request)
        body = await desk.read_body(request, login)
        try:
            await openpaygo.take(as_json(body, request.headers.get("content-type", "")), login)
        except PayloadError as error:
            raise HTTPException(400, f"Nothing was stored: {error}.") from error
        return {}

    @router.post("/openpaygo/data_format", status_code=201)
    async def post_data_format(request: Request) -> dict[str, int]:
        """Register an OpenPAYGO data format, and answer with its id."""
        gateway = await desk.require_login(request)
        body = await desk.read_body(request, gateway)
        desk.count(gateway, "openpaygo", body)
        try:
            payload = as_json(body, request.headers.get("content-type", ""))
            return {"id": await asyncio.to_thread(openpaygo.formats.register, payload)}
        except PayloadError as error:
            raise HTTPException(400, f"Nothing was registered: {error}.") from error

    return router
