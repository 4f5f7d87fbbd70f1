"""An S3-compatible server and PostgreSQL on loopback, each started once if a test asks for it."""

import logging
import os
import shutil
import signal
import subprocess
import tempfile
import uuid
from dataclasses import dataclass
from pathlib import Path

import httpx
import pytest

from tests.support.service import eventually, free_port


@dataclass
class S3:
    endpoint: str

    def bucket(self):
        """Make an empty bucket, and give its name."""
        name = f"test-{uuid.uuid4().hex[:12]}"
        httpx.put(f"{self.endpoint}/{name}", trust_env=False).raise_for_status()
        return name


@dataclass
class Postgres:
    port: int
    folder: Path

    def url(self, database):
        return f"postgresql://postgres@127.0.0.1:{self.port}/{database}"

    def run(self, statement):
        import psycopg

        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(statement)

    def database(self):
        """Make an empty database, and give its URL."""
        name = f"test_{uuid.uuid4().hex[:12]}"
        self.run(f"create database {name}")
        return self.url(name)

    def files_of(self, engine):
        """Give the bytes on disk of a database's own tables and indexes."""
        self.run("checkpoint")
        with engine.connect() as connection:
            paths = connection.exec_driver_sql(
                "select pg_relation_filepath(oid) from pg_class where oid >= 16384"
            ).scalars()
            return {path: (self.folder / path).read_bytes() for path in paths if path}


@pytest.fixture(scope="session")
def s3():
    from moto.server import ThreadedMotoServer

    logging.getLogger("werkzeug").setLevel(logging.WARNING)  # It logs every request.
    port = free_port()
    server = ThreadedMotoServer("127.0.0.1", port, verbose=False)
    with pytest.MonkeyPatch.context() as patch:
        # With keys at hand, no client goes looking for them elsewhere.
        patch.setenv("AWS_ACCESS_KEY_ID", "test")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "test")
        server.start()
        yield S3(f"http://127.0.0.1:{port}")
        server.stop()


@pytest.fixture(scope="session")
def postgres():
    psycopg = pytest.importorskip("psycopg")
    initdb = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=""
    )
    if not initdb:
        pytest.skip("PostgreSQL is not installed")
    # It refuses to run as root, and no other user may enter pytest's folders.
    user = "nobody" if os.getuid() == 0 else None
    with tempfile.TemporaryDirectory(prefix="shamba-postgres-") as folder:
        if user:
            shutil.chown(folder, user)
        quietly = {"user": user, "cwd": folder, "stdout": subprocess.DEVNULL}
        options = ["--no-sync", "--auth=trust", "--username=postgres", "--encoding=UTF8"]
        subprocess.run([initdb, *options, "-D", folder], check=True, **quietly)
        server = Postgres(free_port(), Path(folder))
        command = [Path(initdb).with_name("postgres"), "-D", folder, "-F", "-k", folder]
        command += ["-h", "127.0.0.1", "-p", str(server.port)]
        with subprocess.Popen(command, stderr=subprocess.DEVNULL, **quietly) as process:

            def answers():
                assert process.poll() is None, "PostgreSQL did not start"
                try:
                    server.run("select 1")
                except psycopg.OperationalError:
                    return False
                return True

            try:
                eventually(answers)
                yield server
            finally:
                process.send_signal(signal.SIGINT)


@pytest.fixture
def remote_storage(s3, postgres):
    """Give a function that makes the [storage] section of a home with nothing on its own disk."""
    return lambda: (
        f'[storage]\nurl = "s3://{s3.bucket()}/home"\nendpoint = "{s3.endpoint}"\n'
        f'control_url = "{postgres.database()}"\n'
    )
