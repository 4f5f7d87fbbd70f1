"""TLS and SASL/PLAIN in front of a broker. Tansu's own do not work with memory storage."""

import asyncio
import ssl
import struct
import threading
from contextlib import contextmanager, suppress

_HANDSHAKE, _API_VERSIONS, _AUTHENTICATE = 17, 18, 36
_AUTHENTICATION_FAILED = 58


@contextmanager
def doorman(port, broker_port, certificate, authority, username, password):
    """Admit clients that have a certificate from the authority, and this name and password."""
    context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    certificate.configure_cert(context)
    authority.configure_trust(context)
    context.verify_mode = ssl.CERT_REQUIRED
    login = f"\0{username}\0{password}".encode()

    async def serve(reader, writer):
        from_broker, to_broker = await asyncio.open_connection("127.0.0.1", broker_port)
        with suppress(OSError, EOFError, asyncio.CancelledError):
            if await _log_in(reader, writer, from_broker, to_broker, login):
                await asyncio.gather(_relay(reader, to_broker), _relay(from_broker, writer))
        writer.close()
        to_broker.close()

    async def run():
        async with await asyncio.start_server(serve, "127.0.0.1", port, ssl=context):
            listening.set()
            await asyncio.to_thread(closing.wait)

    listening, closing = threading.Event(), threading.Event()
    thread = threading.Thread(target=lambda: asyncio.run(run()), daemon=True)
    thread.start()
    listening.wait()
    try:
        yield
    finally:
        closing.set()


async def _log_in(reader, writer, from_broker, to_broker, login):
    while True:
        request = await _read(reader)
        api, version = struct.unpack_from(">hh", request)
        correlation = request[4:8]
        if api == _API_VERSIONS:
            _write(to_broker, request)
            _write(writer, await _read(from_broker))
        elif api == _HANDSHAKE:
            _write(writer, correlation + struct.pack(">hih", 0, 1, 5) + b"PLAIN")
        else:
            admitted = api == _AUTHENTICATE and request.endswith(login)
            answer = struct.pack(">hhi", 0 if admitted else _AUTHENTICATION_FAILED, -1, 0)
            _write(writer, correlation + answer + bytes(8 if version else 0))
            return admitted


async def _read(reader):
    return await reader.readexactly(int.from_bytes(await reader.readexactly(4)))


def _write(writer, frame):
    writer.write(len(frame).to_bytes(4) + frame)


async def _relay(reader, writer):
    while data := await reader.read(1 << 16):
        writer.write(data)
    writer.close()
