"""What happens around every route: the short cut to a score, and protective headers."""

import msgspec
from sqlalchemy.exc import OperationalError
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from shamba_scoring.api.keyring import Keyring
from shamba_scoring.api.problems import TOO_LARGE
from shamba_scoring.live.score_index import ScoreIndex
from shamba_scoring.roles import Right
from shamba_scoring.scores import Score

_PREFIX, _SUFFIX = "/v1/customers/", "/score"
_NO_STORE = (b"cache-control", b"no-store")
_PROTECTIVE = [
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
    (b"referrer-policy", b"same-origin"),
]
_JSON = [(b"content-type", b"application/json"), _NO_STORE, *_PROTECTIVE]


class ScoreShortCut:
    """Answer a plain, successful request for a score without the framework's routing and checks.

    That is several times faster. Every other case goes on to the route, which is the one that
    explains refusals and appears in the OpenAPI document.
    """

    def __init__(self, app: ASGIApp, keyring: Keyring, scores: ScoreIndex) -> None:
        self._app, self._keyring, self._scores = app, keyring, scores

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        score = await self._score(scope) if scope.get("method") == "GET" else None
        if score is None:
            await self._app(scope, receive, send)
            return
        body = msgspec.json.encode(score)
        headers = [(b"content-length", b"%d" % len(body)), *_JSON]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        await send({"type": "http.response.body", "body": body})

    async def _score(self, scope: Scope) -> Score | None:
        path: str = scope["path"]
        if scope["query_string"] or not (path.endswith(_SUFFIX) and path.startswith(_PREFIX)):
            return None
        for name, value in scope["headers"]:
            if name == b"authorization" and value.startswith(b"Bearer "):
                try:
                    actor = await self._keyring.holder(value[len(b"Bearer ") :].decode("latin-1"))
                except OperationalError:
                    return None
                if actor and actor.may(Right.READ):
                    return self._scores.find(path[len(_PREFIX) : -len(_SUFFIX)])
        return None


class Protection:
    """Keep responses out of caches and frames, and give a refusal for size the usual shape."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        replaced = False

        async def send_protected(message: Message) -> None:
            nonlocal replaced
            if message["type"] == "http.response.start":
                given = dict(message["headers"])
                if message["status"] == 413 and given[b"content-type"].startswith(b"text/plain"):
                    await TOO_LARGE.as_json()(scope, receive, send_protected)
                    replaced = True
                caching = [] if b"cache-control" in given else [_NO_STORE]
                message["headers"] = [*message["headers"], *caching, *_PROTECTIVE]
            if not replaced:
                await send(message)

        await self._app(scope, receive, send_protected)
