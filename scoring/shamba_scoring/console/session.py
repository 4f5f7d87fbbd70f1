"""Who is signed in, and proof that a form came from one of our own pages."""

import hmac
from typing import Annotated
from urllib.parse import quote, urlencode

from fastapi import Depends, HTTPException, Request

from shamba_scoring.api.access import SESSION_COOKIE, is_cross_site, keyring_of
from shamba_scoring.errors import ForbiddenError
from shamba_scoring.roles import Actor

SIGN_IN = "/sign-in"


def form_token(request: Request) -> str:
    """Give the value that this session's forms carry. No other site can read or compute it."""
    session = request.cookies.get(SESSION_COOKIE, "")
    return hmac.new(session.encode(errors="replace"), b"form", "sha256").hexdigest()


async def same_site_form(request: Request) -> dict[str, str]:
    """Give a form's fields that were filled in, unless another site sent it."""
    if is_cross_site(request):
        raise ForbiddenError("This form came from another site. Nothing was changed.")
    async with request.form(max_files=0) as form:
        return {name: value for name, value in form.items() if isinstance(value, str) and value}


async def _signed_in(request: Request) -> Actor:
    session = request.cookies.get(SESSION_COOKIE)
    actor = await keyring_of(request).holder(session) if session else None
    if actor is None:
        path, query = quote(request.scope["path"]), request.scope["query_string"].decode("latin-1")
        here = f"{path}?{query}" if query else path
        back = f"?{urlencode({'next': here})}" if request.method == "GET" and here != "/" else ""
        raise HTTPException(303, "Sign in first.", {"Location": SIGN_IN + back})
    request.state.actor = actor
    return actor


User = Annotated[Actor, Depends(_signed_in)]


async def _posted(request: Request, _: User) -> dict[str, str]:
    fields = await same_site_form(request)
    token = fields.pop("token", "").encode(errors="replace")
    if not hmac.compare_digest(token, form_token(request).encode()):
        raise ForbiddenError("This form is not from your session. Reload the page and try again.")
    return fields


Posted = Annotated[dict[str, str], Depends(_posted)]
