"""Signing in and out, and the files that need no key."""

import mimetypes
import re
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response
from fastapi.responses import RedirectResponse

from shamba_scoring import keys
from shamba_scoring.api.access import SESSION_COOKIE, LiveView
from shamba_scoring.api.problems import Problem
from shamba_scoring.console.rendering import ASSETS, render
from shamba_scoring.console.session import SIGN_IN, Posted, same_site_form
from shamba_scoring.errors import NotFoundError

router = APIRouter()

# To a browser, `//host` and `/\host` lead to another site.
_OWN_PATH = re.compile(r"/(?![/\\])[!-~]*")
_REFUSED = Problem(401, "This key is not valid, or was revoked. Check it, or ask for another.")


@router.get("/static/{name}")
async def send_asset(name: str) -> Response:
    if name not in ASSETS:
        raise NotFoundError("There is no such file.")
    caching = {"Cache-Control": "public, max-age=31536000, immutable"}
    return Response(ASSETS[name], headers=caching, media_type=mimetypes.guess_type(name)[0])


@router.get(SIGN_IN)
def show_sign_in(request: Request) -> Response:
    return render(request, "sign_in.html")


@router.post(SIGN_IN)
def sign_in(
    request: Request, live: LiveView, fields: Annotated[dict[str, str], Depends(same_site_form)]
) -> Response:
    session = keys.open_session(live.store, fields.get("key", "").strip())
    if session is None:
        return render(request, "sign_in.html", _REFUSED)
    wanted = request.query_params.get("next", "")
    response = RedirectResponse(wanted if _OWN_PATH.fullmatch(wanted) else "/", 303)
    response.set_cookie(
        SESSION_COOKIE,
        session,
        max_age=int(keys.SESSION_LIFE.total_seconds()),
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",
    )
    return response


@router.post("/sign-out")
def sign_out(request: Request, live: LiveView, _: Posted) -> Response:
    keys.close_session(live.store, request.cookies[SESSION_COOKIE])
    response = RedirectResponse(SIGN_IN, 303)
    response.delete_cookie(SESSION_COOKIE)
    return response
