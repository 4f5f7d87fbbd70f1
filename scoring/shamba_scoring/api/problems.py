"""Every failure, in one shape."""

import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from http import HTTPStatus

import msgspec
from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError
from sqlalchemy.exc import OperationalError
from starlette.exceptions import HTTPException

from shamba_featurestore.errors import ShambaError
from shamba_scoring.documented import documented
from shamba_scoring.errors import ConflictError, ForbiddenError, NotFoundError, NotReadyError

log = logging.getLogger(__name__)

MAX_BODY_BYTES = 256 * 2**10
MAX_UPLOAD_BYTES = 16 * 2**20
EXPECTED = (ShambaError, HTTPException, RequestValidationError, OperationalError)

CODES = {
    400: "bad_request",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    409: "conflict",
    413: "too_large",
    422: "invalid",
    503: "unavailable",
}
_STATUSES = {ForbiddenError: 403, NotFoundError: 404, ConflictError: 409, NotReadyError: 503}
_LONGEST_MESSAGE = 500


@documented
@dataclass(frozen=True)
class Error:
    """What went wrong."""

    code: str
    """For programs: `unauthorized`, `forbidden`, `not_found`, `conflict`, `invalid` and so on."""
    message: str
    """For people: the fact, and the next step."""


@dataclass(frozen=True)
class Failure:
    """The body of every response that is not a success."""

    error: Error


@dataclass(frozen=True)
class Problem:
    """A failure, before it is put as JSON or as a page."""

    status: int
    message: str
    headers: Mapping[str, str] = field(default_factory=dict)

    def as_json(self) -> Response:
        code = CODES.get(self.status) or HTTPStatus(self.status).name.lower()
        # Messages may quote the request, which can be long and need not be valid Unicode.
        message = self.message[:_LONGEST_MESSAGE].encode(errors="replace").decode()
        body = msgspec.json.encode(Failure(Error(code, message)))
        return Response(body, self.status, self.headers, "application/json")


TOO_LARGE = Problem(
    413,
    f"The request is over the limit of {MAX_BODY_BYTES // 2**10} KiB, "
    f"or {MAX_UPLOAD_BYTES // 2**20} MiB for a pull. Send less at once.",
)

# The framework's own refusals give no next step.
_PLAINER = {
    "Not Found": "There is nothing at this address. The routes are listed at /docs.",
    "Method Not Allowed": "This address takes another method. The routes are listed at /docs.",
    "Content Too Large": TOO_LARGE.message,
}


def problem_of(error: Exception) -> Problem:
    """Say what a caller is told of an exception."""
    match error:
        case ShambaError():
            return Problem(_STATUSES.get(type(error), 422), str(error))
        case HTTPException():
            message = _PLAINER.get(error.detail, error.detail)
            return Problem(error.status_code, message, error.headers or {})
        case RequestValidationError() | ValidationError():
            first = error.errors()[0]
            place = ".".join(map(str, first["loc"]))
            return Problem(422, f"{place}: {first['msg']}. Correct it and try again.")
        case OperationalError():
            log.error("The control database failed: %s", error.orig)
            return Problem(503, "The control database cannot be reached. Try again shortly.")
    return Problem(500, "Shamba failed to answer this. The service's log has the cause.")
