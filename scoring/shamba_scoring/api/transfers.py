"""Files in and out: an uploaded table of requests, and a download that is made on demand."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import IO, Annotated, Any

from fastapi import Depends, HTTPException, Request
from fastapi.responses import StreamingResponse

from shamba_featurestore.files.reader import TableReader
from shamba_scoring.api.access import Downloader

MAX_REQUESTS = 100_000

ZIP, PARQUET = "application/zip", "application/vnd.apache.parquet"
_BINARY = {"schema": {"type": "string", "format": "binary"}}
UPLOAD = {"requestBody": {"required": True, "content": {"application/octet-stream": _BINARY}}}

_CHUNK_BYTES = 2**20
# One at a time bounds the memory, and those that wait hold no thread that another route needs.
_MAKER = ThreadPoolExecutor(1, thread_name_prefix="download")


async def _upload(_: Downloader, request: Request) -> AsyncIterator[Path]:
    """Save the body, which is not read until the key has been checked."""
    with tempfile.TemporaryDirectory(prefix="shamba-upload-") as folder:
        path = Path(folder) / "requests"
        with path.open("wb") as file:
            async for chunk in request.stream():
                file.write(chunk)
        await asyncio.to_thread(_require_few_rows, path)
        yield path


Upload = Annotated[Path, Depends(_upload, scope="function")]


def gives(media_type: str) -> dict[str, Any]:
    """The options of a route that answers with a file."""
    return {
        "response_class": StreamingResponse,
        "responses": {200: {"content": {media_type: _BINARY}}},
    }


def attachment(name: str) -> dict[str, str]:
    """The header that has a browser save the answer. `name` must hold no text of a user's."""
    return {"Content-Disposition": f'attachment; filename="{name}"'}


async def download(
    write: Callable[[IO[bytes]], None], name: str, media_type: str
) -> StreamingResponse:
    """Make a whole file before sending any, so that a failure is an error and not half a file."""
    file = tempfile.TemporaryFile()  # noqa: SIM115 (it has no name, so nothing can be left behind)
    try:
        await asyncio.get_running_loop().run_in_executor(_MAKER, write, file)
    except BaseException:
        file.close()
        raise
    headers = attachment(name) | {"Content-Length": str(file.tell())}
    return StreamingResponse(_chunks(file), media_type=media_type, headers=headers)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    with file:
        file.seek(0)
        while chunk := file.read(_CHUNK_BYTES):
            yield chunk


def _require_few_rows(path: Path) -> None:
    """Count as it reads: a small compressed file can hold any number of rows."""
    rows = 0
    for block in TableReader(path).blocks():
        if (rows := rows + len(block.numbers)) > MAX_REQUESTS:
            raise HTTPException(413, f"The table has over {MAX_REQUESTS:,} rows. Send it in parts.")
