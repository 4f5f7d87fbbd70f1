"""Who is asking, and whether they may."""

from collections.abc import Awaitable, Callable
from typing import Annotated

from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from shamba_scoring.api.keyring import Keyring
from shamba_scoring.live.view import Live
from shamba_scoring.roles import Actor, Right

SESSION_COOKIE = "shamba_session"

_bearer = HTTPBearer(auto_error=False, description="A key from `shamba key create`.")


def is_cross_site(request: Request) -> bool:
    """Say whether a browser sent this for another origin, which another port is too."""
    if site := request.headers.get("sec-fetch-site"):
        return site not in ("same-origin", "none")
    origin = request.headers.get("origin")
    return origin is not None and origin.partition("://")[2] != request.headers.get("host")


def keyring_of(request: Request) -> Keyring:
    keyring: Keyring = request.app.state.keyring
    return keyring


async def _secret(
    request: Request, bearer: Annotated[HTTPAuthorizationCredentials | None, Depends(_bearer)]
) -> str:
    if bearer:
        return bearer.credentials
    # The console's own pages read the API, for downloads and live changes. They never write to it.
    if request.method == "GET" and not is_cross_site(request):
        return request.cookies.get(SESSION_COOKIE, "")
    return ""


Secret = Annotated[str, Depends(_secret)]


def _needs(right: Right) -> Callable[[Request, str], Awaitable[Actor]]:
    async def check(request: Request, secret: Secret) -> Actor:
        actor = await keyring_of(request).holder(secret) if secret else None
        if actor is None:
            raise HTTPException(
                401,
                "This needs a valid key, sent as `Authorization: Bearer KEY`. "
                "Make one with `shamba key create`.",
                headers={"WWW-Authenticate": "Bearer"},
            )
        actor.require(right)
        return actor

    return check


async def _live(request: Request) -> Live:
    live: Live = request.app.state.live
    return live


LiveView = Annotated[Live, Depends(_live)]

Reader = Annotated[Actor, Depends(_needs(Right.READ))]
Identifier = Annotated[Actor, Depends(_needs(Right.IDENTIFY))]
Decider = Annotated[Actor, Depends(_needs(Right.DECIDE))]
Eraser = Annotated[Actor, Depends(_needs(Right.ERASE))]
Downloader = Annotated[Actor, Depends(_needs(Right.DOWNLOAD))]
Overseer = Annotated[Actor, Depends(_needs(Right.OVERSEE))]
